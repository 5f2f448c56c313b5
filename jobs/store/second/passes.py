"""Moving a job from one pass to the other. Every caller holds the lock on the job's row.

A job has one model at a time, and changes it only when none of its steps is open and no shift can claim one.
A step that `retry` brings back for the other pass is held until then.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, insert, select, update

from jobs.store.database import BATCH_ROWS, batched
from jobs.store.doubts import SURENESS_COLUMNS, is_doubted, sureness
from jobs.store.queries import job_row
from jobs.store.second import Opinion, opinions
from jobs.store.second.opinions import IS_WAITING
from jobs.store.states import HELD, AttemptState, JobState, State, StepKind
from jobs.store.tables import attempts, documents, jobs, refusals, steps
from jobs.task import Task

_RANKS = 10**9


def begin_next(connection: Connection, job_id: int) -> bool:
    """Begin another pass of a job that has run out of steps. Return False if none is due, and so the job is done."""
    job = job_row(connection, job_id)
    task = Task.of_job(job)
    if not task.second_opinion:
        return False
    if _release(connection, job_id, ~steps.c.is_second):
        _turn_to(connection, job_id, None)
        return True
    has_steps = bool(_release(connection, job_id, steps.c.is_second) + _queue_doubtful(connection, job, task))
    _turn_to(connection, job_id, task.second_opinion if has_steps else None)
    return has_steps


def _release(connection: Connection, job_id: int, of_pass: ColumnElement[bool]) -> int:
    held = update(steps).where(steps.c.job_id == job_id, steps.c.state == HELD, of_pass)
    return connection.execute(held.values(state=State.QUEUED)).rowcount


def _turn_to(connection: Connection, job_id: int, second_model: str | None) -> None:
    connection.execute(update(jobs).where(jobs.c.id == job_id).values(second_model=second_model))
    # A worker that could not use one model may be able to use the other.
    connection.execute(delete(refusals).where(refusals.c.job_id == job_id))


def _is_due(job_id: int, task: Task) -> tuple[ColumnElement[bool], ...]:
    """Match the doubtful rows for which nobody has asked the second model yet."""
    answered = (documents.c.job_id == job_id, documents.c.state == State.SUCCEEDED)
    return *answered, documents.c.second_opinion.is_(None), is_doubted(task)


def _queue_doubtful(connection: Connection, job: Row[Any], task: Task) -> int:
    """Give each doubtful row a second opinion that is known, or else a step for one. Return the count of steps."""
    due = connection.scalars(select(documents.c.id).where(*_is_due(job.id, task)).order_by(documents.c.id)).all()
    step = {"job_id": job.id, "kind": StepKind.READ, "state": State.QUEUED, "alone": False, "is_second": True}
    covered: set[object] = set()
    for ids in batched(due, BATCH_ROWS):
        rows = _take(connection, ids)
        digests = {row.text_digest for row in rows}
        may_reuse = job.use_cache and task.second_digest
        known = opinions.known(connection, task, task.second_digest, digests) if may_reuse else {}
        if known:
            opinions.give(connection, task, [row.id for row in rows if row.text_digest in known], known)
        new_steps = []
        for row in rows:
            shared = row.text_digest if job.use_cache else row.id
            if row.text_digest not in known and shared not in covered:
                covered.add(shared)
                rank = round(_RANKS * sureness(row._asdict()))
                new_steps.append(step | {"document_id": row.id, "rank": rank, "weight": task.weight(row.text_bytes)})
        if new_steps:
            connection.execute(insert(steps), new_steps)
    return len(covered)


def _take(connection: Connection, ids: Sequence[int]) -> Sequence[Row[Any]]:
    """Mark the rows as waiting and return them, but for any that has been forgotten since it was listed."""
    chosen = (documents.c.id.in_(ids), documents.c.text_digest.is_not(None))
    opinions.mark(connection, Opinion.WAITING, *chosen)
    taken = select(*documents.c["id", "text_digest", "text_bytes"], *SURENESS_COLUMNS).where(*chosen)
    return connection.execute(taken.order_by(documents.c.id)).all()


def cancel(connection: Connection, job_id: int) -> None:
    """Note in a cancelled job's doubtful rows that they get no second opinion."""
    task = Task.of_job(job_row(connection, job_id))
    if task.second_opinion:
        opinions.mark(connection, Opinion.CANCELLED, documents.c.job_id == job_id, IS_WAITING)
        opinions.mark(connection, Opinion.CANCELLED, *_is_due(job_id, task))
        _turn_to(connection, job_id, None)


def give_up(connection: Connection, job_id: int, reason: str) -> None:
    """Fail the rest of a second pass whose model no worker can use, in place of pausing a job that has its answers."""
    is_stuck = (jobs.c.id == job_id, jobs.c.second_model.is_not(None), jobs.c.state == JobState.PAUSED)
    going_on = update(jobs).where(*is_stuck, jobs.c.error == reason).values(state=JobState.RUNNING, error=None)
    if connection.execute(going_on).rowcount:
        queued = update(steps).where(steps.c.job_id == job_id, steps.c.state == State.QUEUED)
        connection.execute(queued.values(state=State.FAILED))
        opinions.mark(connection, Opinion.FAILED, documents.c.job_id == job_id, IS_WAITING, error=reason)
        connection.execute(delete(refusals).where(refusals.c.job_id == job_id))


def retry(connection: Connection, job: Row[Any]) -> int:
    """Bring back the job's failed second opinions, and return the count of their rows."""
    has_failed = (documents.c.job_id == job.id, documents.c.second_opinion == Opinion.FAILED)
    failed = connection.scalars(select(documents.c.id).where(*has_failed)).all()
    for ids in batched(failed):
        theirs = (steps.c.document_id.in_(ids), steps.c.is_second, steps.c.state == State.FAILED)
        its_attempts = update(attempts).where(attempts.c.step_id.in_(select(steps.c.id).where(*theirs)))
        recorded = its_attempts.where(attempts.c.state == AttemptState.RECORDED)
        connection.execute(recorded.values(state=AttemptState.RETRIED))
        state = State.QUEUED if job.second_model else HELD
        connection.execute(update(steps).where(*theirs).values(state=state, crashes=0))
        opinions.mark(connection, Opinion.WAITING, documents.c.id.in_(ids))
    return len(failed)
