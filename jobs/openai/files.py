"""The files of the OpenAI API. Each is stored and removed in short transactions, and is hidden meanwhile."""

import io
import time
from collections.abc import Iterator
from datetime import timedelta
from enum import StrEnum
from functools import partial
from typing import Any, BinaryIO

from sqlalchemy import ColumnElement, Connection, Row, delete, exists, insert, select, update

from jobs.completions import ApiError
from jobs.openai import Resource
from jobs.store import forget, removal
from jobs.store.database import Database, clock, insert_row
from jobs.store.states import ENDED_JOB, State
from jobs.store.tables import documents, file_chunks, files, jobs

_CHUNK_BYTES = 2**20
_CHUNKS_AT_ONCE = 8  # SQLite has no queue of writers, so without a gap after these, workers would never get a turn.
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
_JOB_IS_UNCHANGED = exists().where(
    jobs.c.id == files.c.job_id, jobs.c.state.in_(ENDED_JOB), jobs.c.finished_at == files.c.job_finished_at
)
_IS_VISIBLE = files.c.bytes.is_not(None) & (files.c.job_id.is_(None) | _JOB_IS_UNCHANGED)
FILES = Resource("file", "file-", files, select(files).where(_IS_VISIBLE))


def documents_in(job_id: int, kind: Kind) -> ColumnElement[bool]:
    # A plain comparison of state would lead the planner to sort all the job's rows for each page.
    return (documents.c.job_id == job_id) & (documents.c.state + "").in_(STATES[kind])


def upload(database: Database, filename: str, stream: BinaryIO) -> Row[Any]:
    with database.write() as connection:
        now = clock(connection)
        file_id = insert_row(connection, files, filename=filename, kind=Kind.INPUT, created_at=now, touched_at=now)
    size = 0
    for number, content in enumerate(iter(partial(stream.read, _CHUNK_BYTES), b""), 1):
        with database.write() as connection:
            connection.execute(update(files).filter_by(id=file_id).values(touched_at=clock(connection)))
            connection.execute(insert(file_chunks), {"file_id": file_id, "number": number, "content": content})
        size += len(content)
        if not number % _CHUNKS_AT_ONCE:
            time.sleep(_GAP_SECONDS)
    with database.write() as connection:
        connection.execute(update(files).filter_by(id=file_id).values(bytes=size))
        return connection.execute(select(files).filter_by(id=file_id)).one()


def add_batch_output(connection: Connection, job: Row[Any], kind: Kind, filename: str, size: int) -> str:
    """Add the output or error file of a batch's job, and return its API id."""
    now = clock(connection)
    of_job = {"job_id": job.id, "job_finished_at": job.finished_at, "created_at": now, "touched_at": now}
    file_id = insert_row(connection, files, filename=filename, kind=kind, bytes=size, **of_job)
    return FILES.api_id(connection.execute(select(files).filter_by(id=file_id)).one())


def chunks(database: Database, file: Row[Any]) -> Iterator[bytes]:
    """Yield the chunks of an upload, with no transaction open while the reader takes its time."""
    number = 0
    bytes_left = file.bytes
    while bytes_left:
        number += 1
        with database.read() as connection:
            content = connection.scalar(select(file_chunks.c.content).filter_by(file_id=file.id, number=number))
        if content is None:
            raise ApiError("The file was deleted while it was being read.", code="file_not_found", status=404)
        bytes_left -= len(content)
        yield content


def open_upload(database: Database, file: Row[Any]) -> io.BufferedReader:
    return io.BufferedReader(_ChunkStream(chunks(database, file)))


class _ChunkStream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._chunk = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._chunk.readinto(buffer)
        if not size:
            self._chunk = io.BytesIO(next(self._chunks, b""))
        return size or self._chunk.readinto(buffer)


def remove(database: Database, file: Row[Any]) -> None:
    """Delete a file and, if it is a batch's output, the requests and replies that it was written from."""
    with database.write() as connection:
        connection.execute(update(files).filter_by(id=file.id).values(bytes=None, touched_at=clock(connection)))
    if file.job_id:
        is_current = exists().where(files.c.id == file.id, _JOB_IS_UNCHANGED)
        forget.forget_documents(database, documents_in(file.job_id, Kind(file.kind)), is_current)
    while _remove_chunks(database, file.id):
        time.sleep(_GAP_SECONDS)
    with database.write() as connection:
        connection.execute(delete(files).filter_by(id=file.id))
    database.scrub()


def _remove_chunks(database: Database, file_id: int) -> bool:
    in_next_few = file_chunks.c.number.in_(
        select(file_chunks.c.number).filter_by(file_id=file_id).limit(_CHUNKS_AT_ONCE)
    )
    with database.write() as connection:
        return bool(connection.execute(delete(file_chunks).filter_by(file_id=file_id).where(in_next_few)).rowcount)


def sweep(database: Database, dead_seconds: float = removal.DEAD_SUBMIT_SECONDS) -> None:
    """Clear away what a killed server had half stored or half deleted."""
    with database.read() as connection:
        silent = files.c.touched_at < clock(connection) - timedelta(seconds=dead_seconds)
        dead = connection.execute(select(files).where(files.c.bytes.is_(None), silent)).all()
    for file in dead:
        remove(database, file)
