"""The ledger's part that carries out a user's orders about a job. Each returns whether it changed anything."""

from typing import Any

from sqlalchemy import Connection, delete, select, update

from jobs.store.database import Database, clock
from jobs.store.reuse import NO_ANSWERS
from jobs.store.states import ACTIVE_JOB, ENDED_JOB, OPEN, AttemptState, Directive, JobState, State
from jobs.store.tables import attempts, documents, jobs, refusals, shifts, steps


def cancel(database: Database, job_id: int) -> bool:
    with database.write() as connection:
        now = clock(connection)
        if not _move(connection, job_id, (*ACTIVE_JOB, JobState.PAUSED), JobState.CANCELLED, finished_at=now):
            return False
        _stop_shifts(connection, job_id)
        connection.execute(
            update(steps).where(steps.c.job_id == job_id, steps.c.state.in_(OPEN)).values(state=State.CANCELLED)
        )
        connection.execute(
            update(documents)
            .where(documents.c.job_id == job_id, documents.c.state.in_(OPEN))
            .values(state=State.CANCELLED, error="The job was cancelled.", finished_at=now)
        )
        return True


def pause(database: Database, job_id: int) -> bool:
    with database.write() as connection:
        if paused := _move(connection, job_id, ACTIVE_JOB, JobState.PAUSED):
            _stop_shifts(connection, job_id)
        return paused


def resume(database: Database, job_id: int) -> bool:
    """Workers that could not use the job's model try it again too."""
    with database.write() as connection:
        resumed = _move(connection, job_id, (JobState.PAUSED,), JobState.QUEUED)
        return bool(connection.execute(delete(refusals).where(refusals.c.job_id == job_id)).rowcount) or resumed


def retry(database: Database, job_id: int) -> int:
    """Queue the failed documents that have a stored text, with their crashes forgiven. Returns how many."""
    with database.write() as connection:
        connection.execute(select(jobs.c.id).where(jobs.c.id == job_id).with_for_update(key_share=True))
        failed = (steps.c.job_id == job_id, steps.c.state == State.FAILED)
        connection.execute(
            update(attempts)
            .where(attempts.c.step_id.in_(select(steps.c.id).where(*failed)), attempts.c.state == AttemptState.RECORDED)
            .values(state=AttemptState.RETRIED)
        )
        connection.execute(update(steps).where(*failed).values(state=State.QUEUED, crashes=0))
        count = connection.execute(
            update(documents)
            .where(documents.c.job_id == job_id, documents.c.state == State.FAILED)
            .where(documents.c.text_digest.is_not(None))
            .values(state=State.QUEUED, error=None, finished_at=None, reused=False, **NO_ANSWERS)
        ).rowcount
        if count:
            _move(connection, job_id, ENDED_JOB, JobState.QUEUED, finished_at=None)
        return count


def _move(connection: Connection, job_id: int, leaving: tuple[JobState, ...], state: JobState, **also: Any) -> bool:
    change = update(jobs).where(jobs.c.id == job_id, jobs.c.state.in_(leaving)).values(state=state, error=None, **also)
    return bool(connection.execute(change).rowcount)


def _stop_shifts(connection: Connection, job_id: int) -> None:
    live = update(shifts).where(shifts.c.job_id == job_id, shifts.c.ended_at.is_(None))
    connection.execute(live.values(directive=Directive.STOP))
