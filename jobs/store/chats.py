"""What the database knows of chat: that a model is wanted, and what the answers used. It never holds chat text.

Each model that is chatted with has a hidden job with no documents, which gets the model loaded if no other job has.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select, update

from jobs.store.database import Database, clock, insert_missing, insert_row
from jobs.store.queries import IS_CHAT, JOB_MODEL, SHIFT_MODEL, fingerprint, is_alive
from jobs.store.states import Directive, JobKind, JobState, WorkerState
from jobs.store.tables import chats, jobs, refusals, shifts, workers
from jobs.task import Task

#: This stands in for an attempt's id in the CPU time that chat used.
CHAT_USE = 0


@dataclass(frozen=True)
class ChatUse:
    """What chat has used since the shift began."""

    answers: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    engine_seconds: float = 0.0


@dataclass(frozen=True)
class ChatWorker:
    only_model: str | None
    opens_at: datetime | None  # if its window is closed
    trouble: str | None
    refusals: Mapping[str, str]  # by model


@dataclass(frozen=True)
class Outlook:
    """The shifts and workers that could answer a chat."""

    now: datetime
    desks: Mapping[str, str]  # the model of each shift that has loaded one, by its mailbox's name
    loading: frozenset[str]  # models
    workers: list[ChatWorker]


def desk_name(connection: Connection, shift_id: int) -> str:
    return f"{fingerprint(connection)}-{shift_id}"


def look(database: Database) -> Outlook:
    with database.read() as connection:
        now = clock(connection)
        live = select(*shifts.c["id", "model_file"], SHIFT_MODEL.label("model"))
        live = live.select_from(shifts.join(jobs).join(workers))
        live = live.where(shifts.c.ended_at.is_(None), shifts.c.directive != Directive.STOP, is_alive(now))
        serving = connection.execute(live).all()
        refused = select(*refusals.c["worker_id", "reason"], jobs.c.model).join_from(refusals, jobs)
        reasons = connection.execute(refused.where(IS_CHAT)).all()
        standing = select(workers).where(is_alive(now), workers.c.only_job_id.is_(None))
        chat_workers = [
            ChatWorker(
                worker.only_model,
                worker.opens_at if worker.state == WorkerState.CLOSED else None,
                worker.trouble,
                {refusal.model: refusal.reason for refusal in reasons if refusal.worker_id == worker.id},
            )
            for worker in connection.execute(standing)
        ]
        desks = {desk_name(connection, shift.id): shift.model for shift in serving if shift.model_file}
        return Outlook(now, desks, frozenset(shift.model for shift in serving if not shift.model_file), chat_workers)


def want(database: Database, open_chats: Mapping[str, int]) -> None:
    """Record how many chats a server has open for each model. The server repeats this every few seconds."""
    with database.write() as connection:
        now = clock(connection)
        for model, count in sorted(open_chats.items()):
            wanted = {"open_chats": count, "touched_at": now}
            chat_job = update(jobs).where(IS_CHAT, jobs.c.model == model)
            if not connection.execute(chat_job.values(wanted)).rowcount:
                empty = {"source": "", "use_cache": False, "submitted_at": now} | Task().columns()
                insert_row(connection, jobs, kind=JobKind.CHAT, state=JobState.CHAT, model=model, **wanted, **empty)


def record_use(connection: Connection, shift_id: int, job_id: int, use: ChatUse) -> None:
    model = connection.scalar(select(JOB_MODEL).where(jobs.c.id == job_id))
    connection.execute(insert_missing(connection, chats).values(id=shift_id, model=model, started_at=clock(connection)))
    connection.execute(update(chats).where(chats.c.id == shift_id).values(vars(use)))
