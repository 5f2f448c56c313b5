"""The application: its routes, its guard and how errors are told."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException

from jobs.errors import NightmillError, UsageError
from jobs.reporting.prices import Prices
from jobs.store.database import Database
from jobs.store.failures import cannot_use
from jobs.web.access import Access
from jobs.web.api import api_routes
from jobs.web.documents import document_routes
from jobs.web.guard import refusal, size_refusal
from jobs.web.live import page, page_routes
from jobs.web.metrics import QueueCollector

_DESCRIPTION = (
    "A list is one page: `X-Total-Count` has the count of all, and `Link` the next page. "
    "With a token, send `Authorization: Bearer TOKEN`."
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the rest is in each page
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def make_app(database: Database, prices: Prices, access: Access) -> FastAPI:
    # FastAPI's own pages load their scripts from a CDN.
    description = _DESCRIPTION if access.edit else f"Read-only. {_DESCRIPTION}"
    app = FastAPI(
        title="Nightmill", version=version("nightmill"), description=description, docs_url=None, redoc_url=None
    )
    app.include_router(api_routes(database, prices))
    app.include_router(document_routes(database, access))
    app.include_router(page_routes(database, prices, access))
    for kind in (NightmillError, DBAPIError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, lambda request, error: _problem(request, *_explain(error), _allowed(error)))

    @app.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(QueueCollector(database)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        refused = refusal(request.headers, access.token) or size_refusal(request.headers)
        response = _problem(request, *refused) if refused else await answer(request)
        response.headers.update(_HEADERS)
        return response

    return app


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, RequestValidationError):
        return 422, " ".join(f"`{one['loc'][-1]}`: {one['msg']}." for one in error.errors())
    if isinstance(error, HTTPException):
        return error.status_code, error.detail if error.detail.endswith(".") else f"{error.detail}."
    if isinstance(error, DBAPIError):
        return 503, cannot_use(error)
    return (422, str(error).removeprefix("--")) if isinstance(error, UsageError) else (404, str(error))


def _allowed(error: Exception) -> str:
    return str((getattr(error, "headers", None) or {}).get("Allow", "GET"))


def _problem(request: Request, code: int, message: str, allowed: str = "GET") -> Response:
    if "text/html" in request.headers.get("accept", ""):
        response = page("error.html", code, code=code, message=message)
    else:
        response = JSONResponse({"detail": message}, code)
    response.headers.update(
        {401: {"WWW-Authenticate": 'Basic realm="Nightmill"'}, 405: {"Allow": allowed}}.get(code, {})
    )
    return response
