"""A server's background work on batches: making a job of each new one, and finalizing each that ends.

The work is found in the database, so another server, or this one after a restart, takes up what is left.
"""

import logging
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from itertools import islice
from typing import Any

from sqlalchemy import Row
from sqlalchemy.exc import DBAPIError

from jobs.errors import NightmillError
from jobs.files import describe_fault
from jobs.notify.notifier import urls_to_notify
from jobs.openai import batches, files
from jobs.openai.batch_input import Fault, Intake
from jobs.openai.batch_output import finalize_ended
from jobs.settings import Settings
from jobs.store import removal
from jobs.store.database import Database, SchemaChanged
from jobs.store.submission import NewJob
from jobs.task import Task

MOST_FAULTS = 100
MOST_ATTEMPTS = 3
_MOST_AT_ONCE = 4  # With only one, a large batch would hold up the small ones.
_POLL_SECONDS = 1.0
_SWEEP_SECONDS = 60.0
_log = logging.getLogger(__name__)


class BatchProcessor:
    """Tends the batches in daemon threads, as a server that is told to stop must not wait for a large batch."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._validating: dict[threading.Thread, Row[Any]] = {}
        self._stopped = threading.Event()

    @asynccontextmanager
    async def running(self, _app: object) -> AsyncIterator[None]:
        for turn in (self._tend_validations, partial(finalize_ended, self._database), self._sweep):
            threading.Thread(target=self._repeat, args=(turn,), daemon=True).start()
        yield
        self._stopped.set()

    def _repeat(self, turn: Callable[[], None]) -> None:
        while not self._stopped.wait(min(_POLL_SECONDS, self._settings.lease_seconds / 4)):
            _log_failure(turn)

    def _sweep(self) -> None:
        files.sweep(self._database)
        removal.sweep(self._database)
        self._stopped.wait(_SWEEP_SECONDS)

    def _tend_validations(self) -> None:
        self._validating = {thread: batch for thread, batch in self._validating.items() if thread.is_alive()}
        for held in self._validating.values():
            batches.renew(self._database, held)
        while len(self._validating) < _MOST_AT_ONCE:
            held_ids = [held.id for held in self._validating.values()]
            batch = batches.claim(self._database, self._settings.lease_seconds, held_ids)
            if not batch:
                return
            work = partial(validate, self._settings, self._database, batch)
            thread = threading.Thread(target=_log_failure, args=(work,), daemon=True)
            self._validating[thread] = batch
            thread.start()


def _log_failure(work: Callable[[], None]) -> None:
    """Run the work and log its failure. Whatever it leaves undone is tried again later."""
    try:
        work()
    except (DBAPIError, SchemaChanged):
        pass  # Callers hear of the database's trouble from their own requests.
    except Exception:
        _log.exception("The work on a batch failed.")


def validate(settings: Settings, database: Database, claimed: Row[Any]) -> None:
    """Queue a claimed batch as a job, or fail it with its errors."""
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
        file = files.FILES.find(connection, claimed.input_file)
    name = f"{batches.BATCHES.api_id(claimed)} ({file.filename})"
    intake = Intake(settings, name, partial(files.open_upload, database, file), claimed.endpoint, served_from=database)
    remaining = intake.faults()
    faults = list(islice(remaining, MOST_FAULTS))
    unlisted = sum(1 for _ in remaining)
    if unlisted:
        faults.append(Fault("too_many_errors", f"Lines with errors that are not listed: {unlisted:,}."))
    if not faults:
        job = NewJob(Task(), claimed.priority, notify=urls_to_notify(None, settings.notify))
        intake.queue(database, job, on_publish=partial(batches.link_job, claimed, intake.reader.model))
    return faults
