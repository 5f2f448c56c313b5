"""A batch's output and error files in OpenAI's form, written from its job's rows in the order of the input."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Row, exists, select

from jobs.completions.errors import ApiError
from jobs.render.export import to_json
from jobs.store.database import Database
from jobs.store.files import STATES, Kind
from jobs.store.states import MAX_CRASHES, State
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
