"""`nightmill status` and `wait`."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, TypeVar

from sqlalchemy.exc import DBAPIError
from typer import Exit, Option

from jobs.cli import options
from jobs.cli.options import open_job
from jobs.cli.terminal import Pairs, say, show, show_json, show_pairs, show_table
from jobs.errors import NightmillError
from jobs.results.export import to_json
from jobs.settings import load_settings
from jobs.stats.forecast import Forecast
from jobs.stats.phrases import (
    describe_forecast,
    describe_hidden,
    describe_hold_up,
    describe_outcome,
    describe_progress,
    describe_task,
)
from jobs.stats.status import Status, job_status, job_statuses, read_status
from jobs.store.failures import is_outage
from jobs.store.queries import find_job, hidden_jobs, job_ids
from jobs.store.schema import open_database

T = TypeVar("T")


def _poll(look: Callable[[], T], deadline: float = math.inf) -> Iterator[T]:
    """Yield the result of `look` once a second, and go on through an outage of the database."""
    while True:
        try:
            yield look()
        except DBAPIError as error:
            if not is_outage(error) or time.monotonic() >= deadline:
                raise
        else:
            if time.monotonic() >= deadline:
                return
        time.sleep(max(0.0, min(1.0, deadline - time.monotonic())))


def status(
    job: options.AnyJob = None,
    json: options.Json = False,
    watch: Annotated[bool, Option("--watch", help="Show each change, until the job or every job has ended.")] = False,
) -> None:
    """Show where a job stands, and why if it is not moving."""
    database = open_database(load_settings())
    with database.read() as connection:
        job_id = None if job is None else find_job(connection, job)
        if job is None or not job.strip().isdigit():
            say(*map(describe_hidden, hidden_jobs(connection)))

    def look() -> list[Status]:
        with database.read() as connection:
            return [job_status(connection, job_id)] if job_id else job_statuses(connection, job_ids(connection))

    shown = None
    for statuses in _poll(look) if watch else [look()]:
        # A forecast moves with the clock, which is no change in a job.
        seen = [replace(status, **vars(Forecast())) for status in statuses]
        if seen != shown:
            if watch and not json:
                print("\x1b[H\x1b[J" if sys.stdout.isatty() else "\n" if shown else "", end="")
            _show(statuses, job is not None, json, None if watch else 2)
            sys.stdout.flush()
        shown = seen
        if all(status.ended for status in statuses):
            return


def _show(statuses: list[Status], is_one: bool, json: bool, indent: int | None) -> None:
    if json:
        print(to_json(statuses[0] if is_one else statuses, indent))
    elif is_one:
        _show_one(statuses[0])
    elif statuses:
        _show_all(statuses)
    else:
        say("There are no jobs yet.")


def wait(
    job: options.Job,
    timeout: Annotated[
        float | None, Option(metavar="S", min=0, help="Give up, with exit code 4, after S seconds.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Wait until a job ends. The exit code says how it went."""
    from jobs.cli.progress import Bar

    database, job_id = open_job(job)
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    with Bar() as bar:
        for now in _poll(lambda: read_status(database, job_id), deadline):
            if now.ended or now.error:
                break
            bar.show_job(now)
    if json:
        show_json(now)
    if now.error and not now.ended:
        raise NightmillError(describe_hold_up(now))
    say(f"Job {job_id} is {'' if now.ended else 'still '}{now.state}: {describe_outcome(now, with_reuse=False)}.")
    raise Exit(now.exit_code if now.ended else 4)


def _show_one(status: Status) -> None:
    pairs: Pairs = [
        (f"Job {status.id}", status.state.value),
        ("Source", status.source),
        ("Task", describe_task(status)),
        ("Model", status.model),
        ("Progress", describe_progress(status)),
        ("Outlook", describe_forecast(status)),
        ("Documents", describe_outcome(status)),
        ("Priority", status.priority),
        ("Error", status.error),
        ("Waiting", status.waiting_reason),
    ]
    show_pairs(pairs)


def _show_all(statuses: Sequence[Status]) -> None:
    show_table(
        ("Job", "State", "Progress", "Failed", "Model", "Source"),
        ((s.id, s.state, describe_progress(s), s.documents["failed"], s.model, s.source) for s in statuses),
    )
    show(*(describe_hold_up(status) for status in statuses if status.waiting_reason))
