"""A batch of the OpenAI API, before and after its job. In between, the job's state is the batch's."""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, Row, Update, delete, exists, select, update

from jobs.openai import Resource, files
from jobs.store import control
from jobs.store.database import Database, clock, insert_row
from jobs.store.queries import VISIBLE
from jobs.store.states import ENDED_JOB
from jobs.store.tables import batches, jobs
from jobs.store.tables import files as files_table


class BatchState(StrEnum):
    VALIDATING = "validating"
    FAILED = "failed"
    CANCELLED = "cancelled"  # before it had a job
    QUEUED = "queued"  # it has a job


class ValidationLost(Exception):
    """The batch was cancelled, or another server has taken it over."""


_VALIDATING = batches.c.state == BatchState.VALIDATING
_IS_FINAL = batches.c.job_finished_at.is_not(None) & (batches.c.job_finished_at == jobs.c.finished_at)
_JOB_COLUMNS = (jobs.c.state.label("job_state"), jobs.c.error.label("job_error"), jobs.c.finished_at)
_WITH_JOB = select(batches, _IS_FINAL.label("is_final"), *_JOB_COLUMNS).outerjoin_from(batches, jobs)
BATCHES = Resource("batch", "batch_", batches, _WITH_JOB.where(batches.c.job_id.is_(None) | VISIBLE))


def create(
    database: Database, input_file: str, endpoint: str, metadata: dict[str, str] | None = None, priority: int = 0
) -> Row[Any]:
    requested = {"input_file": input_file, "endpoint": endpoint, "metadata": metadata, "priority": priority}
    with database.write() as connection:
        batch_id = insert_row(
            connection, batches, state=BatchState.VALIDATING, created_at=clock(connection), **requested
        )
        return connection.execute(_WITH_JOB.where(batches.c.id == batch_id)).one()


def is_being_read(connection: Connection, file_id: str) -> bool:
    return bool(connection.scalar(exists().where(_VALIDATING, batches.c.input_file == file_id).select()))


def claim(database: Database, lease_seconds: float, held: Collection[int] = ()) -> Row[Any] | None:
    """Claim the oldest batch that nobody is validating, or whose server has been silent for a lease."""
    with database.read() as connection:
        silent = batches.c.touched_at < clock(connection) - timedelta(seconds=lease_seconds)
        free = select(batches).where(_VALIDATING, batches.c.touched_at.is_(None) | silent, batches.c.id.not_in(held))
        batch = connection.execute(free.order_by(batches.c.id).limit(1)).first()
    if batch is None:
        return None
    with database.write() as connection:
        taken = _change(batch).values(attempt=batch.attempt + 1, touched_at=clock(connection))
        if not connection.execute(taken).rowcount:
            return None
        return connection.execute(select(batches).where(batches.c.id == batch.id)).one()


def _change(claimed: Row[Any]) -> Update:
    return update(batches).where(batches.c.id == claimed.id, _VALIDATING, batches.c.attempt == claimed.attempt)


def renew(database: Database, claimed: Row[Any]) -> None:
    with database.write() as connection:
        connection.execute(_change(claimed).values(touched_at=clock(connection)))


def fail(database: Database, claimed: Row[Any], errors: Sequence[Mapping[str, Any]]) -> None:
    with database.write() as connection:
        connection.execute(_change(claimed).values(state=BatchState.FAILED, errors=errors, ended_at=clock(connection)))


def link_job(claimed: Row[Any], model: str, connection: Connection, job_id: int) -> None:
    """Link a batch to its job in the transaction that publishes it, so that none gets two, nor a cancelled one any."""
    queued = _change(claimed).values(state=BatchState.QUEUED, job_id=job_id, model=model, queued_at=clock(connection))
    if not connection.execute(queued).rowcount:
        raise ValidationLost


def cancel(database: Database, batch_id: int) -> None:
    with database.write() as connection:
        ended = {"state": BatchState.CANCELLED, "ended_at": clock(connection)}
        connection.execute(update(batches).where(batches.c.id == batch_id, _VALIDATING).values(ended))
        job_id = connection.scalar(select(batches.c.job_id).filter_by(id=batch_id))
    if job_id:
        control.cancel(database, job_id)


def to_finalize(connection: Connection) -> Sequence[Row[Any]]:
    """Return the batches whose job has ended since they were last finalized."""
    return connection.execute(BATCHES.visible.where(jobs.c.state.in_(ENDED_JOB), ~_IS_FINAL)).all()


def finalize(database: Database, batch: Row[Any], sizes: Mapping[files.Kind, int], totals: Mapping[str, Any]) -> None:
    """Store a batch's files and totals, unless its job was retried meanwhile or another server came first."""
    with database.write() as connection:
        unchanged = (jobs.c.id == batch.job_id, jobs.c.finished_at == batch.finished_at, VISIBLE)
        job = connection.execute(select(jobs).where(*unchanged).with_for_update(key_share=True)).first()
        api_id = BATCHES.api_id(batch)
        if job is None or BATCHES.find(connection, api_id).is_final:
            return
        connection.execute(delete(files_table).where(files_table.c.job_id == job.id))
        file_ids = {
            f"{kind}_file_id": files.add_batch_output(connection, job, kind, f"{api_id}_{kind}.jsonl", size)
            for kind, size in sizes.items()
            if size
        }
        final = {"outcome": {**totals, **file_ids}, "job_finished_at": job.finished_at, "ended_at": clock(connection)}
        connection.execute(update(batches).where(batches.c.id == batch.id).values(final))
