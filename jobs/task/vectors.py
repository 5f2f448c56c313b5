"""A text's vector as it is stored: a byte for each number, in Base64, so that it also fits into JSON."""

import base64

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]


def unit(vector: NDArray[np.floating]) -> Vector:
    return np.asarray(vector / max(float(np.linalg.norm(vector)), 1e-9), dtype=np.float32)


def encode_vector(vector: Vector) -> str:
    """Return the vector's direction. Rounding moves a cosine by about 0.001."""
    scaled = vector * (127 / max(float(np.abs(vector).max()), 1e-9))
    return base64.b64encode(scaled.round().astype(np.int8).tobytes()).decode()


def decode_vector(stored: str) -> Vector:
    return unit(np.frombuffer(base64.b64decode(stored), np.int8).astype(np.float32))
