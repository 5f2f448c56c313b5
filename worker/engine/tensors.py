"""The tensors that a GGUF file lists. ggml reads them, as the gguf package is slow over a vocabulary."""

import ctypes
import os
from pathlib import Path
from typing import Any

from worker.engine.kernels import Weights, ggml_library
from worker.engine.model import ModelError


class _GgufOptions(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


def _call(name: str, result: Any, *arguments: object) -> Any:
    function = ggml_library()[name]
    function.restype = result
    return function(*arguments)


def read_tensors(shard: Path) -> dict[int, Weights]:
    """Return the shard's tensors by file offset."""
    header = ctypes.c_void_p(_call("gguf_init_from_file", ctypes.c_void_p, os.fsencode(shard), _GgufOptions(True)))
    if not header:
        raise ModelError(f"{shard} is not a GGUF file.")
    try:
        start, tensors = _call("gguf_get_data_offset", ctypes.c_size_t, header), {}
        for number in map(ctypes.c_int64, range(_call("gguf_get_n_tensors", ctypes.c_int64, header))):
            name = _call("gguf_get_tensor_name", ctypes.c_char_p, header, number).decode(errors="replace")
            ggml_type = _call("gguf_get_tensor_type", ctypes.c_int, header, number)
            shape = _call("gguf_get_tensor_ne", ctypes.POINTER(ctypes.c_int64), header, number)
            offset = start + _call("gguf_get_tensor_offset", ctypes.c_size_t, header, number)
            tensors[offset] = Weights(name, ggml_type, shape[0], shape[1], shape[2])
        return tensors
    finally:
        _call("gguf_free", None, header)


def type_name(weights: Weights) -> str:
    return str(_call("ggml_type_name", ctypes.c_char_p, weights.ggml_type).decode().upper())


def row_bytes(weights: Weights) -> int:
    return int(_call("ggml_row_size", ctypes.c_size_t, weights.ggml_type, ctypes.c_int64(weights.columns)))


def tensor_bytes(weights: Weights) -> int:
    return weights.matrices * weights.rows * row_bytes(weights)
