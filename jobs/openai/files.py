"""The files of the OpenAI API. Each is stored and removed in short transactions, and is hidden meanwhile."""

import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from enum import StrEnum
from functools import partial
from typing import Any, BinaryIO

from sqlalchemy import Connection, Row, delete, exists, insert, select, update

from jobs.completions import FILE, ApiError
from jobs.store import forget, removal
from jobs.store.database import Database, clock, insert_row
from jobs.store.states import ENDED_JOB, State
from jobs.store.tables import documents, file_chunks, files, jobs

_CHUNK_BYTES = 2**20
_CHUNKS_AT_ONCE = 8  # between gaps. SQLite has no queue of writers; without one, workers would never get a turn
_GAP_SECONDS = 0.02


class Kind(StrEnum):
    INPUT = "input"
    OUTPUT = "output"
    ERRORS = "error"

    @property
    def purpose(self) -> str:
        return "batch" if self is Kind.INPUT else "batch_output"


#: Which of a job's rows each file has. A forgotten row is in neither.
STATES = {Kind.OUTPUT: (State.SUCCEEDED,), Kind.ERRORS: (State.FAILED, State.CANCELLED)}
_JOB_IS_AS_IT_WAS = exists().where(
    jobs.c.id == files.c.job_id, jobs.c.state.in_(ENDED_JOB), jobs.c.finished_at == files.c.job_finished_at
)
_SHOWN = select(files).where(files.c.bytes.is_not(None), files.c.job_id.is_(None) | _JOB_IS_AS_IT_WAS)


def name_of(file: Row[Any]) -> str:
    return FILE.name(file.id, file.created_at)


def find(connection: Connection, name: str, param: str = "file_id") -> Row[Any]:
    file = connection.execute(_SHOWN.where(files.c.id == FILE.row_id(name, param))).first()
    if file is None or name_of(file) != name:
        raise FILE.missing(name, param)
    return file


def page(
    connection: Connection, purpose: str | None, after: str | None, oldest_first: bool, limit: int
) -> Sequence[Row[Any]]:
    wanted = _SHOWN.where(files.c.kind.in_([kind for kind in Kind if purpose in (None, kind.purpose)]))
    if after:
        last_id = FILE.row_id(after, "after")
        wanted = wanted.where(files.c.id > last_id if oldest_first else files.c.id < last_id)
    return connection.execute(wanted.order_by(files.c.id if oldest_first else files.c.id.desc()).limit(limit)).all()


def upload(database: Database, filename: str, stream: BinaryIO) -> Row[Any]:
    with database.write() as connection:
        now = clock(connection)
        file_id = insert_row(connection, files, filename=filename, kind=Kind.INPUT, created_at=now, touched_at=now)
    size, own = 0, files.c.id == file_id
    for number, content in enumerate(iter(partial(stream.read, _CHUNK_BYTES), b""), 1):
        with database.write() as connection:
            connection.execute(update(files).where(own).values(touched_at=clock(connection)))
            connection.execute(insert(file_chunks), {"file_id": file_id, "number": number, "content": content})
        size += len(content)
        if not number % _CHUNKS_AT_ONCE:
            time.sleep(_GAP_SECONDS)
    with database.write() as connection:
        connection.execute(update(files).where(own).values(bytes=size))
        return connection.execute(select(files).where(own)).one()


def add_of_job(connection: Connection, job: Row[Any], kind: Kind, filename: str, size: int) -> str:
    """Its name."""
    now = clock(connection)
    of_job = {"job_id": job.id, "job_finished_at": job.finished_at, "created_at": now, "touched_at": now}
    return FILE.name(insert_row(connection, files, filename=filename, kind=kind, bytes=size, **of_job), now)


def chunks(database: Database, file: Row[Any]) -> Iterator[bytes]:
    """Of an upload. No transaction stays open while the reader takes its time."""
    own, number, left = select(file_chunks.c.content).where(file_chunks.c.file_id == file.id), 0, file.bytes
    while left:
        number += 1
        with database.read() as connection:
            if (content := connection.scalar(own.where(file_chunks.c.number == number))) is None:
                raise ApiError("The file was deleted while it was being read.", code="file_not_found", status=404)
        left -= len(content)
        yield content


def remove(database: Database, file: Row[Any]) -> None:
    """With a batch's output go the requests and replies that it was written from."""
    own = files.c.id == file.id
    with database.write() as connection:
        connection.execute(update(files).where(own).values(bytes=None, touched_at=clock(connection)))
    if file.job_id:
        # Not a plain comparison of state, which would lead the planner to sort all the rows for each few.
        its_rows = (documents.c.job_id == file.job_id, (documents.c.state + "").in_(STATES[Kind(file.kind)]))
        forget.forget_documents(database, *its_rows, exists().where(own, _JOB_IS_AS_IT_WAS))
    while _remove_chunks(database, file.id):
        time.sleep(_GAP_SECONDS)
    with database.write() as connection:
        connection.execute(delete(files).where(own))
    database.scrub()


def _remove_chunks(database: Database, file_id: int) -> bool:
    own = file_chunks.c.file_id == file_id
    some = select(file_chunks.c.number).where(own).limit(_CHUNKS_AT_ONCE)
    with database.write() as connection:
        return bool(connection.execute(delete(file_chunks).where(own, file_chunks.c.number.in_(some))).rowcount)


def sweep(database: Database, dead_seconds: float = removal.DEAD_SUBMIT_SECONDS) -> None:
    """Clear away what a killed server had half stored or half deleted."""
    with database.read() as connection:
        silent = files.c.touched_at < clock(connection) - timedelta(seconds=dead_seconds)
        dead = connection.execute(select(files).where(files.c.bytes.is_(None), silent)).all()
    for file in dead:
        remove(database, file)
