"""The workers there are, as `workers --json` shows them, and why none of them is moving a job."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, select

from jobs.files import FULL, describe_fault, try_writing
from jobs.store.database import clock
from jobs.store.queries import HAS_WORK, LOST_AFTER, VISIBLE, able_to_serve, is_alive, model_of
from jobs.store.states import ACTIVE_JOB, JobState, WorkerState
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
    jobs: list[int]  # none, if it is working on chat alone
    model: str | None
    window: str | None
    opens_at: datetime | None
    trouble: str | None
    started_at: datetime
    heartbeat_at: datetime

    @property
    def takes_work(self) -> bool:
        return self.state not in ("lost", WorkerState.STOPPING)


def list_workers(connection: Connection) -> list[Worker]:
    now = clock(connection)
    live = connection.execute(
        select(shifts, VISIBLE.label("is_job")).join(jobs).where(shifts.c.ended_at.is_(None))
    ).all()
    recent = select(workers).where(workers.c.state != WorkerState.STOPPED, workers.c.heartbeat_at > now - _LISTED_FOR)
    listed = []
    for row in connection.execute(recent.order_by(workers.c.id)):
        its_shifts = [shift for shift in live if shift.worker_id == row.id]
        state = row.state if row.state != WorkerState.RUNNING else "working" if its_shifts else "idle"
        listed.append(
            Worker(
                id=row.id,
                host=row.host,
                pid=row.pid,
                state="lost" if now - row.heartbeat_at > LOST_AFTER else state,
                core_sets=row.core_sets,
                jobs=sorted({shift.job_id for shift in its_shifts if shift.is_job}),
                model=row.only_model,
                window=row.night_window,
                opens_at=row.opens_at,
                trouble=row.trouble,
                started_at=row.started_at,
                heartbeat_at=row.heartbeat_at,
            )
        )
    return listed


class HoldUps:
    """Explains why jobs wait, from one snapshot of the database, and caches the look-ups that they share."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._now = clock(connection)

    def why_waiting(self, job: Row[Any], share_beside_chat: float) -> str | None:
        """Return the reason, or None while a child is reading the job's documents with no chat in the way."""
        if job.state == JobState.PAUSED:
            return f"Paused. `nightmill resume {job.id}` goes on."
        if self._disk_fault:
            return self._disk_fault
        if job.not_before and job.not_before > self._now:
            return f"Not before {local_time(job.not_before)}."
        if any(job.id in worker.jobs for worker in self._alive):
            live = select(shifts.c.model_file).where(shifts.c.job_id == job.id, shifts.c.ended_at.is_(None))
            if not any(self._connection.scalars(live)):
                return "Loading the model."
            if share_beside_chat < 1:
                return f"Chat is slowing it. While chat goes on, jobs get about {share_beside_chat:.0%} of the time."
            return None
        if not self._alive:
            return "No worker is running. Start one with `nightmill worker`."
        if able := [worker for worker in self._alive if worker.id in self._able[job.id]]:
            return self._why_not_taken(job.id, able)
        by_alive = (refusals.c.job_id == job.id, refusals.c.worker_id.in_([worker.id for worker in self._alive]))
        if refusal := self._connection.scalar(select(refusals.c.reason).where(*by_alive).limit(1)):
            return f"No worker can take it. {refusal}"
        return f"No worker for the model {model_of(job)}. Those running serve other models or jobs."

    def has_worker(self, job_id: int) -> bool:
        """Return whether a running worker may take the job, now or when its turn comes."""
        return any(worker.id in self._able[job_id] for worker in self._alive)

    def _why_not_taken(self, job_id: int, able: list[Worker]) -> str:
        awake = [worker for worker in able if not worker.opens_at]
        if not awake:
            return f"The window is closed until {local_time(min(w.opens_at for w in able if w.opens_at))}."
        if job_id not in self._with_work:
            return "Adding up its energy."
        if busy := sorted({other for worker in awake for other in worker.jobs}):
            return f"The workers are busy with job {', '.join(map(str, busy))}."
        if all(worker.state == "working" for worker in awake):
            return "The workers are answering chat with another model. Jobs take turns with it."
        return next((worker.trouble for worker in awake if worker.trouble), "A worker is about to take it.")

    @cached_property
    def _disk_fault(self) -> str | None:
        """Describe a fault of SQLite's disk, which no worker could record. If one is alive, it must be a full disk."""
        file = self._connection.engine.url.database
        fault = try_writing(Path(file).parent) if file else None
        return f"{describe_fault(fault)}." if fault and (fault.errno in FULL or not self._alive) else None

    @cached_property
    def _alive(self) -> list[Worker]:
        return [worker for worker in list_workers(self._connection) if worker.takes_work]

    @cached_property
    def _able(self) -> defaultdict[int, set[int]]:
        """Return the ids of the workers that may take each job."""
        pairs = select(jobs.c.id, workers.c.id).join_from(workers, jobs, able_to_serve())
        able = defaultdict(set)
        for job_id, worker_id in self._connection.execute(
            pairs.where(jobs.c.state.in_(ACTIVE_JOB), is_alive(self._now))
        ):
            able[job_id].add(worker_id)
        return able

    @cached_property
    def _with_work(self) -> set[int]:
        return set(self._connection.scalars(select(jobs.c.id).where(jobs.c.state.in_(ACTIVE_JOB), HAS_WORK)))
