"""The JSON routes. Their bodies are written by the same code as the command line's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from sqlalchemy import Connection

from jobs.results.changes import gone_paths
from jobs.results.downloads import download
from jobs.results.export import to_json
from jobs.results.files import Format
from jobs.results.filters import Filter
from jobs.results.row import REPLACED_ANSWERS, ResultRow, result_page
from jobs.results.totals import Totals, totals
from jobs.review.conditions import with_where
from jobs.stats.figures import Prices, Stats, job_stats
from jobs.stats.status import Status, job_status, job_statuses
from jobs.stats.workers import Worker, list_workers
from jobs.store import nights
from jobs.store.database import Database
from jobs.store.queries import find_job, job_ids
from jobs.task.fields import Fields, each_value

Job = Annotated[str, Path(description="A job's id, or `last`.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items in a page, up to 1,000.")]
Offset = Annotated[int, Query(ge=0, le=10**12, description="How many items to pass over.")]
Display = Annotated[bool, Query(include_in_schema=False)]  # Our own pages set it, for `with_display_texts`.
_ORDER_HELP = "By a field or a column, lowest first. A minus before it turns that round."
_FORMAT_HELP = "Any but `json` gives a file of all the chosen rows, whatever `limit` and `offset` are."
_MEDIA_TYPES = {
    Format.CSV: "text/csv",
    Format.JSONL: "application/x-ndjson",
    Format.XLSX: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


@dataclass
class Chosen:
    """The parameters that choose rows."""

    label: Annotated[list[str] | None, Query(description="Only the rows with one of these labels.")] = None
    state: Annotated[list[str] | None, Query(description="Only those in one of these states.")] = None
    review: Annotated[bool, Query(description="With `true`, only those marked for review.")] = False
    where: Annotated[list[str] | None, Query(description="Conditions, such as `due<2027-02-01`.")] = None
    q: Annotated[str, Query(max_length=1000, description="Words in the path, answers, error or text.")] = ""
    changed: Annotated[bool, Query(description="With `true`, only the new, changed and moved.")] = False
    present: Annotated[bool, Query(description="With `true`, every file that the folder's newest job saw.")] = False

    def subject(self, connection: Connection, job: str, in_texts: bool, order: str = "") -> tuple[int, Filter]:
        """Return the job to read, and its filter."""
        wanted = Filter.typed(self.label, self.state, self.review, self.changed, order, self.q, self.present)
        job_id = find_job(connection, job)
        job_id = nights.newest(connection, job_id) if self.present else job_id
        return job_id, with_where(connection, job_id, replace(wanted, in_texts=in_texts), self.where)


class Problem(BaseModel):
    detail: str


def api_routes(database: Database, prices: Prices, shows_text: bool = False) -> APIRouter:
    router = APIRouter(prefix="/api", responses={"4XX": {"model": Problem}})

    @router.get("/jobs", response_model=list[Status])
    def jobs(request: Request, limit: Limit = 20, offset: Offset = 0) -> Response:
        """List the jobs, oldest first, as `nightmill status --json` does."""
        with database.read() as connection:
            ids = job_ids(connection)
            return _page(request, job_statuses(connection, ids[offset : offset + limit]), offset, len(ids))

    @router.get("/jobs/{job}", response_model=Status)
    def status(job: Job) -> Response:
        """Return a job's status, as `nightmill status JOB --json` does."""
        with database.read() as connection:
            return json_response(job_status(connection, find_job(connection, job)))

    @router.get("/jobs/{job}/results", response_model=list[ResultRow])
    def results(
        request: Request,
        job: Job,
        chosen: Annotated[Chosen, Depends()],
        order: Annotated[str, Query(max_length=1000, description=_ORDER_HELP)] = "",
        form: Annotated[
            Literal["json", "jsonl", "csv", "xlsx"], Query(alias="format", description=_FORMAT_HELP)
        ] = "json",
        limit: Limit = 100,
        offset: Offset = 0,
        display: Display = False,
    ) -> Response:
        """List the rows of `nightmill results JOB --format jsonl`, or send them as a file."""
        with database.read() as connection:
            job_id, wanted = chosen.subject(connection, job, shows_text, order)
            page = result_page(connection, job_id, wanted, offset, limit) if form == "json" else None
        if page is None:
            return _download(request, database, job_id, Format(form), wanted)
        rows = [with_display_texts(row) for row in page.rows] if display else page.rows
        response = _page(request, rows, offset, page.total)
        response.headers["X-Uncompared"] = str(page.uncompared)
        return response

    @router.get("/jobs/{job}/totals", response_model=Totals)
    def job_totals(
        job: Job,
        total: Annotated[str, Query(description="The field to add up: a sum or a number.")],
        chosen: Annotated[Chosen, Depends()],
        by: Annotated[str | None, Query(description="`label`, another field, or such as `due:month`.")] = None,
    ) -> Response:
        """Add up a field over the chosen rows, as `nightmill results JOB --total` does."""
        with database.read() as connection:
            return json_response(totals(connection, *chosen.subject(connection, job, shows_text), total, by or None))

    @router.get("/jobs/{job}/gone", response_model=list[str])
    def gone(request: Request, job: Job, limit: Limit = 100, offset: Offset = 0) -> Response:
        """List the paths that the last job on the folder had, and this one has not."""
        with database.read() as connection:
            paths = gone_paths(connection, find_job(connection, job))
        return _page(request, paths[offset : offset + limit], offset, len(paths))

    @router.get("/jobs/{job}/stats", response_model=Stats)
    def stats(job: Job) -> Response:
        """Return the figures of `nightmill stats JOB --json`, at the server's prices."""
        with database.read() as connection:
            return json_response(job_stats(connection, find_job(connection, job), prices))

    @router.get("/workers", response_model=list[Worker])
    def workers(request: Request, limit: Limit = 100, offset: Offset = 0) -> Response:
        """List the workers, as `nightmill workers --json` does."""
        with database.read() as connection:
            listed = list_workers(connection)
        return _page(request, listed[offset : offset + limit], offset, len(listed))

    return router


def with_display_texts(row: dict[str, Any]) -> dict[str, Any]:
    """Return a row, or its replaced answers, with the texts that a page shows for its confidence and its fields."""
    has_confidence = row.get("confidence") is not None and "label" not in (row.get("by_person") or ())
    row = row | {"confidence_text": f"{row['confidence']:.0%}" if has_confidence else ""}
    if row.get("fields"):
        row["fields"] = {
            name: each_value(answer, lambda value: {**value, "shown": Fields.shown_answer(value)})
            for name, answer in row["fields"].items()
        }
    return row | {name: with_display_texts(row[name]) for name in REPLACED_ANSWERS if row.get(name)}


def json_response(value: object) -> Response:
    return Response(to_json(value), media_type="application/json")


def _download(request: Request, database: Database, job_id: int, form: Format, wanted: Filter) -> Response:
    # Whoever has only a browser cannot open the server's files, so a path leads to the row's page.
    page = f"{request.base_url}jobs/{job_id}?{'present=true&' if wanted.present else ''}row="
    pieces, count = download(database, job_id, form, wanted, lambda row_id: f"{page}{row_id}")
    headers = {
        "Content-Disposition": f'attachment; filename="nightmill-job-{job_id}.{form}"',
        "X-Total-Count": str(count),
    }
    return StreamingResponse(pieces, media_type=_MEDIA_TYPES[form], headers=headers)


def _page(request: Request, items: Sequence[object], offset: int, total: int) -> Response:
    response = json_response(items)
    response.headers["X-Total-Count"] = str(total)
    end = offset + len(items)
    if end < total:
        following = request.url.include_query_params(offset=end)
        response.headers["Link"] = f'<{quote(following.path)}?{following.query}>; rel="next"'
    return response
