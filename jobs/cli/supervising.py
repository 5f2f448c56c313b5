"""Running a worker in this process: its log and its signals."""

import contextlib
import logging
import signal
import time
from collections.abc import Callable
from logging.handlers import WatchedFileHandler

from jobs.settings import Settings
from jobs.store.database import Database


class _LogFile(WatchedFileHandler):
    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(
            OSError, ValueError
        ):  # reopening after a rotation can fail, and must not end the night
            super().emit(record)


def start_log(settings: Settings, to_stderr: bool) -> None:
    handlers: list[logging.Handler] = [_LogFile(settings.home / "worker.log", encoding="utf-8")]
    if to_stderr:
        handlers.append(logging.StreamHandler())
    formatter = logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    logging.raiseExceptions = False  # a full disk must not turn every line into a traceback
    for handler in handlers:
        handler.setFormatter(formatter)
        logging.getLogger().addHandler(handler)
    logging.getLogger("worker").setLevel(logging.INFO)


def supervise(
    settings: Settings,
    database: Database,
    until_idle: bool,
    only_model: str | None = None,
    only_job_id: int | None = None,
    on_turn: Callable[[], None] = lambda: None,
) -> int | None:
    """Work until idle or told to stop. Returns the signal that stopped it, if one did."""
    from worker.supervisor import Supervisor

    supervisor = Supervisor(settings, database, only_model, only_job_id)
    received = None

    def request_stop(number: int, _frame: object) -> None:
        nonlocal received
        received = number
        supervisor.stop_requested = True

    # Under nohup, SIGHUP is ignored and stays so.
    hang_up = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN else []
    before = {number: signal.signal(number, request_stop) for number in (signal.SIGINT, signal.SIGTERM, *hang_up)}
    try:
        supervisor.run(until_idle, on_turn)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return received
