"""Where a job stands. The field names are the keys of `status --json`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from jobs.errors import NightmillError
from jobs.stats.forecast import Forecast, Forecaster
from jobs.stats.second import count_opinions
from jobs.stats.workers import HoldUps
from jobs.store.database import Database, batched
from jobs.store.queries import VISIBLE
from jobs.store.second import Opinion
from jobs.store.states import ENDED_JOB, JobKind, JobState, State
from jobs.store.tables import documents, jobs, steps
from jobs.task import Task


@dataclass(frozen=True, kw_only=True)
class Status(Forecast):
    id: int
    kind: JobKind
    state: JobState
    source: str
    model: str
    sentences: int
    labels: list[str]
    options: dict[str, Any]
    priority: int
    documents: dict[str, int]
    reused_documents: int
    progress: float  # from 0 to 1, by work and not by count
    waiting_reason: str | None
    error: str | None
    not_before: datetime | None
    submitted_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    second_opinions: dict[str, int] | None = None  # its rows by where theirs stands, if it asks for any

    @property
    def ended(self) -> bool:
        return self.state in ENDED_JOB

    @property
    def exit_code(self) -> int:
        lacks_opinions = self.opinions(Opinion.FAILED) or self.opinions(Opinion.CANCELLED)
        return 3 if self.documents[State.FAILED] or self.documents[State.CANCELLED] or lacks_opinions else 0

    def opinions(self, opinion: Opinion) -> int:
        return self.second_opinions[opinion] if self.second_opinions else 0


def job_status(connection: Connection, job_id: int) -> Status:
    statuses = job_statuses(connection, [job_id])
    if not statuses:
        raise NightmillError(f"Job {job_id} has been deleted.")
    return statuses[0]


def job_statuses(connection: Connection, ids: Sequence[int]) -> list[Status]:
    """Return the jobs' statuses, with a few queries for each batch of jobs and none for a single job."""
    forecaster, hold_ups = Forecaster(connection), HoldUps(connection)
    return [status for batch in batched(ids) for status in _statuses(connection, batch, forecaster, hold_ups)]


def _statuses(
    connection: Connection, ids: Sequence[int], forecaster: Forecaster, hold_ups: HoldUps
) -> Iterator[Status]:
    rows = {job.id: job for job in connection.execute(select(jobs).where(jobs.c.id.in_(ids), VISIBLE))}
    counts = _count(connection, list(rows))
    unfinished = [job.id for job in rows.values() if job.state not in ENDED_JOB]
    by_job = select(steps.c.job_id, func.sum(steps.c.weight)).group_by(steps.c.job_id)
    weights = dict(connection.execute(by_job.where(steps.c.job_id.in_(unfinished))).all())
    for job in (rows[job_id] for job_id in ids if job_id in rows):
        progress, forecast, reason = 1.0, Forecast(0.0), None
        if job.state not in ENDED_JOB:
            demand = forecaster.demand_of(job)
            reason = hold_ups.why_waiting(job, forecaster.share_beside_chat(demand))
            to_come = demand.then.weight if demand.then else 0.0
            progress = 1 - (demand.weight + to_come) / (float(weights.get(job.id) or 1) + to_come)
            forecast = Forecast() if job.state == JobState.PAUSED else forecaster.forecast(demand)
        yield Status(
            id=job.id,
            kind=JobKind(job.kind),
            state=JobState(job.state),
            source=job.source,
            model=job.model,
            sentences=job.sentences,
            labels=job.labels,
            options=Task.of_job(job).columns()["options"],
            documents=counts[job.id].by_state,
            reused_documents=counts[job.id].reused,
            priority=job.priority,
            not_before=job.not_before,
            waiting_reason=reason,
            progress=progress,
            **vars(forecast),
            error=job.error,
            submitted_at=job.submitted_at,
            started_at=job.started_at,
            finished_at=job.finished_at,
            second_opinions=count_opinions(connection, job),
        )


@dataclass
class Counts:
    """The counts of a job's documents."""

    by_state: dict[str, int] = field(default_factory=lambda: dict.fromkeys(("total", *map(str, State)), 0))
    reused: int = 0

    def add(self, state: str, reused: bool, count: int) -> None:
        self.by_state["total"] += count
        self.by_state[state] += count
        self.reused += count if reused and state == State.SUCCEEDED else 0


def count_rows(connection: Connection, *among: ColumnElement[bool]) -> Counts:
    """Count documents that may belong to several jobs."""
    counts = Counts()
    grouped = select(documents.c.state, documents.c.reused, func.count()).group_by(*documents.c["state", "reused"])
    for state, reused, count in connection.execute(grouped.where(*among)):
        counts.add(state, reused, count)
    return counts


def count_documents(connection: Connection, job_id: int, *among: ColumnElement[bool]) -> Counts:
    return count_rows(connection, documents.c.job_id == job_id, *among)


def _count(connection: Connection, ids: Sequence[int]) -> dict[int, Counts]:
    counts, group = {job_id: Counts() for job_id in ids}, documents.c["job_id", "state", "reused"]
    grouped = select(documents.c.job_id, documents.c.state, documents.c.reused, func.count())
    grouped = grouped.where(documents.c.job_id.in_(ids)).group_by(*group)
    for job_id, state, reused, count in connection.execute(grouped):
        counts[job_id].add(state, reused, count)
    return counts


def read_status(database: Database, job_id: int) -> Status:
    with database.read() as connection:
        return job_status(connection, job_id)
