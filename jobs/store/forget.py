"""Forgetting files."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Table, func, select, update

from jobs.batching import batched
from jobs.store import corrections, parts
from jobs.store.database import Database
from jobs.store.fast import shortcuts
from jobs.store.removal import lock_texts, remove_unused_texts
from jobs.store.reuse import NO_ANSWERS
from jobs.store.states import UNDONE, State
from jobs.store.tables import corrected_files, documents, jobs, steps

FORGOTTEN = "Forgotten."
_BATCH = 500


@dataclass(frozen=True)
class Forgotten:
    rows: int
    corrections: int  # texts that had any
    copies: set[str]  # other files whose text is the same, and so is still stored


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
    remove_unused_texts(connection, digests)
    return digests
