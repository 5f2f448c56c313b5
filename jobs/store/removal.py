"""Removing things for good: deleted jobs, forgotten files and dead submits."""

import math
import time
from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, update

from jobs.store import parts
from jobs.store.control import cancel
from jobs.store.database import Database, clock
from jobs.store.fast import shortcuts
from jobs.store.reuse import NO_ANSWERS
from jobs.store.states import HIDDEN_JOB, UNDONE, JobState, State
from jobs.store.tables import documents, fast_jobs, jobs, notices, steps, subscriptions, texts

DEAD_SUBMIT_SECONDS = 300
_BATCH = 500
_TEXTS_LOCK = 0x4E4D54455854
_BLANK: dict[str, object] = {"source": "", "labels": [], "options": {}, "error": None}
_later = jobs.alias()
# Of a hidden job: a `delete` began on it, and it is the newest. Without its row, `last` would mean the job before.
_MAY_BE_ASKED_FOR = jobs.c.finished_at.is_not(None) & ~exists().where(
    _later.c.id > jobs.c.id, _later.c.state.not_in(HIDDEN_JOB)
)


def lock_texts(connection: Connection, shared: bool) -> None:
    """Keeps a text from being removed between a submit finding it stored and referring to it."""
    if connection.dialect.name == "postgresql":
        lock = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        connection.execute(select(lock(_TEXTS_LOCK)))


def delete_job(database: Database, job_id: int) -> bool:
    """With its results, and every text that no other job has. Returns what `Database.scrub` does.

    Its row goes last of all. Until then `last` finds it, so an interrupted `delete last` can be given again.
    """
    cancel(database, job_id)
    with database.write() as connection:
        hide = update(jobs).where(jobs.c.id == job_id)
        connection.execute(hide.values(state=JobState.DELETING, finished_at=clock(connection), **_BLANK))
    _empty(database, job_id)
    sweep(database, sparing=job_id)
    is_scrubbed = database.scrub()
    with database.write() as connection:
        connection.execute(delete(jobs).where(jobs.c.id == job_id))
    return is_scrubbed


def discard_submit(database: Database, job_id: int) -> None:
    _give_up_submits(database, jobs.c.id == job_id)
    sweep(database)


def sweep(
    database: Database, seconds: float = math.inf, dead_seconds: float = DEAD_SUBMIT_SECONDS, sparing: int = 0
) -> None:
    """Clear away what killed submits and deletes have left hidden, or as much of it as there is time for."""
    deadline = time.monotonic() + seconds
    with database.read() as connection:
        silent = jobs.c.touched_at < clock(connection) - timedelta(seconds=dead_seconds)
        dead = (jobs.c.state == JobState.SUBMITTING) & silent
        has_rows = exists().where(documents.c.job_id == jobs.c.id)
        left = dead | ((jobs.c.state == JobState.DELETING) & (has_rows | ~_MAY_BE_ASKED_FOR))
        ids = connection.scalars(select(jobs.c.id).where(left, jobs.c.id != sparing)).all()
    for job_id in ids:
        _give_up_submits(database, (jobs.c.id == job_id) & silent)
        if not _empty(database, job_id, deadline):
            return
        with database.write() as connection:
            hidden = (jobs.c.id == job_id, jobs.c.state == JobState.DELETING)
            connection.execute(delete(jobs).where(*hidden, ~_MAY_BE_ASKED_FOR))
    if ids:
        database.scrub()


def _give_up_submits(database: Database, which: ColumnElement[bool]) -> None:
    with database.write() as connection:
        under_way = update(jobs).where(which, jobs.c.state == JobState.SUBMITTING)
        connection.execute(under_way.values(state=JobState.DELETING, **_BLANK))


def _empty(database: Database, job_id: int, deadline: float = math.inf) -> bool:
    """False if the time ran out first."""
    while _remove_batch(database, job_id):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)  # SQLite has no queue of writers; without a gap, workers would never get a turn
    return True


def _remove_batch(database: Database, job_id: int) -> bool:
    """Returns whether there may be more documents to remove."""
    with database.write() as connection:
        hidden = select(jobs.c.id).where(jobs.c.id == job_id, jobs.c.state == JobState.DELETING)
        if not connection.scalar(hidden.with_for_update(key_share=True)):
            return False
        lock_texts(connection, shared=False)
        rows = connection.execute(
            select(documents.c.id, documents.c.text_digest).where(documents.c.job_id == job_id).limit(_BATCH)
        ).all()
        connection.execute(delete(documents).where(documents.c.id.in_([row.id for row in rows])))
        _remove_unused_texts(connection, {row.text_digest for row in rows if row.text_digest})
        if len(rows) < _BATCH:
            for table in (notices, subscriptions, fast_jobs):
                connection.execute(delete(table).where(table.c.job_id == job_id))
        return len(rows) == _BATCH


def _remove_unused_texts(connection: Connection, digests: Collection[str]) -> None:
    unused = ~exists().where(documents.c.text_digest == texts.c.digest)
    connection.execute(delete(texts).where(texts.c.digest.in_(digests), unused))


def forget(database: Database, names: Collection[str]) -> tuple[int, set[str]]:
    """Remove the text and answers of these files, or of all files under these folders, from every job.

    Their rows stay, as skipped, so that the jobs still add up. Returns how many rows there were, and the
    other files whose text is the same and so is still stored.
    """
    count, digests = 0, set()
    for name in names:
        folder = name.rstrip("/") + "/"
        # A member's name goes on from its file's, as if the archive or mail were a folder.
        named = func.substr(documents.c.file + "/" + documents.c.member + "/", 1, len(folder)) == folder
        with database.read() as connection:
            ids = connection.scalars(select(documents.c.id).where(named, documents.c.text_digest.is_not(None))).all()
        for start in range(0, len(ids), _BATCH):
            with database.write() as connection:
                digests |= _forget(connection, ids[start : start + _BATCH])
            time.sleep(0.02)
        count += len(ids)
    with database.read() as connection:
        copies = (select(*documents.c["file", "member"]).where(documents.c.text_digest == one) for one in digests)
        return count, {"/".join(filter(None, row)) for query in copies for row in connection.execute(query)}


def _forget(connection: Connection, ids: Sequence[int]) -> set[str]:
    lock_texts(connection, shared=False)
    chosen = documents.c.id.in_(ids)
    digests = set(connection.scalars(select(documents.c.text_digest).where(chosen)))
    unfinished = steps.c.document_id.in_(ids) & steps.c.state.in_([*UNDONE, State.FAILED])
    connection.execute(select(steps.c.id).where(unfinished).with_for_update())
    orphaned = connection.execute(
        select(*documents.c["id", "job_id", "text_digest"])
        .join(jobs)
        .where(documents.c.id.in_(select(steps.c.document_id).where(unfinished)), jobs.c.use_cache)
    ).all()
    for document in orphaned:
        copies = (documents.c.job_id == document.job_id, documents.c.text_digest == document.text_digest, ~chosen)
        if heir := connection.scalar(select(func.min(documents.c.id)).where(*copies)):
            connection.execute(update(steps).where(steps.c.document_id == document.id).values(document_id=heir))
    connection.execute(update(steps).where(unfinished).values(state=State.CANCELLED))
    parts.discard(connection, ids)
    shortcuts.discard(connection, ids)
    gone = NO_ANSWERS | {"text_digest": None, "signature": None, "page_starts": None, "reused": False}
    connection.execute(update(documents).where(chosen).values(state=State.SKIPPED, error="Forgotten.", **gone))
    _remove_unused_texts(connection, digests)
    return digests
