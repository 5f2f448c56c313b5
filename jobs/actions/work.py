"""Running a worker in this process, with its log and its signals."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from io import TextIOWrapper
from logging.handlers import WatchedFileHandler
from typing import TextIO

from jobs.actions import SILENT, Progress
from jobs.errors import NightmillError
from jobs.process_hooks import diverted, on_signals
from jobs.settings import Settings
from jobs.stats.phrases import describe_done, describe_hold_up
from jobs.stats.status import Status, read_status
from jobs.store.database import Database
from worker.supervisor.loop import Supervisor

_SHOW_SECONDS = 2  # Each look at the status takes time from the children.


class Unfinished(NightmillError):
    """The job was stopped by a signal, or cannot be done here."""

    def __init__(self, message: str, status: Status, stopped_by: int | None) -> None:
        super().__init__(message)
        self.status, self.stopped_by = status, stopped_by
        self.exit_code = 128 + stopped_by if stopped_by else 1


class _LogFile(WatchedFileHandler):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.home / "worker.log", encoding="utf-8")

    def _open(self) -> TextIOWrapper:
        """Create the log private to its owner, also after a rotation."""
        return open(self.baseFilename, "a", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600))

    def handleError(self, record: logging.LogRecord) -> None:
        """Drop a line that cannot be written, and print nothing."""

    def close(self) -> None:
        with suppress(OSError):  # The disk may still be full.
            super().close()

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError, ValueError):  # Reopening after a rotation can fail, and must not end the night.
            super().emit(record)


def _dated(handler: logging.Handler) -> logging.Handler:
    formatter = logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler.setFormatter(formatter)
    return handler


@contextmanager
def worker_log(settings: Settings, also_to: TextIO | None = None) -> Iterator[None]:
    logging.raiseExceptions = False  # A full disk must not turn every line into a traceback.
    logging.getLogger("worker").setLevel(logging.INFO)
    with ExitStack() as stack:
        file = stack.enter_context(closing(_LogFile(settings)))
        for handler in (file, logging.StreamHandler(also_to)) if also_to else (file,):
            logging.getLogger().addHandler(_dated(handler))
            stack.callback(logging.getLogger().removeHandler, handler)
        yield


def supervise(supervisor: Supervisor, until_idle: bool, on_turn: Callable[[], None] = lambda: None) -> int | None:
    """Work until idle or told to stop. Return the signal that stopped it, if one did."""
    received = None

    def request_stop(number: int) -> None:
        nonlocal received
        received, supervisor.stop_requested = number, True

    with on_signals(request_stop, signal.SIGINT):
        supervisor.run(until_idle, on_turn)
    return received


def work_until_done(settings: Settings, database: Database, job_id: int, progress: Progress = SILENT) -> Status:
    """Work on one job, now, whatever the window."""
    shown_at = 0.0

    def show() -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= _SHOW_SECONDS:
            progress.show_job(read_status(database, job_id))
            shown_at = time.monotonic()

    with worker_log(settings):
        supervisor = _supervisor_of(settings, database, job_id, progress)
        stopped_by = supervise(supervisor, True, show)
    status = _outcome(supervisor, database, job_id, progress)
    if status.ended:
        return status
    stopped = (
        f"Stopped, with {describe_done(status)} done and kept. To go on: "
        f"`nightmill worker --until-idle`, then `nightmill results {job_id}`."
    )
    raise Unfinished(stopped if stopped_by else describe_hold_up(status), status, stopped_by)


def work_as_guest(settings: Settings, database: Database, job_id: int, progress: Progress = SILENT) -> Status:
    """Work on one job inside a caller's program, leaving its logging and signal handlers alone. It may not end."""
    with closing(_dated(_LogFile(settings))) as file, diverted("worker", file, logging.INFO), diverted("jobs", file):
        supervisor = _supervisor_of(settings, database, job_id, progress)
        _supervise_in_thread(supervisor)
    return _outcome(supervisor, database, job_id, progress)


def _outcome(supervisor: Supervisor, database: Database, job_id: int, progress: Progress) -> Status:
    """Report the notifications that failed, and return the job's status."""
    for sentence in list(supervisor.notifier.failures.values()):
        progress.say(sentence)
    return read_status(database, job_id)


def _supervisor_of(settings: Settings, database: Database, job_id: int, progress: Progress) -> Supervisor:
    return Supervisor(replace(settings, window=None), database, only_job_id=job_id, on_note=progress.say)


def _supervise_in_thread(supervisor: Supervisor) -> None:
    """Run the supervisor in a thread, so that what a signal handler raises interrupts this wait and not a turn."""
    over: Future[None] = Future()

    def run() -> None:
        try:
            supervisor.run(until_idle=True)
            over.set_result(None)
        except BaseException as error:
            over.set_exception(error)

    thread = threading.Thread(target=run, name="nightmill-worker", daemon=True)
    try:
        thread.start()
        while not wait([over], 0.2).done:  # A signal that another thread receives would not end a longer wait.
            pass
    finally:
        supervisor.stop_requested = True
        if thread.is_alive():
            thread.join()
    over.result()
