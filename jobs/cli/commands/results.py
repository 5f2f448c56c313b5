"""`nightmill results`, `stats` and `report`."""

import gc
from contextlib import redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, TextIO

from typer import Option

from jobs.cli import options, stats_tables
from jobs.cli.options import open_job
from jobs.cli.terminal import say, show_json, show_table, write_listing
from jobs.errors import UsageError
from jobs.results.files import Format, View, write_results, write_totals
from jobs.results.filters import Filter, find_folder
from jobs.results.outputs import open_output
from jobs.results.totals import Totals, describe_uncompared, totals
from jobs.settings import Settings, load_settings
from jobs.stats.chat import chat_stats
from jobs.stats.figures import Prices, job_stats, model_stats
from jobs.store import nights
from jobs.store.queries import find_job, job_ids
from jobs.store.schema import open_database
from jobs.window import parse_since

Present = Annotated[
    bool, Option("--present", help="Every file that the folder's newest job saw, also with --new-only.")
]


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
    present: Present = False,
    gone: Annotated[bool, Option("--gone", help="Only the paths of the files that have gone.")] = False,
    where: Annotated[
        list[str] | None,
        Option(metavar="CONDITION", help="Only those that meet it, such as 'due<2027-02-01'. May be repeated."),
    ] = None,
    search: Annotated[
        str, Option(metavar="WORDS", show_default=False, help="Only those with these words in their answers or text.")
    ] = "",
    sort: Annotated[
        str | None, Option(metavar="NAME", help="By a field or a column. A minus in front turns the order round.")
    ] = None,
    total: Annotated[
        str | None, Option(metavar="FIELD", help="In place of the rows, the total of a sum or a number.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="NAME", help="With --total, one for each label, value of a field or DATE:month.")
    ] = None,
    with_columns: Annotated[
        bool, Option("--with-columns", help="Beside the columns of a table read with --rows.")
    ] = False,
    parts: Annotated[bool, Option("--parts", help="In the table, show a long document's part summaries too.")] = False,
) -> None:
    """Print one row per file, also while the job runs."""
    wanted = Filter.typed(label, state, review, changed, sort or "", search, present)
    if gone and (with_columns or where or total is not None or wanted != Filter(present=present)):
        raise UsageError("A file that has gone has no row, so --gone takes no filter, --total or --with-columns.")
    if by is not None and total is None:
        raise UsageError("--by needs --total, as in --total amount --by label.")
    if total is not None and (sort or with_columns or parts):
        raise UsageError("--total prints no rows, so it takes no --sort, --with-columns or --parts.")
    database, job_id = open_job(job)
    if where:
        from jobs.review.conditions import with_where

        with database.read() as connection:
            wanted = with_where(connection, job_id, wanted, where)
    view = View(wanted, gone, with_columns, parts)
    if total is not None:
        with database.read() as connection:
            found = totals(connection, *view.subject(connection, job_id), total, by)
        write_totals(database, found, form, output, _show_totals)
        say(*found.notes)
    elif uncompared := write_results(database, job_id, form, output, view, write_listing):
        say(describe_uncompared(uncompared))


def _show_totals(found: Totals, out: TextIO) -> None:
    if not found.rows:
        say("No row is chosen, so there is nothing to add up.")
        return
    named = [(line.group or "(none)", line) for line in found.lines if found.by]
    named += [("Total" if found.by else "", line) for line in found.overall]
    width = max(len(line.shown) for _, line in named)
    cells = [(name, line.shown.rjust(width), f"{line.rows:,}", f"{line.to_review:,}") for name, line in named]
    with redirect_stdout(out):
        show_table([found.by or "", found.field.rjust(width), "rows", "to review"], cells)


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
        show_json(models if by_model else of_jobs if job is None else of_jobs[0])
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
        show_json(of_models)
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
    present: Present = False,
    no_evidence: Annotated[
        bool, Option("--no-evidence", help="Leave out the documents' own text: evidence, quoted sentences and fields.")
    ] = False,
    price_per_kwh: options.PricePerKwh = None,
    price_per_hour: options.PricePerHour = None,
) -> None:
    """Write a job's outcome, charts and results as one HTML file."""
    from jobs.web.pages import report as pieces

    # Every row's values stay in memory, and the collector would otherwise walk them again and again.
    gc.set_threshold(100_000)
    prices = Prices.of(load_settings(price_per_kwh=price_per_kwh, price_per_hour=price_per_hour))
    database, job_id = open_job(job)
    with database.read() as connection:
        job_id = nights.newest(connection, job_id) if present else job_id
        output = output or Path(f"nightmill-job-{job_id}.html")
        folder = find_folder(connection, job_id, str(path), present) if path else ""
        page = pieces(
            connection, job_id, prices, folder, with_evidence=not no_evidence, changed=changed, present=present
        )
        with open_output(database, output) as out:
            out.writelines(page)
    whole = f"the files under {folder}" if folder else f"{'' if changed else 'all of '}job {job_id}"
    whole = f"every file that job {job_id} saw" if present and not (folder or changed) else whole
    say(f"The report of {'what changed in ' if changed else ''}{whole} is in {output}.")
