"""Removing things for good: deleted jobs, old nights, forgotten files and dead submits."""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, func, select, update

from jobs.batching import batched
from jobs.store import corrections, nights, parts
from jobs.store.control import cancel
from jobs.store.database import Database, clock
from jobs.store.fast import shortcuts
from jobs.store.reuse import NO_ANSWERS
from jobs.store.states import ENDED_JOB, HIDDEN_JOB, OPEN, UNDONE, JobState, State
from jobs.store.tables import (
    batches,
    corrected_files,
    documents,
    fast_jobs,
    files,
    gone,
    jobs,
    left_out,
    notices,
    shifts,
    steps,
    subscriptions,
    texts,
)

DEAD_SUBMIT_SECONDS = 300
FORGOTTEN = "Forgotten."
_BATCH = 500
_TEXTS_LOCK = 0x4E4D54455854
_BLANK: dict[str, object] = {"source": "", "labels": [], "options": {}, "error": None}
_later = jobs.alias()
# Of a hidden job: a `delete` began on it, and it is the newest. Without its row, `last` would mean the job before.
_MAY_BE_ASKED_FOR = jobs.c.finished_at.is_not(None) & ~exists().where(
    _later.c.id > jobs.c.id, _later.c.state.not_in(HIDDEN_JOB)
)

_other = documents.alias()
_AWAITED_TEXTS = select(_other.c.text_digest).where(
    _other.c.job_id.in_(select(_later.c.id).where(_later.c.finished_at.is_(None))), _other.c.state.in_(OPEN)
)
# Of a retired job's document: `--new-only` left its file out of a later night, or a job has yet to reuse its answers.
_IS_RELIED_ON = exists().where(left_out.c.document_id == documents.c.id) | func.coalesce(
    documents.c.text_digest, ""
).in_(_AWAITED_TEXTS)


@dataclass(frozen=True)
class Forgotten:
    rows: int
    corrections: int  # texts that had any
    copies: set[str]  # other files whose text is the same, and so is still stored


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
    _thin_retired(database)
    is_scrubbed = database.scrub()
    with database.write() as connection:
        connection.execute(delete(jobs).where(jobs.c.id == job_id))
    return is_scrubbed


def retire_nights(database: Database, job_id: int, keep: int) -> list[int]:
    """Delete the jobs on this one's folder with its task, but for the newest and those that have not ended."""
    with database.write() as connection:
        older = jobs.c.id.in_([night.id for night in nights.series(connection, job_id)[:-keep]])
        ids = connection.scalars(select(jobs.c.id).where(older, jobs.c.state.in_(ENDED_JOB)).with_for_update()).all()
        connection.execute(update(jobs).where(jobs.c.id.in_(ids)).values(state=JobState.RETIRED))
        connection.execute(delete(left_out).where(left_out.c.job_id.in_(ids)))
    _thin_retired(database)
    database.scrub()
    return sorted(ids)


def _thin_retired(database: Database) -> None:
    with database.read() as connection:
        ids = connection.scalars(select(jobs.c.id).where(jobs.c.state == JobState.RETIRED)).all()
    for job_id in ids:
        _empty(database, job_id)
        with database.write() as connection:
            for table in (steps, shifts):
                connection.execute(delete(table).where(table.c.job_id == job_id))
            connection.execute(delete(jobs).where(jobs.c.id == job_id, ~exists().where(documents.c.job_id == job_id)))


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
    last_id = 0
    while last_id := _remove_batch(database, job_id, last_id):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)  # SQLite has no queue of writers; without a gap, workers would never get a turn
    return True


def _remove_batch(database: Database, job_id: int, after_id: int) -> int:
    """The id of the last document removed, or 0 if there are no more."""
    with database.write() as connection:
        state = connection.scalar(select(jobs.c.state).where(jobs.c.id == job_id).with_for_update(key_share=True))
        if state not in (JobState.DELETING, JobState.RETIRED):
            return 0
        lock_texts(connection, shared=False)
        own = select(documents.c.id, documents.c.text_digest).where(documents.c.job_id == job_id)
        own = own.where(documents.c.id > after_id).order_by(documents.c.id).limit(_BATCH)
        rows = connection.execute(own.where(~_IS_RELIED_ON) if state == JobState.RETIRED else own).all()
        corrections.remember_files(connection, ids := [row.id for row in rows])
        connection.execute(delete(documents).where(documents.c.id.in_(ids)))
        _remove_unused_texts(connection, {row.text_digest for row in rows if row.text_digest})
        if len(rows) < _BATCH:
            for table in (notices, subscriptions, fast_jobs, left_out, gone, batches, files):
                connection.execute(delete(table).where(table.c.job_id == job_id))
        return ids[-1] if len(rows) == _BATCH else 0


def _remove_unused_texts(connection: Connection, digests: Collection[str]) -> None:
    unused = ~exists().where(documents.c.text_digest == texts.c.digest)
    connection.execute(delete(texts).where(texts.c.digest.in_(digests), unused))


def forget(database: Database, names: Collection[str]) -> Forgotten:
    """Remove the text, answers and corrections of these files, or of all files under these folders, from every job.

    Their rows stay, as skipped, so that the jobs still add up.
    """
    count, corrected, digests = 0, 0, set()
    for name in names:
        with database.read() as connection:
            has_text = documents.c.text_digest.is_not(None) | documents.c.cells.is_not(None)
            with_text = select(*documents.c["id", "text_digest"]).where(has_text)
            rows = connection.execute(with_text.where(_is_named(documents, name))).all()
            of_old = select(corrected_files.c.text_digest).where(_is_named(corrected_files, name))
            own = sorted({*connection.scalars(of_old), *(row.text_digest for row in rows if row.text_digest)})
        for texts_batch in batched(own, _BATCH):  # first, as the rows are the only way to them
            with database.write() as connection:
                corrected += corrections.remove(connection, texts_batch)
        for batch in batched(rows, _BATCH):
            with database.write() as connection:
                digests |= _forget(connection, [row.id for row in batch])
            time.sleep(0.02)
        count += len(rows)
    with database.read() as connection:
        queries = (select(*documents.c["file", "member"]).where(documents.c.text_digest == one) for one in digests)
        copies = {"/".join(filter(None, row)) for query in queries for row in connection.execute(query)}
    return Forgotten(count, corrected, copies)


def forget_documents(database: Database, *which: ColumnElement[bool]) -> None:
    """As `forget`, for rows that can have no corrections, and with only a few of them in memory at a time."""
    some, ids = select(documents.c.id).where(*which).order_by(documents.c.id).limit(_BATCH), [0]
    while True:
        with database.write() as connection:
            if not (ids := list(connection.scalars(some.where(documents.c.id > ids[-1])))):
                return
            _forget(connection, ids)
        time.sleep(0.02)


def _is_named(table: Table, name: str) -> ColumnElement[bool]:
    """A member's name goes on from its file's, as if the archive or mail were a folder."""
    folder = name.rstrip("/") + "/"
    return func.substr(table.c.file + "/" + table.c.member + "/", 1, len(folder)) == folder


def _forget(connection: Connection, ids: Sequence[int]) -> set[str]:
    lock_texts(connection, shared=False)
    chosen = documents.c.id.in_(ids)
    digests: set[str] = set(filter(None, connection.scalars(select(documents.c.text_digest).where(chosen))))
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
    blank = NO_ANSWERS | dict.fromkeys(("text_digest", "signature", "page_starts", "cells")) | {"reused": False}
    connection.execute(update(documents).where(chosen).values(state=State.SKIPPED, error=FORGOTTEN, **blank))
    _remove_unused_texts(connection, digests)
    return digests
