"""One row per file, streamed or by the page."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import takewhile
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Select, bindparam, case, func, null, select

from jobs.results.filters import DOUBTS, Filter, answers_to_check, is_news, search
from jobs.store import nights
from jobs.store.database import batched
from jobs.store.energy import join_sources
from jobs.store.queries import job_row
from jobs.store.states import AttemptState, State
from jobs.store.tables import attempts, documents, jobs, scan_notes, shifts, steps
from jobs.task import KINDS, Task

_SECONDS = ("prefill_seconds", "decode_seconds", "ocr_seconds")
_TOKENS = ("prompt_tokens", "cached_tokens", "output_tokens")
_ORIGINS = ("energy_source", "energy_scope")
COSTS = (*_TOKENS, *_SECONDS, "energy_joules")
#: An attempt whose outcome its step has. Any other attempt's energy is overhead.
RECORDED = attempts.c.state == AttemptState.RECORDED
FULL_READ, PERSON, LEARNED = "full_read", "person", "learned"
_PAGES = "page_starts"  # for the kinds of answer, and not shown
ANSWERED_BY = case(
    (documents.c.by_person.is_not(None), PERSON),
    (documents.c.model_answers.is_not(None), LEARNED),
    (documents.c.state == State.SUCCEEDED, func.coalesce(documents.c.shortcut, FULL_READ)),
)
_LAST = ("change", "by_person", "model_answers")
_BESIDE = ("label", "confidence", "labels", "summary", "fields")  # of the model's answers, those that are shown
_BATCH = 500
_ANSWERERS = {"person": "a person", "learned": "the model with --learn"}


def _joined(columns: Sequence[Column[str]]) -> ColumnElement[str]:
    return func.trim(reduce(operator.add, (func.coalesce(one, "") + " " for one in columns)))


def _rows(own_steps: ColumnElement[bool], own_documents: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    spent = (
        select(steps.c.document_id, func.max(attempts.c.shift_id).label("shift_id"))
        .add_columns(*(func.sum(attempts.c[name]).cast(attempts.c[name].type).label(name) for name in COSTS))
        .add_columns(*(func.aggregate_strings(attempts.c[name], "+").label(name) for name in _ORIGINS))
        .join_from(steps, attempts)
        .where(own_steps, RECORDED)
        .group_by(steps.c.document_id)
        .subquery()
    )
    # Users' scripts count on the order of the released columns.
    released = (
        select(
            *documents.c["path", "state", "label", "confidence", "summary", "error", "labels"],
            null().label("review"),
            func.nullif(_joined([documents.c.note, scan_notes.c.note]), "").label("note"),
            ANSWERED_BY.label("answered_by"),
            *documents.c["read_share", "read_tokens"],
            *(func.coalesce(spent.c[name], 0).label(name) for name in COSTS),
            *spent.c[_ORIGINS],
            documents.c.scores,
            *shifts.c["host", "cores"],
            jobs.c.model,
            shifts.c.model_file,
            *documents.c["finished_at", "reused", "summary_reused", "label_reused", "id", "part_summaries"],
        )
        .select_from(
            documents.join(jobs)
            .outerjoin(scan_notes, scan_notes.c.text_digest == documents.c.text_digest)
            .outerjoin(spent, spent.c.document_id == documents.c.id)
            .outerjoin(shifts, shifts.c.id == spent.c.shift_id)
        )
        .where(own_documents)
    )
    of_kinds = (name for kind in KINDS for name in (*kind.columns, f"{kind.name}_reused"))
    later = (documents.c[name] for name in of_kinds if name not in released.selected_columns)
    pages = func.coalesce(documents.c.page_starts, scan_notes.c.page_starts).label(_PAGES)
    reading_doubt = _joined([documents.c.reading_doubt, scan_notes.c.note]).label("reading_doubt")
    return released.add_columns(*later, *documents.c[_LAST], pages, *DOUBTS, reading_doubt)


_OF_JOB = _rows(steps.c.job_id == bindparam("job"), documents.c.job_id == bindparam("job"))
_IDS = bindparam("ids", expanding=True, type_=documents.c.id.type)
_BY_ID = _rows(steps.c.document_id.in_(_IDS), documents.c.id.in_(_IDS))
#: Those that every spreadsheet has. The rest are too large for a cell, or are spread over `Question.sheet_columns`.
COLUMNS = (*takewhile(lambda name: name != "part_summaries", _OF_JOB.selected_columns.keys()), *_LAST)


@dataclass(frozen=True)
class Page:
    rows: list[dict[str, Any]]
    total: int


def result_rows(
    connection: Connection, job_id: int, wanted: Filter | None = None, uncorrected: bool = False
) -> Iterator[dict[str, Any]]:
    """With `uncorrected`, a person's answers give way to the model's."""
    task, wanted = Task.of_job(job_row(connection, job_id)), wanted or Filter()
    query = _OF_JOB.where(*wanted.conditions(task)).order_by(*wanted.ordering(task))
    rows = connection.execute(query.execution_options(yield_per=_BATCH), {"job": job_id}).mappings()
    return (
        _complete({**row, **(row["model_answers"] if uncorrected and row["by_person"] else {})}, task) for row in rows
    )


def seen_rows(connection: Connection, job_id: int, wanted: Filter) -> Iterator[dict[str, Any]]:
    """Of every file that the job saw, also those that `--new-only` left out of it."""
    task = Task.of_job(job_row(connection, job_id))
    path, change = (nights.as_seen_by(job_id, name) for name in ("path", "change"))
    chosen = select(documents.c.id, path, change).where(nights.seen_by(job_id))
    chosen = chosen.where(*replace(wanted, changed=False).conditions(task), *[is_news(change)] * wanted.changed)
    found = connection.execute(chosen.order_by(*wanted.ordering(task)[:-1], path)).all()
    batches = ({one.id: one._asdict() for one in batch} for batch in batched(found, _BATCH))
    return (row | own[row["id"]] for own in batches for row in rows_by_id(connection, list(own), task))


def result_page(connection: Connection, job_id: int, wanted: Filter, offset: int, limit: int, words: str = "") -> Page:
    """Its rows are chosen first, so that only their costs are added up."""
    task = Task.of_job(job_row(connection, job_id))
    own = (documents.c.job_id == job_id, *wanted.conditions(task))
    if words.strip():
        found = search(connection, own, words, wanted.ordering(task))
        ids, total = found[offset : offset + limit], len(found)
    else:
        in_order = select(documents.c.id).where(*own).order_by(*wanted.ordering(task))
        ids = list(connection.scalars(in_order.offset(offset).limit(limit)))
        is_last = 0 < len(ids) < limit
        total = offset + len(ids) if is_last else connection.execute(select(func.count()).where(*own)).scalar_one()
    return Page(rows_by_id(connection, ids, task), total)


def rows_by_id(connection: Connection, ids: Sequence[int], task: Task) -> list[dict[str, Any]]:
    found = {row["id"]: dict(row) for row in connection.execute(_BY_ID, {"ids": ids}).mappings()}
    return [_complete(found[id_], task) for id_ in ids if id_ in found]


def _complete(row: dict[str, Any], task: Task) -> dict[str, Any]:
    row |= {name: join_sources(row[name]) for name in _ORIGINS}
    row["review"] = " ".join(row.pop(doubt.name) or "" for doubt in DOUBTS)
    reading_doubt = row.pop("reading_doubt")
    if row["state"] == State.SUCCEEDED and len(row["by_person"] or ()) < answers_to_check(task):
        row["review"] += f" {reading_doubt}"
    if kept := row["model_answers"]:
        own = row | kept
        for question in task.questions:
            own |= question.fill_in(own)
        row["model_answers"] = {name: own[name] for name in _BESIDE if name in kept}
    for question in task.questions:
        row |= question.fill_in(row)
        for name, least in question.review_below().items():
            if row[name] is not None and row[name] < least:
                row["review"] = f"Its {name} is below {100 * least:g}%. {row['review']}"
    row["review"] = " ".join(row["review"].split()) or None
    del row[_PAGES]
    return row


def describe_answerer(answered_by: str) -> str:
    return _ANSWERERS.get(answered_by) or answered_by.replace("_", " ").replace("+", " and ")
