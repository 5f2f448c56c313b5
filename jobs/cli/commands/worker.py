"""`nightmill worker`, `workers` and `notify`."""

import logging
import socket
import sys
from collections.abc import Sequence
from typing import Annotated

from typer import Argument, Exit, Option

from jobs.cli import options
from jobs.cli.terminal import say, show_json, show_table
from jobs.errors import NightmillError, UsageError
from jobs.notify import news
from jobs.notify.notifier import Notifier, send, shown, urls_to_notify
from jobs.settings import load_settings
from jobs.stats.phrases import worker_notes
from jobs.stats.workers import Worker, list_workers
from jobs.store.database import network_disk_warning
from jobs.store.failures import retry_through_outage
from jobs.store.schema import open_database


def worker(
    until_idle: Annotated[bool, Option("--until-idle", help="Stop when no job is left to work on.")] = False,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="Take only jobs for this model.")] = None,
    cores: options.Cores = None,
    window: Annotated[
        str | None,
        Option(metavar="HOURS", help="Work only then: 22:00-06:00, or 'Mon-Fri 22:00-06:00 Europe/Berlin'."),
    ] = None,
) -> None:
    """Work on the queue."""
    from jobs.actions.work import supervise, worker_log
    from worker.models.catalogue import model_name, parse_model
    from worker.supervisor.loop import Supervisor

    settings = load_settings(cores=cores, window=window)
    only_model = None if model is None else model_name(parse_model(model))
    settings.make_home()
    with worker_log(settings, also_to=sys.stderr):
        if warning := network_disk_warning(settings):
            logging.getLogger("worker").warning("%s", warning)
        # At boot the database may come up later than the worker.
        database = open_database(settings) if until_idle else retry_through_outage(lambda: open_database(settings))
        if supervise(Supervisor(settings, database, only_model), until_idle):
            say("Stopped. What was finished is kept; `nightmill worker` goes on with the rest.")


def workers(
    json: options.Json = False,
    check: Annotated[bool, Option("--check", help="Exit with 1 unless a worker on this host is alive.")] = False,
) -> None:
    """List the workers, and what each is doing."""
    with open_database(load_settings()).read() as connection:
        listed = list_workers(connection)
    if check and not any(worker.host == socket.gethostname() and worker.state != "lost" for worker in listed):
        raise NightmillError("No worker is running on this host.")
    if json:
        show_json(listed)
    elif listed:
        _show(listed)
    else:
        say("No worker is running.")


def _show(workers: Sequence[Worker]) -> None:
    show_table(
        ("Worker", "Host", "PID", "State", "Cores", "Jobs", "Notes"),
        (
            (
                worker.id,
                worker.host,
                worker.pid,
                worker.state,
                sum(map(len, worker.core_sets)),
                ",".join(map(str, worker.jobs)),
                worker_notes(worker),
            )
            for worker in workers
        ),
    )


def notify(
    urls: Annotated[
        list[str] | None, Argument(metavar="[URL...]", help="With --test. Default: those in the settings.")
    ] = None,
    test: Annotated[bool, Option("--test", help="Send a test message, and nothing else.")] = False,
) -> None:
    """Send the messages that are due. Workers do so too, but a dead one cannot report itself."""
    settings = load_settings()
    if test:
        raise Exit(_test(urls_to_notify(urls, None if urls else settings.notify)))
    if urls:
        raise UsageError("A URL goes with --test. For a job's messages, use `nightmill submit --notify URL`.")
    notifier = Notifier(open_database(settings), settings)
    notifier.look()
    notifier.deliver()
    say(*notifier.failures.values())
    urls_to_notify(None, settings.notify)  # refuses a bad one, now that the good ones have had their messages
    raise Exit(int(bool(notifier.failures)))


def _test(urls: tuple[str, ...]) -> int:
    if not urls:
        raise UsageError("Give a URL to test, or set NIGHTMILL_NOTIFY.")
    errors = [send(url, news.TEST) for url in urls]
    for url, error in zip(urls, errors, strict=True):
        say(f"Cannot notify {shown(url)}: {error.reason}." if error else f"Sent a test to {shown(url)}")
    return int(any(errors))
