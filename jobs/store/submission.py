"""The ledger's part that writes a new job: in short transactions, hidden until it is whole."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, exists, insert, select, update
from sqlalchemy.exc import DBAPIError, IntegrityError

from jobs.errors import NightmillError
from jobs.store import removal
from jobs.store.database import Database, clock, insert_missing
from jobs.store.records import NewDocument, NewJob, Order
from jobs.store.reuse import NO_ANSWERS, Questions, known_answers, still_to_ask
from jobs.store.states import JobState, State
from jobs.store.tables import documents, jobs, steps, texts
from jobs.task import Task

_BATCH_DOCUMENTS = 500
_BATCH_CHARACTERS = 4_000_000
_BATCH_SECONDS = 10


def submit(database: Database, job: NewJob, found: Iterable[NewDocument | None]) -> int:
    """A None in `found` is a file left out. It only shows that the submit is still alive."""
    with database.write() as connection:
        now = clock(connection)
        job_id: int = connection.execute(
            insert(jobs)
            .values(state=JobState.SUBMITTING, source=job.source, model=job.model, submitted_at=now, touched_at=now)
            .values(sentences=job.task.sentences, labels=job.task.labels)
            .values(priority=job.priority, not_before=job.not_before, use_cache=job.use_cache)
            .returning(jobs.c.id)
        ).scalar_one()
    try:
        for batch in _batches(found):
            with database.write() as connection:
                _add(connection, job_id, job, batch)
        _publish(database, job_id)
    except BaseException as error:
        with suppress(DBAPIError):  # it stays hidden, and a worker clears it away later
            removal.discard_submit(database, job_id)
        if isinstance(error, IntegrityError):
            raise NightmillError("A text was deleted while this submit relied on it. Submit again.") from error
        raise
    return job_id


def _batches(found: Iterable[NewDocument | None]) -> Iterator[list[NewDocument]]:
    batch, characters, due = [], 0, time.monotonic() + _BATCH_SECONDS
    for document in found:
        if document:
            batch.append(document)
            characters += len(document.text or "")
        if len(batch) >= _BATCH_DOCUMENTS or characters >= _BATCH_CHARACTERS or time.monotonic() > due:
            yield batch
            batch, characters, due = [], 0, time.monotonic() + _BATCH_SECONDS
    if batch:
        yield batch


def _touch(connection: Connection, job_id: int, **changes: Any) -> None:
    still_ours = update(jobs).where(jobs.c.id == job_id, jobs.c.state == JobState.SUBMITTING)
    if not connection.execute(still_ours.values(touched_at=clock(connection), **changes)).rowcount:
        raise NightmillError("This submit stood still for so long that it was taken for dead. Submit again.")


def _add(connection: Connection, job_id: int, job: NewJob, batch: list[NewDocument]) -> None:
    _touch(connection, job_id)
    if not batch:
        return
    removal.lock_texts(connection, shared=True)
    if contents := {new.text_digest: new.text for new in batch if new.text_digest and new.text}:
        rows = [{"digest": digest, "content": contents[digest]} for digest in sorted(contents)]
        connection.execute(insert_missing(connection, texts), rows)
    digests = {new.text_digest for new in batch if new.text_digest}
    known = {}
    if job.use_cache and job.model_digest:
        known = known_answers(connection, Questions(job.task, job.model_digest), digests)
    now = clock(connection)
    answered = {
        digest: answers | {"state": State.SUCCEEDED, "reused": True, "finished_at": now}
        for digest, answers in known.items()
        if still_to_ask(job.task, answers) == Task()
    }
    # A copy of a text that the job already has gets no step: it shares the outcome of the first.
    in_job = exists().where(documents.c.text_digest == texts.c.digest, documents.c.job_id == job_id)
    covered = set(connection.scalars(select(texts.c.digest).where(texts.c.digest.in_(digests), in_job)))
    ids = connection.scalars(
        insert(documents).returning(documents.c.id, sort_by_parameter_order=True),
        [_document_row(job_id, new) | answered.get(new.text_digest or "", {}) for new in batch],
    )
    new_steps = []
    for document_id, new in zip(ids, batch, strict=True):
        if new.text_digest and not (job.use_cache and (new.text_digest in covered or new.text_digest in answered)):
            covered.add(new.text_digest)
            new_steps.append(_step_row(job_id, job, document_id, new))
    if new_steps:
        connection.execute(insert(steps), new_steps)


def _document_row(job_id: int, new: NewDocument) -> dict[str, Any]:
    names = ("path", "file", "signature", "state", "error", "text_digest", "characters")
    blank = NO_ANSWERS | {"job_id": job_id, "reused": False, "finished_at": None}
    return blank | {name: getattr(new, name) for name in names}


def _step_row(job_id: int, job: NewJob, document_id: int, new: NewDocument) -> dict[str, Any]:
    rank = {Order.PATH: 0, Order.NEWEST: -new.modified_seconds, Order.SHORTEST: new.characters}[job.order]
    step = {"job_id": job_id, "document_id": document_id, "kind": "read", "state": State.QUEUED, "alone": False}
    return step | {"weight": job.task.weight(new.characters), "rank": rank}


def _publish(database: Database, job_id: int) -> None:
    with database.write() as connection:
        if connection.scalar(exists().where(steps.c.job_id == job_id).select()):
            _touch(connection, job_id, state=JobState.QUEUED)
        else:
            _touch(connection, job_id, state=JobState.FINISHED, finished_at=clock(connection))
