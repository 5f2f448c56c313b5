"""A batch of the OpenAI API, before and after its job. In between, the job's state is the batch's."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, Row, Update, delete, exists, select, update

from jobs.completions import BATCH
from jobs.openai import files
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


@dataclass(frozen=True)
class NewBatch:
    input_file: str
    endpoint: str
    metadata: dict[str, str] | None = None
    priority: int = 0


_VALIDATING = batches.c.state == BatchState.VALIDATING
_IS_FINAL = (batches.c.job_finished_at.is_not(None) & (batches.c.job_finished_at == jobs.c.finished_at)).label(
    "is_final"
)
_SHOWN = (
    select(batches, _IS_FINAL, *(jobs.c[name].label(f"its_{name}") for name in ("state", "error", "finished_at")))
    .outerjoin_from(batches, jobs)
    .where(batches.c.job_id.is_(None) | VISIBLE)
)


def name_of(batch: Row[Any]) -> str:
    return BATCH.name(batch.id, batch.created_at)


def find(connection: Connection, name: str) -> Row[Any]:
    """With its job's state, error and end, as `its_state` and so on."""
    batch = connection.execute(_SHOWN.where(batches.c.id == BATCH.row_id(name, "batch_id"))).first()
    if batch is None or name_of(batch) != name:
        raise BATCH.missing(name, "batch_id")
    return batch


def page(connection: Connection, after: str | None, limit: int) -> Sequence[Row[Any]]:
    wanted = _SHOWN.where(batches.c.id < BATCH.row_id(after, "after")) if after else _SHOWN
    return connection.execute(wanted.order_by(batches.c.id.desc()).limit(limit)).all()


def create(database: Database, new: NewBatch) -> Row[Any]:
    with database.write() as connection:
        begun = {"state": BatchState.VALIDATING, "created_at": clock(connection)}
        batch_id = insert_row(connection, batches, **vars(new), **begun)
        return connection.execute(_SHOWN.where(batches.c.id == batch_id)).one()


def is_being_read(connection: Connection, file_name: str) -> bool:
    return bool(connection.scalar(exists().where(_VALIDATING, batches.c.input_file == file_name).select()))


def claim(database: Database, lease_seconds: float, held: Collection[int] = ()) -> Row[Any] | None:
    """The oldest batch that nobody is validating, or whose server has been silent for a lease."""
    with database.read() as connection:
        silent = batches.c.touched_at < clock(connection) - timedelta(seconds=lease_seconds)
        free = select(batches).where(_VALIDATING, batches.c.touched_at.is_(None) | silent, batches.c.id.not_in(held))
        if (batch := connection.execute(free.order_by(batches.c.id).limit(1)).first()) is None:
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


def give_job(claimed: Row[Any], model: str, connection: Connection, job_id: int) -> None:
    """In the transaction that shows the job, so that no batch gets two and a cancelled one gets none."""
    queued = _change(claimed).values(state=BatchState.QUEUED, job_id=job_id, model=model, queued_at=clock(connection))
    if not connection.execute(queued).rowcount:
        raise ValidationLost


def cancel(database: Database, batch_id: int) -> None:
    own = batches.c.id == batch_id
    with database.write() as connection:
        ended = {"state": BatchState.CANCELLED, "ended_at": clock(connection)}
        connection.execute(update(batches).where(own, _VALIDATING).values(ended))
        job_id = connection.scalar(select(batches.c.job_id).where(own))
    if job_id:
        control.cancel(database, job_id)


def to_finalize(connection: Connection) -> Sequence[Row[Any]]:
    """Those whose job has ended since they were last summed up."""
    return connection.execute(_SHOWN.where(jobs.c.state.in_(ENDED_JOB), ~_IS_FINAL)).all()


def finalize(database: Database, batch: Row[Any], sizes: Mapping[files.Kind, int], figures: Mapping[str, Any]) -> None:
    """Give it its files. Nothing changes if its job was retried meanwhile, or another server came first."""
    with database.write() as connection:
        as_it_was = (jobs.c.id == batch.job_id, jobs.c.finished_at == batch.its_finished_at, VISIBLE)
        job = connection.execute(select(jobs).where(*as_it_was).with_for_update(key_share=True)).first()
        if job is None or find(connection, name_of(batch)).is_final:
            return
        connection.execute(delete(files_table).where(files_table.c.job_id == job.id))
        names = {
            f"{kind}_file_id": files.add_of_job(connection, job, kind, f"{name_of(batch)}_{kind}.jsonl", size)
            for kind, size in sizes.items()
            if size
        }
        final = {"outcome": {**figures, **names}, "job_finished_at": job.finished_at, "ended_at": clock(connection)}
        connection.execute(update(batches).where(batches.c.id == batch.id).values(final))
