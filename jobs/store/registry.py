"""The workers there are, and the jobs that each must leave alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, exists, func, select, update

from jobs.store.database import Database, clock, insert_missing, insert_row
from jobs.store.queries import able_to_serve, is_alive
from jobs.store.states import ACTIVE_JOB, JobState, WorkerState
from jobs.store.tables import jobs, refusals, shifts, workers

_TRY_AGAIN = timedelta(minutes=5)
_REMEMBERED = timedelta(days=7)  # a worker that cron starts is away for most of the day, or of the week


@dataclass(frozen=True)
class Refusal:
    """Why a worker cannot take a job: mostly, that it cannot use the model."""

    reason: str
    passing: bool = False  # worth another try in a few minutes


def register(
    database: Database,
    host: str,
    pid: int,
    only_model: str | None = None,
    only_job_id: int | None = None,
    window: str | None = None,
    cpus: Sequence[int] = (),
) -> int:
    with database.write() as connection:
        now = clock(connection)
        serving = {"only_model": only_model, "only_job_id": only_job_id, "night_window": window, "cpus": cpus}
        begun = {"state": WorkerState.RUNNING, "core_sets": [], "started_at": now, "heartbeat_at": now}
        return insert_row(connection, workers, host=host, pid=pid, **serving, **begun)


def check_in(
    database: Database,
    worker_id: int,
    state: WorkerState,
    core_sets: Sequence[Sequence[int]] = (),
    opens_at: datetime | None = None,
    trouble: str | None = None,
    models: Sequence[str] = (),
) -> None:
    with database.write() as connection:
        report = {"state": state, "core_sets": core_sets, "opens_at": opens_at, "trouble": trouble, "models": models}
        connection.execute(update(workers).filter_by(id=worker_id).values(heartbeat_at=clock(connection), **report))


def downloaded_models(database: Database) -> set[str]:
    """Return the folder names of the models that workers hold: those alive, and the last to start on each machine."""
    with database.read() as connection:
        now = clock(connection)
        latest = select(func.max(workers.c.id)).where(workers.c.heartbeat_at > now - _REMEMBERED)
        is_latest = workers.c.id.in_(latest.group_by(workers.c.host))
        reports = connection.scalars(select(workers.c.models).where(is_alive(now) | is_latest))
        return {folder for folders in reports for folder in folders or ()}


def expire_refusals(database: Database, worker_id: int) -> bool:
    """Let the worker try again the jobs that it put off, and return whether there were any."""
    with database.write() as connection:
        due = delete(refusals).where(refusals.c.worker_id == worker_id, refusals.c.expires_at < clock(connection))
        return bool(connection.execute(due).rowcount)


def refuse(connection: Connection, job_id: int, worker_id: int, refusal: Refusal) -> None:
    """Make the worker leave the job alone. Pause the job if that is for good and no other worker could take it."""
    expires_at = clock(connection) + _TRY_AGAIN if refusal.passing else None
    row = {"job_id": job_id, "worker_id": worker_id, "reason": refusal.reason, "expires_at": expires_at}
    connection.execute(insert_missing(connection, refusals), row)
    # Another of this worker's children may have been able to load it.
    at_work = select(shifts.c.id).where(shifts.c.job_id == job_id, shifts.c.ended_at.is_(None))
    if refusal.passing or connection.scalar(at_work.where(shifts.c.model_file.is_not(None)).limit(1)):
        return
    alive = is_alive(clock(connection))
    connection.execute(
        update(jobs)
        .where(jobs.c.id == job_id, jobs.c.state.in_(ACTIVE_JOB), ~exists().where(alive, able_to_serve()))
        .values(state=JobState.PAUSED, error=refusal.reason)
    )
