"""`nightmill results`, `stats` and `report`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Option

from jobs.cli import options, stats_tables
from jobs.cli.options import open_job
from jobs.cli.terminal import say, write_listing
from jobs.errors import UsageError
from jobs.results.export import to_json
from jobs.results.files import Format, View, write_results
from jobs.results.filters import Filter, find_folder
from jobs.results.outputs import open_output
from jobs.settings import Settings, load_settings
from jobs.stats.chat import chat_stats
from jobs.stats.figures import Prices, job_stats, model_stats
from jobs.store.queries import find_job, job_ids
from jobs.store.schema import open_database
from jobs.window import parse_since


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
    changed: Annotated[bool, Option("--changed", help="Only the files that are new, changed or moved.")] = False,
    present: Annotated[
        bool, Option("--present", help="Every file that the folder's newest job saw, also with --new-only.")
    ] = False,
    gone: Annotated[bool, Option("--gone", help="Only the paths of the files that have gone.")] = False,
    sort: Annotated[
        str | None, Option(metavar="path|label|confidence", help="A minus in front turns the order round.")
    ] = None,
    with_columns: Annotated[
        bool, Option("--with-columns", help="Beside the columns of a table read with --rows.")
    ] = False,
    parts: Annotated[bool, Option("--parts", help="In the table, show a long document's part summaries too.")] = False,
) -> None:
    """Print one row per file, also while the job runs."""
    wanted = Filter.typed(label, state, review, changed, sort or "")
    if gone and (with_columns or wanted != Filter()):
        raise UsageError("A file that has gone has no row, so --gone takes no filter and no --with-columns.")
    write_results(*open_job(job), form, output, View(wanted, present, gone, with_columns, parts), write_listing)


def stats(
    job: options.AnyJob = None,
    since: Annotated[
        str | None, Option(metavar="WHEN", help="Only the jobs submitted since: 2027-01-31, 12h, 7d or 2w.")
    ] = None,
    by_model: Annotated[bool, Option("--by-model", help="Only the sums for each model.")] = False,
    chat: Annotated[bool, Option("--chat", help="The tokens and energy of chat, which no job is charged.")] = False,
    price_per_kwh: options.PricePerKwh = None,
    price_per_hour: options.PricePerHour = None,
    json: options.Json = False,
) -> None:
    """Show a job's tokens, times, energy and cost; or compare all jobs and their models."""
    if job is not None and (since is not None or by_model):
        raise UsageError("--since and --by-model compare jobs, so they take no JOB.")
    if chat and job is not None:
        raise UsageError("Chat belongs to no job, so --chat takes no JOB.")
    settings = load_settings(price_per_kwh=price_per_kwh, price_per_hour=price_per_hour)
    prices, earliest = Prices.of(settings), None if since is None else parse_since(since, datetime.now(UTC), "{since}")
    if chat:
        _show_chat(settings, earliest, json)
        return
    with open_database(settings).read() as connection:
        ids = job_ids(connection, earliest) if job is None else [find_job(connection, job)]
        of_jobs = [job_stats(connection, job_id, prices) for job_id in ids]
        models = model_stats(connection, of_jobs, prices) if job is None and (by_model or not json) else []
    if json:
        print(to_json(models if by_model else of_jobs if job is None else of_jobs[0], indent=2))
    elif job is not None:
        stats_tables.show_stats(of_jobs[0], prices)
    elif not of_jobs:
        say("There are no jobs since then." if since else "There are no jobs yet.")
    else:
        if not by_model:
            stats_tables.show_jobs(of_jobs, prices)
            print()
        stats_tables.show_models(models)


def _show_chat(settings: Settings, since: datetime | None, json: bool) -> None:
    with open_database(settings).read() as connection:
        of_models = chat_stats(connection, since)
    if json:
        print(to_json(of_models, indent=2))
    elif of_models:
        stats_tables.show_chat(of_models)
    else:
        say("There has been no chat since then." if since else "There has been no chat yet.")


def report(
    job: options.Job,
    output: Annotated[
        Path | None, Option(metavar="FILE", parser=options.path, help="Default: nightmill-job-ID.html, here.")
    ] = None,
    path: Annotated[
        Path | None,
        Option("--path", metavar="FOLDER", parser=options.path, help="Only the files under this subfolder."),
    ] = None,
    changed: Annotated[
        bool, Option("--changed", help="Only the files that are new, changed, moved or gone since the last job.")
    ] = False,
    no_evidence: Annotated[
        bool, Option("--no-evidence", help="Leave out the documents' own text: evidence, quoted sentences and fields.")
    ] = False,
    price_per_kwh: options.PricePerKwh = None,
    price_per_hour: options.PricePerHour = None,
) -> None:
    """Write a job's outcome, charts and results as one HTML file."""
    from jobs.web.pages import report as pieces

    prices = Prices.of(load_settings(price_per_kwh=price_per_kwh, price_per_hour=price_per_hour))
    database, job_id = open_job(job)
    output = output or Path(f"nightmill-job-{job_id}.html")
    with database.read() as connection:
        folder = find_folder(connection, job_id, str(path)) if path else ""
        page = pieces(connection, job_id, prices, folder, with_evidence=not no_evidence, changed=changed)
        with open_output(database, output) as out:
            out.writelines(page)
    whole = f"the files under {folder}" if folder else f"{'' if changed else 'all of '}job {job_id}"
    say(f"The report of {'what changed in ' if changed else ''}{whole} is in {output}.")
