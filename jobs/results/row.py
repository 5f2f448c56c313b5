"""A row of results: the one declaration of its columns, and the queries that are built from it."""

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Annotated, Any, NotRequired, get_type_hints

from sqlalchemy import ColumnElement, Connection, Select, Table, bindparam, case, func, null, or_, select
from typing_extensions import TypedDict  # Pydantic refuses that of `typing` before Python 3.12.

from jobs.results.filters import Filter
from jobs.results.selection import AS_SEEN, choose
from jobs.store import nights
from jobs.store.database import BATCH_ROWS, batched
from jobs.store.doubts import DOUBTS
from jobs.store.energy import join_sources
from jobs.store.mail_headers import MAIL_COLUMNS
from jobs.store.queries import job_row
from jobs.store.second import Opinion
from jobs.store.states import AttemptState, State
from jobs.store.tables import attempts, documents, jobs, scan_notes, shifts, steps
from jobs.task import KINDS, Task

#: Selects the attempts whose outcome was stored. Any other attempt's energy is overhead.
RECORDED = attempts.c.state == AttemptState.RECORDED
FULL_READ = "full_read"
#: The columns that hold answers which the row no longer gives.
REPLACED_ANSWERS = ("model_answers", "first_answers")
PAGE_STARTS = func.coalesce(documents.c.page_starts, scan_notes.c.page_starts).label("page_starts")
_ANSWERERS = {"person": "a person", "learned": "the model and what it learned", "second_opinion": "the second model"}
_ANSWERED_BY = case(
    (documents.c.by_person.is_not(None), "person"),
    (documents.c.model_answers.is_not(None), "learned"),
    (documents.c.second_model.is_not(None), "second_opinion"),
    (documents.c.state == State.SUCCEEDED, func.coalesce(documents.c.shortcut, FULL_READ)),
)
_MODEL = func.coalesce(documents.c.second_model, jobs.c.model)
_WITHOUT_OPINION = {
    Opinion.WAITING: "It is waiting for a second opinion.",
    Opinion.FAILED: "Its second opinion failed, so this is the first answer.",
    Opinion.CANCELLED: "Its second opinion was cancelled, so this is the first answer.",
}


def _with_scan_note(column: ColumnElement[str]) -> ColumnElement[str]:
    return func.trim(func.coalesce(column, "") + " " + func.coalesce(scan_notes.c.note, ""))


class Place(enum.Flag):
    """Where a column shows. JSON, the HTTP API and Python have every column."""

    SHEET = enum.auto()  # CSV, and a workbook's sheet `Results`
    ANSWERS = enum.auto()  # a workbook's sheet `Answers`
    BESIDE = enum.auto()  # `--with-columns`, beside a table's own columns
    PAGE = enum.auto()  # the data inside a report's page
    OVERRULED = enum.auto()  # in `REPLACED_ANSWERS`, once the answer has been replaced


_SHEET, _ANSWERS, _BESIDE, _PAGE, _OVERRULED = Place
_JSON_ONLY = Place(0)
_MAIN = _SHEET | _BESIDE | _PAGE
# These are the document's own words, which stay out of a report.
_MAIL = _SHEET | _ANSWERS
_UTC_TIME = 'yyyy-mm-dd hh:mm "UTC"'


@dataclass(frozen=True)
class Column:
    """What a column of `ResultRow` means, where it shows and where its value comes from."""

    meaning: str
    places: Place = _SHEET
    #: An SQL expression, or the table that has a column of the same name. A document's `attempts` are added up.
    source: Table | ColumnElement[Any] = documents
    width: int = 0  # in a workbook; 0 fits the heading
    number_format: str = ""  # in a workbook


class Evidence(TypedDict):
    text: str
    start: int
    end: int
    page: int | None


class Sentence(TypedDict):
    text: str
    quoted: bool
    evidence: list[Evidence]


class FieldValue(TypedDict):
    """A field's value. Only money has a currency.

    The place of a yes, a no or a choice is the passage that decides it.
    """

    value: str | float | bool | None
    currency: NotRequired[str | None]
    sign: NotRequired[str]  # of a corrected sum whose currency has no code
    text: str | None
    start: int | None
    end: int | None
    page: int | None
    confidence: float


# Every format has the columns in this order. A spreadsheet has a column for each field in the place of `fields`.
class ResultRow(TypedDict):
    """A row of `nightmill results`."""

    path: Annotated[str, Column("The file's path from the submitted folder", _MAIN | _ANSWERS, width=40)]
    label: Annotated[str | None, Column("The best label", _SHEET | _ANSWERS | _BESIDE | _OVERRULED, width=20)]
    confidence: Annotated[
        float | None, Column("The best label's probability", _MAIN | _ANSWERS | _OVERRULED, number_format="0%")
    ]
    summary: Annotated[str | None, Column("The summary, in whole sentences", _MAIN | _ANSWERS | _OVERRULED, width=60)]
    fields: Annotated[
        dict[str, FieldValue | list[FieldValue] | None] | None,
        Column("What was found for each field", _MAIN | _ANSWERS | _OVERRULED),
    ]
    reply: Annotated[str | None, Column("In a batch, the answer's text", _PAGE, width=90)]
    review: Annotated[str | None, Column("Why the answer is doubtful", _MAIN | _ANSWERS, null(), width=30)]
    state: Annotated[State, Column("`queued`, `running`, `succeeded`, `failed`, `skipped` or `cancelled`", _MAIN)]
    error: Annotated[str | None, Column("Why the file failed or was skipped", _MAIN, width=40)]
    labels: Annotated[list[str] | None, Column("`label`, then any others that fit", _MAIN | _OVERRULED, width=24)]
    note: Annotated[
        str | None,
        Column(
            "What else to know of the file",
            _MAIN | _ANSWERS,
            func.nullif(_with_scan_note(documents.c.note), ""),
            width=30,
        ),
    ]
    mail_from: Annotated[str | None, Column("A mail's sender", _MAIL, width=30)]
    mail_to: Annotated[str | None, Column("A mail's recipients: To, then Cc", _MAIL, width=30)]
    mail_date: Annotated[datetime | None, Column("When a mail was sent", _MAIL, width=20, number_format=_UTC_TIME)]
    mail_subject: Annotated[str | None, Column("A mail's subject", _MAIL, width=40)]
    change: Annotated[str | None, Column("`new`, `changed`, `moved` or `unchanged` since last night", _SHEET | _PAGE)]
    answered_by: Annotated[
        str | None,
        Column(
            "`full_read`, a shortcut of `--fast`, `second_opinion`, `learned` or `person`", _SHEET | _PAGE, _ANSWERED_BY
        ),
    ]
    by_person: Annotated[list[str] | None, Column("The names of the answers that a person gave", _SHEET | _PAGE)]
    model_answers: Annotated[dict[str, Any] | None, Column("The model's answers that were replaced", _SHEET | _PAGE)]
    second_opinion: Annotated[Opinion | None, Column("`waiting`, `given`, `failed` or `cancelled`", _JSON_ONLY)]
    first_answers: Annotated[dict[str, Any] | None, Column("The answers that a second opinion replaced", _PAGE)]
    scores: Annotated[dict[str, float] | None, Column("The log of each label's probability", _SHEET | _PAGE)]
    summary_sentences: Annotated[list[Sentence] | None, Column("The summary's sentences, with their evidence", _PAGE)]
    part_summaries: Annotated[list[str] | None, Column("The summaries of a long document's parts", _JSON_ONLY)]
    response: Annotated[dict[str, Any] | None, Column("In a batch, the whole response in OpenAI's form", _JSON_ONLY)]
    read_share: Annotated[float | None, Column("The share of the text read", _SHEET | _PAGE, number_format="0%")]
    read_tokens: Annotated[int | None, Column("How many tokens of the text were read")]
    prompt_tokens: Annotated[int, Column("The prompt tokens that the model computed", source=attempts)]
    cached_tokens: Annotated[int, Column("The prompt tokens that the model reused", source=attempts)]
    output_tokens: Annotated[int, Column("The tokens that the model wrote", source=attempts)]
    prefill_seconds: Annotated[float, Column("The document's share of the time spent reading", source=attempts)]
    decode_seconds: Annotated[float, Column("The document's share of the time spent writing", source=attempts)]
    ocr_seconds: Annotated[float, Column("The time spent on OCR", source=attempts)]
    embedding_seconds: Annotated[float, Column("The time spent in the embedding model", source=attempts)]
    energy_joules: Annotated[float, Column("The document's share of the host's energy", source=attempts)]
    energy_source: Annotated[str | None, Column("The meter that gave the energy, or `estimate`", source=attempts)]
    energy_scope: Annotated[str | None, Column("What part of the host the energy covers", source=attempts)]
    host: Annotated[str | None, Column("The machine of the last worker process to join in", source=shifts)]
    cores: Annotated[str | None, Column("That process's cores", source=shifts)]
    model: Annotated[str, Column("The model that answered: the job's, or its second", source=_MODEL)]
    model_file: Annotated[str | None, Column("The model's file", source=shifts)]
    finished_at: Annotated[datetime | None, Column("When it ended", width=20, number_format=_UTC_TIME)]
    reused: Annotated[bool, Column("Whether all the answers came from an earlier document")]
    summary_reused: Annotated[bool, Column("Whether the summary came from an earlier document")]
    label_reused: Annotated[bool, Column("Whether the label came from an earlier document")]
    fields_reused: Annotated[bool, Column("Whether the fields came from an earlier document", _JSON_ONLY)]
    reply_reused: Annotated[bool, Column("Whether the reply came from an earlier request", _JSON_ONLY)]
    id: Annotated[int, Column("The number by which the log names the document", _MAIN)]


COLUMNS: dict[str, Column] = {
    name: hint.__metadata__[0] for name, hint in get_type_hints(ResultRow, include_extras=True).items()
}
_FROM_ATTEMPTS = [name for name, column in COLUMNS.items() if column.source is attempts]
_ENERGY_ORIGINS = tuple(name for name in _FROM_ATTEMPTS if attempts.c[name].type.python_type is str)
COSTS = tuple(name for name in _FROM_ATTEMPTS if name not in _ENERGY_ORIGINS)


def columns_in(place: Place) -> list[str]:
    """Return the names of the columns that show in the place, in their order."""
    return [name for name, column in COLUMNS.items() if place in column.places]


def _select_rows(which_steps: ColumnElement[bool], which_documents: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    """Select every column of `ResultRow`, and after them what only `_complete` needs."""
    last_shift = func.max(attempts.c.shift_id)
    spent = (
        select(steps.c.document_id, last_shift.filter(~steps.c.is_second).label("first_shift_id"))
        .add_columns(last_shift.filter(steps.c.is_second).label("second_shift_id"))
        .add_columns(*(func.sum(attempts.c[name]).cast(attempts.c[name].type).label(name) for name in COSTS))
        .add_columns(*(func.aggregate_strings(attempts.c[name], "+").label(name) for name in _ENERGY_ORIGINS))
        .join_from(steps, attempts)
        .where(which_steps, RECORDED)
        .group_by(steps.c.document_id)
        .subquery()
    )
    answering_shift = case((documents.c.second_model.is_(None), spent.c.first_shift_id), else_=spent.c.second_shift_id)

    def value(name: str, source: Table | ColumnElement[Any]) -> ColumnElement[Any]:
        if source is attempts:
            return func.coalesce(spent.c[name], 0) if name in COSTS else spent.c[name]
        return source.c[name] if isinstance(source, Table) else source

    return (
        select(*(value(name, column.source).label(name) for name, column in COLUMNS.items()))
        .add_columns(PAGE_STARTS, *DOUBTS, _with_scan_note(documents.c.reading_doubt).label("reading_doubt"))
        .add_columns(*documents.c["dropped_corrections", "second_error"])
        .select_from(
            documents.join(jobs)
            .outerjoin(scan_notes, scan_notes.c.text_digest == documents.c.text_digest)
            .outerjoin(spent, spent.c.document_id == documents.c.id)
            .outerjoin(shifts, shifts.c.id == answering_shift)
        )
        .where(which_documents)
    )


_OF_JOB = _select_rows(steps.c.job_id == bindparam("job"), documents.c.job_id == bindparam("job"))
_IDS = bindparam("ids", expanding=True, type_=documents.c.id.type)
_BY_ID = _select_rows(steps.c.document_id.in_(_IDS), documents.c.id.in_(_IDS))
_OVERRULED_COLUMNS = columns_in(Place.OVERRULED)


@dataclass(frozen=True)
class Page:
    rows: list[dict[str, Any]]
    total: int
    uncompared: int = 0  # as in `Selection`


class Rows(Iterator[dict[str, Any]]):
    """A stream of rows. They are chosen at once, so that a faulty filter is refused before anything is written."""

    def __init__(self, rows: Iterator[dict[str, Any]], uncompared: int = 0) -> None:
        self._rows, self.uncompared = rows, uncompared

    def __next__(self) -> dict[str, Any]:
        return next(self._rows)


def result_rows(connection: Connection, job_id: int, wanted: Filter | None = None, uncorrected: bool = False) -> Rows:
    """Stream the job's rows. With `uncorrected`, they have the model's answers in place of a person's."""
    task = Task.of_job(job_row(connection, job_id))
    wanted = wanted or Filter()
    if wanted.present or not wanted.is_all_sql:
        chosen = choose(connection, job_id, task, wanted)
        batches = (rows_as_seen(connection, job_id, task, wanted, ids, uncorrected) for ids in batched(chosen.ids))
        return Rows(chain.from_iterable(batches), chosen.uncompared)
    query = _OF_JOB.where(*wanted.conditions(task)).order_by(*wanted.ordering(job_id, task))
    rows = connection.execute(query.execution_options(yield_per=BATCH_ROWS), {"job": job_id})
    names = list(rows.keys())
    return Rows(_complete(dict(zip(names, row, strict=True)), task, uncorrected) for row in rows)


def has_mail(connection: Connection, job_id: int) -> bool:
    """Return whether the job saw a mail, even one that `--new-only` left out."""
    is_mail = or_(*(documents.c[name].is_not(None) for name in MAIL_COLUMNS))
    return connection.scalar(select(documents.c.id).where(nights.seen_by(job_id), is_mail).limit(1)) is not None


def result_page(connection: Connection, job_id: int, wanted: Filter, offset: int, limit: int) -> Page:
    """Return one page of rows. Their ids are chosen first, so that only their costs are added up."""
    task = Task.of_job(job_row(connection, job_id))
    if not wanted.is_all_sql:
        chosen = choose(connection, job_id, task, wanted)
        rows = rows_as_seen(connection, job_id, task, wanted, chosen.ids[offset : offset + limit])
        return Page(rows, len(chosen.ids), chosen.uncompared)
    among = wanted.scope(job_id, task)
    in_order = select(documents.c.id).where(*among).order_by(*wanted.ordering(job_id, task))
    ids = list(connection.scalars(in_order.offset(offset).limit(limit)))
    is_last = 0 < len(ids) < limit
    total = offset + len(ids) if is_last else connection.execute(select(func.count()).where(*among)).scalar_one()
    return Page(rows_as_seen(connection, job_id, task, wanted, ids), total)


def rows_as_seen(
    connection: Connection, job_id: int, task: Task, wanted: Filter, ids: Sequence[int], uncorrected: bool = False
) -> list[dict[str, Any]]:
    """Return the rows. One that is taken from an earlier night has the path and the change that this job saw."""
    rows = rows_by_id(connection, ids, task, uncorrected)
    if not wanted.present:
        return rows
    seen = select(documents.c.id, *(nights.as_seen_by(job_id, name) for name in AS_SEEN)).where(documents.c.id.in_(ids))
    by_id = {file.id: file._asdict() for file in connection.execute(seen)}
    return [row | by_id[row["id"]] for row in rows]


def rows_by_id(
    connection: Connection, ids: Sequence[int], task: Task, uncorrected: bool = False
) -> list[dict[str, Any]]:
    rows = connection.execute(_BY_ID, {"ids": ids})
    names = list(rows.keys())
    by_id = {row.id: dict(zip(names, row, strict=True)) for row in rows}
    return [_complete(by_id[id_], task, uncorrected) for id_ in ids if id_ in by_id]


def _complete(row: dict[str, Any], task: Task, uncorrected: bool) -> dict[str, Any]:
    """Turn a selected row into a `ResultRow`, by working out the values that are not stored."""
    if uncorrected and row["by_person"]:
        row |= row["model_answers"]
    row |= {name: join_sources(row[name]) for name in _ENERGY_ORIGINS}
    doubts = {kind: row.pop(f"{kind.name}_doubt") for kind in KINDS}
    row["review"] = " ".join(kind.describe_doubt(doubt) for kind, doubt in doubts.items() if doubt)
    reading_doubt, dropped = row.pop("reading_doubt"), row.pop("dropped_corrections")
    if row["state"] == State.SUCCEEDED and len(row["by_person"] or ()) < len(task.correctable):
        row["review"] += f" {reading_doubt}"
        if dropped:
            row["review"] += f" A person had corrected its {' and '.join(dropped)}, but its text has changed since."
    row |= {name: _shown_answers(row, row[name], task) for name in REPLACED_ANSWERS if row[name]}
    for question in task.questions:
        row |= question.fill_in(row)
        for name, least in question.review_below().items():
            if row[name] is not None and row[name] < least:
                row["review"] = f"Its {name} is below {100 * least:g}%. {row['review']}"
    if row["review"].strip():
        row["review"] += f" {_WITHOUT_OPINION.get(row['second_opinion'], '')} {row['second_error'] or ''}"
    row["review"] = " ".join(row["review"].split()) or None
    del row["page_starts"], row["second_error"]
    return row


def _shown_answers(row: dict[str, Any], replaced: dict[str, Any], task: Task) -> dict[str, Any]:
    """Return answers that were replaced, in the form in which the row would have shown them."""
    earlier = row | replaced
    for question in task.questions:
        earlier |= question.fill_in(earlier)
    return {name: earlier[name] for name in _OVERRULED_COLUMNS if name in replaced}


def describe_answerer(answered_by: str) -> str:
    return _ANSWERERS.get(answered_by) or answered_by.replace("_", " ").replace("+", " and ")


def note_beside_review(row: dict[str, Any]) -> str | None:
    """Return the row's note, unless its reason for review already says the same."""
    return None if (row["note"] or "") in (row["review"] or "") else str(row["note"])
