"""One row per file, streamed."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, func, select

from jobs.store.states import AttemptState
from jobs.store.tables import attempts, documents, jobs, shifts, steps

COSTS = (
    "prompt_tokens",
    "cached_tokens",
    "output_tokens",
    "prefill_seconds",
    "decode_seconds",
    "energy_joules",
)
#: The attempt whose outcome a step has. Any other attempt's energy is overhead.
RECORDED = attempts.c.state == AttemptState.RECORDED

_ROWS = select(
    *documents.c["path", "state", "label", "confidence", "summary", "error"],
    *(func.coalesce(attempts.c[name], 0).label(name) for name in COSTS),
    attempts.c.energy_source,
    documents.c.scores,
    *shifts.c["host", "cores"],
    jobs.c.model,
    shifts.c.model_file,
    *documents.c["finished_at", "reused", "summary_reused", "label_reused", "id"],
).select_from(
    documents.join(jobs)
    .outerjoin(steps, steps.c.document_id == documents.c.id)
    .outerjoin(attempts, (attempts.c.step_id == steps.c.id) & RECORDED)
    .outerjoin(shifts, shifts.c.id == attempts.c.shift_id)
)
COLUMNS = tuple(_ROWS.selected_columns.keys())


def result_rows(connection: Connection, job_id: int) -> Iterator[dict[str, Any]]:
    query = _ROWS.where(documents.c.job_id == job_id).order_by(documents.c.id)
    for row in connection.execute(query.execution_options(yield_per=500)).mappings():
        yield dict(row)
