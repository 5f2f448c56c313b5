"""Scoring a job's labels against the right ones. The field names are the keys of `eval --json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from jobs.errors import NightmillError
from jobs.stats.figures import Stats
from jobs.task.label_lists import catch_all
from jobs.task.question import Values

_BAND_EDGES = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0)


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
    auroc: float | None  # the chance that a right answer has more confidence than a wrong one
    calibration_error: float
    documents_per_hour: float
    review_documents: int
    wrong_in_review: int
    review_share: float
    unmarked_accuracy: float | None  # None if every row is marked
    unfitting_documents: int  # those that no label fits, which the figures above leave out
    unfitting_caught: int  # of those, the ones that are marked for review or got a label such as `other`


def wilson_interval(right: int, tries: int) -> tuple[float, float]:
    low, high = binomtest(right, tries).proportion_ci(method="wilson")
    return float(low), float(high)


def score_labels(stats: Stats, labels: Sequence[str], answers: Sequence[tuple[str | None, Values]]) -> Evaluation:
    """Score the answers. Each is the right label, or None if no label fits, and a row of results."""
    labelled = [(truth, row) for truth, row in answers if row["label"] is not None]
    if not labelled:
        raise NightmillError(f"No document got a label. `nightmill results {stats.id}` says why.")
    scored = [(truth, row) for truth, row in labelled if truth is not None]
    if not scored:
        raise NightmillError("No label fits any of the documents that were read, so there is no accuracy to measure.")
    unfitting = [row for truth, row in labelled if truth is None]
    confusion = {truth: dict.fromkeys(labels, 0) for truth in labels}
    for truth, row in scored:
        confusion[truth][row["label"]] += 1
    judged = [(row["confidence"], row["label"] == truth) for truth, row in scored]
    unmarked = [row["label"] == truth for truth, row in scored if not row["review"]]
    confidences, are_right = zip(*judged, strict=True)
    right, marked = sum(are_right), len(scored) - len(unmarked)
    bands = _bands(judged)
    return Evaluation(
        id=stats.id,
        model=stats.model,
        documents=len(scored),
        unlabelled_documents=len(answers) - len(labelled),
        right=right,
        accuracy=right / len(scored),
        accuracy_interval=wilson_interval(right, len(scored)),
        confusion=confusion,
        bands=bands,
        auroc=float(roc_auc_score(are_right, confidences)) if 0 < right < len(scored) else None,
        calibration_error=sum(band.documents * abs(band.accuracy - band.mean_confidence) for band in bands)
        / len(scored),
        documents_per_hour=stats.documents_per_hour,
        review_documents=marked,
        wrong_in_review=len(scored) - right - unmarked.count(False),
        review_share=marked / len(scored),
        unmarked_accuracy=fmean(unmarked) if unmarked else None,
        unfitting_documents=len(unfitting),
        unfitting_caught=sum(bool(row["review"]) or row["label"] == catch_all(labels) for row in unfitting),
    )


def _bands(judged: Sequence[tuple[float, bool]]) -> list[Band]:
    return [
        Band(low, high, len(inside), *map(fmean, zip(*inside, strict=True)))
        for low, high in pairwise(_BAND_EDGES)
        if (inside := [pair for pair in judged if low <= pair[0] and (pair[0] < high or high == 1)])
    ]
