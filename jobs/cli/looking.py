"""Commands that read the record. They start at once, as they import nothing of the worker."""

import math
import socket
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, TypeVar

from sqlalchemy.exc import DBAPIError
from typer import Exit, Option

from jobs.cli import options, stats_views, views
from jobs.cli.output import Format, check_output, write_results
from jobs.cli.terminal import say
from jobs.errors import NightmillError, UsageError
from jobs.reporting.export import to_json
from jobs.reporting.filters import Filter
from jobs.reporting.forecast import Outlook
from jobs.reporting.prices import Prices
from jobs.reporting.stats import job_stats, model_stats
from jobs.reporting.status import Status, job_status, job_statuses
from jobs.reporting.words import describe_documents, describe_hold_up
from jobs.reporting.workers import list_workers
from jobs.settings import load_settings
from jobs.store.database import Database, is_outage
from jobs.store.queries import find_job, job_ids
from jobs.store.schema import open_database
from jobs.window import parse_since

T = TypeVar("T")


def open_job(job: str, half_deleted_too: bool = False) -> tuple[Database, int]:
    database = open_database(load_settings())
    with database.read() as connection:
        return database, find_job(connection, job, half_deleted_too)


def read_status(database: Database, job_id: int) -> Status:
    with database.read() as connection:
        return job_status(connection, job_id)


def _poll(look: Callable[[], T], deadline: float = math.inf) -> Iterator[T]:
    """Once a second, and on through an outage of the database."""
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
    database, job_id = (open_database(load_settings()), None) if job is None else open_job(job)

    def look() -> list[Status]:
        with database.read() as connection:
            return job_statuses(connection, [job_id] if job_id else job_ids(connection))

    shown = None
    for found in _poll(look) if watch else [look()]:
        # A forecast moves with the clock, which is no change in a job.
        if (seen := [replace(one, **vars(Outlook())) for one in found]) != shown:
            if watch and not json:
                print("\x1b[H\x1b[J" if sys.stdout.isatty() else "\n" if shown else "", end="")
            _show(found, job is not None, json, None if watch else 2)
            sys.stdout.flush()
        shown = seen
        if all(one.ended for one in found):
            return


def _show(found: list[Status], is_one: bool, json: bool, indent: int | None) -> None:
    if json:
        print(to_json(found[0] if is_one else found, indent))
    elif is_one:
        views.show_status(found[0])
    elif found:
        views.show_statuses(found)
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
        print(to_json(now, indent=2))
    if now.error and not now.ended:
        raise NightmillError(describe_hold_up(now))
    say(f"Job {job_id} is {'' if now.ended else 'still '}{now.state}: {describe_documents(now.documents)}.")
    raise Exit(now.exit_code if now.ended else 4)


def results(
    job: options.Job,
    form: Annotated[
        Format | None,
        Option("--format", metavar="table|jsonl|csv|xlsx", help="Default: table, or by the name of --output."),
    ] = None,
    output: options.Output = None,
    label: Annotated[list[str] | None, Option(metavar="A,B", help="Only the rows with one of these labels.")] = None,
    state: Annotated[list[str] | None, Option(metavar="A,B", help="Only those in one of these states.")] = None,
    review: Annotated[bool, Option("--review", help="Only those marked for review.")] = False,
    parts: Annotated[bool, Option("--parts", help="In the table, show a long document's part summaries too.")] = False,
) -> None:
    """Print one row per file, also while the job runs."""
    wanted = Filter.typed(label, state, review)
    check_output(output, [])
    write_results(*open_job(job), form, output, wanted, parts)


def stats(
    job: options.AnyJob = None,
    since: Annotated[
        str | None, Option(metavar="WHEN", help="Only the jobs submitted since: 2027-01-31, 12h, 7d or 2w.")
    ] = None,
    by_model: Annotated[bool, Option("--by-model", help="Only the sums for each model.")] = False,
    price_per_kwh: options.PricePerKwh = None,
    price_per_hour: options.PricePerHour = None,
    json: options.Json = False,
) -> None:
    """Show a job's tokens, times, energy and cost; or compare all jobs and their models."""
    if job is not None and (since is not None or by_model):
        raise UsageError("--since and --by-model compare jobs, so they take no JOB.")
    settings = load_settings(price_per_kwh=price_per_kwh, price_per_hour=price_per_hour)
    prices, earliest = Prices.of(settings), None if since is None else parse_since(since, datetime.now(UTC), "--since")
    with open_database(settings).read() as connection:
        ids = job_ids(connection, earliest) if job is None else [find_job(connection, job)]
        found = [job_stats(connection, job_id, prices) for job_id in ids]
        models = model_stats(connection, found, prices) if job is None and (by_model or not json) else []
    if json:
        print(to_json(models if by_model else found if job is None else found[0], indent=2))
    elif job is not None:
        stats_views.show_stats(found[0])
    elif not found:
        say("There are no jobs since then." if since else "There are no jobs yet.")
    else:
        if not by_model:
            stats_views.show_jobs(found)
            print()
        stats_views.show_models(models)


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
        views.show_workers(found)
    else:
        say("No worker is running.")
