"""A batch in OpenAI's form: its status, and its output and error files, all written from its job's rows."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, exists, select

from jobs.completions import ApiError
from jobs.openai import batches
from jobs.openai.batches import BatchState
from jobs.openai.files import STATES, Kind
from jobs.results.export import to_json
from jobs.stats.status import count_documents
from jobs.store.database import Database
from jobs.store.states import MAX_CRASHES, JobState, State
from jobs.store.tables import documents, steps

_PAGE_ROWS = 50  # with logprobs, one response can be megabytes
_CRASHED = exists().where(steps.c.document_id == documents.c.id, steps.c.crashes >= MAX_CRASHES).label("crashed")


def record_pages(database: Database, job_id: int, kind: Kind) -> Iterator[list[dict[str, Any]]]:
    """No transaction stays open while the reader takes its time."""
    # Not a plain comparison of state, which would lead the planner to sort all the rows for each page.
    own = (documents.c.job_id == job_id, (documents.c.state + "").in_(STATES[kind]))
    query = select(*documents.c["id", "path", "state", "error", "response"], _CRASHED).where(*own)
    query, last_id = query.order_by(documents.c.id).limit(_PAGE_ROWS), 0
    while True:
        with database.read() as connection:
            if not (rows := connection.execute(query.where(documents.c.id > last_id)).all()):
                return
        last_id = rows[-1].id
        yield list(map(_record, rows))


def as_lines(records: list[dict[str, Any]]) -> bytes:
    return "".join(f"{to_json(record)}\n" for record in records).encode()


def file_content(database: Database, job_id: int, kind: Kind) -> Iterator[bytes]:
    return map(as_lines, record_pages(database, job_id, kind))


def _record(row: Row[*tuple[Any, ...]]) -> dict[str, Any]:
    """A request that was refused has the response that it would get by itself. One that never got any has an error."""
    record = {"id": f"batch_req_{row.id}", "custom_id": row.path, "response": None, "error": None}
    if row.state == State.CANCELLED or (row.state == State.FAILED and row.crashed):
        code = "batch_cancelled" if row.state == State.CANCELLED else "server_error"
        return record | {"error": {"code": code, "message": row.error}}
    status, body = 200, row.response
    if row.state == State.FAILED:
        is_too_long = row.error.startswith("This model's context")
        status, body = 400, ApiError(row.error, code="context_length_exceeded" if is_too_long else None).body()
    return record | {"response": {"status_code": status, "request_id": f"req_{row.id}", "body": body}}


COMPLETION_WINDOW = "24h"
_TIMED = ("in_progress", "finalizing", "completed", "failed", "expired", "cancelling", "cancelled")


def batch_body(connection: Connection, batch: Row[Any]) -> dict[str, Any]:
    times = _history(batch)
    # A job that no worker can do is paused until a person mends that, and the caller should know.
    errors = batch.errors or (batch.its_error and [{"code": "paused", "message": batch.its_error}])
    body = {
        "id": batches.name_of(batch),
        "object": "batch",
        "endpoint": batch.endpoint,
        "model": batch.model,
        "errors": {"object": "list", "data": [{"param": None, "line": None} | one for one in errors]}
        if errors
        else None,
        "input_file_id": batch.input_file,
        "completion_window": COMPLETION_WINDOW,
        "status": list(times)[-1],
        "output_file_id": None,
        "error_file_id": None,
        "created_at": int(batch.created_at.timestamp()),
        "expires_at": None,
        **{f"{status}_at": int(times[status].timestamp()) if status in times else None for status in _TIMED},
        "usage": None,
        "metadata": batch.metadata,
        "job_id": batch.job_id,
    }
    return body | (batch.outcome if batch.is_final else {"request_counts": request_counts(connection, batch.job_id)})


def _history(batch: Row[Any]) -> dict[str, datetime]:
    """The statuses that it has had, each with its start. The last is its present one."""
    times = {"validating": batch.created_at}
    if batch.state == BatchState.FAILED:
        times["failed"] = batch.ended_at
    elif batch.state == BatchState.CANCELLED:
        times |= {"cancelling": batch.ended_at, "cancelled": batch.ended_at}
    elif batch.state == BatchState.QUEUED:
        times["in_progress"] = batch.queued_at
    if batch.its_finished_at:
        was_cancelled = batch.its_state == JobState.CANCELLED
        times["cancelling" if was_cancelled else "finalizing"] = batch.its_finished_at
        if batch.is_final:
            times["cancelled" if was_cancelled else "completed"] = batch.ended_at
    return times


def request_counts(connection: Connection, job_id: int | None) -> dict[str, int]:
    """`completed` and `failed` are the lines of the output file and of the error file."""
    counts = count_documents(connection, job_id or 0).by_state
    completed, failed = (sum(counts[state] for state in STATES[kind]) for kind in (Kind.OUTPUT, Kind.ERRORS))
    return {"total": counts["total"], "completed": completed, "failed": failed}


def usage_body(input_tokens: int, cached_tokens: int, output_tokens: int) -> dict[str, Any]:
    return {
        "input_tokens": input_tokens,
        "input_tokens_details": {"cached_tokens": cached_tokens},
        "output_tokens": output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": input_tokens + output_tokens,
    }
