"""The workers there are, and why a job is not moving. The field names are the keys of `workers --json`."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, select

from jobs.store.database import clock
from jobs.store.queries import HAS_WORK, LOST_AFTER, able_to_serve
from jobs.store.states import JobState, WorkerState
from jobs.store.tables import jobs, refusals, shifts, workers
from jobs.units import local_time

_LISTED_FOR = timedelta(days=1)  # a worker that was killed, as lost


@dataclass(frozen=True)
class Worker:
    id: int
    host: str
    pid: int
    state: str  # working, idle, closed (its window is), stopping or lost
    core_sets: list[list[int]]
    jobs: list[int]
    model: str | None
    window: str | None
    opens_at: datetime | None
    trouble: str | None
    started_at: datetime
    heartbeat_at: datetime


def list_workers(connection: Connection) -> list[Worker]:
    now = clock(connection)
    live = connection.execute(select(shifts).where(shifts.c.ended_at.is_(None))).all()
    recent = select(workers).where(workers.c.state != WorkerState.STOPPED, workers.c.heartbeat_at > now - _LISTED_FOR)
    found = []
    for row in connection.execute(recent.order_by(workers.c.id)):
        job_ids = sorted({shift.job_id for shift in live if shift.worker_id == row.id})
        state = row.state if row.state != WorkerState.RUNNING else "working" if job_ids else "idle"
        found.append(
            Worker(
                id=row.id,
                host=row.host,
                pid=row.pid,
                state="lost" if now - row.heartbeat_at > LOST_AFTER else state,
                core_sets=row.core_sets,
                jobs=job_ids,
                model=row.only_model,
                window=row.night_window,
                opens_at=row.opens_at,
                trouble=row.trouble,
                started_at=row.started_at,
                heartbeat_at=row.heartbeat_at,
            )
        )
    return found


def why_waiting(connection: Connection, job: Row[Any]) -> str | None:
    """None while a child is reading the job's documents."""
    if job.state == JobState.PAUSED:
        return f"Paused. `nightmill resume {job.id}` goes on."
    if job.not_before and job.not_before > clock(connection):
        return f"Not before {local_time(job.not_before)}."
    alive = [worker for worker in list_workers(connection) if worker.state not in ("lost", WorkerState.STOPPING)]
    on_it = [worker.id for worker in alive if job.id in worker.jobs]
    if on_it:
        live = select(shifts.c.model_file).where(shifts.c.job_id == job.id, shifts.c.ended_at.is_(None))
        return None if any(connection.scalars(live)) else "Loading the model."
    if not alive:
        return "No worker is running. Start one with `nightmill worker`."
    able_ids = set(
        connection.scalars(select(workers.c.id).join_from(workers, jobs, able_to_serve()).where(jobs.c.id == job.id))
    )
    able = [worker for worker in alive if worker.id in able_ids]
    if not able:
        own = (refusals.c.job_id == job.id, refusals.c.worker_id.in_([worker.id for worker in alive]))
        if refusal := connection.scalar(select(refusals.c.reason).where(*own).limit(1)):
            return f"No worker can take it. {refusal}"
        return f"No worker for the model {job.model}. Those running serve other models or jobs."
    return _why_not_taken(connection, job.id, able)


def _why_not_taken(connection: Connection, job_id: int, able: list[Worker]) -> str:
    awake = [worker for worker in able if not worker.opens_at]
    if not awake:
        return f"The window is closed until {local_time(min(w.opens_at for w in able if w.opens_at))}."
    if not connection.scalar(select(jobs.c.id).where(jobs.c.id == job_id, HAS_WORK)):
        return "Adding up its energy."
    if busy := sorted({other for worker in awake for other in worker.jobs}):
        return f"The workers are busy with job {', '.join(map(str, busy))}."
    return next((worker.trouble for worker in awake if worker.trouble), "A worker is about to take it.")
