"""Beginning, renewing, ending and rescuing shifts, and closing the jobs that they finish."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from sqlalchemy import Connection, Row, exists, func, insert, select, update

from jobs.store import chats, queries
from jobs.store.chats import CHAT_USE, ChatUse
from jobs.store.database import Database, clock, columns_of, insert_row
from jobs.store.fast import rounds
from jobs.store.leases import release_all
from jobs.store.queries import HAS_WORK, TAKES_SHIFTS, LiveShift
from jobs.store.registry import Refusal, refuse
from jobs.store.second import passes
from jobs.store.states import ACTIVE_JOB, MAX_CRASHES, Directive, JobKind, JobState, WorkerState
from jobs.store.step_types import EngineWork, Shift
from jobs.store.tables import attempts, jobs, shifts, steps, timeline, usage, workers
from jobs.task import Task

_MOST_CRASHING_DOCUMENTS = 5
# This exceeds the crashes allowed to a plan of `--fast`, after which the plan is given up and the job read in full.
_MOST_IDLE_CRASHES = 2 * MAX_CRASHES


@dataclass(frozen=True)
class TimelineRow:
    since: float
    until: float
    work: EngineWork
    temperature_celsius: float | None = None
    clock_mhz: float | None = None


@dataclass(frozen=True)
class HeartbeatUpdate:
    """What a child has done since its last heartbeat."""

    since: float
    until: float
    cpu_seconds: dict[int | None, float]  # by attempt id; None is overhead
    work_done: float = 0.0  # in step weights since the shift began, with parts of those in flight
    work_in_flight: float = 0.0
    work_seconds: float = 0.0
    peak_memory_bytes: int = 0
    timeline_row: TimelineRow | None = None
    chat: ChatUse = field(default_factory=ChatUse)


def begin(database: Database, job_id: int, worker_id: int, pid: int, cores: str, at: float) -> Shift | None:
    """Start a shift, or return None if the job or the worker no longer wants one. `at` is the host's time."""
    with database.write() as connection:
        now = clock(connection)
        open_for_work = (workers.c.id == worker_id, workers.c.state == WorkerState.RUNNING)
        host = connection.scalar(select(workers.c.host).where(*open_for_work))
        if host is None:
            return None
        active = select(jobs).where(jobs.c.id == job_id, TAKES_SHIFTS)
        job = connection.execute(active.with_for_update(key_share=True)).first()
        if job is None:
            return None
        is_chat = job.kind == JobKind.CHAT
        state = job.state if is_chat else JobState.RUNNING
        running = {"state": state, "started_at": job.started_at or now, "last_shift_at": now}
        connection.execute(update(jobs).where(jobs.c.id == job_id).values(running))
        who = {"job_id": job_id, "worker_id": worker_id, "host": host, "pid": pid, "cores": cores}
        who["second_model"] = job.second_model
        when = {"started_at": now, "heartbeat_at": now, "reported_until": at}
        shift_id = insert_row(connection, shifts, directive=Directive.WORK, **who, **when)
        task, is_second = Task.of_job(job), bool(job.second_model)
        return Shift(shift_id, job_id, queries.model_of(job), task, job.use_cache, is_chat, is_second)


def note_loaded(database: Database, shift_id: int, model_file: str, model_digest: str) -> None:
    with database.write() as connection:
        loaded = update(shifts).where(shifts.c.id == shift_id)
        connection.execute(loaded.values(model_file=model_file, model_digest=model_digest))


def heartbeat(database: Database, shift_id: int, report: HeartbeatUpdate) -> Directive:
    """Renew all the shift's claims. A shift that was rescued, or whose job was deleted, is told to stop."""
    figures = columns_of(shifts, vars(report))
    with database.write() as connection:
        shift = _lock_live(connection, shift_id)
        if shift is None:
            return Directive.STOP
        renewed = {"heartbeat_at": clock(connection), "reported_until": report.until}
        connection.execute(update(shifts).where(shifts.c.id == shift_id).values(renewed | figures))
        if report.cpu_seconds:
            span = {"shift_id": shift_id, "since": report.since, "until": report.until}
            rows = [span | {"attempt_id": key, "cpu_seconds": used} for key, used in report.cpu_seconds.items()]
            connection.execute(insert(usage), rows)
        if CHAT_USE in report.cpu_seconds:
            chats.record_use(connection, shift_id, shift.job_id, report.chat)
        if report.timeline_row:
            sample = vars(report.timeline_row) | vars(report.timeline_row.work)
            connection.execute(insert(timeline).values(shift_id=shift_id, **columns_of(timeline, sample)))
        return Directive(shift.directive)


def _lock_live(connection: Connection, shift_id: int) -> Row[Any] | None:
    live = select(shifts).where(shifts.c.id == shift_id, shifts.c.ended_at.is_(None))
    return connection.execute(live.with_for_update(key_share=True)).first()


def has_any_ended(database: Database, shift_ids: Collection[int]) -> bool:
    live = select(func.count()).where(shifts.c.id.in_(shift_ids), shifts.c.ended_at.is_(None))
    with database.read() as connection:
        return connection.execute(live).scalar_one() < len(shift_ids)


def direct(database: Database, shift_id: int, directive: Directive) -> None:
    with database.write() as connection:
        live = update(shifts).where(shifts.c.id == shift_id, shifts.c.ended_at.is_(None))
        connection.execute(live.where(shifts.c.directive != Directive.STOP).values(directive=directive))


def end(
    database: Database,
    shift_id: int,
    crash: str | None = None,
    refusal: Refusal | None = None,
    if_silent_seconds: float | None = None,
) -> bool:
    """End a shift and requeue what it holds. Return False if it was over, or has not been silent for that long."""
    with database.write() as connection:
        job_id = select(shifts.c.job_id).where(shifts.c.id == shift_id).scalar_subquery()
        job = connection.execute(select(jobs).where(jobs.c.id == job_id).with_for_update(key_share=True)).first()
        shift = _lock_live(connection, shift_id)
        now = clock(connection)
        if job is None or shift is None:
            return False
        if if_silent_seconds is not None and (now - shift.heartbeat_at).total_seconds() <= if_silent_seconds:
            return False
        ending = {"ended_at": shift.heartbeat_at if crash else now, "error": crash}
        connection.execute(update(shifts).where(shifts.c.id == shift_id).values(ending))
        release_all(connection, shift_id, crash, job.use_cache, now)
        rounds.hand_back(connection, job.id, shift_id, crashed=bool(crash))
        if crash:
            refusal = _blame_the_model(connection, shift, crash)
        if refusal and job.kind == JobKind.CHAT:  # nobody could resume it
            refusal = replace(refusal, passing=True)
        if refusal:
            refuse(connection, job.id, shift.worker_id, refusal)
            passes.give_up(connection, job.id, refusal.reason)
        return True


def _blame_the_model(connection: Connection, crashed: Row[Any], crash: str) -> Refusal | None:
    """Return a refusal of the job if the worker's crashes on it are not explained by any one document."""
    of_worker = [shifts.c[name] == getattr(crashed, name) for name in ("job_id", "worker_id", "second_model")]
    claimed = exists().where(attempts.c.shift_id == shifts.c.id).label("claimed")
    latest = select(shifts, claimed).where(*of_worker).order_by(shifts.c.id.desc()).limit(_MOST_IDLE_CRASHES)
    idle_crashes = list(takewhile(lambda shift: shift.error and not shift.claimed, connection.execute(latest)))
    if sum(not shift.model_file for shift in idle_crashes[:MAX_CRASHES]) == MAX_CRASHES:
        return Refusal(f"The model failed to load {MAX_CRASHES} times: {crash}. It may not fit in memory.")
    if len(idle_crashes) == _MOST_IDLE_CRASHES:
        return Refusal(f"It crashed {_MOST_IDLE_CRASHES} times in a row before taking a document: {crash}.")
    tried = select(attempts.c.step_id).select_from(attempts.join(shifts)).where(*of_worker)
    if connection.scalar(tried.where(attempts.c.prompt_tokens > 0).limit(1)):
        return None
    crashed_alone = select(func.count(steps.c.document_id.distinct())).where(steps.c.id.in_(tried), steps.c.crashes > 0)
    if connection.execute(crashed_alone).scalar_one() >= _MOST_CRASHING_DOCUMENTS:
        return Refusal(f"Every document tried has crashed: {crash}. The model may not fit in memory.")
    return None


def finish_jobs(database: Database) -> list[int]:
    """Close the jobs with no work left, once their energy is settled: a finished job's figures are final."""
    of_job = shifts.c.job_id == jobs.c.id
    done = (
        jobs.c.state.in_(ACTIVE_JOB),
        ~HAS_WORK,
        ~exists().where(of_job, shifts.c.ended_at.is_(None)),
        ~exists().where(of_job, usage.c.shift_id == shifts.c.id),
    )
    with database.write() as connection:
        # Lock first and judge afresh, or a job that was retried meanwhile would be closed with its steps queued.
        ids = connection.scalars(select(jobs.c.id).where(*done).with_for_update(key_share=True, skip_locked=True)).all()
        if not ids:
            return []
        ids = connection.scalars(select(jobs.c.id).where(jobs.c.id.in_(ids), *done)).all()
        ids = [job_id for job_id in ids if not passes.begin_next(connection, job_id)]
        closing = update(jobs).where(jobs.c.id.in_(ids))
        connection.execute(closing.values(state=JobState.FINISHED, finished_at=clock(connection)))
        return list(ids)


def rescue_silent(database: Database, lease_seconds: float) -> list[LiveShift]:
    """End the silent shifts of any worker, and return them. Age alone is never a reason."""
    with database.read() as connection:
        silent = [shift for shift in queries.live_shifts(connection) if shift.silent_seconds > lease_seconds]
    crash = "the worker process stopped responding"
    return [shift for shift in silent if end(database, shift.id, crash, if_silent_seconds=lease_seconds)]
