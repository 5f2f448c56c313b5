"""Scoring a job's fields against the right values. The field names are the keys of `eval --references --json`."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from jobs.actions.label_scores import Evaluation, wilson_interval
from jobs.actions.references import References
from jobs.errors import NightmillError, UsageError
from jobs.stats.figures import Stats
from jobs.task import Task
from jobs.task.field_lists import DATE, ID, MONEY, NUMBER, TEXT, YES_NO, Field
from jobs.task.fields import Answer, Fields, values_in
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
class ListScore:
    """How well lists were found. Each of their values counts once, however long its list is."""

    lists: int
    right_lists: int  # those with every right value and no other
    right_share: float
    expected_values: int
    found_values: int
    right_values: int
    precision: float | None  # None if nothing was found
    recall: float | None  # None if nothing was expected
    f1: float | None


@dataclass(frozen=True)
class _Comparison:
    """One answer beside its reference, with the numbers of values in each and in both."""

    is_list: bool
    expected: int
    found: int
    right: int

    @property
    def verdict(self) -> Verdict:
        if self.expected == self.found == self.right:
            return Verdict.RIGHT
        return Verdict.UNCALLED if not self.expected else Verdict.WRONG if self.found else Verdict.MISSED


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
    lists: ListScore | None  # of the fields that are lists; each list is one of `values`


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
    given = [value for values in references.values() for value in _right_values(field, values.get(name))]
    if given and not any(_expected(field, reference, date_order) for reference in given):
        raise UsageError(f"In {file}, a {name} such as {str(given[0])[:40]!r} is not of the field's type.")


def score_fields(stats: Stats, question: Fields, rows: Iterable[Values], references: References) -> FieldEvaluation:
    wanted = [row for row in rows if tidy(row["path"]) in references]
    answered = [row for row in wanted if row["fields"]]
    compared: dict[str, list[tuple[_Comparison, bool]]] = {}
    mistakes = []
    for row in answered:
        values = references[tidy(row["path"])]
        is_marked = bool(row["review"])
        for field in (field for field in question.fields if field["name"].casefold() in values):
            expected = values[field["name"].casefold()]
            answer = row["fields"][field["name"]]
            comparison = _compare(field, expected, answer, question.date_order)
            compared.setdefault(field["name"], []).append((comparison, is_marked))
            if comparison.verdict is not Verdict.RIGHT:
                mistakes.append(Mistake(row["path"], field["name"], expected, _as_found(field, answer), is_marked))
    if not compared:
        raise NightmillError(f"No document got its fields. `nightmill results {stats.id}` says why.")
    return FieldEvaluation(
        id=stats.id,
        model=stats.model,
        documents=len(answered),
        review_documents=sum(bool(row["review"]) for row in answered),
        unanswered_documents=len(wanted) - len(answered),
        overall=_score([pair for of_field in compared.values() for pair in of_field]),
        fields={name: _score(of_field) for name, of_field in compared.items()},
        mistakes=mistakes,
        documents_per_hour=stats.documents_per_hour,
    )


def _as_found(field: Field, answer: Answer) -> Any:
    """Return an answer as a mistake shows it. The text of a yes-no or a choice is only its evidence."""
    is_chosen = field["type"] == YES_NO or isinstance(field["type"], list)
    shown = [value["value"] if is_chosen else value["text"] or value["value"] for value in values_in(answer)]
    return shown if field.get("many") else next(iter(shown), None)


def _score(compared: Sequence[tuple[_Comparison, bool]]) -> Score:
    verdicts = [(comparison.verdict, is_marked) for comparison, is_marked in compared]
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
        lists=_list_score([comparison for comparison, _ in compared if comparison.is_list]),
        **by_verdict,
    )


def _list_score(lists: Sequence[_Comparison]) -> ListScore | None:
    if not lists:
        return None
    right_lists = sum(each.verdict is Verdict.RIGHT for each in lists)
    expected, found = sum(each.expected for each in lists), sum(each.found for each in lists)
    right = sum(each.right for each in lists)
    return ListScore(
        lists=len(lists),
        right_lists=right_lists,
        right_share=right_lists / len(lists),
        expected_values=expected,
        found_values=found,
        right_values=right,
        precision=right / found if found else None,
        recall=right / expected if expected else None,
        f1=2 * right / (expected + found) if expected or found else None,
    )


def judge(field: Field, reference: Any, answer: Answer, date_order: str = "") -> Verdict:
    return _compare(field, reference, answer, date_order).verdict


def _compare(field: Field, reference: Any, answer: Answer, date_order: str) -> _Comparison:
    """Pair each right value with a found one, in any order. No value is in two pairs."""
    wanted = [(value, _expected(field, value, date_order) or {}) for value in _right_values(field, reference)]
    unpaired = list(values_in(answer))
    found = len(unpaired)
    # A sum that names its currency chooses first, as one that does not can take any.
    for value, expected in sorted(wanted, key=lambda pair: -len(pair[1])):
        match = next((each for each in unpaired if _is_right(field, value, expected, each)), None)
        if match is not None:
            unpaired.remove(match)
    return _Comparison(bool(field.get("many")), len(wanted), found, found - len(unpaired))


def _right_values(field: Field, reference: Any) -> list[Any]:
    """Return a reference's values. Those of a list are a JSON list, also in a cell, or have `;` between them."""
    values = [reference]
    if field.get("many") and isinstance(reference, list):
        values = reference
    elif field.get("many") and isinstance(reference, str):
        values = re.split("[;；]", reference)
        with suppress(ValueError, RecursionError):
            values = json.loads(reference) if reference.lstrip().startswith("[") else values
    return [value for value in values if not _is_empty(value)]


def _is_right(field: Field, reference: Any, expected: Mapping[str, Any], found: Values) -> bool:
    if field["type"] not in (DATE, MONEY, NUMBER, YES_NO):
        found = {**found, "value": _comparable(field, found["value"])}
    # A date that is copied as the document has it is right, however the reference's order is to be read.
    is_copy = field["type"] == DATE and terms(found["text"] or "") == terms(str(reference))
    return is_copy or bool(expected and expected.items() <= found.items())


def _expected(field: Field, reference: Any, date_order: str) -> Mapping[str, Any] | None:
    """Return the keys that a right answer must match, or None if the reference is not of the field's type."""
    kind = field["type"]
    text = str(reference).strip()
    if kind == YES_NO:
        return {"value": _TRUTHS[text.lower()]} if text.lower() in _TRUTHS else None
    if kind not in (DATE, MONEY, NUMBER):
        return {"value": _comparable(field, text)}
    if kind != DATE and isinstance(reference, int | float):
        return {"value": reference}
    spans = find_dates(text, date_order) if kind == DATE else (kind == MONEY and find_money(text)) or find_numbers(text)
    if not spans:
        return None
    return {"value": spans[0].value} | ({"currency": spans[0].currency} if spans[0].currency else {})


def _is_empty(reference: Any) -> bool:
    return reference is None or not str(reference).strip()


def _comparable(field: Field, value: object) -> str:
    """Return what counts of an id, a text or a choice. An id's punctuation counts, as 1-23 is not 12-3."""
    text = unicodedata.normalize("NFKC", str(value)).casefold()
    if field["type"] == ID:
        return "".join(text.split())
    # The word goes as "&" does, so that the two are alike.
    return "".join(filter(str.isalnum, re.sub(r"\band\b", "", text) if field["type"] == TEXT else text))
