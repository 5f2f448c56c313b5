"""What a server does for batches between requests: making a job of each new one, and summing up each that ends.

Its work is found in the database, so another server, or this one after a restart, takes up what it leaves.
"""

import io
import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from sqlalchemy import Row
from sqlalchemy.exc import DBAPIError

from jobs.errors import NightmillError
from jobs.files import describe_fault
from jobs.notify.notifier import urls_to_notify
from jobs.openai import batches, files
from jobs.openai.batch_input import Fault, Intake, Source
from jobs.openai.batch_output import as_lines, record_pages, request_counts, usage_body
from jobs.settings import Settings
from jobs.store import removal
from jobs.store.database import Database, SchemaChanged
from jobs.store.submission import NewJob
from jobs.task import Task

MOST_FAULTS = 100
MOST_ATTEMPTS = 3
_MOST_AT_ONCE = 4  # more than one, so that a large batch does not hold up the small ones
_LOOK_SECONDS, _SWEEP_SECONDS = 1.0, 60.0
_log = logging.getLogger(__name__)


class Clerk:
    """Its threads are daemons, as a server that is told to stop must not wait for a large batch."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._validating: dict[threading.Thread, Row[Any]] = {}
        self._stopped = threading.Event()

    def start(self) -> None:
        for turn in (self._tend_validations, partial(finalize_ended, self._database), self._sweep):
            threading.Thread(target=self._repeat, args=(turn,), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _repeat(self, turn: Callable[[], None]) -> None:
        while not self._stopped.wait(min(_LOOK_SECONDS, self._settings.lease_seconds / 4)):
            _survive(turn)

    def _sweep(self) -> None:
        files.sweep(self._database)
        removal.sweep(self._database)
        self._stopped.wait(_SWEEP_SECONDS)

    def _tend_validations(self) -> None:
        self._validating = {thread: batch for thread, batch in self._validating.items() if thread.is_alive()}
        for held in self._validating.values():
            batches.renew(self._database, held)
        while len(self._validating) < _MOST_AT_ONCE:
            own = [held.id for held in self._validating.values()]
            if not (batch := batches.claim(self._database, self._settings.lease_seconds, own)):
                return
            work = partial(validate, self._settings, self._database, batch)
            thread = threading.Thread(target=_survive, args=(work,), daemon=True)
            self._validating[thread] = batch
            thread.start()


def _survive(work: Callable[[], None]) -> None:
    """What it leaves undone is tried again. Callers hear of the database's trouble from their own requests."""
    try:
        with suppress(DBAPIError, SchemaChanged):
            work()
    except Exception:
        _log.exception("The work on a batch failed.")


def validate(settings: Settings, database: Database, claimed: Row[Any]) -> None:
    """Give the batch a job, or fail it."""
    try:
        faults = _queue(settings, database, claimed)
    except batches.ValidationLost:
        return
    except NightmillError as error:
        faults = [Fault(getattr(error, "code", None) or "server_error", str(error))]
    except OSError as error:
        faults = [Fault("server_error", f"{describe_fault(error)}.")]
    if faults:
        batches.fail(database, claimed, list(map(vars, faults)))


def _queue(settings: Settings, database: Database, claimed: Row[Any]) -> list[Fault]:
    if claimed.attempt > MOST_ATTEMPTS:
        raise NightmillError(f"Validating it was cut short {MOST_ATTEMPTS} times. See the server's log, and try again.")
    with database.read() as connection:
        file = files.find(connection, claimed.input_file)
    name = f"{batches.name_of(claimed)} ({file.filename})"
    source = Source(name, lambda: io.BufferedReader(_Joined(files.chunks(database, file))))
    intake = Intake(settings, source, claimed.endpoint, served_from=database)
    found = intake.faults()
    if faults := list(islice(found, MOST_FAULTS)):
        more = sum(1 for _ in found)
        return faults + [Fault("too_many_errors", f"Lines with errors that are not listed: {more:,}.")] * bool(more)
    job = NewJob(Task(), claimed.priority, notify=urls_to_notify(None, settings.notify))
    intake.queue(database, job, on_publish=partial(batches.give_job, claimed, intake.model))
    return []


class _Joined(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk = chunks, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._chunk.readinto(buffer):
            return size
        self._chunk = io.BytesIO(next(self._chunks, b""))
        return self._chunk.readinto(buffer)


def finalize_ended(database: Database) -> None:
    with database.read() as connection:
        ended = [(batch, request_counts(connection, batch.job_id)) for batch in batches.to_finalize(connection)]
    for batch, counts in ended:
        sizes, tokens = dict.fromkeys(files.STATES, 0), Counter[str]()
        for kind in sizes:
            for records in record_pages(database, batch.job_id, kind):
                sizes[kind] += len(as_lines(records))
                for record in records if kind is files.Kind.OUTPUT else ():
                    used = record["response"]["body"]["usage"]
                    tokens.update(input=used["prompt_tokens"], output=used["completion_tokens"])
                    tokens.update(cached=used["prompt_tokens_details"]["cached_tokens"])
        usage = usage_body(tokens["input"], tokens["cached"], tokens["output"])
        batches.finalize(database, batch, sizes, {"request_counts": counts, "usage": usage})
