"""From the files that were found to a job's documents, reading only what is new or changed."""

import hashlib
import os
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from jobs.intake.extract import VERSION, Unreadable, extract
from jobs.intake.walk import Found, printable
from jobs.store.database import Database
from jobs.store.history import Earlier, last_seen, seen_by_same_task
from jobs.store.records import NewDocument, NewJob
from jobs.store.states import State

_BATCH = 500


@dataclass(frozen=True)
class Selection:
    new_only: bool = False
    modified_since: datetime | None = None


def documents_for(
    database: Database, job: NewJob, found: Sequence[Found], selection: Selection
) -> Iterator[NewDocument | None]:
    """One item for each file found: its document, or None where `new_only` leaves it out."""
    for start in range(0, len(found), _BATCH):
        batch = found[start : start + _BATCH]
        files = [printable(entry.file) for entry in batch]
        with database.read() as connection:
            stored = last_seen(connection, files) if job.use_cache else {}
            covered = seen_by_same_task(connection, job, files) if selection.new_only else {}
        for entry, file in zip(batch, files, strict=True):
            document = read_document(entry, stored.get(file), selection.modified_since)
            yield None if any(_covers(earlier, document) for earlier in covered.get(file, ())) else document


def read_document(found: Found, earlier: Earlier | None = None, since: datetime | None = None) -> NewDocument:
    signature, modified_seconds = _signature(found.file)
    blank = NewDocument(found.path, printable(found.file), State.SKIPPED, signature, modified_seconds)
    if found.hidden:
        return replace(blank, error="It is hidden, or in a hidden folder.")
    if found.error:
        return replace(blank, state=State.FAILED, error=found.error)
    if since and signature and modified_seconds < int(since.timestamp()):
        return replace(blank, error="It is older than --modified-since.")
    if earlier and earlier.text_digest and earlier.signature == signature:
        return replace(blank, state=State.QUEUED, text_digest=earlier.text_digest, characters=earlier.characters)
    try:
        text = extract(Path(found.file))
    except Unreadable as error:
        return replace(blank, state=error.state, error=str(error))
    digest = hashlib.sha256(text.encode()).hexdigest()
    return replace(blank, state=State.QUEUED, text_digest=digest, characters=len(text), text=text)


def _signature(file: str) -> tuple[str, int]:
    """What must be unchanged for a stored text to stand for the file. Taken before the file is read."""
    try:
        status = os.stat(file)  # noqa: PTH116 - a Path for each of a million files is slow
    except OSError:
        return "", 0
    # Where times are kept in whole seconds, a file written just now can change again without showing it.
    unsettled = status.st_mtime_ns % 10**9 == 0 and abs(time.time() - status.st_mtime) < 2
    signature = f"{VERSION}:{socket.gethostname()}:{status.st_size}:{status.st_mtime_ns}"
    return signature + (f":{time.time_ns()}" if unsettled else ""), int(status.st_mtime)


def _covers(earlier: Earlier, document: NewDocument) -> bool:
    if document.text_digest:
        return earlier.text_digest == document.text_digest
    return earlier.signature == document.signature and (
        document.state is State.SKIPPED or earlier.state == State.FAILED
    )
