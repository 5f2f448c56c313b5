"""`/v1/batches`."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from jobs.actions.batch_clerk import Clerk
from jobs.completions import ENDPOINTS
from jobs.completions.errors import ApiError
from jobs.completions.requests import parse_json
from jobs.reporting.batches import COMPLETION_WINDOW, batch_body
from jobs.settings import Settings
from jobs.store import batches, files
from jobs.store.batches import NewBatch
from jobs.store.database import Database
from jobs.store.submission import MAX_PRIORITY
from jobs.web.api import json_response
from jobs.web.openai.lists import Paging, list_response

PRIORITY_KEY = "nightmill_priority"
_REQUIRED = ("input_file_id", "endpoint", "completion_window")
_MOST_PAIRS, _MOST_KEY_CHARACTERS, _MOST_VALUE_CHARACTERS = 16, 64, 512


class BatchPaging(Paging):
    limit: int = Field(20, ge=1, le=100, description="The most batches in a page.")


async def _content(request: Request) -> bytes:
    return await request.body()


def batch_routes(settings: Settings, database: Database) -> APIRouter:
    @asynccontextmanager
    async def with_clerk(_app: object) -> AsyncIterator[None]:
        clerk = Clerk(settings, database)
        clerk.start()
        yield
        clerk.stop()

    router = APIRouter(prefix="/v1/batches", lifespan=with_clerk)

    def described(name: str) -> dict[str, Any]:
        with database.read() as connection:
            return batch_body(connection, batches.find(connection, name))

    @router.post("")
    def create_batch(content: Annotated[bytes, Depends(_content)]) -> Response:
        """Make a batch of an uploaded file. It is `validating` until its job is queued."""
        new = _new_batch(parse_json(content))
        with database.read() as connection:
            if files.find(connection, new.input_file, "input_file_id").kind != files.Kind.INPUT:
                raise _invalid("input_file_id", "must be a file that was uploaded, not a batch's output")
        batch = batches.create(database, new)
        with database.read() as connection:
            return json_response(batch_body(connection, batch))

    @router.get("")
    def list_batches(paging: Annotated[BatchPaging, Query()]) -> Response:
        """The batches, newest first."""
        with database.read() as connection:
            found = batches.page(connection, paging.after, paging.limit + 1)
            bodies = [batch_body(connection, batch) for batch in found[: paging.limit]]
        return list_response(bodies, len(found) > paging.limit)

    @router.get("/{batch_id}")
    def retrieve_batch(batch_id: str) -> Response:
        """Where a batch stands."""
        return json_response(described(batch_id))

    @router.post("/{batch_id}/cancel")
    def cancel_batch(batch_id: str) -> Response:
        """Stop a batch. What is answered goes to its output file."""
        with database.read() as connection:
            batch = batches.find(connection, batch_id)
        batches.cancel(database, batch.id)
        if not (body := described(batch_id))["cancelling_at"]:
            message = f"A batch whose status is {body['status']} cannot be cancelled."
            raise ApiError(message, "batch_id", "batch_not_cancellable", 409)
        return json_response(body)

    return router


def _new_batch(body: object) -> NewBatch:
    if not isinstance(body, dict):
        raise ApiError("The request must be a JSON object.")
    for name, value in body.items():
        if name not in (*_REQUIRED, "metadata") and value is not None:
            raise ApiError(f"Nightmill does not support `{name[:60]}`.", name[:60], "unsupported_parameter")
    for name in _REQUIRED:
        if name not in body:
            raise ApiError(f"`{name}` is missing.", name, "missing_required_parameter")
    if not isinstance(body["input_file_id"], str):
        raise _invalid("input_file_id", "must be a string")
    if body["endpoint"] not in ENDPOINTS:
        raise _invalid("endpoint", f"must be {' or '.join(ENDPOINTS)}")
    if body["completion_window"] != COMPLETION_WINDOW:
        raise _invalid("completion_window", f"must be {COMPLETION_WINDOW}")
    metadata = body.get("metadata")
    return NewBatch(body["input_file_id"], body["endpoint"], metadata, 0 if metadata is None else _priority(metadata))


def _priority(metadata: object) -> int:
    """The rest of the metadata is checked on the way."""
    if not isinstance(metadata, dict) or len(metadata) > _MOST_PAIRS:
        raise _invalid("metadata", f"must be an object of {_MOST_PAIRS} pairs at most")
    for key, value in metadata.items():
        if len(key) > _MOST_KEY_CHARACTERS or not isinstance(value, str) or len(value) > _MOST_VALUE_CHARACTERS:
            limits = f"keys of up to {_MOST_KEY_CHARACTERS} characters, and strings of up to {_MOST_VALUE_CHARACTERS}"
            raise _invalid("metadata", f"takes {limits}")
    typed = metadata.get(PRIORITY_KEY, "0")
    if not re.fullmatch(r"[-+]?[0-9]+", typed) or abs(int(typed)) > MAX_PRIORITY:
        raise _invalid(f"metadata.{PRIORITY_KEY}", f"must be a whole number from -{MAX_PRIORITY} to {MAX_PRIORITY}")
    return int(typed)


def _invalid(param: str, rule: str) -> ApiError:
    return ApiError(f"`{param}` {rule}.", param, "invalid_value")
