"""Running a worker in this process: its log, its signals and its progress."""

import contextlib
import logging
import signal
import time
from collections.abc import Callable
from dataclasses import replace
from logging.handlers import WatchedFileHandler

from typer import Exit

from jobs.cli.looking import read_status
from jobs.cli.notifying import say_failures
from jobs.cli.progress import Bar
from jobs.cli.terminal import say
from jobs.errors import NightmillError
from jobs.reporting.status import Status
from jobs.reporting.words import describe_hold_up, describe_progress
from jobs.settings import Settings, load_settings
from jobs.store.database import Database

_SHOW_SECONDS = 2  # each look at the status takes time from the children


class _LogFile(WatchedFileHandler):
    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(
            OSError, ValueError
        ):  # reopening after a rotation can fail, and must not end the night
            super().emit(record)


class _Said(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def start_log(settings: Settings, to_stderr: bool) -> None:
    from worker.node_process import notes

    handlers: list[logging.Handler] = [_LogFile(settings.home / "worker.log", encoding="utf-8")]
    if to_stderr:
        handlers.append(logging.StreamHandler())
    else:
        notes.addHandler(_Said())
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
    if only_job_id:  # its log is not on the screen
        say_failures(supervisor.courier)
    return received


def settings_to_work_here(model: str | None, cores: str | None) -> tuple[Settings, int]:
    """For a command that works now, whatever the window; and how many children it would have."""
    from worker.fitting import divided_for
    from worker.host.placement import place
    from worker.host.topology import read_machine

    settings = replace(load_settings(model=model, cores=cores), window=None)
    return settings, len(divided_for(settings, [settings.model], place(read_machine(), settings.cores)))


def work_until_done(
    settings: Settings,
    database: Database,
    job_id: int,
    on_end: Callable[[Status], object] = lambda status: None,
    how_to_go_on: bool = True,
) -> Status:
    """Work on one job. Unless it then has ended, the command ends."""
    start_log(settings, to_stderr=False)
    shown_at = 0.0

    def show() -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= _SHOW_SECONDS:
            bar.show_job(read_status(database, job_id))
            shown_at = time.monotonic()

    with Bar() as bar:
        stopped_by = supervise(settings, database, True, only_job_id=job_id, on_turn=show)
    status = read_status(database, job_id)
    on_end(status)
    if status.ended:
        return status
    if not stopped_by:
        raise NightmillError(status.error if status.error and not how_to_go_on else describe_hold_up(status))
    if how_to_go_on:
        say(
            f"Stopped, with {describe_progress(status)} done and kept. To go on: "
            f"`nightmill worker --until-idle`, then `nightmill results {job_id}`."
        )
    raise Exit(128 + stopped_by)
