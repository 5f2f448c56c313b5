"""The form of `POST /api/jobs`: its files, and its options as JSON."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fastapi import HTTPException, Request
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from jobs.answers.label_lists import without_repeats
from jobs.errors import UsageError
from jobs.intake.handed import Handed, handed_uploads

MOST_FILES = 10_000
MOST_OPTIONS_BYTES = 1_000_000
_PARTS = "A job takes its documents as parts named `files`, and its options as one JSON object in the part `options`."


class _Parser(MultiPartParser):
    """It keeps a file of over 1 MB in a temporary file that has no name and that only this user can read."""

    is_whole = False

    def on_end(self) -> None:
        self.is_whole = True

    def on_headers_finished(self) -> None:
        if len(self.items) > MOST_FILES:  # one of them may be the options
            raise _too_many()
        super().on_headers_finished()


def _too_many() -> HTTPException:
    return HTTPException(413, f"A request takes at most {MOST_FILES:,} files. Send more in a ZIP archive.")


@asynccontextmanager
async def received(request: Request) -> AsyncIterator[FormData]:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "multipart/form-data":
        raise HTTPException(415, f"Send a form, as `multipart/form-data`. {_PARTS}")
    if request.query_params:
        raise HTTPException(422, f"This route has no parameters. {_PARTS}")
    parser = _Parser(request.headers, request.stream(), max_files=MOST_FILES + 1, max_part_size=MOST_OPTIONS_BYTES)
    try:
        form = await parser.parse()
    except (MultiPartException, ClientDisconnect) as error:
        raise HTTPException(400, f"The form cannot be read: {getattr(error, 'message', 'it broke off.')}") from None
    try:
        if not parser.is_whole:  # its last file would be left out in silence
            raise HTTPException(400, "The form ends before its last boundary.")
        yield form
    finally:
        await form.close()


def uploads_in(form: FormData) -> Handed:
    if unknown := [name for name in form if name not in ("files", "options")]:
        raise UsageError(f"There is no part {unknown[0][:60]!r}. {_PARTS}")
    parts = form.getlist("files")
    files = [part for part in parts if isinstance(part, UploadFile)]
    if len(files) < len(parts):
        raise UsageError("Each of `files` must be an uploaded file with a name. The server reads no path of its own.")
    if not files:
        raise UsageError(f"There are no files. {_PARTS}")
    if len(files) > MOST_FILES:
        raise _too_many()
    return handed_uploads((file.filename or "", partial(_content, file)) for file in files)


def options_in(form: FormData) -> dict[str, Any]:
    parts = form.getlist("options") or ["{}"]
    if len(parts) > 1:
        raise UsageError(f"`options` is there {len(parts)} times. {_PARTS}")
    if isinstance(part := parts[0], UploadFile) and (part.size or 0) > MOST_OPTIONS_BYTES:
        raise HTTPException(413, f"`options` is over {MOST_OPTIONS_BYTES:,} bytes.")
    try:
        given = json.loads(part if isinstance(part, str) else _content(part), object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"`options` is not valid JSON: {str(error)[:200]}.") from None
    if not isinstance(given, dict):
        raise UsageError('`options` must be a JSON object, such as {"labels": ["lease", "loan"]}.')
    return given


def _content(upload: UploadFile) -> bytes:
    upload.file.seek(0)
    return upload.file.read()
