"""A batch in OpenAI's form: its status, and its output and error files, all written from its job's rows."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, exists, select

from jobs.completions import TOO_LONG, ApiError
from jobs.openai import batches
from jobs.openai.batches import BATCHES, BatchState
from jobs.openai.files import STATES, Kind, documents_in
from jobs.results.export import to_json
from jobs.stats.status import count_documents
from jobs.store.database import Database
from jobs.store.states import MAX_CRASHES, JobState, State
from jobs.store.tables import documents, steps

COMPLETION_WINDOW = "24h"
_TIMED = ("in_progress", "finalizing", "completed", "failed", "expired", "cancelling", "cancelled")
# With logprobs or embeddings, one response can be megabytes. So a page's rows follow from the size of the last page.
_MOST_PAGE_ROWS, _PAGE_BYTES = 50, 4_000_000
_CRASHED = exists().where(steps.c.document_id == documents.c.id, steps.c.crashes >= MAX_CRASHES).label("crashed")


def file_content(database: Database, job_id: int, kind: Kind, tokens: Counter[str] | None = None) -> Iterator[bytes]:
    """Yield an output or error file by pages, with no transaction open between them, adding its usage to `tokens`."""
    query = select(*documents.c["id", "path", "state", "error", "response"], _CRASHED).where(documents_in(job_id, kind))
    last_id, page_rows = 0, 1
    while True:
        with database.read() as connection:
            page = query.where(documents.c.id > last_id).order_by(documents.c.id).limit(page_rows)
            rows = connection.execute(page).all()
        if not rows:
            return
        last_id = rows[-1].id
        if tokens is not None and kind is Kind.OUTPUT:
            for usage in (row.response["usage"] for row in rows):
                tokens.update(input=usage["prompt_tokens"], output=usage.get("completion_tokens", 0))
                tokens.update(cached=usage.get("prompt_tokens_details", {}).get("cached_tokens", 0))
        content = "".join(f"{to_json(_record(row))}\n" for row in rows).encode()
        page_rows = max(1, min(_MOST_PAGE_ROWS, _PAGE_BYTES * len(rows) // len(content)))
        yield content


def _record(row: Row[*tuple[Any, ...]]) -> dict[str, Any]:
    """Return a request's line. A refusal has the response that it would get alone, and one never answered an error."""
    record = {"id": f"batch_req_{row.id}", "custom_id": row.path, "response": None, "error": None}
    if row.state == State.CANCELLED or (row.state == State.FAILED and row.crashed):
        code = "batch_cancelled" if row.state == State.CANCELLED else "server_error"
        return record | {"error": {"code": code, "message": row.error}}
    status, body = 200, row.response
    if row.state == State.FAILED:
        is_too_long = row.error.startswith(TOO_LONG)
        status, body = 400, ApiError(row.error, code="context_length_exceeded" if is_too_long else None).body()
    return record | {"response": {"status_code": status, "request_id": f"req_{row.id}", "body": body}}


def batch_body(connection: Connection, batch: Row[Any]) -> dict[str, Any]:
    times = _history(batch)
    # A job that no worker can do is paused until a person mends that, and the caller should know.
    errors = batch.errors or ([{"code": "paused", "message": batch.job_error}] if batch.job_error else [])
    errors = [{"param": None, "line": None} | error for error in errors]
    body = {
        "id": BATCHES.api_id(batch),
        "object": "batch",
        "endpoint": batch.endpoint,
        "model": batch.model,
        "errors": {"object": "list", "data": errors} if errors else None,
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
    return body | (batch.outcome if batch.is_final else {"request_counts": _request_counts(connection, batch.job_id)})


def _history(batch: Row[Any]) -> dict[str, datetime]:
    """Return the start time of each status that the batch has had. The last is its present one."""
    times = {"validating": batch.created_at}
    if batch.state == BatchState.FAILED:
        times["failed"] = batch.ended_at
    elif batch.state == BatchState.CANCELLED:
        times |= {"cancelling": batch.ended_at, "cancelled": batch.ended_at}
    elif batch.state == BatchState.QUEUED:
        times["in_progress"] = batch.queued_at
    if batch.finished_at:
        was_cancelled = batch.job_state == JobState.CANCELLED
        times["cancelling" if was_cancelled else "finalizing"] = batch.finished_at
        if batch.is_final:
            times["cancelled" if was_cancelled else "completed"] = batch.ended_at
    return times


def _request_counts(connection: Connection, job_id: int | None) -> dict[str, int]:
    """Count the requests. `completed` and `failed` are the lines of the output file and of the error file."""
    counts = count_documents(connection, job_id or 0).by_state
    completed, failed = (sum(counts[state] for state in STATES[kind]) for kind in (Kind.OUTPUT, Kind.ERRORS))
    return {"total": counts["total"], "completed": completed, "failed": failed}


def finalize_ended(database: Database) -> None:
    """Measure the files and total the usage of each batch whose job has ended."""
    with database.read() as connection:
        ended = [(batch, _request_counts(connection, batch.job_id)) for batch in batches.to_finalize(connection)]
    for batch, counts in ended:
        tokens = Counter[str]()
        sizes = {kind: sum(map(len, file_content(database, batch.job_id, kind, tokens))) for kind in STATES}
        usage = {
            "input_tokens": tokens["input"],
            "input_tokens_details": {"cached_tokens": tokens["cached"]},
            "output_tokens": tokens["output"],
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": tokens["input"] + tokens["output"],
        }
        batches.finalize(database, batch, sizes, {"request_counts": counts, "usage": usage})
