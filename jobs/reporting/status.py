"""Where a job stands. The field names are the keys of `status --json`."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select

from jobs.errors import NightmillError
from jobs.reporting.forecast import Demand, Forecast, Forecaster
from jobs.reporting.workers import why_waiting
from jobs.store.database import Database
from jobs.store.queries import VISIBLE
from jobs.store.states import ENDED_JOB, JobState, State
from jobs.store.tables import documents, jobs, steps
from jobs.task import Task


@dataclass(frozen=True, kw_only=True)
class Status(Forecast):
    id: int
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

    @property
    def ended(self) -> bool:
        return self.state in ENDED_JOB

    @property
    def exit_code(self) -> int:
        return 3 if self.documents[State.FAILED] or self.documents[State.CANCELLED] else 0


def job_status(connection: Connection, job_id: int, forecaster: Forecaster | None = None) -> Status:
    job = connection.execute(select(jobs).where(jobs.c.id == job_id, VISIBLE)).first()
    if job is None:
        raise NightmillError(f"Job {job_id} has been deleted.")
    progress, forecast = (1.0, Forecast(0.0)) if job.state in ENDED_JOB else _forecast(connection, job, forecaster)
    return Status(
        id=job.id,
        state=JobState(job.state),
        source=job.source,
        model=job.model,
        sentences=job.sentences,
        labels=job.labels,
        options=Task.of_job(job).columns()["options"],
        documents=count_documents(connection, job_id),
        reused_documents=count_reused(connection, job_id),
        priority=job.priority,
        not_before=job.not_before,
        waiting_reason=None if job.state in ENDED_JOB else why_waiting(connection, job),
        progress=progress,
        **vars(forecast),
        error=job.error,
        submitted_at=job.submitted_at,
        started_at=job.started_at,
        finished_at=job.finished_at,
    )


def job_statuses(connection: Connection, ids: Iterable[int]) -> list[Status]:
    forecaster = Forecaster(connection)
    return [job_status(connection, job_id, forecaster) for job_id in ids]


def count_documents(connection: Connection, job_id: int, *among: ColumnElement[bool]) -> dict[str, int]:
    by_state = select(documents.c.state, func.count()).where(documents.c.job_id == job_id, *among)
    found = dict(connection.execute(by_state.group_by(documents.c.state)).all())
    return {"total": sum(found.values())} | {state.value: found.get(state, 0) for state in State}


def count_reused(connection: Connection, job_id: int, *among: ColumnElement[bool]) -> int:
    reused = (documents.c.job_id == job_id, documents.c.state == State.SUCCEEDED, documents.c.reused)
    return connection.execute(select(func.count()).where(*reused, *among)).scalar_one()


def _forecast(connection: Connection, job: Row[Any], forecaster: Forecaster | None) -> tuple[float, Forecast]:
    forecaster = forecaster or Forecaster(connection)
    total = float(connection.scalar(select(func.sum(steps.c.weight)).where(steps.c.job_id == job.id)) or 1)
    left = forecaster.weight_left(job.id)
    demand = Demand(job.model, Task.of_job(job).writes, left, job.priority, job.not_before, job.id)
    return 1 - left / total, Forecast() if job.state == JobState.PAUSED else forecaster.forecast(demand)


def read_status(database: Database, job_id: int) -> Status:
    with database.read() as connection:
        return job_status(connection, job_id)
