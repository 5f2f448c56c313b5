"""The boxes of the page that hands files in, and their way to and from a job's options."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from jobs.actions.job_options import parse_task
from jobs.errors import NightmillError
from jobs.intake.file_options import parse_columns
from jobs.task import Task
from jobs.task.field_lists import DATE, ID, MONEY, NUMBER, TEXT, YES_NO, parse_fields, with_job_labels
from jobs.task.label_lists import check_labels, parse_labels
from jobs.web.plain_errors import BoxError, in_plain_words

CHOICES = "choices"
FIELD_TYPES = {
    TEXT: "Words, such as a name",
    DATE: "A date",
    MONEY: "A sum of money",
    NUMBER: "A number",
    ID: "A reference, such as INV-204",
    YES_NO: "Yes or no",
    CHOICES: "One of my choices",
}
_OF_SUMMARY = ("sentences", "summary_style", "language", "instructions")
_MOST_ROWS = 2000  # far more than a job takes, so that the job's own limits give the message


class _Boxes(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class LabelRow(_Boxes):
    name: str = ""
    description: str = ""


class FieldRow(_Boxes):
    name: str = ""
    type: str = TEXT
    description: str = ""
    many: bool = False
    choices: str = ""  # one a line, as are the labels
    labels: str = ""


class Form(_Boxes):
    """What the boxes hold. Each has the name of its option, and one that is hidden is not sent."""

    summarize: bool = False
    sentences: int | None = None
    summary_style: str = ""
    language: str = ""
    instructions: str = ""
    labels: list[LabelRow] = Field(default_factory=list, max_length=_MOST_ROWS)
    multi_label: bool = False
    min_confidence: str = ""
    fields: list[FieldRow] = Field(default_factory=list, max_length=_MOST_ROWS)
    date_order: str = ""
    ocr_language: str = ""
    rows: str | None = None  # one column a line; None unless each row of a table is a document
    id_column: str = ""


def form_of(task: Task) -> Form:
    """Return the boxes that ask what an earlier job asked."""
    columns = task.columns()
    stored = columns["options"]
    described = zip(columns["labels"], stored["descriptions"] or [""] * len(columns["labels"]), strict=True)
    is_usual_style = stored["summary_style"] == (
        "written" if stored["language"] or stored["instructions"] else "quoted"
    )
    return Form(
        summarize=bool(columns["sentences"]),
        sentences=columns["sentences"] or None,
        summary_style="" if is_usual_style else stored["summary_style"],
        labels=[LabelRow(name=name, description=description) for name, description in described],
        min_confidence="" if stored["min_confidence"] is None else f"{100 * stored['min_confidence']:g}%",
        fields=list(map(_field_row, stored["fields"])),
        ocr_language="" if task.is_ocr_optional else task.ocr_language,
        **{name: stored[name] for name in ("language", "instructions", "multi_label", "date_order")},
    )


def _field_row(field: dict[str, Any]) -> FieldRow:
    has_choices = isinstance(field["type"], list)
    return FieldRow(
        name=field["name"],
        type=CHOICES if has_choices else field["type"],
        description=field["description"],
        many=field.get("many", False),
        choices="\n".join(field["type"]) if has_choices else "",
        labels="\n".join(field.get("labels", ())),
    )


def options_of(form: Form) -> tuple[dict[str, Any], list[BoxError]]:
    """Return the options for the upload route, and what is wrong with them.

    Each part goes through the job's own parser by itself, so that all errors show at once, each beside its box.
    """
    errors: list[BoxError] = []
    options: Any = form.model_dump(exclude={"labels", "fields", "rows"}, exclude_defaults=True)
    options = {name: value for name, value in options.items() if str(value).strip()}
    of_summary: Any = {name: options[name] for name in _OF_SUMMARY if name in options}
    with _noted("instructions", errors):
        parse_task(of_summary)
    if labels := _labels(form.labels, errors):
        options["labels"] = labels
    if fields := _fields(form.fields, list(labels), errors):
        options["fields"] = fields
    if form.rows is not None:
        options["rows"] = _lines(form.rows)
        if not options["rows"]:
            errors.append(BoxError("rows", "Type the heading of the column that has the text."))
        else:
            with _noted("rows", errors):
                parse_columns(options["rows"], options.get("id_column"))
    if not errors and not (form.summarize or labels or fields):
        errors.append(BoxError("summarize", "Nothing is asked yet. Ask for a summary, or give labels or fields."))
    if not errors:
        with _noted("", errors):
            parse_task(options)
    return options, errors


def _labels(rows: list[LabelRow], errors: list[BoxError]) -> dict[str, str]:
    pairs = {at: (row.name, row.description) for at, row in enumerate(rows) if (row.name + row.description).strip()}
    errors_before = len(errors)
    for place, pair in pairs.items():
        with _noted(f"labels.{place}", errors):
            check_labels([pair])
    if pairs and len(errors) == errors_before:
        with _noted("labels", errors):
            return parse_labels(check_labels(pairs.values()))
    return dict(pairs.values())


def _fields(rows: list[FieldRow], labels: list[str], errors: list[BoxError]) -> list[dict[str, Any]]:
    entries = []
    for place, row in enumerate(rows):
        if not (row.name + row.description + row.choices + row.labels).strip():
            continue
        choices = _lines(row.choices if "\n" in row.choices.strip() else re.sub(r"[,，、]", "\n", row.choices))
        entry = row.model_dump(exclude={"choices"}) | {"labels": _lines(row.labels)}
        entry["type"] = choices if row.type == CHOICES else row.type
        with _noted(f"fields.{place}", errors):
            with_job_labels(parse_fields([entry])[0], labels)
            entries.append(entry)
    with _noted("fields", errors):
        parse_fields(entries)
    return entries


def _lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]


@contextmanager
def _noted(box: str, errors: list[BoxError]) -> Iterator[None]:
    """Note an error for the box whose option it names, or else for `box`. That of a row stays with the row."""
    try:
        yield
    except NightmillError as error:
        plain = in_plain_words(error)
        errors.append(BoxError(box if "." in box else plain.box or box, plain.message))
