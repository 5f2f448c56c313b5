"""Scoring a job's labels against the right ones. The field names are the keys of `eval --json`."""

import random
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from jobs.actions import Progress
from jobs.actions.job_options import with_files_read
from jobs.actions.submit import find_files, prepare_job, queue_job
from jobs.actions.work import work_until_done
from jobs.errors import NightmillError, UsageError
from jobs.intake.changes import Selection
from jobs.intake.walk import FoundFile
from jobs.results.row import result_rows
from jobs.settings import Settings
from jobs.stats.figures import Stats, job_stats
from jobs.stats.status import Status
from jobs.store.schema import open_database
from jobs.store.states import JobKind
from jobs.store.submission import NewJob
from jobs.task import Task
from jobs.task.label import Label
from jobs.task.label_lists import check_labels, parse_labels
from jobs.task.options import TaskOptions
from jobs.typed import tidy
from jobs.units import counted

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


@dataclass(frozen=True)
class EvaluationSetup:
    """The folder of an evaluation, and how its job is run."""

    settings: Settings
    folder: Path
    selection: Selection
    sample: int | None
    seed: int
    use_cache: bool
    progress: Progress

    def files(self) -> list[FoundFile]:
        return list(filter(self.selection.admits, find_files([self.folder], self.selection)))

    def run(self, task: Task, files: list[FoundFile]) -> tuple[Status, Stats, list[dict[str, Any]]]:
        """Do the task here on a random sample of the files. The rows returned have the model's uncorrected answers."""
        random.Random(self.seed).shuffle(files)
        drawn = sorted(files[: self.sample], key=lambda entry: entry.path)
        job = NewJob(task, use_cache=self.use_cache, kind=JobKind.SAMPLE)
        with closing(open_database(self.settings)) as database:
            job = prepare_job(self.settings, database, [self.folder], job, self.progress, works_here=True)
            job_id = queue_job(database, job, drawn, self.selection, self.progress, works_here=True).id
            status = work_until_done(self.settings, database, job_id, self.progress)
            with database.read() as connection:
                return status, job_stats(connection, job_id), list(result_rows(connection, job_id, uncorrected=True))


def evaluate_labels(setup: EvaluationSetup, options: TaskOptions) -> tuple[Evaluation, Status]:
    """Label a folder whose subfolders name the right labels, and score the result."""
    readable = setup.files()
    files = [entry for entry in readable if "/" in entry.path]
    options = with_files_read(options)
    subfolders = {entry.path.split("/")[0] for entry in files}
    labels, truths = _labels_for(subfolders, parse_labels(options.get("labels")), setup.folder)
    if len(files) < len(readable):
        setup.progress.say(f"Left out {counted(len(readable) - len(files), 'file')} in no subfolder.")
    status, stats, rows = setup.run(Task.parse({**options, "labels": labels}), files)
    # The rows that the job has learned from are no test of what it has learned.
    unseen = (row for row in rows if not (options.get("learn") and Label.name in (row["by_person"] or ())))
    return evaluate(stats, list(labels), ((truths[row["path"].split("/")[0]], row) for row in unseen)), status


def wilson_interval(right: int, tries: int) -> tuple[float, float]:
    low, high = binomtest(right, tries).proportion_ci(method="wilson")
    return float(low), float(high)


def evaluate(stats: Stats, labels: Sequence[str], answers: Iterable[tuple[str, dict[str, Any]]]) -> Evaluation:
    """Score the answers, each of which is the right label and a row of results."""
    confusion = {truth: dict.fromkeys(labels, 0) for truth in labels}
    judged: list[tuple[float, bool]] = []
    marked: list[bool] = []  # For each row that is marked for review, whether it is wrong.
    for truth, row in answers:
        if row["label"] is not None:
            confusion[truth][row["label"]] += 1
            judged.append((row["confidence"], row["label"] == truth))
            if row["review"]:
                marked.append(row["label"] != truth)
    if not judged:
        raise NightmillError(f"No document got a label. `nightmill results {stats.id}` says why.")
    confidences, are_right = zip(*judged, strict=True)
    right = sum(are_right)
    bands = _bands(judged)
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
        auroc=float(roc_auc_score(are_right, confidences)) if 0 < right < len(judged) else None,
        calibration_error=sum(band.documents * abs(band.accuracy - band.mean_confidence) for band in bands)
        / len(judged),
        documents_per_hour=stats.documents_per_hour,
        review_documents=len(marked),
        wrong_in_review=sum(marked),
    )


def _bands(judged: Sequence[tuple[float, bool]]) -> list[Band]:
    return [
        Band(low, high, len(inside), *map(fmean, zip(*inside, strict=True)))
        for low, high in pairwise(_BAND_EDGES)
        if (inside := [pair for pair in judged if low <= pair[0] and (pair[0] < high or high == 1)])
    ]


def _labels_for(subfolders: set[str], given: dict[str, str], folder: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Return the labels with their descriptions, and the label of each subfolder."""
    if len(subfolders) < (1 if given else 2):
        raise UsageError(f"{folder} needs a subfolder of documents for each label, and has {len(subfolders)}.")
    labels = given or check_labels((name, "") for name in sorted(subfolders))
    by_name = {label.casefold(): label for label in labels}
    missing = sorted(name for name in subfolders if tidy(name).casefold() not in by_name)
    if missing:
        raise UsageError(f"The subfolder {missing[0]!r} is not one of the labels. Add it, or --exclude it.")
    return labels, {name: by_name[tidy(name).casefold()] for name in subfolders}
