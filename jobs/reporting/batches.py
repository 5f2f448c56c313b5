"""Where a batch stands, in OpenAI's form."""

from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row

from jobs.reporting.status import count_documents
from jobs.store import batches
from jobs.store.batches import BatchState
from jobs.store.files import STATES, Kind
from jobs.store.states import JobState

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
