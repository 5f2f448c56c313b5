"""`nightmill run`, `submit` and `try`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from jobs.cli import options, stats_tables
from jobs.cli.terminal import say, show_json, show_pairs, write_listing
from jobs.intake.file_options import parse_selection
from jobs.process_hooks import Stopped
from jobs.results.export import to_json
from jobs.results.files import write_results
from jobs.results.outputs import check_output
from jobs.settings import load_settings
from jobs.stats.figures import Prices, job_stats
from jobs.stats.label_warnings import advice_for_few
from jobs.stats.phrases import describe_energy, describe_forecast
from jobs.store.schema import open_database
from jobs.task.options import Options, SampleOptions, SubmitOrDryRunOptions
from jobs.units import counted, duration

if TYPE_CHECKING:
    from jobs.actions.trial import Projection


def run(
    paths: options.Paths,
    given: Options,
    cores: options.Cores = None,
    output: options.Output = None,
    json: Annotated[bool, Option("--json", help="Print the final status as JSON, and nothing else.")] = False,
) -> None:
    """Submit a job, work here until it ends, and show the outcome."""
    from jobs.actions.job_options import parse_job
    from jobs.actions.submit import submit as queue
    from jobs.actions.work import Unfinished, work_until_done
    from jobs.cli.progress import Bar

    settings = load_settings(model=given.get("model"), cores=cores)
    job, selection = parse_job(given, settings)
    labels_file = given.get("labels_file")
    check_output(settings, output, [*paths, Path(labels_file)] if labels_file else paths)
    try:
        with Bar() as bar:
            job_id = queue(settings, paths, job, selection, bar, works_here=True).id
            database = open_database(settings)
            status = work_until_done(settings, database, job_id, bar)
    except Unfinished as error:
        if json:
            show_json(error.status)
        raise
    except Stopped as stopped:
        say("Stopped. `nightmill status` shows whether the job was queued.")
        raise Exit(128 + stopped.number) from None
    if json:
        show_json(status)
    if output or not json:
        write_results(database, job_id, None, output, write_listing=write_listing)
    if not json:
        print(f"The results are in {output}.\n" if output else "")
        with database.read() as connection:
            stats_tables.show_headlines(job_stats(connection, job_id, Prices.of(settings)))
    raise Exit(status.exit_code)


def submit(
    paths: options.Paths,
    given: SubmitOrDryRunOptions,
    json: Annotated[bool, Option("--json", help="Print the job's status, or the dry run, as JSON.")] = False,
) -> None:
    """Queue a job, print its id, and say when it should be done."""
    from jobs.actions import submit as actions
    from jobs.actions.job_options import parse_job
    from jobs.cli.progress import Bar

    settings = load_settings(model=given.get("model"))
    job, selection = parse_job(given, settings)
    if not given.get("dry_run"):
        with Bar() as bar:
            status = actions.submit(settings, paths, job, selection, bar)
        print(to_json(status, indent=2) if json else status.id)
        return
    with Bar() as bar:
        outcome, account = actions.dry_run(settings, paths, job, selection, bar)
    if json:
        show_json(outcome)
        return
    unknown = "not known, as no job has run with this model yet. `nightmill try` projects it."
    outlook = describe_forecast(outcome) or ("nothing to do" if outcome.eta_seconds == 0 else unknown)
    show_pairs([("Would have", account), ("Outlook", outlook)])


def try_(
    paths: options.Paths,
    given: SampleOptions,
    count: Annotated[int, Option(metavar="N", min=1, max=100, help="How many documents to do. Default: 5.")] = 5,
    seed: options.Seed = 1,
    cores: options.Cores = None,
    json: options.Json = False,
) -> None:
    """Do five documents now, and project the time and energy of them all. It leaves no job behind."""
    from jobs.actions.job_options import parse_task
    from jobs.actions.trial import try_task
    from jobs.cli.progress import Bar

    task = parse_task(given)
    settings = load_settings(model=given.get("model"), cores=cores)
    with Bar() as bar:
        trial, status = try_task(settings, paths, task, parse_selection(given), count, seed, bar)
    if json:
        show_json(trial)
    else:
        write_listing(trial.rows, sys.stdout)
        if trial.projection:
            _show_projection(trial.projection)
            if advice := advice_for_few(trial.rows, trial.projection.documents):
                print(f"\n{advice}")
        stats_tables.show_label_warnings(trial.label_warnings)
    raise Exit(status.exit_code)


def _show_projection(projection: "Projection") -> None:
    documents = counted(projection.documents, "document")
    if projection.surveyed_files < projection.files:
        documents = f"about {documents}, going by {projection.surveyed_files:,} of {projection.files:,} files"
    time = f"about {duration(projection.seconds)} on this machine"
    energy = describe_energy(projection.energy_joules, projection.energy_source, projection.energy_scope)
    print()
    show_pairs([("In all", documents), ("Time", time), ("Energy", f"about {energy}")])
