"""The ledger's part that writes a new job: in short transactions, hidden until it is whole."""

import hashlib
from collections.abc import Iterable, Iterator

from sqlalchemy import Connection, delete, exists, insert, update

from jobs.store.database import Database, clock, insert_missing
from jobs.store.records import NewDocument
from jobs.store.states import JobState, State
from jobs.store.tables import documents, jobs, steps, texts
from jobs.task import Task

_BATCH_DOCUMENTS = 500
_BATCH_CHARACTERS = 4_000_000


def submit(database: Database, source: str, model: str, task: Task, found: Iterable[NewDocument]) -> int:
    with database.write() as connection:
        job_id: int = connection.execute(
            insert(jobs).returning(jobs.c.id),
            {
                "state": JobState.SUBMITTING,
                "source": source,
                "model": model,
                "sentences": task.sentences,
                "labels": task.labels,
                "submitted_at": clock(connection),
            },
        ).scalar_one()
    try:
        for batch in _batches(found):
            with database.write() as connection:
                _add(connection, job_id, task, batch)
    except BaseException:
        _discard(database, job_id)
        raise
    _publish(database, job_id)
    return job_id


def _batches(found: Iterable[NewDocument]) -> Iterator[list[NewDocument]]:
    batch, characters = [], 0
    for document in found:
        batch.append(document)
        characters += len(document.text or "")
        if len(batch) >= _BATCH_DOCUMENTS or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _add(connection: Connection, job_id: int, task: Task, batch: list[NewDocument]) -> None:
    digests = [new.text and hashlib.sha256(new.text.encode()).hexdigest() for new in batch]
    contents = {digest: new.text for digest, new in zip(digests, batch, strict=True) if digest}
    if contents:
        rows = [{"digest": digest, "content": contents[digest]} for digest in sorted(contents)]
        connection.execute(insert_missing(connection, texts), rows)
    ids = connection.execute(
        insert(documents).returning(documents.c.id, sort_by_parameter_order=True),
        [
            {
                "job_id": job_id,
                "path": new.path,
                "state": new.state,
                "error": new.error,
                "text_digest": digest,
            }
            for digest, new in zip(digests, batch, strict=True)
        ],
    ).scalars()
    step = {"job_id": job_id, "kind": "read", "state": State.QUEUED, "alone": False}
    new_steps = [
        step | {"document_id": document_id, "weight": task.weight(len(new.text))}
        for document_id, new in zip(ids, batch, strict=True)
        if new.text
    ]
    if new_steps:
        connection.execute(insert(steps), new_steps)


def _publish(database: Database, job_id: int) -> None:
    with database.write() as connection:
        has_work = connection.execute(exists().where(steps.c.job_id == job_id).select()).scalar()
        connection.execute(
            update(jobs)
            .where(jobs.c.id == job_id, jobs.c.state == JobState.SUBMITTING)
            .values(
                state=JobState.QUEUED if has_work else JobState.FINISHED,
                finished_at=None if has_work else clock(connection),
            )
        )


def _discard(database: Database, job_id: int) -> None:
    with database.write() as connection:
        connection.execute(delete(jobs).where(jobs.c.id == job_id, jobs.c.state == JobState.SUBMITTING))
        connection.execute(delete(texts).where(~exists().where(documents.c.text_digest == texts.c.digest)))
