"""The workers there are. The field names are the keys of `workers --json`."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, select

from jobs.store.database import clock
from jobs.store.queries import LOST_AFTER, VISIBLE
from jobs.store.states import WorkerState
from jobs.store.tables import jobs, shifts, workers

_LISTED_FOR = timedelta(days=1)  # a worker that was killed, as lost


@dataclass(frozen=True)
class Worker:
    id: int
    host: str
    pid: int
    state: str  # working, idle, closed (its window is), stopping or lost
    core_sets: list[list[int]]
    jobs: list[int]  # none, if it is working on chat alone
    model: str | None
    window: str | None
    opens_at: datetime | None
    trouble: str | None
    started_at: datetime
    heartbeat_at: datetime


def list_workers(connection: Connection) -> list[Worker]:
    now = clock(connection)
    live = connection.execute(
        select(shifts, VISIBLE.label("is_job")).join(jobs).where(shifts.c.ended_at.is_(None))
    ).all()
    recent = select(workers).where(workers.c.state != WorkerState.STOPPED, workers.c.heartbeat_at > now - _LISTED_FOR)
    found = []
    for row in connection.execute(recent.order_by(workers.c.id)):
        own = [shift for shift in live if shift.worker_id == row.id]
        state = row.state if row.state != WorkerState.RUNNING else "working" if own else "idle"
        found.append(
            Worker(
                id=row.id,
                host=row.host,
                pid=row.pid,
                state="lost" if now - row.heartbeat_at > LOST_AFTER else state,
                core_sets=row.core_sets,
                jobs=sorted({shift.job_id for shift in own if shift.is_job}),
                model=row.only_model,
                window=row.night_window,
                opens_at=row.opens_at,
                trouble=row.trouble,
                started_at=row.started_at,
                heartbeat_at=row.heartbeat_at,
            )
        )
    return found
