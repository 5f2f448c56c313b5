"""`/v1/files`."""

from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from sqlalchemy import Row
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile

from jobs.completions.errors import ApiError
from jobs.intake.batch_file import check_size
from jobs.render.batch_output import file_content
from jobs.store import batches, files
from jobs.store.database import Database
from jobs.store.files import Kind
from jobs.typed import check_text
from jobs.web.api import json_response
from jobs.web.openai.lists import Paging, list_response

_MOST_NAME_CHARACTERS = 255


class FilePaging(Paging):
    limit: int = Field(10_000, ge=1, le=10_000, description="The most files in a page.")
    order: Literal["asc", "desc"] = Field("desc", description="By age. With `desc`, the newest comes first.")
    purpose: str | None = Field(None, description="Only those of `batch`, or of `batch_output`.")


def file_routes(database: Database) -> APIRouter:
    router = APIRouter(prefix="/v1/files")

    def find(name: str) -> Row[Any]:
        with database.read() as connection:
            return files.find(connection, name)

    @router.post("")
    async def upload_file(request: Request) -> Response:
        """Store a batch's input. The body is a form, with `file` and `purpose=batch`."""
        async with request.form(max_files=1, max_fields=16) as form:
            given = _upload_in(form)
            file = await run_in_threadpool(files.upload, database, given.filename or "input.jsonl", given.file)
        return json_response(_body(file))

    @router.get("")
    def list_files(paging: Annotated[FilePaging, Query()]) -> Response:
        """The uploads, and the output and error files of the batches."""
        with database.read() as connection:
            found = files.page(connection, paging.purpose, paging.after, paging.order == "asc", paging.limit + 1)
        return list_response(list(map(_body, found[: paging.limit])), len(found) > paging.limit)

    @router.get("/{file_id}")
    def retrieve_file(file_id: str) -> Response:
        """A file's name, size and purpose."""
        return json_response(_body(find(file_id)))

    @router.get("/{file_id}/content")
    def download_file(file_id: str) -> Response:
        """A file's bytes."""
        file = find(file_id)
        content = file_content(database, file.job_id, Kind(file.kind)) if file.job_id else files.chunks(database, file)
        # The length is how a client knows that a file was deleted under it.
        headers = {"Content-Length": str(file.bytes)}
        headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(file.filename, safe='')}"
        return StreamingResponse(content, headers=headers, media_type="application/octet-stream")

    @router.delete("/{file_id}")
    def delete_file(file_id: str) -> Response:
        """Remove a file. With an output or error file go its requests and replies in the job."""
        with database.read() as connection:
            file = files.find(connection, file_id)
            if batches.is_being_read(connection, file_id):
                message = "A batch is still validating this file. Delete it after that, or cancel the batch."
                raise ApiError(message, "file_id", "file_in_use", 409, retry_seconds=5)
        files.remove(database, file)
        return json_response({"id": file_id, "object": "file", "deleted": True})

    return router


def _upload_in(form: FormData) -> UploadFile:
    if unknown := next((name.partition("[")[0][:60] for name in form if name not in ("file", "purpose")), None):
        raise ApiError(f"Nightmill does not support `{unknown}`.", unknown, "unsupported_parameter")
    if not isinstance(file := form.get("file"), UploadFile):
        message = "`file` is missing. Send it with a file name, as multipart/form-data."
        raise ApiError(message, "file", "missing_required_parameter")
    if form.get("purpose") != Kind.INPUT.purpose:
        raise ApiError("`purpose` must be batch, as Nightmill has no other use for a file.", "purpose", "invalid_value")
    check_text(file.filename or "", "The file's name", _MOST_NAME_CHARACTERS)
    check_size(file.size or 0)
    return file


def _body(file: Row[Any]) -> dict[str, Any]:
    return {
        "id": files.name_of(file),
        "object": "file",
        "bytes": file.bytes,
        "created_at": int(file.created_at.timestamp()),
        "filename": file.filename,
        "purpose": Kind(file.kind).purpose,
        "status": "processed",
    }
