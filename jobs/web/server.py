"""The application: its routes, its guard and its error responses."""

import socket
from importlib.metadata import version
from typing import cast

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from jobs.completions import ApiError
from jobs.errors import NightmillError, UsageError
from jobs.openai.chat_router import ChatRouter
from jobs.settings import Settings
from jobs.stats.figures import Prices
from jobs.store.database import Database
from jobs.store.failures import cannot_use
from jobs.web.api import api_routes
from jobs.web.auth import Access, Guarded, refusal, size_refusal
from jobs.web.batch_routes import batch_routes, file_routes
from jobs.web.chat_routes import chat_routes, problem
from jobs.web.documents import document_routes
from jobs.web.hand_in import hand_in_routes
from jobs.web.metrics import QueueCollector
from jobs.web.pages import page, page_routes
from jobs.web.submitting import submitting_routes

_DESCRIPTION = (
    "A list is one page: `X-Total-Count` has the count of all, and `Link` the next page. "
    "With a token, send `Authorization: Bearer TOKEN`."
)


def make_app(settings: Settings, database: Database, access: Access) -> FastAPI:
    prices = Prices.of(settings)
    description = _DESCRIPTION if access.edit or access.api else f"Read-only. {_DESCRIPTION}"
    # FastAPI's own pages are off, as they load their scripts from a CDN.
    app = FastAPI(
        title="Nightmill", version=version("nightmill"), description=description, docs_url=None, redoc_url=None
    )
    app.include_router(api_routes(database, prices, access.text))
    app.include_router(document_routes(database, access))
    app.include_router(page_routes(database, prices, access))
    app.state.before_stop = lambda: None
    if access.api:
        _add_api(app, settings, database, access)
    for kind in (NightmillError, DBAPIError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _error_response)
    app.add_exception_handler(ClientDisconnect, lambda request, error: Response(status_code=400))

    @app.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """Return the queue's metrics, for Prometheus."""
        try:
            return Response(generate_latest(QueueCollector(database)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
        except DBAPIError:  # Its text may name a path or a host, and anyone may ask for this route.
            raise HTTPException(503, "Cannot use the database. `nightmill status` says why.") from None

    def refuse(request: Request) -> Response | None:
        refused = (
            refusal(request.headers, access.token)
            or access.user_refusal(request)
            or access.api_refusal(request)
            or size_refusal(request, access.api)
        )
        return refused and _problem(request, *refused)

    app.add_middleware(Guarded, refuse)
    return app


def _add_api(app: FastAPI, settings: Settings, database: Database, access: Access) -> None:
    """Add the routes that make work."""
    app.include_router(submitting_routes(settings, database))
    app.include_router(hand_in_routes(settings, database))
    chat_router = ChatRouter(settings, database)
    app.include_router(chat_routes(settings, chat_router))
    app.state.before_stop = chat_router.close_all
    app.include_router(file_routes(database, access))
    app.include_router(batch_routes(settings, database))


class Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """End the open chats first, as the application's own shutdown comes only after uvicorn has cut them off."""
        cast(FastAPI, self.config.app).state.before_stop()
        await super().shutdown(sockets)


def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, ApiError):
        return problem(error)
    return _problem(request, *_explain(error), (getattr(error, "headers", None) or {}).get("Allow", "GET"))


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, RequestValidationError):
        return 422, " ".join(f"`{fault['loc'][-1]}`: {fault['msg']}." for fault in error.errors())
    if isinstance(error, HTTPException):
        return error.status_code, error.detail if error.detail.endswith(".") else f"{error.detail}."
    if isinstance(error, DBAPIError):
        return 503, cannot_use(error)
    return (422, str(error).removeprefix("--")) if isinstance(error, UsageError) else (404, str(error))


def _problem(request: Request, code: int, message: str, allowed: str = "GET") -> Response:
    response: Response
    if request.url.path.startswith("/v1/"):
        reason = "invalid_api_key" if code == 401 else None
        wait_seconds = 10 if code == 503 else None
        response = problem(ApiError(message, None, reason, 400 if code == 422 else code, wait_seconds))
    elif "text/html" in request.headers.get("accept", ""):
        response = page("error.html", code, code=code, message=message)
    else:
        response = JSONResponse({"detail": message}, code)
    response.headers.update(
        {401: {"WWW-Authenticate": 'Basic realm="Nightmill"'}, 405: {"Allow": allowed}}.get(code, {})
    )
    return response
