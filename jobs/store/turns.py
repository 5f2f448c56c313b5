"""How a job and chat with another model take turns on a child, which holds one model at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from jobs.store.states import JobKind
from jobs.store.tables import chats, jobs, shifts

#: The part of the engine that chat leaves to a waiting job.
JOB_SHARE = 1 / 3
CHAT_PER_JOB_SECOND = (1 - JOB_SHARE) / JOB_SHARE
CHAT_TURN_SECONDS = 60
_LONGEST_CHAT_TURN_SECONDS = 600
_WORTHWHILE_TOKENS = 500
_RECENT_SHIFTS = 50


@dataclass(frozen=True)
class Turn:
    """One shift's use of a child."""

    is_chat: bool
    #: Time in which the job got nothing done: chat's shift, or the job's loading and the work that it must redo.
    lost_seconds: float
    job_seconds: float = 0.0
    #: False while a chat has written next to nothing. Its next turn would have to load and read it all again.
    may_end: bool = True


def is_jobs_turn(turns: Iterable[Turn]) -> bool:
    """Return whether chat must wait after these turns: from when it uses up its allowance until that is full again."""
    allowance, is_owed = float(CHAT_TURN_SECONDS), False
    for turn in turns:
        allowance += CHAT_PER_JOB_SECOND * turn.job_seconds - turn.lost_seconds
        # The floor keeps a long download, or chat while the job was paused, from shutting chat out for hours.
        allowance = min(CHAT_TURN_SECONDS, max(-_LONGEST_CHAT_TURN_SECONDS, allowance))
        if allowance == CHAT_TURN_SECONDS:
            is_owed = False
        elif turn.is_chat and allowance <= 0 and (turn.may_end or turn.lost_seconds >= _LONGEST_CHAT_TURN_SECONDS):
            is_owed = True
    return is_owed


def recent_turns(connection: Connection, worker_id: int, since: datetime) -> list[Turn]:
    """Return the worker's last shifts, oldest first. Chat from before `since` kept no job waiting."""
    recent = (
        select(shifts, jobs.c.kind, *chats.c["answers", "output_tokens", "engine_seconds"])
        .join_from(shifts, jobs)
        .outerjoin(chats, chats.c.id == shifts.c.id)
        .where(shifts.c.worker_id == worker_id, shifts.c.heartbeat_at > since)
    )
    turns = []
    for shift in connection.execute(recent.order_by(shifts.c.id.desc()).limit(_RECENT_SHIFTS)):
        seconds = (shift.heartbeat_at - max(since, shift.started_at)).total_seconds()
        if shift.kind == JobKind.CHAT:
            has_written = shift.answers or (shift.output_tokens or 0) >= _WORTHWHILE_TOKENS
            turns.append(Turn(True, seconds, may_end=bool(has_written or shift.ended_at)))
        else:
            finished_part = 1 - shift.work_in_flight / shift.work_done if shift.work_done else 0
            job_seconds = shift.work_seconds * finished_part
            turns.append(Turn(False, max(0.0, seconds - job_seconds - (shift.engine_seconds or 0)), job_seconds))
    return turns[::-1]
