"""`nightmill report`."""

from pathlib import Path
from typing import Annotated

from sqlalchemy import Connection, exists
from typer import Option

from jobs.cli import options
from jobs.cli.options import open_job
from jobs.cli.views.terminal import say
from jobs.errors import UsageError
from jobs.files import replacing
from jobs.intake.walk import stored_names
from jobs.render.result_files import check_output
from jobs.reporting.filters import find_folder
from jobs.reporting.prices import Prices
from jobs.settings import load_settings
from jobs.store.tables import documents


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
    check_output(output, [])
    with database.read() as connection:
        if _is_document(connection, output):
            raise UsageError(f"--output would overwrite {output}, which is one of the documents.")
        folder = find_folder(connection, job_id, str(path)) if path else ""
        page = pieces(connection, job_id, prices, folder, with_evidence=not no_evidence, changed=changed)
        with replacing(output) as out:
            out.writelines(page)
    whole = f"the files under {folder}" if folder else f"{'' if changed else 'all of '}job {job_id}"
    say(f"The report of {'what changed in ' * changed}{whole} is in {output}.")


def _is_document(connection: Connection, file: Path) -> bool:
    """Of any job. An earlier report is none, though a later submit may have listed it."""
    if not file.is_file() or not connection.scalar(exists().where(documents.c.file.in_(stored_names(file))).select()):
        return False
    with file.open("rb") as opened:
        return b'<meta name="generator" content="Nightmill">' not in opened.read(200)
