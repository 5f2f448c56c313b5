"""`nightmill report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from jobs.cli import options
from jobs.cli.options import open_job
from jobs.cli.views.terminal import say
from jobs.render.outputs import open_output
from jobs.reporting.filters import find_folder
from jobs.reporting.prices import Prices
from jobs.settings import load_settings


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
    say(f"The report of {'what changed in ' * changed}{whole} is in {output}.")
