"""Scoring a job's fields against the right values. The field names are the keys of `eval --references --json`."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from jobs.actions.label_scores import Evaluation, wilson_interval
from jobs.actions.references import References
from jobs.errors import NightmillError, UsageError
from jobs.stats.figures import Stats
from jobs.task import Task
from jobs.task.field_lists import DATE, MONEY, NUMBER, YES_NO, Field
from jobs.task.fields import Fields
from jobs.task.question import Values
from jobs.typed import tidy
from worker.spans.amounts import find_money, find_numbers
from worker.spans.dates import find_dates
from worker.spans.support import terms

_TRUTHS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}


class Verdict(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"  # another value
    MISSED = "missed"  # null, though the document has one
    UNCALLED = "uncalled"  # a value, though the document has none


@dataclass(frozen=True)
class Mistake:
    path: str
    field: str
    expected: Any
    found: Any
    marked: bool  # its row is marked for review


@dataclass(frozen=True)
class Score:
    values: int
    right: int
    wrong: int
    missed: int
    uncalled: int
    unmarked: int  # of the wrong and uncalled values, those in rows that are not marked for review
    accuracy: float
    accuracy_interval: tuple[float, float]


@dataclass(frozen=True)
class FieldEvaluation:
    id: int
    model: str
    documents: int
    review_documents: int
    unanswered_documents: int
    overall: Score
    fields: dict[str, Score]
    mistakes: list[Mistake]
    documents_per_hour: float
    labels: Evaluation | None = None  # if the job has labels too, and the references give the right ones


def fields_to_score(task: Task, references: References, file: Path) -> Fields | None:
    """Return the task's fields, if it has any. References that could not score them are refused."""
    question = task.question(Fields)
    if question:
        for field in question.fields:
            _check_references(field, references, question.date_order, file)
    return question


def _check_references(field: Field, references: References, date_order: str, file: Path) -> None:
    """Refuse references that could not score the field, before any work is done."""
    name = field["name"].casefold()
    if not any(name in values for values in references.values()):
        raise UsageError(f"{file} has no values for the field {field['name']!r}.")
    given = [values[name] for values in references.values() if not _is_empty(values.get(name))]
    if given and not any(_expected(field, reference, date_order) for reference in given):
        raise UsageError(f"In {file}, a {name} such as {str(given[0])[:40]!r} is not of the field's type.")


def score_fields(stats: Stats, question: Fields, rows: Iterable[Values], references: References) -> FieldEvaluation:
    wanted = [row for row in rows if tidy(row["path"]) in references]
    answered = [row for row in wanted if row["fields"]]
    verdicts: dict[str, list[tuple[Verdict, bool]]] = {}
    mistakes = []
    for row in answered:
        values = references[tidy(row["path"])]
        is_marked = bool(row["review"])
        for field in (field for field in question.fields if field["name"].casefold() in values):
            expected = values[field["name"].casefold()]
            answer = row["fields"][field["name"]]
            verdict = judge(field, expected, answer, question.date_order)
            verdicts.setdefault(field["name"], []).append((verdict, is_marked))
            if verdict is not Verdict.RIGHT:
                shown = answer and (answer["text"] or answer["value"])
                mistakes.append(Mistake(row["path"], field["name"], expected, shown, is_marked))
    if not verdicts:
        raise NightmillError(f"No document got its fields. `nightmill results {stats.id}` says why.")
    return FieldEvaluation(
        id=stats.id,
        model=stats.model,
        documents=len(answered),
        review_documents=sum(bool(row["review"]) for row in answered),
        unanswered_documents=len(wanted) - len(answered),
        overall=_score([verdict for of_field in verdicts.values() for verdict in of_field]),
        fields={name: _score(of_field) for name, of_field in verdicts.items()},
        mistakes=mistakes,
        documents_per_hour=stats.documents_per_hour,
    )


def _score(verdicts: list[tuple[Verdict, bool]]) -> Score:
    counts = Counter(verdict for verdict, _ in verdicts)
    unmarked = sum(verdict in (Verdict.WRONG, Verdict.UNCALLED) and not is_marked for verdict, is_marked in verdicts)
    right = counts[Verdict.RIGHT]
    values = len(verdicts)
    by_verdict = {verdict.value: counts[verdict] for verdict in Verdict}
    return Score(
        values,
        unmarked=unmarked,
        accuracy=right / values,
        accuracy_interval=wilson_interval(right, values),
        **by_verdict,
    )


def judge(field: Field, reference: Any, answer: Values | None, date_order: str = "") -> Verdict:
    if _is_empty(reference):
        return Verdict.UNCALLED if answer else Verdict.RIGHT
    if not answer:
        return Verdict.MISSED
    expected = _expected(field, reference, date_order)
    if field["type"] not in (DATE, MONEY, NUMBER, YES_NO):
        answer = {**answer, "value": _letters(answer["value"])}
    # A date that is copied as the document has it is right, however the reference's order is to be read.
    is_copy = field["type"] == DATE and terms(answer["text"]) == terms(str(reference))
    return Verdict.RIGHT if is_copy or (expected and expected.items() <= answer.items()) else Verdict.WRONG


def _expected(field: Field, reference: Any, date_order: str) -> Mapping[str, Any] | None:
    """Return the keys that a right answer must match, or None if the reference is not of the field's type."""
    kind = field["type"]
    text = str(reference).strip()
    if kind == YES_NO:
        return {"value": _TRUTHS[text.lower()]} if text.lower() in _TRUTHS else None
    if kind not in (DATE, MONEY, NUMBER):
        return {"value": _letters(text)}
    if kind != DATE and isinstance(reference, int | float):
        return {"value": reference}
    spans = find_dates(text, date_order) if kind == DATE else (kind == MONEY and find_money(text)) or find_numbers(text)
    if not spans:
        return None
    return {"value": spans[0].value} | ({"currency": spans[0].currency} if spans[0].currency else {})


def _is_empty(reference: Any) -> bool:
    return reference is None or not str(reference).strip()


def _letters(text: object) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", str(text)).casefold()))
