"""`/v1/models`, `/v1/chat/completions` and `/v1/completions`."""

import asyncio
import json
import time
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from jobs.actions.served_models import model_at_hand, models_at_hand
from jobs.completions import CHAT, TEXT, ApiError, responses
from jobs.completions.requests import Ask, parse_ask, parse_json
from jobs.openai.chat_router import Call, ChatRouter
from jobs.settings import Settings

_STREAM_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"x-accel-buffering", b"no")]


def problem(error: ApiError) -> JSONResponse:
    headers = {"Retry-After": str(error.retry_seconds)} if error.retry_seconds else None
    return JSONResponse(error.body(), error.status, headers)


def chat_routes(settings: Settings, chat_router: ChatRouter) -> APIRouter:
    started_at = int(time.time())
    router = APIRouter(lifespan=chat_router.running)
    database = chat_router.database

    def describe(name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": started_at, "owned_by": "nightmill"}

    async def answer(request: Request, endpoint: str) -> Response:
        body = await asyncio.to_thread(parse_json, await request.body())
        ask = await asyncio.to_thread(parse_ask, endpoint, body)  # Compiling a schema takes time.
        model = await asyncio.to_thread(model_at_hand, settings, database, ask.options.model)
        return _Answer(chat_router, ask, chat_router.open(model, endpoint, body))

    @router.get("/health")
    async def health() -> dict[str, str]:
        """Report that the server is up, whether or not a worker is."""
        return {"status": "ok"}

    @router.get("/v1/models")
    def models() -> dict[str, Any]:
        """List the models that are downloaded, with the default first."""
        return {"object": "list", "data": list(map(describe, models_at_hand(settings, database)))}

    @router.get("/v1/models/{name:path}")
    def model(name: str) -> dict[str, Any]:
        """Describe a model that is downloaded."""
        model_at_hand(settings, database, name)
        return describe(name)

    @router.post(CHAT)
    async def chat(request: Request) -> Response:
        """Answer a chat as OpenAI does, ahead of any job."""
        return await answer(request, CHAT)

    @router.post(TEXT)
    async def text(request: Request) -> Response:
        """Complete a prompt with no chat template, ahead of any job."""
        return await answer(request, TEXT)

    return router


class _Answer(Response):
    """A response that sends nothing before the first token, so that any refusal has its own status."""

    def __init__(self, chat_router: ChatRouter, ask: Ask, call: Call) -> None:
        super().__init__()
        self._chat_router, self._ask, self._call = chat_router, ask, call
        self._form = responses.Response(ask)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = asyncio.create_task(self._answer(scope, receive, send))
        hung_up = asyncio.ensure_future(receive())  # The body has been read, so there is no other message.
        try:
            await asyncio.wait([answering, hung_up], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            hung_up.cancel()
            self._chat_router.close(self._call)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            pieces, usage = await self._call.next()
            while not (self._ask.options.stream or pieces[-1].finish_reason):
                more, usage = await self._call.next()
                pieces += more
        except ApiError as error:
            await problem(error)(scope, receive, send)
            return
        if self._ask.options.stream:
            await self._stream(send, pieces, usage)
        else:
            await JSONResponse(self._form.whole(pieces, usage))(scope, receive, send)

    async def _stream(self, send: Send, pieces: list[responses.Piece], usage: responses.Usage) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": list(_STREAM_HEADERS)})
        try:
            while not pieces[-1].finish_reason:
                event = _event(self._form.chunk(pieces, usage))
                await send({"type": "http.response.body", "body": event, "more_body": True})
                pieces, usage = await self._call.next()
            last = _event(self._form.chunk(pieces, usage))
            if self._ask.options.stream_options.include_usage:
                last += _event(self._form.usage_chunk(usage))
        except ApiError as error:
            last = _event(error.body())
        await send({"type": "http.response.body", "body": last + b"data: [DONE]\n\n"})


def _event(body: dict[str, Any]) -> bytes:
    """Encode a server-sent event in ASCII, as some clients split lines at U+2028 too."""
    return f"data: {json.dumps(body, separators=(',', ':'))}\n\n".encode()
