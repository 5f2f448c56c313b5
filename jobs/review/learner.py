"""Learns from reviewed documents how to lean on the model's label scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import normalize

from jobs.review.fingerprints import fingerprint, term_counts

__all__ = ["Example", "Leaning", "Learner", "fingerprint"]


@dataclass(frozen=True)
class Example:
    """A reviewed document."""

    fingerprint: bytes
    label: str
    scores: Mapping[str, float] | None


@dataclass(frozen=True)
class Leaning:
    """A document's probabilities are the softmax of `model_weight * scores[label] + logits[label]`."""

    model_weight: float
    logits: dict[str, float]


class Learner:
    def __init__(self, labels: Sequence[str], examples: Sequence[Example], unlabelled: Sequence[bytes]) -> None:
        self._labels = list(labels)
        examples = [one for one in examples if one.label in labels]
        self._centres = None
        if len({one.label for one in examples}) > 1:
            counts = term_counts([*(one.fingerprint for one in examples), *unlabelled])
            self._rarity = np.log((1 + counts.shape[0]) / (1 + (counts > 0).sum(axis=0)))
            points = normalize(counts.log1p().multiply(self._rarity).tocsr())
            wanted = np.array([[one.label == label for label in labels] for one in examples], dtype=float)
            self._centres = points[: len(examples)].T @ (wanted / (wanted.sum(axis=0) + 2))

    def leanings(self, fingerprints: Sequence[bytes]) -> list[Leaning | None]:
        """None where the model's answer should stay as it is."""
        if self._centres is None or not fingerprints:
            return [None] * len(fingerprints)
        points = normalize(term_counts(fingerprints).log1p().multiply(self._rarity).tocsr())
        return [
            Leaning(1.0, dict(zip(self._labels, (50 * row).tolist(), strict=True))) if row.any() else None
            for row in points @ self._centres
        ]
