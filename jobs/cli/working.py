"""Commands that queue work or do it. Each imports what it needs itself, so that `status` starts at once."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from jobs.cli import options, views
from jobs.cli.looking import read_status
from jobs.cli.output import check_output, write_results
from jobs.cli.terminal import say
from jobs.errors import NightmillError
from jobs.reporting.export import to_json
from jobs.reporting.stats import job_stats
from jobs.settings import load_settings
from jobs.store.records import NewJob, Order
from jobs.store.schema import open_database
from jobs.task import parse_task


def run(
    paths: options.Paths,
    summarize: options.Summarize = False,
    sentences: options.Sentences = None,
    labels: options.Labels = None,
    model: options.Model = None,
    priority: options.Priority = 0,
    order: options.Ordering = Order.PATH,
    modified_since: options.ModifiedSince = None,
    new_only: options.NewOnly = False,
    no_cache: options.NoCache = False,
    cores: options.Cores = None,
    output: options.Output = None,
    json: Annotated[bool, Option("--json", help="Print the final status as JSON, and nothing else.")] = False,
) -> None:
    """Submit a job, work here until it ends, and show the outcome."""
    from jobs.cli.progress import Bar
    from jobs.cli.submitting import queue_job
    from jobs.cli.supervising import start_log, supervise
    from worker.host.placement import place
    from worker.host.topology import read_machine

    job = NewJob(parse_task(summarize, sentences, labels), priority, None, order, not no_cache)
    settings = replace(load_settings(model=model, cores=cores), window=None)
    place(read_machine(), settings.cores)
    check_output(output, paths)
    database, job_id = queue_job(settings, paths, job, new_only, modified_since, works_here=True)
    start_log(settings, to_stderr=False)
    with Bar() as bar:
        stopped_by = supervise(
            settings,
            database,
            True,
            only_job_id=job_id,
            on_turn=lambda: bar.show_job(read_status(database, job_id)),
        )
    status = read_status(database, job_id)
    if json:
        print(to_json(status, indent=2))
    if stopped_by and not status.ended:
        say(
            f"Stopped, with {views.describe_progress(status)} done and kept. To go on: "
            f"`nightmill worker --until-idle`, then `nightmill results {job_id}`."
        )
        raise Exit(128 + stopped_by)
    if not status.ended:
        raise NightmillError(views.describe_hold_up(status))
    if output or not json:
        write_results(database, job_id, None, output)
    if not json:
        print(f"The results are in {output}.\n" if output else "")
        with database.read() as connection:
            views.show_stats(job_stats(connection, job_id))
    raise Exit(status.exit_code)


def submit(
    paths: options.Paths,
    summarize: options.Summarize = False,
    sentences: options.Sentences = None,
    labels: options.Labels = None,
    model: options.Model = None,
    priority: options.Priority = 0,
    order: options.Ordering = Order.PATH,
    modified_since: options.ModifiedSince = None,
    new_only: options.NewOnly = False,
    no_cache: options.NoCache = False,
    at: Annotated[
        str | None, Option(metavar="TIME", help="Start no sooner than 22:00, '22:00 Asia/Seoul' or '2027-01-31 22:00'.")
    ] = None,
) -> None:
    """Queue a job and print its id."""
    from jobs.cli.submitting import queue_job
    from jobs.window import parse_start

    not_before = None if at is None else parse_start(at, datetime.now(UTC))
    job = NewJob(parse_task(summarize, sentences, labels), priority, not_before, order, not no_cache)
    _, job_id = queue_job(load_settings(model=model), paths, job, new_only, modified_since, works_here=False)
    print(job_id)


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
    from jobs.cli.supervising import start_log, supervise
    from worker.models.catalogue import model_name, parse_model
    from worker.patience import patiently

    settings = load_settings(cores=cores, window=window)
    only_model = None if model is None else model_name(parse_model(model))
    settings.make_home()
    start_log(settings, to_stderr=True)
    # At boot the database may come up later than the worker.
    database = open_database(settings) if until_idle else patiently(lambda: open_database(settings))
    if supervise(settings, database, until_idle, only_model):
        say("Stopped. What was finished is kept; `nightmill worker` goes on with the rest.")


def extract(
    file: Annotated[Path, Argument(metavar="FILE", help="The file to read.", readable=False)],
) -> None:
    """Print the text that the model would read."""
    from jobs.intake import extract as intake

    try:
        print(intake.extract(file))
    except intake.Unreadable as error:
        raise NightmillError(f"{file}: {error}") from error
