"""Commands that queue work or do it. Each imports what it needs itself, so that `status` starts at once."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

from typer import Exit, Option

from jobs.cli import options, stats_views
from jobs.cli.looking import read_status
from jobs.cli.notifying import tell_of_end, urls_to_notify
from jobs.cli.output import check_output, write_results
from jobs.cli.task_options import FileOptions, TaskOptions
from jobs.cli.terminal import say
from jobs.reporting.export import to_json
from jobs.reporting.prices import Prices
from jobs.reporting.stats import job_stats
from jobs.settings import load_settings
from jobs.store.records import NewJob, Order
from jobs.store.schema import open_database


def run(
    paths: options.Paths,
    asked: TaskOptions,
    files: FileOptions,
    priority: options.Priority = 0,
    order: options.Ordering = Order.PATH,
    new_only: options.NewOnly = False,
    no_cache: options.NoCache = False,
    notify: options.Notify = None,
    cores: options.Cores = None,
    output: options.Output = None,
    json: Annotated[bool, Option("--json", help="Print the final status as JSON, and nothing else.")] = False,
) -> None:
    """Submit a job, work here until it ends, and show the outcome."""
    from jobs.cli.submitting import find_files, prepare_job, queue_job
    from jobs.cli.supervising import settings_to_work_here, work_until_done

    job, selection = NewJob(asked.task(), priority, None, order, not no_cache), files.selection(new_only)
    settings, _ = settings_to_work_here(asked.model, cores)
    job = replace(job, notify=urls_to_notify(notify, settings.notify))
    check_output(output, paths)
    found = find_files(paths, selection)
    database, job = prepare_job(settings, paths, job, works_here=True)
    job_id = queue_job(database, job, found, selection)
    status = work_until_done(settings, database, job_id, on_end=lambda last: json and print(to_json(last, indent=2)))
    if output or not json:
        write_results(database, job_id, None, output)
    if not json:
        print(f"The results are in {output}.\n" if output else "")
        with database.read() as connection:
            stats_views.show_headlines(job_stats(connection, job_id, Prices.of(settings)))
    raise Exit(status.exit_code)


def submit(
    paths: options.Paths,
    asked: TaskOptions,
    files: FileOptions,
    priority: options.Priority = 0,
    order: options.Ordering = Order.PATH,
    new_only: options.NewOnly = False,
    no_cache: options.NoCache = False,
    notify: options.Notify = None,
    at: Annotated[
        str | None, Option(metavar="TIME", help="Start no sooner than 22:00, '22:00 Asia/Seoul' or '2027-01-31 22:00'.")
    ] = None,
    dry_run: Annotated[
        bool,
        Option("--dry-run", help="Show what would be queued, and its time and energy. Store and download nothing."),
    ] = False,
    json: Annotated[bool, Option("--json", help="Print the job's status, or the dry run, as JSON.")] = False,
) -> None:
    """Queue a job, print its id, and say when it should be done."""
    from jobs.cli.submitting import find_files, prepare_job, preview_job, queue_job
    from jobs.window import parse_start

    not_before = None if at is None else parse_start(at, datetime.now(UTC))
    job, selection = NewJob(asked.task(), priority, not_before, order, not no_cache), files.selection(new_only)
    settings = load_settings(model=asked.model)
    job = replace(job, notify=urls_to_notify(notify, settings.notify))
    found = find_files(paths, selection)
    database, job = prepare_job(settings, paths, job, works_here=False, fetch=not dry_run)
    if dry_run:
        preview_job(database, job, found, selection, json)
        return
    status = read_status(database, queue_job(database, job, found, selection))
    print(to_json(status, indent=2) if json else status.id, flush=True)
    if status.ended and job.notify:
        tell_of_end(database, settings, status.id)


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
