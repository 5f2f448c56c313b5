"""The routes of `/v1/files` and `/v1/batches`."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from sqlalchemy import Row
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile

from jobs.completions import ENDPOINTS, ApiError
from jobs.completions.requests import parse_json
from jobs.openai import batches, files
from jobs.openai.batch_input import check_size
from jobs.openai.batch_output import COMPLETION_WINDOW, batch_body, file_content
from jobs.openai.batch_processor import BatchProcessor
from jobs.openai.batches import BATCHES
from jobs.openai.files import FILES, Kind
from jobs.settings import Settings
from jobs.store.database import Database
from jobs.task.options import MAX_PRIORITY
from jobs.typed import check_text
from jobs.web.api import json_response
from jobs.web.auth import Access

_MOST_NAME_CHARACTERS = 255
_PRIORITY_KEY = "nightmill_priority"
_REQUIRED = ("input_file_id", "endpoint", "completion_window")
_MOST_PAIRS, _MOST_KEY_CHARACTERS, _MOST_VALUE_CHARACTERS = 16, 64, 512


class BatchPaging(BaseModel, extra="forbid"):
    after: str | None = Field(None, description="The `last_id` of the page before.")
    limit: int = Field(20, ge=1, le=100, description="The most batches in a page.")


class FilePaging(BatchPaging):
    limit: int = Field(10_000, ge=1, le=10_000, description="The most files in a page.")
    order: Literal["asc", "desc"] = Field("desc", description="By age. With `desc`, the newest comes first.")
    purpose: str | None = Field(None, description="Only those of `batch`, or of `batch_output`.")


def _list_response(rows: Sequence[Row[Any]], limit: int, describe: Callable[[Row[Any]], dict[str, Any]]) -> Response:
    items = list(map(describe, rows[:limit]))
    ends = {"first_id": items[0]["id"] if items else None, "last_id": items[-1]["id"] if items else None}
    return json_response({"object": "list", "data": items, **ends, "has_more": len(rows) > limit})


def file_routes(database: Database, access: Access) -> APIRouter:
    router = APIRouter(prefix="/v1/files")

    def find(file_id: str) -> Row[Any]:
        with database.read() as connection:
            return FILES.find(connection, file_id)

    @router.post("")
    async def upload_file(request: Request) -> Response:
        """Store a batch's input. The body is a form, with `file` and `purpose=batch`."""
        async with request.form(max_files=1, max_fields=16) as form:
            upload = _upload_in(form)
            file = await run_in_threadpool(files.upload, database, upload.filename or "input.jsonl", upload.file)
        return json_response(_file_body(file))

    @router.get("")
    def list_files(paging: Annotated[FilePaging, Query()]) -> Response:
        """List the uploads, and the output and error files of the batches."""
        has_purpose = FILES.table.c.kind.in_([kind for kind in Kind if paging.purpose in (None, kind.purpose)])
        with database.read() as connection:
            rows = FILES.page(connection, paging.after, paging.limit + 1, has_purpose, ascending=paging.order == "asc")
        return _list_response(rows, paging.limit, _file_body)

    @router.get("/{file_id}")
    def retrieve_file(file_id: str) -> Response:
        """Return a file's name, size and purpose."""
        return json_response(_file_body(find(file_id)))

    @router.get("/{file_id}/content")
    def download_file(file_id: str) -> Response:
        """Return a file's bytes."""
        file = find(file_id)
        if file.kind == Kind.INPUT:  # Its requests are the batch's documents.
            access.check_text()
        content = file_content(database, file.job_id, Kind(file.kind)) if file.job_id else files.chunks(database, file)
        # The length is how a client knows that a file was deleted under it.
        headers = {"Content-Length": str(file.bytes)}
        headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(file.filename, safe='')}"
        return StreamingResponse(content, headers=headers, media_type="application/octet-stream")

    @router.delete("/{file_id}")
    def delete_file(file_id: str) -> Response:
        """Remove a file. With an output or error file go its requests and replies in the job."""
        with database.read() as connection:
            file = FILES.find(connection, file_id)
            if batches.is_being_read(connection, file_id):
                message = "A batch is still validating this file. Delete it after that, or cancel the batch."
                raise ApiError(message, "file_id", "file_in_use", 409, retry_seconds=5)
        files.remove(database, file)
        return json_response({"id": file_id, "object": "file", "deleted": True})

    return router


def _upload_in(form: FormData) -> UploadFile:
    unknown = next((name.partition("[")[0][:60] for name in form if name not in ("file", "purpose")), None)
    if unknown:
        raise ApiError(f"Nightmill does not support `{unknown}`.", unknown, "unsupported_parameter")
    file = form.get("file")
    if not isinstance(file, UploadFile):
        message = "`file` is missing. Send it with a file name, as multipart/form-data."
        raise ApiError(message, "file", "missing_required_parameter")
    if form.get("purpose") != Kind.INPUT.purpose:
        raise _invalid("purpose", "must be batch, as Nightmill has no other use for a file")
    check_text(file.filename or "", "The file's name", _MOST_NAME_CHARACTERS)
    check_size(file.size or 0)
    return file


def _file_body(file: Row[Any]) -> dict[str, Any]:
    return {
        "id": FILES.api_id(file),
        "object": "file",
        "bytes": file.bytes,
        "created_at": int(file.created_at.timestamp()),
        "filename": file.filename,
        "purpose": Kind(file.kind).purpose,
        "status": "processed",
    }


async def _content(request: Request) -> bytes:
    return await request.body()


def batch_routes(settings: Settings, database: Database) -> APIRouter:
    router = APIRouter(prefix="/v1/batches", lifespan=BatchProcessor(settings, database).running)

    def describe(batch_id: str) -> dict[str, Any]:
        with database.read() as connection:
            return batch_body(connection, BATCHES.find(connection, batch_id))

    @router.post("")
    def create_batch(content: Annotated[bytes, Depends(_content)]) -> Response:
        """Make a batch of an uploaded file. It is `validating` until its job is queued."""
        body = _check_new_batch(parse_json(content))
        priority = _check_metadata(body.get("metadata"))
        with database.read() as connection:
            if FILES.find(connection, body["input_file_id"], "input_file_id").kind != Kind.INPUT:
                raise _invalid("input_file_id", "must be a file that was uploaded, not a batch's output")
        batch = batches.create(database, body["input_file_id"], body["endpoint"], body.get("metadata"), priority)
        with database.read() as connection:
            return json_response(batch_body(connection, batch))

    @router.get("")
    def list_batches(paging: Annotated[BatchPaging, Query()]) -> Response:
        """List the batches, newest first."""
        with database.read() as connection:
            rows = BATCHES.page(connection, paging.after, paging.limit + 1)
            return _list_response(rows, paging.limit, lambda batch: batch_body(connection, batch))

    @router.get("/{batch_id}")
    def retrieve_batch(batch_id: str) -> Response:
        """Return a batch's status and counts."""
        return json_response(describe(batch_id))

    @router.post("/{batch_id}/cancel")
    def cancel_batch(batch_id: str) -> Response:
        """Stop a batch. What is answered goes to its output file."""
        with database.read() as connection:
            batch = BATCHES.find(connection, batch_id)
        batches.cancel(database, batch.id)
        body = describe(batch_id)
        if not body["cancelling_at"]:
            message = f"A batch whose status is {body['status']} cannot be cancelled."
            raise ApiError(message, "batch_id", "batch_not_cancellable", 409)
        return json_response(body)

    return router


def _check_new_batch(body: object) -> dict[str, Any]:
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
    return body


def _check_metadata(metadata: object) -> int:
    """Check a batch's metadata, and return the priority that it asks for."""
    if metadata is None:
        return 0
    if not isinstance(metadata, dict) or len(metadata) > _MOST_PAIRS:
        raise _invalid("metadata", f"must be an object of {_MOST_PAIRS} pairs at most")
    for key, value in metadata.items():
        if len(key) > _MOST_KEY_CHARACTERS or not isinstance(value, str) or len(value) > _MOST_VALUE_CHARACTERS:
            limits = f"keys of up to {_MOST_KEY_CHARACTERS} characters, and strings of up to {_MOST_VALUE_CHARACTERS}"
            raise _invalid("metadata", f"takes {limits}")
    priority = metadata.get(_PRIORITY_KEY, "0")
    if not re.fullmatch(r"[-+]?[0-9]+", priority) or abs(int(priority)) > MAX_PRIORITY:
        raise _invalid(f"metadata.{_PRIORITY_KEY}", f"must be a whole number from -{MAX_PRIORITY} to {MAX_PRIORITY}")
    return int(priority)


def _invalid(param: str, rule: str) -> ApiError:
    return ApiError(f"`{param}` {rule}.", param, "invalid_value")
