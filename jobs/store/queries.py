"""Read-only views of the queue, for dispatch, rescue and the command line."""

from sqlalchemy import Connection, func, select

from jobs.errors import NightmillError
from jobs.store.database import clock
from jobs.store.records import LiveShift, WaitingJob
from jobs.store.states import ACTIVE_JOB, Directive, JobState, State
from jobs.store.tables import jobs, shifts, steps, workers

VISIBLE = jobs.c.state != JobState.SUBMITTING
_MOST_CHILDREN = 64


def find_job(connection: Connection, typed: str) -> int:
    """The id that `typed`, a number or `last`, stands for."""
    typed = typed.strip().lower()
    newest = select(func.max(jobs.c.id)).where(VISIBLE)
    job_id: int | None = None
    if typed == "last":
        job_id = connection.scalar(newest)
        if job_id is None:
            raise NightmillError("There are no jobs yet. Start one with `nightmill run FOLDER`.")
    elif typed.isascii() and typed.isdigit() and len(typed) < 18:
        job_id = connection.scalar(newest.where(jobs.c.id == int(typed)))
    if job_id is None:
        raise NightmillError(f"There is no job {typed!r}. `nightmill status` lists the jobs.")
    return job_id


def job_ids(connection: Connection) -> list[int]:
    return list(connection.scalars(select(jobs.c.id).where(VISIBLE).order_by(jobs.c.id)))


def active_jobs(connection: Connection, worker_id: int) -> list[WaitingJob]:
    """The unfinished jobs that this worker may work on."""
    worker = connection.execute(select(workers).where(workers.c.id == worker_id)).one()
    wanted = select(jobs).where(jobs.c.state.in_(ACTIVE_JOB)).order_by(jobs.c.id)
    if worker.only_model:
        wanted = wanted.where(jobs.c.model == worker.only_model)
    if worker.only_job_id:
        wanted = wanted.where(jobs.c.id == worker.only_job_id)
    live = [shift.job_id for shift in live_shifts(connection)]
    return [
        WaitingJob(job.id, job.model, _queued_steps(connection, job.id), live.count(job.id), job.last_shift_at)
        for job in connection.execute(wanted).all()
    ]


def _queued_steps(connection: Connection, job_id: int) -> int:
    some = select(steps.c.id).where(steps.c.job_id == job_id, steps.c.state == State.QUEUED).limit(_MOST_CHILDREN)
    return connection.execute(select(func.count()).select_from(some.subquery())).scalar_one()


def live_shifts(connection: Connection) -> list[LiveShift]:
    now = clock(connection)
    return [
        LiveShift(
            shift.id,
            shift.job_id,
            shift.worker_id,
            shift.pid,
            Directive(shift.directive),
            age_seconds=(now - shift.started_at).total_seconds(),
            silent_seconds=(now - shift.heartbeat_at).total_seconds(),
        )
        for shift in connection.execute(select(shifts).where(shifts.c.ended_at.is_(None)))
    ]
