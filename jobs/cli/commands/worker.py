"""`nightmill worker` and `workers`."""

import logging
import socket
import sys
from collections.abc import Sequence
from typing import Annotated

from typer import Option

from jobs.cli import options
from jobs.cli.views.terminal import say, show_table
from jobs.errors import NightmillError
from jobs.render.export import to_json
from jobs.render.words import worker_notes
from jobs.reporting.workers import Worker, list_workers
from jobs.settings import load_settings
from jobs.store.address import network_disk_warning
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
        found = list_workers(connection)
    if check and not any(worker.host == socket.gethostname() and worker.state != "lost" for worker in found):
        raise NightmillError("No worker is running on this host.")
    if json:
        print(to_json(found, indent=2))
    elif found:
        _show(found)
    else:
        say("No worker is running.")


def _show(workers: Sequence[Worker]) -> None:
    show_table(
        ("Worker", "Host", "PID", "State", "Cores", "Jobs", "Notes"),
        (
            (w.id, w.host, w.pid, w.state, sum(map(len, w.core_sets)), ",".join(map(str, w.jobs)), worker_notes(w))
            for w in workers
        ),
    )
