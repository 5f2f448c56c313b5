"""Read-only views of the queue, for dispatch, rescue and the command line."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, cast

from sqlalchemy import ColumnElement, Connection, Row, exists, func, select

from jobs.completions import EMBEDDING_MODEL
from jobs.errors import NightmillError
from jobs.store.database import clock
from jobs.store.states import ACTIVE_JOB, HALF_JOB, HIDDEN_JOB, OPEN, Directive, JobKind, JobState, State, WorkerState
from jobs.store.tables import attempts, fast_jobs, jobs, refusals, shifts, steps, workers
from jobs.store.turns import JOB_SHARE, is_jobs_turn, recent_turns

_LISTED_KINDS = [kind for kind in JobKind if kind.rules.is_listed]
VISIBLE = jobs.c.state.not_in(HIDDEN_JOB) & jobs.c.kind.in_(_LISTED_KINDS)
IS_CHAT = jobs.c.kind == JobKind.CHAT
#: The model that a job needs now, and the one that a shift works with. The latter needs a join to its job.
JOB_MODEL = func.coalesce(jobs.c.second_model, jobs.c.model)
SHIFT_MODEL = func.coalesce(shifts.c.second_model, jobs.c.model)
TAKES_SHIFTS = jobs.c.state.in_(ACTIVE_JOB) | IS_CHAT
#: A supervisor checks in every 3 s. One silent for this long is not counted on to take a job.
LOST_AFTER = timedelta(seconds=20)
#: A pause in a chat that is shorter than this does not cost it its model.
CHAT_PAUSE = timedelta(seconds=30)
_MOST_CHILDREN = 64
_HAS_OPEN_STEPS = exists().where(steps.c.job_id == jobs.c.id, steps.c.state.in_(OPEN))
_UNSETTLED = exists().where(fast_jobs.c.job_id == jobs.c.id, ~fast_jobs.c.is_settled)
HAS_WORK = _HAS_OPEN_STEPS | _UNSETTLED
#: A job with `--fast` needs a plan when its round has ended and no shift is planning the next.
NEEDS_PLAN = _UNSETTLED.where(fast_jobs.c.planner_shift_id.is_(None)) & ~_HAS_OPEN_STEPS


@dataclass(frozen=True)
class WaitingJob:
    id: int
    model: str
    priority: int
    has_work: bool
    ready_steps: int  # those that may be claimed now, counted only as far as there could be children to take them
    live_shifts: int
    last_shift_at: datetime | None
    is_chat: bool = False  # then it has work while people chat, and a ready step for each chat that is open
    must_wait: bool = False  # a chat has had its turn on this worker, and the jobs have theirs


@dataclass(frozen=True)
class LiveShift:
    id: int
    job_id: int
    worker_id: int
    pid: int
    directive: Directive
    age_seconds: float
    silent_seconds: float


def find_job(connection: Connection, typed: str, to_delete: bool = False) -> int:
    """Return the id that `typed`, a number or `last`, stands for. Only `delete` sees hidden jobs."""
    typed = typed.strip().lower()
    known = select(jobs.c.id, jobs.c.state).where(VISIBLE | jobs.c.state.in_(HALF_JOB) if to_delete else VISIBLE)
    job = None
    if typed == "last":
        job = connection.execute(known.order_by(jobs.c.id.desc()).limit(1)).first()
        if job is None:
            raise NightmillError("There are no jobs yet. Start one with `nightmill run FOLDER`.")
        if job.state == JobState.SUBMITTING:
            raise NightmillError(
                f"Job {job.id} is half submitted, so `last` could mean it or the job before. Give the job's number."
            )
    elif typed.isascii() and typed.isdigit() and len(typed) < 18:
        job = connection.execute(known.where(jobs.c.id == int(typed))).first()
    if job is None:
        raise NightmillError(f"There is no job {typed!r}. `nightmill status` lists the jobs.")
    return int(job.id)


def hidden_jobs(connection: Connection) -> Sequence[Row[Any]]:
    return connection.execute(select(jobs).where(jobs.c.state.in_(HALF_JOB)).order_by(jobs.c.id)).all()


def fingerprint(connection: Connection) -> str:
    """Return a hash that all workers of this database share, however they spell its URL.

    The row of the first worker never changes. The database's name tells it from a copy that was restored beside it.
    """
    first = select(*workers.c["host", "pid", "started_at"]).order_by(workers.c.id).limit(1)
    name = connection.engine.url.database or connection.scalar(select(func.current_database()))
    return hashlib.sha256(repr((name, *connection.execute(first).one())).encode()).hexdigest()[:12]


def job_row(connection: Connection, job_id: int) -> Row[Any]:
    return connection.execute(select(jobs).where(jobs.c.id == job_id)).one()


def sources_in(source: str) -> list[str]:
    """Return the paths that a job's `source` lists."""
    return re.split(", (?=/)", source)


def model_of(job: Row[Any]) -> str:
    """Return the model that the job needs now."""
    return str(job.second_model or job.model)


def worked_with(model: str) -> ColumnElement[bool]:
    """Match the shifts, joined to their jobs, that had this model."""
    return SHIFT_MODEL == model  # noqa: SIM300 - it is a column, and no constant


def is_alive(now: datetime) -> ColumnElement[bool]:
    """Match the workers that have checked in lately."""
    return (workers.c.state != WorkerState.STOPPED) & (workers.c.heartbeat_at > now - LOST_AFTER)


def job_ids(connection: Connection, since: datetime | None = None) -> list[int]:
    every = select(jobs.c.id).where(VISIBLE).order_by(jobs.c.id)
    return list(connection.scalars(every.where(jobs.c.submitted_at >= since) if since else every))


def newest_jobs(connection: Connection) -> list[int]:
    """Return the ids of the visible jobs: the unfinished ones first, and each group newest first."""
    every = select(jobs.c.id).where(VISIBLE)
    return list(connection.scalars(every.order_by(jobs.c.finished_at.is_not(None), jobs.c.id.desc())))


def able_to_serve() -> ColumnElement[bool]:
    """Match the pairs of a worker and a job that it may take."""
    refused = exists().where(refusals.c.job_id == jobs.c.id, refusals.c.worker_id == workers.c.id)
    return (
        # A worker loads the embedding model beside its own.
        ((func.coalesce(workers.c.only_model, JOB_MODEL) == JOB_MODEL) | (jobs.c.model == EMBEDDING_MODEL))
        & (func.coalesce(workers.c.only_job_id, jobs.c.id) == jobs.c.id)
        & ~refused.correlate_except(refusals)
    )


_ACTIVE_JOBS = (
    select(jobs, HAS_WORK.label("has_work"), NEEDS_PLAN.label("needs_plan"))
    .join_from(jobs, workers, able_to_serve())
    .where(TAKES_SHIFTS)
    .order_by(jobs.c.id)
)


def active_jobs(connection: Connection, worker_id: int) -> list[WaitingJob]:
    """Return the unfinished jobs that this worker may work on."""
    now = clock(connection)
    live = list(connection.scalars(select(shifts.c.job_id).where(shifts.c.ended_at.is_(None))))
    rows = connection.execute(_ACTIVE_JOBS.where(workers.c.id == worker_id)).all()
    active = [_waiting(connection, row, live.count(row.id), now) for row in rows]
    chat_count = sum(job.is_chat and job.has_work for job in active)
    due = [row for row in rows if row.has_work and due_at(row) <= now]
    if chat_count and due and _owes_turn(connection, worker_id, min(due, key=due_at), chat_count):
        active = [replace(job, must_wait=job.is_chat) for job in active]
    return [job for job in active if not job.is_chat or job.has_work or job.live_shifts]


def due_at(job: Row[Any]) -> datetime:
    return cast(datetime, max(job.submitted_at, job.not_before or job.submitted_at))


def _owes_turn(connection: Connection, worker_id: int, job: Row[Any], chat_count: int) -> bool:
    """Return whether chat owes the job a turn. It never does where each chat can have a child and leave enough."""
    able = select(workers.c.core_sets).join_from(workers, jobs, able_to_serve()).where(jobs.c.id == job.id)
    at_work = able.where(is_alive(clock(connection)), workers.c.state == WorkerState.RUNNING)
    children = sum(map(len, connection.scalars(at_work)))
    is_crowded = children - chat_count < JOB_SHARE * children
    return is_crowded and is_jobs_turn(recent_turns(connection, worker_id, due_at(job)))


def _waiting(connection: Connection, job: Row[Any], live_shifts: int, now: datetime) -> WaitingJob:
    if job.kind == JobKind.CHAT:
        has_work = job.touched_at > now - CHAT_PAUSE
        open_chats = job.open_chats if has_work else 0
        return WaitingJob(job.id, job.model, 0, has_work, open_chats, live_shifts, job.last_shift_at, is_chat=True)
    ready_steps = 0 if job.not_before and job.not_before > now else _ready_steps(connection, job)
    return WaitingJob(job.id, model_of(job), job.priority, job.has_work, ready_steps, live_shifts, job.last_shift_at)


def _ready_steps(connection: Connection, job: Row[Any]) -> int:
    if job.needs_plan:
        return 1
    some = select(steps.c.id).where(steps.c.job_id == job.id, steps.c.state == State.QUEUED).limit(_MOST_CHILDREN)
    return connection.execute(select(func.count()).select_from(some.subquery())).scalar_one()


def children_coming(connection: Connection, job_id: int) -> int:
    """Count the children of all workers that are loading the job's model, are free for it, or are told to become so."""
    claimed = exists().where(attempts.c.shift_id == shifts.c.id)
    live = select(shifts.c.worker_id).where(shifts.c.ended_at.is_(None), shifts.c.directive != Directive.STOP)
    busy = Counter(connection.scalars(live.where((shifts.c.job_id != job_id) | claimed)))
    able = select(*workers.c["id", "core_sets"]).join_from(workers, jobs, able_to_serve()).where(jobs.c.id == job_id)
    at_work = (is_alive(clock(connection)), workers.c.state == WorkerState.RUNNING, workers.c.trouble.is_(None))
    return sum(max(0, len(worker.core_sets) - busy[worker.id]) for worker in connection.execute(able.where(*at_work)))


def live_shifts(connection: Connection) -> list[LiveShift]:
    now = clock(connection)
    live = []
    for shift in connection.execute(select(shifts).where(shifts.c.ended_at.is_(None))):
        age, silence = (now - shift.started_at).total_seconds(), (now - shift.heartbeat_at).total_seconds()
        live.append(
            LiveShift(shift.id, shift.job_id, shift.worker_id, shift.pid, Directive(shift.directive), age, silence)
        )
    return live
