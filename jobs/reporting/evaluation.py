"""A job's labels against the right ones. The field names are the keys of `eval --json`."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

from jobs.errors import NightmillError
from jobs.reporting.stats import Stats

_BAND_EDGES = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0)
_Z_95 = 1.96


@dataclass(frozen=True)
class Band:
    """The documents whose confidence is from `low` up to `high`."""

    low: float
    high: float
    documents: int
    mean_confidence: float
    accuracy: float


@dataclass(frozen=True)
class Evaluation:
    id: int
    model: str
    documents: int
    unlabelled_documents: int
    right: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    confusion: dict[str, dict[str, int]]  # by the right label, then by the one given
    bands: list[Band]
    auroc: float | None
    calibration_error: float
    documents_per_hour: float


def evaluate(stats: Stats, labels: Sequence[str], answers: Iterable[tuple[str, dict[str, Any]]]) -> Evaluation:
    """`answers` are each right label with its row of results."""
    confusion = {truth: dict.fromkeys(labels, 0) for truth in labels}
    judged: list[tuple[float, bool]] = []
    for truth, row in answers:
        if row["label"] is not None:
            confusion[truth][row["label"]] += 1
            judged.append((row["confidence"], row["label"] == truth))
    if not judged:
        raise NightmillError(f"No document got a label. `nightmill results {stats.id}` says why.")
    right, bands = sum(is_right for _, is_right in judged), _bands(judged)
    return Evaluation(
        id=stats.id,
        model=stats.model,
        documents=len(judged),
        unlabelled_documents=stats.documents["total"] - len(judged),
        right=right,
        accuracy=right / len(judged),
        accuracy_interval=wilson_interval(right, len(judged)),
        confusion=confusion,
        bands=bands,
        auroc=auroc(judged),
        calibration_error=sum(band.documents * abs(band.accuracy - band.mean_confidence) for band in bands)
        / len(judged),
        documents_per_hour=stats.documents_per_hour,
    )


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    middle, spread = right + _Z_95**2 / 2, _Z_95 * math.sqrt(right * (total - right) / total + _Z_95**2 / 4)
    return max(0.0, (middle - spread) / (total + _Z_95**2)), min(1.0, (middle + spread) / (total + _Z_95**2))


def auroc(judged: Sequence[tuple[float, bool]]) -> float | None:
    """The chance that a right answer has more confidence than a wrong one. None without both."""
    wrong = sorted(confidence for confidence, is_right in judged if not is_right)
    beaten = [(bisect_left(wrong, sure) + bisect_right(wrong, sure)) / 2 for sure, is_right in judged if is_right]
    return fmean(beaten) / len(wrong) if wrong and beaten else None


def _bands(judged: Sequence[tuple[float, bool]]) -> list[Band]:
    return [
        Band(low, high, len(inside), *map(fmean, zip(*inside, strict=True)))
        for low, high in pairwise(_BAND_EDGES)
        if (inside := [pair for pair in judged if low <= pair[0] and (pair[0] < high or high == 1)])
    ]
