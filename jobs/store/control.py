"""A user's orders about a job. Each returns whether it changed anything."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, select, update

from jobs.store import outbox
from jobs.store.database import Database, batched, clock
from jobs.store.fast import shortcuts
from jobs.store.second import passes
from jobs.store.states import ACTIVE_JOB, ENDED_JOB, HELD, OPEN, UNDONE, AttemptState, Directive, JobState, State
from jobs.store.tables import attempts, documents, jobs, refusals, shifts, steps


def cancel(database: Database, job_id: int) -> bool:
    with database.write() as connection:
        now = clock(connection)
        if not _move(connection, job_id, (*ACTIVE_JOB, JobState.PAUSED), JobState.CANCELLED, finished_at=now):
            return False
        _stop_shifts(connection, job_id)
        undone_steps = update(steps).where(steps.c.job_id == job_id, steps.c.state.in_(UNDONE))
        for _ in range(2):  # a step that ends during the first pass may queue others, which that pass cannot see
            connection.execute(undone_steps.values(state=State.CANCELLED))
        undone = update(documents).where(documents.c.job_id == job_id, documents.c.state.in_(OPEN))
        connection.execute(undone.values(state=State.CANCELLED, error="The job was cancelled.", finished_at=now))
        shortcuts.settle(connection, job_id)
        passes.cancel(connection, job_id)
        return True


def pause(database: Database, job_id: int) -> bool:
    with database.write() as connection:
        paused = _move(connection, job_id, ACTIVE_JOB, JobState.PAUSED)
        if paused:
            _stop_shifts(connection, job_id)
        return paused


def resume(database: Database, job_id: int) -> bool:
    """Resume a paused job, and let the workers that could not use its model try again."""
    with database.write() as connection:
        resumed = _move(connection, job_id, (JobState.PAUSED,), JobState.QUEUED)
        if resumed:
            outbox.forget_stall(connection, job_id)
        return bool(connection.execute(delete(refusals).where(refusals.c.job_id == job_id)).rowcount) or resumed


def retry(database: Database, job_id: int) -> int:
    """Queue the failed documents that have a stored text, and the failed second opinions. Return their count.

    Their crashes are forgiven.
    """
    with database.write() as connection:
        job = connection.execute(select(jobs).where(jobs.c.id == job_id).with_for_update(key_share=True)).first()
        if job is None:
            return 0
        failed = select(documents.c.id).where(documents.c.job_id == job_id, documents.c.state == State.FAILED)
        # The rest follows from these rows alone: a running job may record another failure meanwhile.
        theirs = (steps.c.job_id == job_id, steps.c.state == State.FAILED, steps.c.document_id.in_(failed))
        locked = select(steps.c.id, steps.c.document_id).where(*theirs).with_for_update(key_share=True)
        requeued = connection.execute(locked).all()
        count = sum(_reopen(connection, job, batch) for batch in batched(requeued))
        opinions = passes.retry(connection, job)
        if count or opinions:
            had_ended = _move(connection, job_id, ENDED_JOB, JobState.QUEUED, finished_at=None)
            if had_ended and not count:
                passes.begin_next(connection, job_id)
        return count + opinions


def _reopen(connection: Connection, job: Row[Any], requeued: Sequence[Row[int, int]]) -> int:
    ids = [step.id for step in requeued]
    state = HELD if job.second_model else State.QUEUED
    connection.execute(update(steps).where(steps.c.id.in_(ids)).values(state=state, crashes=0))
    recorded = update(attempts).where(attempts.c.step_id.in_(ids), attempts.c.state == AttemptState.RECORDED)
    connection.execute(recorded.values(state=AttemptState.RETRIED))
    chosen: ColumnElement[bool] = documents.c.id.in_([step.document_id for step in requeued])
    if job.use_cache:
        chosen = documents.c.text_digest.in_(connection.scalars(select(documents.c.text_digest).where(chosen)).all())
    failed = update(documents).where(documents.c.job_id == job.id, documents.c.state == State.FAILED, chosen)
    return connection.execute(failed.values(state=State.QUEUED, error=None, finished_at=None)).rowcount


def _move(connection: Connection, job_id: int, leaving: tuple[JobState, ...], state: JobState, **also: Any) -> bool:
    change = update(jobs).where(jobs.c.id == job_id, jobs.c.state.in_(leaving)).values(state=state, error=None, **also)
    return bool(connection.execute(change).rowcount)


def _stop_shifts(connection: Connection, job_id: int) -> None:
    live = update(shifts).where(shifts.c.job_id == job_id, shifts.c.ended_at.is_(None))
    connection.execute(live.values(directive=Directive.STOP))
