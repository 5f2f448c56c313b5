"""One job as one file."""

from collections.abc import Iterator

from sqlalchemy import Connection

from jobs.pages.rendering import render
from jobs.reporting.filters import Filter
from jobs.reporting.overview import job_overview
from jobs.reporting.prices import Prices
from jobs.reporting.results import result_rows
from jobs.reporting.status import job_status

#: What the page shows of a row. Nothing else is in the file.
_KEYS = ("path", "state", "labels", "confidence", "summary", "error", "review", "note", "answered_by", "read_share")


def report(connection: Connection, job_id: int, prices: Prices, folder: str = "") -> Iterator[str]:
    return render(
        "job.html",
        live=False,
        status=job_status(connection, job_id),
        overview=job_overview(connection, job_id, prices, folder),
        prices=prices,
        folder=folder,
        keys=_KEYS,
        rows=([row[key] for key in _KEYS] for row in result_rows(connection, job_id, Filter(folder=folder))),
    )
