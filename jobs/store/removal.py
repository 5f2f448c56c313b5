"""Removing things for good: deleted jobs, forgotten files and dead submits."""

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
from jobs.store.tables import documents, jobs, steps, texts

DEAD_SUBMIT_SECONDS = 900
_BATCH = 500
_TEXTS_LOCK = 0x4E4D54455854


def lock_texts(connection: Connection, shared: bool) -> None:
    """Keeps a text from being removed between a submit finding it stored and referring to it."""
    if connection.dialect.name == "postgresql":
        lock = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        connection.execute(select(lock(_TEXTS_LOCK)))


def delete_job(database: Database, job_id: int) -> None:
    """With its results, and every text that no other job has."""
    cancel(database, job_id)
    _purge(database, job_id)


def discard_submit(database: Database, job_id: int) -> None:
    _purge(database, job_id, jobs.c.state == JobState.SUBMITTING)


def sweep(database: Database, dead_seconds: float = DEAD_SUBMIT_SECONDS) -> None:
    """Clear away a little of what a killed submit or delete left hidden. Quick enough for a supervisor's turn."""
    with database.read() as connection:
        dead = jobs.c.state.in_(HIDDEN_JOB) & (jobs.c.touched_at < clock(connection) - timedelta(seconds=dead_seconds))
        job_id = connection.scalar(select(jobs.c.id).where(dead).limit(1))
    if job_id is not None and not _purge_some(database, job_id, dead):
        database.scrub()


def _purge(database: Database, job_id: int, *conditions: ColumnElement[bool]) -> None:
    while _purge_some(database, job_id, *conditions):
        conditions = ()
        time.sleep(0.02)  # SQLite has no queue of writers; without a gap, workers would never get a turn


def _purge_some(database: Database, job_id: int, *conditions: ColumnElement[bool]) -> bool:
    """Hide the job and remove a batch of its documents. Returns whether there is more to remove."""
    with database.write() as connection:
        hide = update(jobs).where(jobs.c.id == job_id, *conditions).values(state=JobState.DELETING)
        if not connection.execute(hide).rowcount:
            return False
        lock_texts(connection, shared=False)
        rows = connection.execute(
            select(documents.c.id, documents.c.text_digest).where(documents.c.job_id == job_id).limit(_BATCH)
        ).all()
        connection.execute(delete(documents).where(documents.c.id.in_([row.id for row in rows])))
        _remove_unused_texts(connection, {row.text_digest for row in rows if row.text_digest})
        if len(rows) < _BATCH:
            connection.execute(delete(jobs).where(jobs.c.id == job_id))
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
