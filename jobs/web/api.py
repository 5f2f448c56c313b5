"""The JSON routes. Their bodies are written by the same code as the command line's."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import BaseModel

from jobs.results.changes import gone_paths
from jobs.results.export import to_json
from jobs.results.filters import ORDERS, Filter
from jobs.results.row import result_page
from jobs.stats.figures import Prices, Stats, job_stats
from jobs.stats.status import Status, job_status, job_statuses
from jobs.stats.workers import Worker, list_workers
from jobs.store.database import Database
from jobs.store.queries import find_job, job_ids
from jobs.store.states import State

Job = Annotated[str, Path(description="A job's id, or `last`.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items in a page, up to 1,000.")]
Offset = Annotated[int, Query(ge=0, le=10**12, description="How many items to pass over.")]
_ORDER = f"^(-?({'|'.join(ORDERS)}))?$"
_ORDER_HELP = "By `path`, `label` or `confidence`, lowest first. A minus before it turns that round."


class Problem(BaseModel):
    detail: str


class Evidence(BaseModel):
    text: str
    start: int
    end: int
    page: int | None


class Sentence(BaseModel):
    text: str
    quoted: bool
    evidence: list[Evidence]


class Found(BaseModel):
    """A field's value. A yes, a no and a choice have no place in the text, and only money has a currency."""

    value: str | float | bool | None
    currency: str | None = None
    text: str | None
    start: int | None
    end: int | None
    page: int | None
    confidence: float


class Row(BaseModel):
    """A row of `nightmill results`."""

    path: str
    state: State
    label: str | None
    confidence: float | None
    summary: str | None
    error: str | None
    labels: list[str] | None
    review: str | None
    note: str | None
    answered_by: str | None
    read_share: float | None
    read_tokens: int | None
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    prefill_seconds: float
    decode_seconds: float
    ocr_seconds: float
    energy_joules: float
    energy_source: str | None
    energy_scope: str | None
    scores: dict[str, float] | None
    host: str | None
    cores: str | None
    model: str
    model_file: str | None
    finished_at: datetime | None
    reused: bool
    summary_reused: bool
    label_reused: bool
    id: int
    part_summaries: list[str] | None
    summary_sentences: list[Sentence] | None
    fields: dict[str, Found | None] | None
    fields_reused: bool
    reply: str | None
    response: dict[str, Any] | None
    reply_reused: bool
    change: str | None
    by_person: list[str] | None
    model_answers: dict[str, Any] | None


def api_routes(database: Database, prices: Prices) -> APIRouter:
    router = APIRouter(prefix="/api", responses={"4XX": {"model": Problem}})

    @router.get("/jobs", response_model=list[Status])
    def jobs(request: Request, limit: Limit = 20, offset: Offset = 0) -> Response:
        """As `nightmill status --json`: the jobs, oldest first."""
        with database.read() as connection:
            ids = job_ids(connection)
            return _page(request, job_statuses(connection, ids[offset : offset + limit]), offset, len(ids))

    @router.get("/jobs/{job}", response_model=Status)
    def status(job: Job) -> Response:
        """As `nightmill status JOB --json`."""
        with database.read() as connection:
            return json_response(job_status(connection, find_job(connection, job)))

    @router.get("/jobs/{job}/results", response_model=list[Row])
    def results(
        request: Request,
        job: Job,
        label: Annotated[list[str] | None, Query(description="Only the rows with one of these labels.")] = None,
        state: Annotated[list[str] | None, Query(description="Only those in one of these states.")] = None,
        review: Annotated[bool, Query(description="With `true`, only those marked for review.")] = False,
        q: Annotated[str, Query(max_length=1000, description="Words in the path, answers or error.")] = "",
        changed: Annotated[bool, Query(description="With `true`, only the new, changed and moved.")] = False,
        order: Annotated[str, Query(pattern=_ORDER, description=_ORDER_HELP)] = "",
        limit: Limit = 100,
        offset: Offset = 0,
    ) -> Response:
        """As `nightmill results JOB --format jsonl`, in a list."""
        wanted = Filter.typed(label, state, review, changed, order)
        with database.read() as connection:
            page = result_page(connection, find_job(connection, job), wanted, offset, limit, q)
        return _page(request, page.rows, offset, page.total)

    @router.get("/jobs/{job}/gone", response_model=list[str])
    def gone(request: Request, job: Job, limit: Limit = 100, offset: Offset = 0) -> Response:
        """The paths that the last job on the folder had, and this one has not."""
        with database.read() as connection:
            found = gone_paths(connection, find_job(connection, job))
        return _page(request, found[offset : offset + limit], offset, len(found))

    @router.get("/jobs/{job}/stats", response_model=Stats)
    def stats(job: Job) -> Response:
        """As `nightmill stats JOB --json`, at the server's prices."""
        with database.read() as connection:
            return json_response(job_stats(connection, find_job(connection, job), prices))

    @router.get("/workers", response_model=list[Worker])
    def workers(request: Request, limit: Limit = 100, offset: Offset = 0) -> Response:
        """As `nightmill workers --json`."""
        with database.read() as connection:
            found = list_workers(connection)
        return _page(request, found[offset : offset + limit], offset, len(found))

    return router


def json_response(value: object) -> Response:
    return Response(to_json(value), media_type="application/json")


def _page(request: Request, items: Sequence[object], offset: int, total: int) -> Response:
    response = json_response(items)
    response.headers["X-Total-Count"] = str(total)
    if (end := offset + len(items)) < total:
        following = request.url.include_query_params(offset=end)
        response.headers["Link"] = f'<{quote(following.path)}?{following.query}>; rel="next"'
    return response
