"""Commands that read the record. They start at once, as they import nothing of the worker."""

import time
from typing import Annotated

from typer import Exit, Option

from jobs.cli import options, views
from jobs.cli.output import Format, check_output, write_results
from jobs.cli.terminal import say
from jobs.errors import NightmillError
from jobs.reporting.export import to_json
from jobs.reporting.stats import job_stats
from jobs.reporting.status import Status, job_status
from jobs.settings import load_settings
from jobs.store.database import Database
from jobs.store.queries import find_job, job_ids
from jobs.store.schema import open_database

_NO_JOBS = "There are no jobs yet."


def open_job(job: str) -> tuple[Database, int]:
    database = open_database(load_settings())
    with database.read() as connection:
        return database, find_job(connection, job)


def read_status(database: Database, job_id: int) -> Status:
    with database.read() as connection:
        return job_status(connection, job_id)


def status(job: options.AnyJob = None, json: options.Json = False) -> None:
    """Show where a job stands."""
    with open_database(load_settings()).read() as connection:
        ids = job_ids(connection) if job is None else [find_job(connection, job)]
        found = [job_status(connection, job_id) for job_id in ids]
    if json:
        print(to_json(found if job is None else found[0], indent=2))
    elif job is not None:
        views.show_status(found[0])
    elif found:
        views.show_statuses(found)
    else:
        say(_NO_JOBS)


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
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    with Bar() as bar:
        while not (now := read_status(database, job_id)).ended and not now.error and time.monotonic() < deadline:
            bar.show_job(now)
            time.sleep(max(0.0, min(1.0, deadline - time.monotonic())))
    if json:
        print(to_json(now, indent=2))
    if now.error and not now.ended:
        raise NightmillError(f"Job {job_id} is paused. {now.error}")
    say(f"Job {job_id} is {'' if now.ended else 'still '}{now.state}: {views.describe_documents(now.documents)}.")
    raise Exit(now.exit_code if now.ended else 4)


def results(
    job: options.Job,
    form: Annotated[
        Format | None, Option("--format", metavar="table|jsonl|csv", help="Default: table, or by the name of --output.")
    ] = None,
    output: options.Output = None,
) -> None:
    """Print one row per file, also while the job runs."""
    check_output(output, [])
    write_results(*open_job(job), form, output)


def stats(job: options.AnyJob = None, json: options.Json = False) -> None:
    """Show a job's tokens, throughput and energy, or all jobs side by side."""
    with open_database(load_settings()).read() as connection:
        ids = job_ids(connection) if job is None else [find_job(connection, job)]
        found = [job_stats(connection, job_id) for job_id in ids]
    if json:
        print(to_json(found if job is None else found[0], indent=2))
    elif job is not None:
        views.show_stats(found[0])
    elif found:
        views.show_stats_side_by_side(found)
    else:
        say(_NO_JOBS)
