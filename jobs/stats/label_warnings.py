"""Finds the signs that a job's labels are failing. The field names are the keys of `label_warnings` in JSON.

The right labels are not known, so the signs are the model's own doubts and the corrections that people have made.
A label that has most of the documents is no such sign, as many folders are like that.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Row, func, select

from jobs.store.states import State
from jobs.store.tables import documents
from jobs.task import Task
from jobs.task.label import DOUBT_BELOW, Label
from jobs.task.label_lists import catch_all
from jobs.task.question import Values
from jobs.units import counted

# With fewer different texts than this, doubts say nothing about the labels.
_FEWEST_DOCUMENTS = 10
_MOST_SAMPLED = 1000
# A healthy job has at most these shares of doubtful documents, and of documents that fit no label. Among public
# sets, those with four labels right in five had under a third in doubt, and the poor ones about half or more.
_HEALTHY_DOUBTFUL = 0.35
_HEALTHY_UNFITTING = 0.15
_FEWEST_OVERRULED = 5
_MOST_PAIRS = 3
_ONE_SIDED_95 = 1.645
# Multiplying by a prime's golden section spreads consecutive ids evenly, so no order of the files biases the sample.
_SCATTERED_ID = documents.c.id.cast(BigInteger) * 618_036 % 1_000_003

Pair = tuple[str, str]


class Trouble(StrEnum):
    CONFUSED = "confused"
    UNFITTING = "unfitting"
    OVERRULED = "overruled"


@dataclass(frozen=True)
class Confusion:
    labels: Pair
    documents: int


@dataclass(frozen=True)
class LabelWarning:
    kind: Trouble
    documents: int  # how many have the trouble
    checked_documents: int  # how many were looked at for it
    confusions: list[Confusion]  # commonest first
    problem: str
    advice: str  # It holds no text of the user's, so its backticks always mark a command.


def label_warnings(connection: Connection, job: Row[Any], *chosen: ColumnElement[bool]) -> list[LabelWarning]:
    """Return what is wrong with the labels of the job's rows, or of the chosen ones. Many are judged by a sample."""
    question = Task.of_job(job).question(Label)
    if not question.labels:
        return []
    answered = (documents.c.job_id == job.id, documents.c.state == State.SUCCEEDED, *chosen)
    sample = _sample(connection, *answered)
    reviewed = _sample(connection, *answered, documents.c.by_person.is_not(None))
    total = connection.execute(select(func.count()).where(*answered)).scalar_one()
    return find_warnings(question.labels, sample, reviewed, total if total > _MOST_SAMPLED else len(sample))


def _sample(connection: Connection, *among: ColumnElement[bool]) -> list[Values]:
    """Return an even sample of the rows, with one for each text. The same rows give the same sample."""
    ids = select(documents.c.id).where(*among).order_by(_SCATTERED_ID).limit(_MOST_SAMPLED).correlate(None)
    names = ("text_digest", "label", "labels", "confidence", "scores", "label_doubt", "by_person", "model_answers")
    rows = connection.execute(select(*documents.c[names]).where(documents.c.id.in_(ids)).order_by(documents.c.id))
    return list({row.text_digest: row._asdict() for row in rows if row.label}.values())


def find_warnings(
    labels: Sequence[str], sample: Sequence[Values], reviewed: Sequence[Values], total: int
) -> list[LabelWarning]:
    """Judge a sample of a job's `total` rows, and the rows in which a person has given an answer."""
    if len(sample) < _FEWEST_DOCUMENTS:
        return []
    checked = f"{len(sample):,} {'sampled ' if len(sample) < total else ''}documents"
    warnings = (
        _confused(sample, checked),
        _unfitting(sample, checked, has_catch_all=catch_all(labels) is not None),
        _overruled(sample, [row for row in reviewed if Label.name in row["by_person"]], total),
    )
    return [warning for warning in warnings if warning]


def advice_for_few(rows: Sequence[Values], total: int) -> str | None:
    """Advise a larger trial of the `total` documents, if this one is too small to judge and mostly doubtful."""
    labelled = [row for row in rows if row["label"]]
    doubtful = sum(map(_is_doubtful, labelled))
    if not len(labelled) < _FEWEST_DOCUMENTS <= total or doubtful < 2 or 2 * doubtful <= len(labelled):
        return None
    return (
        f"The label is doubtful in {doubtful} of these {len(labelled)} documents, which are too few to judge by. "
        "With --count 40, `try` says whether the labels are failing, and which are confused."
    )


def _confused(sample: Sequence[Values], checked: str) -> LabelWarning | None:
    doubtful = list(filter(_is_doubtful, sample))
    if not _is_surely_over(_HEALTHY_DOUBTFUL, len(doubtful), len(sample)):
        return None
    # Where no label fits, the best two are not being confused. A shortcut of `--fast` may have no scores.
    pairs = Counter(_best_two(row) for row in doubtful if row["scores"] and not row["label_doubt"])
    confusions = [Confusion(pair, count) for pair, count in pairs.most_common(_MOST_PAIRS) if count > 1]
    problem = f"The labels are hard to tell apart: {len(doubtful):,} of {checked} are doubtful."
    if confusions:
        named = (f"{item.labels[0]!r} and {item.labels[1]!r} ({item.documents:,})" for item in confusions)
        problem += f" The best two labels are most often {'; '.join(named)}."
        advice = "Say in --labels-file what sets these apart, merge them, or correct a few rows of each."
    else:
        advice = "Describe each label in --labels-file, use fewer labels, or correct a few rows of each."
    return LabelWarning(Trouble.CONFUSED, len(doubtful), len(sample), confusions, problem, advice)


def _unfitting(sample: Sequence[Values], checked: str, has_catch_all: bool) -> LabelWarning | None:
    given = Counter(row["label"] for row in sample if row["label_doubt"])
    if not _is_surely_over(_HEALTHY_UNFITTING, given.total(), len(sample)):
        return None
    label, count = given.most_common(1)[0]
    problem = f"A label may be missing: {given.total():,} of {checked} seem to fit none."
    if 2 * count > given.total():
        problem += f" Most of them were given {label!r}."
    remedy = "Add a label for them." if has_catch_all else "Add a label for them, or one named `other`."
    advice = f"{remedy} `nightmill suggest` shows what kinds of document there are."
    return LabelWarning(Trouble.UNFITTING, given.total(), len(sample), [], problem, advice)


def _overruled(sample: Sequence[Values], reviewed: Sequence[Values], total: int) -> LabelWarning | None:
    """Warn of the label that people have replaced most often, if that is more than any good label would suffer."""
    changed = [row for row in reviewed if _models_label(row) not in (row["labels"] or [row["label"]])]
    for label, count in Counter(map(_models_label, changed)).most_common(_MOST_PAIRS):
        checked = sum(_models_label(row) == label for row in reviewed)
        share = sum(_models_label(row) == label for row in sample) / len(sample)
        # People look for mistakes and seldom confirm, so being overruled in most reviews is not enough. The label must
        # lose a good part of all its documents, or draw most corrections and clearly more than its size explains.
        loses_many = count >= share * total / 4
        stands_out = 2 * count > len(changed) and _is_surely_over(1.25 * share, count, len(changed))
        if count >= _FEWEST_OVERRULED and 2 * count > checked and (loses_many or stands_out):
            instead = Counter(row["label"] for row in changed if _models_label(row) == label).most_common(_MOST_PAIRS)
            named = ", ".join(f"{other!r} ({times:,})" for other, times in instead)
            problem = (
                f"People keep overruling the label {label!r}: in {count:,} of the {counted(checked, 'document')} "
                f"that they checked. They most often chose {named}."
            )
            advice = "Describe that label more narrowly in --labels-file, and run the job again. Corrections are kept."
            confusions = [Confusion((label, other), times) for other, times in instead]
            return LabelWarning(Trouble.OVERRULED, count, checked, confusions, problem, advice)
    return None


def _is_doubtful(row: Values) -> bool:
    """Judge by the default limit, as `--min-confidence` changes what is marked and not how well the labels work."""
    # With `--multi-label`, two labels that both fit share the confidence, and neither is in doubt.
    return bool(row["confidence"] < DOUBT_BELOW and len(row["labels"] or ()) < 2)


def _best_two(row: Values) -> Pair:
    """Return the row's label and its closest rival, in alphabetical order. Learning may have overruled the scores."""
    rival = max((name for name in row["scores"] if name != row["label"]), key=row["scores"].get)
    return min(row["label"], rival), max(row["label"], rival)


def _models_label(row: Values) -> str:
    return str((row["model_answers"] or {}).get("label") or row["label"])


def _is_surely_over(share: float, count: int, among: int) -> bool:
    """Return whether `count` of `among` is more than that share by more than chance, in a one-sided score test."""
    return share < 1 and count > share * among + _ONE_SIDED_95 * math.sqrt(among * share * (1 - share))
