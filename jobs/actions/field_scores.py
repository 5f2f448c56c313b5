"""Scoring a job's fields against the right values. The field names are the keys of `eval --references --json`."""

import csv
import io
import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from jobs.actions.evaluate import EvaluationSetup, wilson_interval
from jobs.actions.job_options import parse_task
from jobs.errors import NightmillError, UsageError
from jobs.intake.option_files import text_in
from jobs.stats.figures import Stats
from jobs.stats.status import Status
from jobs.task.field_lists import DATE, MONEY, NUMBER, YES_NO, Field
from jobs.task.fields import Fields
from jobs.task.options import TaskOptions
from jobs.task.question import Values
from jobs.typed import tidy
from jobs.units import counted
from worker.spans.amounts import find_money, find_numbers
from worker.spans.dates import find_dates
from worker.spans.support import terms

_MAX_REFERENCES_BYTES = 50_000_000
_TRUTHS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_FORM = 'Give JSON such as {"a.pdf": {"total": 12.5}}, or CSV with a column named path and one for each field.'

References = dict[str, dict[str, Any]]  # by path, then by the field's name in small letters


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


def evaluate_fields(setup: EvaluationSetup, options: TaskOptions, file: Path) -> tuple[FieldEvaluation, Status]:
    """Find the fields in the documents that the file of references names, and score the result."""
    task = parse_task(options)
    references = read_references(file)
    question = task.question(Fields)
    if not question:
        raise UsageError("--references needs --field or --fields-file.")
    for field in question.fields:
        _check_references(field, references, question.date_order, file)
    wanted = {"/".join(path.split("/")[:depth]) for path in references for depth in range(1, path.count("/") + 2)}
    files = [entry for entry in setup.files() if tidy(entry.path) in wanted]
    if not files:
        raise UsageError(f"{file} names no file of {setup.folder}. Its first path is {next(iter(references))!r}.")
    status, stats, rows = setup.run(task, files)
    absent = references.keys() - {tidy(row["path"]) for row in rows}
    if absent and not setup.sample:
        setup.progress.say(f"Left out {counted(len(absent), 'reference')} with no file, such as {min(absent)!r}.")
    return score_fields(stats, question, rows, references), status


def read_references(file: Path) -> References:
    text = text_in(file, "{references}", _MAX_REFERENCES_BYTES)
    try:
        by_path = json.loads(text) if text.startswith(("{", "[")) else _from_table(text)
    except (ValueError, RecursionError, csv.Error) as error:
        raise UsageError(f"Cannot read {file}: {str(error).rstrip('.')}. {_FORM}") from error
    if not (by_path and isinstance(by_path, dict) and all(isinstance(values, dict) for values in by_path.values())):
        raise UsageError(f"{file} has no values by path. {_FORM}")
    return {
        tidy(path).replace("\\", "/").removeprefix("./"): {
            tidy(name).casefold(): value for name, value in values.items()
        }
        for path, values in by_path.items()
    }


def _from_table(text: str) -> References:
    separator = max(",;\t", key=text.partition("\n")[0].count)
    header, *lines = [*csv.reader(io.StringIO(text), delimiter=separator)] or [[]]
    names = [tidy(name).casefold() for name in header]
    if "path" not in names:
        raise ValueError("it has no column named path")
    # A line's empty cells at its end are trimmed with its spaces, if they are tabs.
    rows = (dict.fromkeys(names, "") | dict(zip(names, line, strict=False)) for line in lines if any(line))
    return {row["path"]: row for row in rows}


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
