"""The JSON routes. Their bodies are written by the same code as the command line's."""

from collections.abc import Sequence
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import BaseModel

from jobs.results.changes import gone_paths
from jobs.results.export import to_json
from jobs.results.filters import Filter
from jobs.results.row import REPLACED_ANSWERS, ResultRow, result_page
from jobs.stats.figures import Prices, Stats, job_stats
from jobs.stats.status import Status, job_status, job_statuses
from jobs.stats.workers import Worker, list_workers
from jobs.store.database import Database
from jobs.store.queries import find_job, job_ids
from jobs.task.fields import Fields, each_value

Job = Annotated[str, Path(description="A job's id, or `last`.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items in a page, up to 1,000.")]
Offset = Annotated[int, Query(ge=0, le=10**12, description="How many items to pass over.")]
Display = Annotated[bool, Query(include_in_schema=False)]  # Our own pages set it, for `with_display_texts`.
_ORDER_HELP = "By `path`, `label` or `confidence`, lowest first. A minus before it turns that round."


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
        label: Annotated[list[str] | None, Query(description="Only the rows with one of these labels.")] = None,
        state: Annotated[list[str] | None, Query(description="Only those in one of these states.")] = None,
        review: Annotated[bool, Query(description="With `true`, only those marked for review.")] = False,
        q: Annotated[str, Query(max_length=1000, description="Words in the path, answers or error.")] = "",
        changed: Annotated[bool, Query(description="With `true`, only the new, changed and moved.")] = False,
        order: Annotated[str, Query(description=_ORDER_HELP)] = "",
        limit: Limit = 100,
        offset: Offset = 0,
        display: Display = False,
    ) -> Response:
        """List the rows of `nightmill results JOB --format jsonl`."""
        wanted = Filter.typed(label, state, review, changed, order, q)
        with database.read() as connection:
            job_id = find_job(connection, job)
            page = result_page(connection, job_id, wanted, offset, limit)
        rows = [with_display_texts(row) for row in page.rows] if display else page.rows
        return _page(request, rows, offset, page.total)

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


def _page(request: Request, items: Sequence[object], offset: int, total: int) -> Response:
    response = json_response(items)
    response.headers["X-Total-Count"] = str(total)
    end = offset + len(items)
    if end < total:
        following = request.url.include_query_params(offset=end)
        response.headers["Link"] = f'<{quote(following.path)}?{following.query}>; rel="next"'
    return response
