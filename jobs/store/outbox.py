"""Who is to hear of a job, what they have been told, and what is still to be sent."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select, true, update

from jobs.store.database import Database, clock, insert_missing
from jobs.store.tables import notices, subscriptions

_SENDING = timedelta(minutes=2)  # after which the sender is taken for dead
_LONGEST_PAUSE_SECONDS = 600
_GIVE_UP_AFTER = timedelta(days=2)


@dataclass(frozen=True)
class Message:
    tone: str  # as Apprise names them: info, success, warning or failure
    title: str
    body: str


@dataclass(frozen=True)
class Failure:
    reason: str
    most_tries: float = math.inf


#: The message may have arrived all the same.
UNANSWERED = Failure("it did not answer", most_tries=3)


@dataclass(frozen=True)
class PendingNotice:
    """Changes to subscriptions of one URL, each by the row as it was read, and the message that goes with them."""

    changes: Sequence[tuple[Row[Any], Mapping[str, Any]]]
    message: Message | None = None
    job_id: int | None = None  # None for a digest


def subscribe(connection: Connection, job_id: int, urls: Collection[str]) -> None:
    if urls:
        connection.execute(insert_missing(connection, subscriptions), [{"job_id": job_id, "url": url} for url in urls])


def forget_stall(connection: Connection, job_id: int) -> None:
    """Clear the job's last stall, so that its next one is reported."""
    of_job = update(subscriptions).where(subscriptions.c.job_id == job_id)
    connection.execute(of_job.values(stuck_since=None, told_stall=None, version=subscriptions.c.version + 1))


def record(database: Database, pending: PendingNotice) -> None:
    """Store a notice. Of several workers that noticed the same thing, only the first leaves a message."""
    with database.write() as connection:
        for seen, values in pending.changes:
            unchanged = (subscriptions.c.id == seen.id, subscriptions.c.version == seen.version)
            change = update(subscriptions).where(*unchanged).values(version=seen.version + 1, **values)
            if not connection.execute(change).rowcount:
                connection.rollback()
                return
        if pending.message:
            now = clock(connection)
            to = {"job_id": pending.job_id, "url": pending.changes[0][0].url}
            if pending.job_id:  # older news of the job must not arrive after this
                connection.execute(delete(notices).filter_by(**to))
            connection.execute(insert(notices).values(written_at=now, due_at=now, **to, **vars(pending.message)))


def unsent(database: Database, job_id: int | None, within_seconds: float) -> Sequence[Row[Any]]:
    """Return the notices that are due within these seconds, of one job or of all."""
    with database.read() as connection:
        due = notices.c.due_at <= clock(connection) + timedelta(seconds=within_seconds)
        of_job = notices.c.job_id == job_id if job_id else true()
        return connection.execute(select(notices).where(of_job, due).order_by(notices.c.id)).all()


def claim(database: Database, notice: Row[Any]) -> bool:
    """Claim a notice. Until `finish` the try counts as unanswered, as its sender may leave before a slow reply."""
    with database.write() as connection:
        unclaimed = (notices.c.id == notice.id, notices.c.tries == notice.tries)
        if notice.error == UNANSWERED.reason and notice.tries >= UNANSWERED.most_tries:
            connection.execute(delete(notices).where(*unclaimed))
            return False
        sending = {"tries": notice.tries + 1, "due_at": clock(connection) + _SENDING, "error": UNANSWERED.reason}
        return bool(connection.execute(update(notices).where(*unclaimed).values(sending)).rowcount)


def finish(database: Database, notice: Row[Any], failure: Failure | None) -> bool:
    """Record the outcome of sending a notice, and return whether it will be tried again."""
    with database.write() as connection:
        now = clock(connection)
        if failure is None or notice.tries + 1 >= failure.most_tries or now - notice.written_at > _GIVE_UP_AFTER:
            connection.execute(delete(notices).filter_by(id=notice.id))
            return False
        pause = timedelta(seconds=min(2**notice.tries, _LONGEST_PAUSE_SECONDS))
        connection.execute(update(notices).filter_by(id=notice.id).values(error=failure.reason, due_at=now + pause))
        return True
