"""One row per file, streamed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, bindparam, case, func, select

from jobs.errors import UsageError
from jobs.store.energy import join_sources
from jobs.store.states import AttemptState, State
from jobs.store.tables import attempts, documents, jobs, scan_notes, shifts, steps
from jobs.task import Task

_SECONDS = ("prefill_seconds", "decode_seconds", "ocr_seconds")
_TOKENS = ("prompt_tokens", "cached_tokens", "output_tokens")
_ORIGINS = ("energy_source", "energy_scope")
COSTS = (*_TOKENS, *_SECONDS, "energy_joules")
#: An attempt whose outcome its step has. Any other attempt's energy is overhead.
RECORDED = attempts.c.state == AttemptState.RECORDED
FULL_READ = "full_read"
ANSWERED_BY = case((documents.c.state == State.SUCCEEDED, func.coalesce(documents.c.shortcut, FULL_READ)))

_SPENT = (
    select(steps.c.document_id, func.max(attempts.c.shift_id).label("shift_id"))
    .add_columns(*(func.sum(attempts.c[name]).cast(attempts.c[name].type).label(name) for name in COSTS))
    .add_columns(*(func.aggregate_strings(attempts.c[name], "+").label(name) for name in _ORIGINS))
    .join_from(steps, attempts)
    .where(steps.c.job_id == bindparam("job"), RECORDED)
    .group_by(steps.c.document_id)
    .subquery()
)


def _joined(first: Column[str], second: Column[str]) -> ColumnElement[str]:
    return func.trim(func.coalesce(first, "") + " " + func.coalesce(second, ""))


_DOUBTS = _joined(documents.c.label_doubt, documents.c.summary_doubt)
_ROWS = (
    select(
        *documents.c["path", "state", "label", "confidence", "summary", "error", "labels"],
        _DOUBTS.label("review"),
        func.nullif(_joined(documents.c.note, scan_notes.c.note), "").label("note"),
        ANSWERED_BY.label("answered_by"),
        *documents.c["read_share", "read_tokens"],
        *(func.coalesce(_SPENT.c[name], 0).label(name) for name in COSTS),
        *_SPENT.c[_ORIGINS],
        documents.c.scores,
        *shifts.c["host", "cores"],
        jobs.c.model,
        shifts.c.model_file,
        *documents.c["finished_at", "reused", "summary_reused", "label_reused", "id", "part_summaries"],
    )
    .select_from(
        documents.join(jobs)
        .outerjoin(scan_notes, scan_notes.c.text_digest == documents.c.text_digest)
        .outerjoin(_SPENT, _SPENT.c.document_id == documents.c.id)
        .outerjoin(shifts, shifts.c.id == _SPENT.c.shift_id)
    )
    .where(documents.c.job_id == bindparam("job"))
    .order_by(documents.c.id)
    .execution_options(yield_per=500)
)
#: Of a spreadsheet, whose cells are too small for a long document's part summaries.
COLUMNS = tuple(name for name in _ROWS.selected_columns.keys() if name != "part_summaries")  # noqa: SIM118


@dataclass(frozen=True)
class Filter:
    """A row must have one of the labels and one of the states, where any are given."""

    labels: tuple[str, ...] = ()
    states: tuple[State, ...] = ()
    review: bool = False


def result_rows(connection: Connection, job_id: int, wanted: Filter | None = None) -> Iterator[dict[str, Any]]:
    wanted = wanted or Filter()
    task = Task.of_job(connection.execute(select(jobs).where(jobs.c.id == job_id)).one())
    labels = _spelled_as_in(task, wanted.labels)
    query = _ROWS.where(documents.c.state.in_(wanted.states)) if wanted.states else _ROWS
    query = query.where(needs_review(task)) if wanted.review else query
    rows = (_complete(dict(row), task) for row in connection.execute(query, {"job": job_id}).mappings())
    return (row for row in rows if not labels or labels.intersection(row["labels"] or ()))


def needs_review(task: Task) -> ColumnElement[bool]:
    return (documents.c.confidence < task.min_confidence) | (_DOUBTS != "")


def _complete(row: dict[str, Any], task: Task) -> dict[str, Any]:
    row |= {name: join_sources(row[name]) for name in _ORIGINS}
    if row["label"] is not None:
        row["labels"] = row["labels"] or [row["label"]]
        if row["confidence"] < task.min_confidence:
            row["review"] = f"Its confidence is below {100 * task.min_confidence:g}%. {row['review']}"
    row["review"] = row["review"].strip() or None
    return row


def _spelled_as_in(task: Task, typed: tuple[str, ...]) -> set[str]:
    """Each is a label, or else several with commas between them."""
    by_name = {label.casefold(): label for label in task.labels}
    names = [name.strip() for text in typed for name in ([text] if text.casefold() in by_name else text.split(","))]
    if unknown := [name for name in names if name.casefold() not in by_name]:
        raise UsageError(f"The job has no label {unknown[0]!r}. It has {', '.join(task.labels) or 'none'}.")
    return {by_name[name.casefold()] for name in names}
