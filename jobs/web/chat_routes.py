"""`/v1/models`, `/v1/chat/completions`, `/v1/completions` and `/v1/embeddings`."""

import asyncio
import json
import time
from abc import ABC, abstractmethod
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from jobs.actions.served_embedding import embedding_model, is_embedding_at_hand, names_embedding
from jobs.actions.served_models import model_at_hand, models_at_hand
from jobs.completions import CHAT, EMBEDDING_MODEL, EMBEDDINGS, TEXT, ApiError, responses
from jobs.completions.embeddings import EmbeddingAsk, embeddings_body, parse_embedding_ask
from jobs.completions.requests import Ask, one_per_prompt, parse_asks, parse_json
from jobs.completions.responses import Piece, Usage
from jobs.openai.chat_router import Call, ChatRouter
from jobs.settings import Settings

_SoFar = tuple[list[Piece], Usage]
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
        asks = await asyncio.to_thread(parse_asks, endpoint, body)  # Compiling a schema takes time.
        if names_embedding(asks[0].options.model):
            raise ApiError(f"{EMBEDDING_MODEL} writes no text. It answers only {EMBEDDINGS}.", "model", "invalid_value")
        model = await asyncio.to_thread(model_at_hand, settings, database, asks[0].options.model)
        return _Completions(chat_router, chat_router.open(model, endpoint, one_per_prompt(body)), asks)

    @router.get("/health")
    async def health() -> dict[str, str]:
        """Report that the server is up, whether or not a worker is."""
        return {"status": "ok"}

    @router.get("/v1/models")
    def models() -> dict[str, Any]:
        """List the models that are downloaded, with the default first and the embedding model last."""
        embedding = [EMBEDDING_MODEL] if is_embedding_at_hand(settings, database) else []
        return {"object": "list", "data": list(map(describe, [*models_at_hand(settings, database), *embedding]))}

    @router.get("/v1/models/{name:path}")
    def model(name: str) -> dict[str, Any]:
        """Describe a model that is downloaded."""
        (embedding_model if names_embedding(name) else model_at_hand)(settings, database, name)
        return describe(name)

    @router.post(CHAT)
    async def chat(request: Request) -> Response:
        """Answer a chat as OpenAI does, ahead of any job."""
        return await answer(request, CHAT)

    @router.post(TEXT)
    async def text(request: Request) -> Response:
        """Complete a prompt with no chat template, ahead of any job."""
        return await answer(request, TEXT)

    @router.post(EMBEDDINGS)
    async def embeddings(request: Request) -> Response:
        """Return a vector for each text, from the embedding model, ahead of any job."""
        body = await asyncio.to_thread(parse_json, await request.body())
        ask = parse_embedding_ask(body)
        model = await asyncio.to_thread(embedding_model, settings, database, ask.model)
        return _Embeddings(chat_router, chat_router.open(model, EMBEDDINGS, [body]), ask)

    return router


class _Answer(Response, ABC):
    """A response that sends nothing before each call's first piece, so that any refusal has its own status."""

    def __init__(self, chat_router: ChatRouter, calls: list[Call]) -> None:
        super().__init__()
        self._chat_router, self._calls = chat_router, calls

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = asyncio.create_task(self._answer_or_refuse(scope, receive, send))
        hung_up = asyncio.ensure_future(receive())  # The body has been read, so there is no other message.
        try:
            await asyncio.wait([answering, hung_up], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            hung_up.cancel()
            for call in self._calls:
                self._chat_router.close(call)

    async def _answer_or_refuse(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._answer([await call.next() for call in self._calls], send)
        except ApiError as error:
            response = problem(error)
        if response:
            await response(scope, receive, send)

    @abstractmethod
    async def _answer(self, begun: list[_SoFar], send: Send) -> Response | None:
        """Return the whole answer, or stream it."""


class _Embeddings(_Answer):
    def __init__(self, chat_router: ChatRouter, calls: list[Call], ask: EmbeddingAsk) -> None:
        super().__init__(chat_router, calls)
        self._ask = ask

    async def _answer(self, begun: list[_SoFar], send: Send) -> Response:
        pieces, _ = await self._calls[0].rest(*begun[0])
        return await asyncio.to_thread(lambda: JSONResponse(embeddings_body(self._ask, pieces)))  # It may be 10 MB.


class _Completions(_Answer):
    def __init__(self, chat_router: ChatRouter, calls: list[Call], asks: list[Ask]) -> None:
        super().__init__(chat_router, calls)
        self._options, self._form = asks[0].options, responses.Response(*asks)

    async def _answer(self, begun: list[_SoFar], send: Send) -> Response | None:
        if self._options.stream:
            await self._stream(begun, send)
            return None
        wholes = [await call.rest(*so_far) for call, so_far in zip(self._calls, begun, strict=True)]
        total = sum((usage for _, usage in wholes), Usage())
        return JSONResponse(self._form.whole([pieces for pieces, _ in wholes], total))

    async def _stream(self, begun: list[_SoFar], send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": list(_STREAM_HEADERS)})
        total = Usage()
        try:
            for index, (pieces, usage) in enumerate(begun):
                while True:
                    event = _event(self._form.chunk(index, pieces, total + usage))
                    await send({"type": "http.response.body", "body": event, "more_body": True})
                    if pieces[-1].finish_reason:
                        break
                    pieces, usage = await self._calls[index].next()
                total += usage
            last = _event(self._form.usage_chunk(total)) if self._options.stream_options.include_usage else b""
        except ApiError as error:
            last = _event(error.body())
        await send({"type": "http.response.body", "body": last + b"data: [DONE]\n\n"})


def _event(body: dict[str, Any]) -> bytes:
    """Encode a server-sent event in ASCII, as some clients split lines at U+2028 too."""
    return f"data: {json.dumps(body, separators=(',', ':'))}\n\n".encode()
