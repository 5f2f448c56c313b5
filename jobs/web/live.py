"""The pages. A job's figures come apart from the rest of its page, as they take longer to add up."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from jobs.reporting.overview import job_overview
from jobs.reporting.prices import Prices
from jobs.reporting.status import job_status, job_statuses
from jobs.reporting.workers import list_workers
from jobs.store.database import Database
from jobs.store.queries import find_job, hidden_jobs, newest_jobs
from jobs.task import Task
from jobs.web.access import Access
from jobs.web.pages import render

_JOBS_A_PAGE = 20


def page(template: str, status_code: int = 200, **context: object) -> Response:
    return HTMLResponse("".join(render(template, live=True, **context)), status_code)


def page_routes(database: Database, prices: Prices, access: Access) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    def jobs(number: Annotated[int, Query(alias="page", ge=1, le=10**9)] = 1) -> Response:
        with database.read() as connection:
            ids = newest_jobs(connection)[(number - 1) * _JOBS_A_PAGE :]
            statuses, workers = job_statuses(connection, ids[:_JOBS_A_PAGE]), list_workers(connection)
            hidden = hidden_jobs(connection)
        paging = {"page": number, "has_older": len(ids) > _JOBS_A_PAGE}
        return page("jobs.html", 200, statuses=statuses, hidden=hidden, workers=workers, **paging)

    @router.get("/jobs/{job}")
    def one_job(request: Request, job: str) -> Response:
        with database.read() as connection:
            if str(job_id := find_job(connection, job)) != job:  # `last` would change under the page
                return RedirectResponse(f"/jobs/{job_id}?{request.url.query}".removesuffix("?"))
            status = job_status(connection, job_id)
        withheld = access.text_refusal(request)
        can_edit = access.edit and not Task.of_job(status).is_batch
        return page("job.html", status=status, withheld=withheld, shows_text=not withheld, can_edit=can_edit)

    @router.get("/jobs/{job}/overview")
    def overview(job: str) -> Response:
        with database.read() as connection:
            status = job_status(connection, find_job(connection, job))
            found = job_overview(connection, status.id, prices)
        return page("overview.html", status=status, overview=found, prices=prices)

    @router.get("/docs")
    def docs(request: Request) -> Response:
        return page("api.html", spec=request.app.openapi())

    return router
