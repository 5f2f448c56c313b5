"""The ledger's core: shifts, and the steps that they claim, finish and give up.

Each change is an UPDATE that names the state it may leave. Rows are locked in the order
job, shift, step, document, attempt.
"""

from dataclasses import asdict
from datetime import datetime

from sqlalchemy import Connection, exists, func, insert, select, update

from jobs.store.database import Database, clock
from jobs.store.records import Claim, Outcome, Report, Shift
from jobs.store.states import ACTIVE_JOB, OPEN, AttemptState, Directive, JobState, State, WorkerState
from jobs.store.tables import attempts, documents, jobs, shifts, steps, texts, usage, workers
from jobs.task import Task

MAX_CRASHES = 3


class ClaimLost(Exception):
    """The step was rescued or cancelled, so this result comes too late."""


def begin_shift(database: Database, job_id: int, worker_id: int, pid: int, cores: str, at: float) -> Shift | None:
    """None if the job or the worker no longer wants one. `at` is the time on the host's clock."""
    with database.write() as connection:
        now = clock(connection)
        host = connection.scalar(
            select(workers.c.host).where(workers.c.id == worker_id, workers.c.state == WorkerState.RUNNING)
        )
        job = (
            host
            and connection.execute(
                update(jobs)
                .where(jobs.c.id == job_id, jobs.c.state.in_(ACTIVE_JOB))
                .values(
                    state=JobState.RUNNING,
                    started_at=func.coalesce(jobs.c.started_at, now),
                    last_shift_at=now,
                )
                .returning(jobs.c.model, jobs.c.sentences, jobs.c.labels)
            ).first()
        )
        if not job:
            return None
        shift_id = connection.execute(
            insert(shifts)
            .values(job_id=job_id, worker_id=worker_id, host=host, pid=pid, cores=cores, directive=Directive.WORK)
            .values(started_at=now, heartbeat_at=now, reported_until=at)
            .returning(shifts.c.id)
        ).scalar_one()
        return Shift(shift_id, job_id, job.model, Task(job.sentences, tuple(job.labels)))


def note_loaded(database: Database, shift: Shift, model_file: str) -> None:
    with database.write() as connection:
        connection.execute(update(jobs).where(jobs.c.id == shift.job_id).values(load_crashes=0))
        connection.execute(update(shifts).where(shifts.c.id == shift.id).values(model_file=model_file))


def heartbeat(database: Database, shift_id: int, report: Report) -> Directive:
    """Renew all the shift's claims. A shift that was rescued is told to stop."""
    figures = asdict(report)
    del figures["since"], figures["until"], figures["cpu_seconds"]
    with database.write() as connection:
        directive = connection.scalar(
            update(shifts)
            .where(shifts.c.id == shift_id, shifts.c.ended_at.is_(None))
            .values(heartbeat_at=clock(connection), reported_until=report.until, **figures)
            .returning(shifts.c.directive)
        )
        if directive and report.cpu_seconds:
            span = {"shift_id": shift_id, "since": report.since, "until": report.until}
            rows = [span | {"attempt_id": key, "cpu_seconds": used} for key, used in report.cpu_seconds.items()]
            connection.execute(insert(usage), rows)
        return Directive(directive or Directive.STOP)


def claim(database: Database, shift: Shift, holding: bool) -> Claim | None:
    """The job's next step. A shift that is `holding` others gets none that must run alone."""
    with database.write() as connection:
        working = select(shifts.c.id).where(
            shifts.c.id == shift.id, shifts.c.ended_at.is_(None), shifts.c.directive == Directive.WORK
        )
        if not connection.scalar(working.with_for_update(key_share=True)):
            return None
        for alone in (False,) if holding else (True, False):
            if claimed := _claim(connection, shift, alone):
                return claimed
        return None


def _claim(connection: Connection, shift: Shift, alone: bool) -> Claim | None:
    first = (
        select(steps.c.id)
        .where(steps.c.job_id == shift.job_id, steps.c.state == State.QUEUED, steps.c.alone == alone)
        .order_by(steps.c.id)
        .limit(1)
        .with_for_update(skip_locked=True, key_share=True)
        .correlate(None)
    )
    step = connection.execute(
        update(steps)
        .where(steps.c.id == first.scalar_subquery(), steps.c.state == State.QUEUED)
        .values(state=State.RUNNING, attempt=steps.c.attempt + 1)
        .returning(steps.c.id, steps.c.attempt, steps.c.document_id, steps.c.weight)
    ).first()
    if step is None:
        return None
    digest = connection.scalar(
        update(documents)
        .where(documents.c.id == step.document_id, documents.c.state.in_(OPEN))
        .values(state=State.RUNNING)
        .returning(documents.c.text_digest)
    )
    attempt_id = connection.execute(
        insert(attempts)
        .values(step_id=step.id, shift_id=shift.id, number=step.attempt)
        .values(state=AttemptState.RUNNING, started_at=clock(connection))
        .returning(attempts.c.id)
    ).scalar_one()
    text = connection.execute(select(texts.c.content).where(texts.c.digest == digest)).scalar_one()
    return Claim(attempt_id, step.attempt, step.id, step.document_id, step.weight, alone, text)


def finish(database: Database, claim: Claim, outcome: Outcome) -> None:
    """Record the step's one result, with what it cost."""
    state = State.FAILED if outcome.error else State.SUCCEEDED
    answer = asdict(outcome)
    cost = answer.pop("cost")
    with database.write() as connection:
        now = clock(connection)
        held = connection.execute(
            update(steps)
            .where(steps.c.id == claim.step_id, steps.c.state == State.RUNNING, steps.c.attempt == claim.attempt)
            .values(state=state)
        )
        if not held.rowcount:
            raise ClaimLost
        connection.execute(
            update(documents)
            .where(documents.c.id == claim.document_id, documents.c.state == State.RUNNING)
            .values(state=state, finished_at=now, **answer)
        )
        connection.execute(
            update(attempts)
            .where(attempts.c.id == claim.attempt_id)
            .values(state=AttemptState.RECORDED, error=outcome.error, ended_at=now, **cost)
        )


def direct(database: Database, shift_id: int, directive: Directive) -> None:
    with database.write() as connection:
        connection.execute(
            update(shifts)
            .where(shifts.c.id == shift_id, shifts.c.ended_at.is_(None), shifts.c.directive != Directive.STOP)
            .values(directive=directive)
        )


def end_shift(database: Database, shift_id: int, crash: str | None = None) -> bool:
    """Requeue whatever the shift holds: at no cost, unless it ended in a `crash`. False if it was over."""
    with database.write() as connection:
        now = clock(connection)
        job_id = select(shifts.c.job_id).where(shifts.c.id == shift_id).scalar_subquery()
        connection.execute(select(jobs.c.id).where(jobs.c.id == job_id).with_for_update(key_share=True))
        shift = connection.execute(
            update(shifts)
            .where(shifts.c.id == shift_id, shifts.c.ended_at.is_(None))
            .values(ended_at=shifts.c.heartbeat_at if crash else now, error=crash, work_in_flight=0)
            .returning(shifts.c.job_id, shifts.c.model_file)
        ).first()
        if shift is None:
            return False
        held = select(attempts).where(attempts.c.shift_id == shift_id, attempts.c.state == AttemptState.RUNNING)
        for attempt in connection.execute(held.order_by(attempts.c.step_id)).all():
            _give_up(connection, attempt.step_id, attempt.number, crash, now)
            connection.execute(
                update(attempts)
                .where(attempts.c.id == attempt.id, attempts.c.state == AttemptState.RUNNING)
                .values(state=AttemptState.CRASHED if crash else AttemptState.RETURNED, error=crash, ended_at=now)
            )
        if crash and shift.model_file is None:
            _count_load_crash(connection, shift.job_id, crash)
        return True


def _give_up(connection: Connection, step_id: int, attempt: int, crash: str | None, now: datetime) -> None:
    held = (steps.c.id == step_id, steps.c.state == State.RUNNING, steps.c.attempt == attempt)
    step = connection.execute(select(steps).where(*held).with_for_update(key_share=True)).first()
    if step is None:
        return
    # Among several steps in flight nobody knows which one crashed, so only a crash alone counts.
    crashes = step.crashes + bool(crash and step.alone)
    state = State.FAILED if crashes >= MAX_CRASHES else State.QUEUED
    connection.execute(update(steps).where(*held).values(state=state, crashes=crashes, alone=step.alone or bool(crash)))
    failure = {"error": f"Gave up after {crashes} attempts alone: {crash}.", "finished_at": now}
    connection.execute(
        update(documents)
        .where(documents.c.id == step.document_id, documents.c.state == State.RUNNING)
        .values(state=state, **(failure if state == State.FAILED else {}))
    )


def _count_load_crash(connection: Connection, job_id: int, crash: str) -> None:
    count = update(jobs).where(jobs.c.id == job_id).values(load_crashes=jobs.c.load_crashes + 1)
    if connection.execute(count.returning(jobs.c.load_crashes)).scalar_one() >= MAX_CRASHES:
        _halt(
            connection,
            job_id,
            f"The model failed to load {MAX_CRASHES} times: {crash}. It may not fit in memory.",
        )


def halt_job(database: Database, job_id: int, error: str) -> None:
    """Pause a job whose model cannot be used. Its documents stay queued, with their attempts unspent."""
    with database.write() as connection:
        _halt(connection, job_id, error)


def _halt(connection: Connection, job_id: int, error: str) -> None:
    connection.execute(
        update(jobs)
        .where(jobs.c.id == job_id, jobs.c.state.in_(ACTIVE_JOB))
        .values(state=JobState.PAUSED, error=error, load_crashes=0)
    )


def finish_jobs(database: Database) -> list[int]:
    """Close the jobs with no work left, once their energy is settled: a finished job's figures are final."""
    of_job = shifts.c.job_id == jobs.c.id
    done = (
        jobs.c.state.in_(ACTIVE_JOB),
        ~exists().where(steps.c.job_id == jobs.c.id, steps.c.state.in_(OPEN)),
        ~exists().where(of_job, shifts.c.ended_at.is_(None)),
        ~exists().where(of_job, usage.c.shift_id == shifts.c.id),
    )
    with database.write() as connection:
        closing = update(jobs).where(*done).values(state=JobState.FINISHED, finished_at=clock(connection))
        return list(connection.scalars(closing.returning(jobs.c.id)))
