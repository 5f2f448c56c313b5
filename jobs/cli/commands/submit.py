"""`nightmill run`, `submit` and `try`."""

import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from jobs.cli import options, stats_tables
from jobs.cli.terminal import say, show_pairs, write_listing
from jobs.intake.file_options import FileOptions
from jobs.notify.notifier import tell_of_end, urls_to_notify
from jobs.process_hooks import Stopped
from jobs.results.export import to_json
from jobs.results.files import write_results
from jobs.results.outputs import check_output
from jobs.settings import load_settings
from jobs.stats.figures import Prices, job_stats
from jobs.stats.forecast import Forecast
from jobs.stats.phrases import describe_energy, describe_forecast
from jobs.store.schema import open_database
from jobs.store.submission import NewJob, Order, Preview
from jobs.task import TaskOptions
from jobs.units import counted, duration
from jobs.window import parse_start

if TYPE_CHECKING:
    from jobs.actions.trial import Projection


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
    from jobs.actions.submit import submit as queue
    from jobs.actions.work import Unfinished, work_until_done
    from jobs.cli.progress import Bar

    task, settings = asked.task(), load_settings(model=asked.model, cores=cores)
    job = NewJob(task, priority, None, order, not no_cache, notify=urls_to_notify(notify, settings.notify))
    check_output(settings, output, [*paths, asked.labels_file])
    try:
        with Bar() as bar:
            job_id = queue(settings, paths, job, files.selection(new_only), bar, works_here=True).id
            status = work_until_done(settings, database := open_database(settings), job_id, bar)
    except Unfinished as error:
        if json:
            print(to_json(error.status, indent=2))
        raise
    except Stopped as stopped:
        say("Stopped. `nightmill status` shows whether the job was queued.")
        raise Exit(128 + stopped.number) from None
    if json:
        print(to_json(status, indent=2))
    if output or not json:
        write_results(database, job_id, None, output, write_listing=write_listing)
    if not json:
        print(f"The results are in {output}.\n" if output else "")
        with database.read() as connection:
            stats_tables.show_headlines(job_stats(connection, job_id, Prices.of(settings)))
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
    from jobs.actions import submit as actions
    from jobs.cli.progress import Bar

    not_before = None if at is None else parse_start(at, datetime.now(UTC))
    task, selection, settings = asked.task(), files.selection(new_only), load_settings(model=asked.model)
    job = NewJob(task, priority, not_before, order, not no_cache, notify=urls_to_notify(notify, settings.notify))
    if dry_run:
        with Bar() as bar:
            found = actions.dry_run(settings, paths, job, selection, bar)
        _show_dry_run(*found, json)
        return
    with Bar() as bar:
        status = actions.submit(settings, paths, job, selection, bar)
    print(to_json(status, indent=2) if json else status.id, flush=True)
    if status.ended and job.notify:
        say(*tell_of_end(open_database(settings), settings, status.id))


def _show_dry_run(seen: Preview, forecast: Forecast, account: str, json: bool) -> None:
    if json:
        print(to_json({"documents": seen.documents, "reused_documents": seen.reused_documents} | vars(forecast), 2))
        return
    unknown = "not known, as no job has run with this model yet. `nightmill try` projects it."
    outlook = describe_forecast(forecast) or (unknown if seen.weight else "nothing to do")
    show_pairs([("Would have", account), ("Outlook", outlook)])


def try_(
    paths: options.Paths,
    asked: TaskOptions,
    files: FileOptions,
    count: Annotated[int, Option(metavar="N", min=1, max=100, help="How many documents to do. Default: 5.")] = 5,
    seed: options.Seed = 1,
    cores: options.Cores = None,
    json: options.Json = False,
) -> None:
    """Do five documents now, and project the time and energy of them all. It leaves no job behind."""
    from jobs.actions.trial import try_task
    from jobs.cli.progress import Bar

    task, settings = asked.task(), load_settings(model=asked.model, cores=cores)
    with Bar() as bar:
        rows, projection, status = try_task(settings, paths, task, files.selection(), count, seed, bar)
    if json:
        print(to_json({"rows": rows, "projection": projection}, indent=2))
    else:
        write_listing(rows, sys.stdout)
        if projection:
            _show(projection)
    raise Exit(status.exit_code)


def _show(projection: "Projection") -> None:
    documents = counted(projection.documents, "document")
    if projection.surveyed_files < projection.files:
        documents = f"about {documents}, going by {projection.surveyed_files:,} of {projection.files:,} files"
    print()
    show_pairs(
        [
            ("In all", documents),
            ("Time", f"about {duration(projection.seconds)} on this machine"),
            (
                "Energy",
                f"about {describe_energy(projection.energy_joules, projection.energy_source, projection.energy_scope)}",
            ),
        ]
    )
