"""Removing things for good: deleted jobs, old nights and dead submits."""

import math
import time
from collections.abc import Collection, Sequence
from datetime import timedelta
from itertools import accumulate
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, exists, func, select, update

from jobs.completions import row_id_of
from jobs.store import corrections, nights
from jobs.store.control import cancel
from jobs.store.database import BATCH_ROWS, Database, clock
from jobs.store.queries import VISIBLE
from jobs.store.search import text_index
from jobs.store.states import ENDED_JOB, OPEN, JobKind, JobState, State
from jobs.store.tables import batches, documents, files, jobs, left_out, metadata, shifts, steps, texts, workers

DEAD_SUBMIT_SECONDS = 300
_BATCH_BYTES = 4_000_000
_TEXTS_LOCK = 0x4E4D54455854
_later = jobs.alias()
# The newest job keeps its row until its `delete` ends. Without the row, `last` would mean the job before.
_MAY_BE_ASKED_FOR = jobs.c.finished_at.is_not(None) & (
    jobs.c.id > select(func.coalesce(func.max(jobs.c.id), 0)).where(VISIBLE).correlate(None).scalar_subquery()
)

_other = documents.alias()
_AWAITED_TEXTS = select(_other.c.text_digest).where(
    _other.c.job_id.in_(select(_later.c.id).where(_later.c.state.not_in((JobState.RETIRED, JobState.DELETING)))),
    _other.c.state.in_((*OPEN, State.CANCELLED)),
)
_TEXTS_BEFORE_SECOND_PASS = select(_other.c.text_digest).where(
    _other.c.job_id.in_(
        select(_later.c.id).where(
            _later.c.finished_at.is_(None), _later.c.options["second_opinion"].as_string().is_not(None)
        )
    ),
    _other.c.text_digest.is_not(None),
)
_IS_TAKEN_OVER = exists().where(left_out.c.document_id == documents.c.id)
# A retired job's document stays if a later night has taken it over, or a job has its text and no answers to it.
# One with a second opinion also stays while a job with its text may yet ask for that.
_IS_RELIED_ON = (
    _IS_TAKEN_OVER
    | func.coalesce(documents.c.text_digest, "").in_(_AWAITED_TEXTS)
    | (documents.c.second_key.is_not(None) & documents.c.text_digest.in_(_TEXTS_BEFORE_SECOND_PASS))
)


def lock_texts(connection: Connection, shared: bool) -> None:
    """Take the lock that keeps a text from being removed after a submit has found it stored."""
    if connection.dialect.name == "postgresql":
        lock = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        connection.execute(select(lock(_TEXTS_LOCK)))


def count_relied_on(database: Database, job_id: int) -> int:
    """Return how many of the job's rows stand for files in later nights, and so outlive the job."""
    with database.read() as connection:
        return connection.execute(select(func.count()).where(documents.c.job_id == job_id, _IS_TAKEN_OVER)).scalar_one()


def delete_job(database: Database, job_id: int) -> bool:
    """Delete a job with the rows and texts that no other job relies on, and return whether they were scrubbed.

    Its row goes last of all. Until then `last` finds it, so an interrupted `delete last` can be given again.
    """
    cancel(database, job_id)
    is_relied_on = bool(count_relied_on(database, job_id))
    with database.write() as connection:
        if connection.scalar(exists().where(left_out.c.job_id == jobs.c.id, jobs.c.id == job_id, VISIBLE).select()):
            nights.hand_back(connection, job_id)
        if is_relied_on:
            _retire(connection, [job_id])
        else:
            _hide(connection, jobs.c.id == job_id, finished_at=clock(connection))
    _empty(database, job_id)
    sweep(database, sparing=job_id)
    _thin_retired(database)
    is_scrubbed = database.scrub()
    with database.write() as connection:
        connection.execute(delete(jobs).where(jobs.c.id == job_id, jobs.c.state != JobState.RETIRED))
    return is_scrubbed


def retire_nights(database: Database, job_id: int, keep: int) -> list[int]:
    """Delete the jobs on this one's folder with its task, but for the newest and those that have not ended."""
    with database.write() as connection:
        series = nights.series(connection, job_id)
        oldest_kept = nights.not_cancelled(series)[-keep:][0].id
        older = jobs.c.id.in_(
            [night.id for night in series[:-keep] if night.id < oldest_kept or night.state == JobState.CANCELLED]
        )
        ids = connection.scalars(select(jobs.c.id).where(older, jobs.c.state.in_(ENDED_JOB)).with_for_update()).all()
        _retire(connection, ids)
    _thin_retired(database)
    database.scrub()
    return sorted(ids)


def _retire(connection: Connection, ids: Collection[int]) -> None:
    connection.execute(update(jobs).where(jobs.c.id.in_(ids)).values(state=JobState.RETIRED))
    connection.execute(delete(left_out).where(left_out.c.job_id.in_(ids)))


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
    _give_up_trials(database, dead_seconds)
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


def _give_up_trials(database: Database, dead_seconds: float) -> None:
    """Hide the job of each `try` that was killed before it could delete it, so that the sweep removes it."""
    with database.read() as connection:
        since = clock(connection) - timedelta(seconds=dead_seconds)
        is_trial = (jobs.c.kind == JobKind.SAMPLE) & (jobs.c.priority > 0)  # `eval` gives its sample no priority
        is_tended = exists().where(workers.c.only_job_id == jobs.c.id, workers.c.heartbeat_at > since)
        dead = select(jobs.c.id).where(is_trial, VISIBLE, jobs.c.touched_at < since, ~is_tended)
        ids = connection.scalars(dead).all()
    for job_id in ids:
        cancel(database, job_id)
        with database.write() as connection:
            _hide(connection, jobs.c.id == job_id, finished_at=None)


def _give_up_submits(database: Database, which: ColumnElement[bool]) -> None:
    with database.write() as connection:
        _hide(connection, which, jobs.c.state == JobState.SUBMITTING)


def _hide(connection: Connection, *which: ColumnElement[bool], **changes: object) -> None:
    """Mark jobs as being deleted, and blank all that their rows say of the documents."""
    blank = update(jobs).where(*which).values(state=JobState.DELETING, source="", labels=[], options={}, error=None)
    connection.execute(blank.values(**changes))


def _empty(database: Database, job_id: int, deadline: float = math.inf) -> bool:
    """Remove a hidden job's documents in batches. Return False if the time ran out first."""
    last_id = 0
    while last_id := _remove_batch(database, job_id, last_id):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)  # SQLite has no queue of writers; without a gap, workers would never get a turn
    return True


def _remove_batch(database: Database, job_id: int, after_id: int) -> int:
    """Remove some of a hidden job's documents. Return the id of the last, or 0 if there are no more."""
    with database.write() as connection:
        state = connection.scalar(select(jobs.c.state).where(jobs.c.id == job_id).with_for_update(key_share=True))
        if state not in (JobState.DELETING, JobState.RETIRED):
            return 0
        lock_texts(connection, shared=False)
        remaining = select(*documents.c["id", "text_digest", "text_bytes"]).where(documents.c.job_id == job_id)
        remaining = remaining.where(documents.c.id > after_id).order_by(documents.c.id).limit(BATCH_ROWS)
        found = connection.execute(remaining.where(~_IS_RELIED_ON) if state == JobState.RETIRED else remaining).all()
        rows = first_few(found)
        is_last = len(rows) == len(found) < BATCH_ROWS
        ids = [row.id for row in rows]
        corrections.remember_files(connection, ids)
        connection.execute(delete(documents).where(documents.c.id.in_(ids)))
        remove_unused_texts(connection, {row.text_digest for row in rows if row.text_digest})
        if is_last:
            _remove_upload(connection, job_id)
            for name in ("notices", "subscriptions", "fast_jobs", "lessons", "left_out", "gone", "batches", "files"):
                connection.execute(delete(metadata.tables[name]).filter_by(job_id=job_id))
        return 0 if is_last else ids[-1]


def first_few(rows: Sequence[Row[Any]]) -> Sequence[Row[Any]]:
    """Return as many of these documents as one transaction should remove. Taking a text out of the index takes time."""
    before = accumulate((row.text_bytes for row in rows), initial=0)
    return [row for row, size_bytes in zip(rows, before, strict=False) if size_bytes < _BATCH_BYTES]


def _remove_upload(connection: Connection, job_id: int) -> None:
    """Remove the file that a batch was made from, unless another batch has a job from it or is still reading it."""
    for name in connection.scalars(select(batches.c.input_file).where(batches.c.job_id == job_id)).all():
        other_batch = (batches.c.job_id != job_id) | (batches.c.job_id.is_(None) & batches.c.ended_at.is_(None))
        in_use = exists().where(batches.c.input_file == name, other_batch)
        connection.execute(delete(files).where(files.c.id == row_id_of(name), ~in_use))


def remove_unused_texts(connection: Connection, digests: Collection[str]) -> None:
    unused = texts.c.digest.in_(digests) & ~exists().where(documents.c.text_digest == texts.c.digest)
    text_index.withdraw(connection, select(texts.c.digest).where(unused))
    connection.execute(delete(texts).where(unused))
