"""The routes that make a job of uploaded documents, and that pause, resume or cancel any job."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, cast, get_args

from fastapi import APIRouter, BackgroundTasks, HTTPException, Request, Response
from pydantic import TypeAdapter
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from jobs.actions import submit as actions
from jobs.actions.control import Command, TooLate, control_job
from jobs.actions.job_options import check_options, parse_job
from jobs.actions.served_models import check_embedding_at_hand, model_at_hand
from jobs.errors import NightmillError, UsageError, keyword_for
from jobs.files import describe_fault
from jobs.intake.changes import Selection
from jobs.intake.handed import Handed, handed_uploads
from jobs.intake.option_files import without_repeats
from jobs.intake.walk import why_system_folder, why_unwanted
from jobs.notify.notifier import tell_of_end
from jobs.settings import Settings
from jobs.stats.status import Status
from jobs.store.database import Database, SchemaChanged
from jobs.store.queries import find_job
from jobs.store.submission import NewJob
from jobs.task.options import Declaration, Flag, declarations
from jobs.web.api import Display, Job, Problem, json_response
from jobs.web.auth import media_type
from jobs.web.plain_errors import in_plain_words, of_the_server

MOST_FILES = 10_000
MOST_OPTIONS_BYTES = 1_000_000
_PARTS = "A job takes its documents as parts named `files`, and its options as one JSON object in the part `options`."
_READ_AT_ONCE = 2  # Each upload starts processes of its own, which take cores from the workers.
_CLOSED_OPTIONS = {name for name, option in declarations().items() if option.is_local}
_OPTIONS = {name: option for name, option in declarations().items() if name not in _CLOSED_OPTIONS} | {
    "model": Declaration(str | None, Flag("The name of a model that the server has. Default: the server's own.")),
    "second_opinion": Declaration(str | None, Flag("Another that it has, to answer the doubtful rows again.")),
}


class _Parser(MultiPartParser):
    """A form parser that keeps a file of over 1 MB in a temporary file that has no name and is private to this user."""

    is_whole = False

    def on_end(self) -> None:
        self.is_whole = True

    def on_headers_finished(self) -> None:
        if len(self.items) > MOST_FILES:  # One of the parts may be the options.
            raise _too_many()
        super().on_headers_finished()


def _too_many() -> HTTPException:
    return HTTPException(413, f"A request takes at most {MOST_FILES:,} files. Send more in a ZIP archive.")


@asynccontextmanager
async def _read_form(request: Request) -> AsyncIterator[FormData]:
    if media_type(request) != "multipart/form-data":
        raise HTTPException(415, f"Send a form, as `multipart/form-data`. {_PARTS}")
    if request.query_params.keys() - {"display"}:
        raise HTTPException(422, f"This route has no parameters. {_PARTS}")
    parser = _Parser(request.headers, request.stream(), max_files=MOST_FILES + 1, max_part_size=MOST_OPTIONS_BYTES)
    try:
        form = await parser.parse()
    except (MultiPartException, ClientDisconnect) as error:
        raise HTTPException(400, f"The form cannot be read: {getattr(error, 'message', 'it broke off.')}") from None
    try:
        if not parser.is_whole:  # Its last file would be left out silently.
            raise HTTPException(400, "The form ends before its last boundary.")
        yield form
    finally:
        await form.close()


def _uploads_in(form: FormData) -> Handed:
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
    # Browsers and curl send a quotation mark in a name as %22.
    return as_uploads(((file.filename or "").replace("%22", '"'), partial(_content, file)) for file in files)


def as_uploads(files: Iterable[tuple[str, Callable[[], bytes]]]) -> Handed:
    """Present the files, and skip those inside a folder that would be skipped on disk, such as its recycle bin."""
    uploads = handed_uploads(files)
    return replace(uploads, files=[replace(entry, skipped=_why_skipped(entry.path)) for entry in uploads.files])


def _why_skipped(path: str) -> str | None:
    inner = path.split("/")[1:]  # The first name is what the sender chose, so it is wanted.
    return next(filter(None, (*map(why_system_folder, inner[:-1]), *map(why_unwanted, inner))), None)


def _options_in(form: FormData) -> dict[str, Any]:
    parts = form.getlist("options") or ["{}"]
    if len(parts) > 1:
        raise UsageError(f"`options` is there {len(parts)} times. {_PARTS}")
    part = parts[0]
    if isinstance(part, UploadFile) and (part.size or 0) > MOST_OPTIONS_BYTES:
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


def submitting_routes(settings: Settings, database: Database) -> APIRouter:
    router = APIRouter(prefix="/api/jobs", responses={"4XX": {"model": Problem}})
    turns = asyncio.Semaphore(_READ_AT_ONCE)

    @router.post("", status_code=201, response_model=Status, openapi_extra={"requestBody": _form_schema()})
    async def submit(request: Request, afterwards: BackgroundTasks, display: Display = False) -> Response:
        """As `nightmill submit --json`, for the documents in `files`, with the JSON object in `options`."""
        try:
            async with _read_form(request) as form, turns:
                return await run_in_threadpool(_submit, settings, database, form, afterwards)
        except (NightmillError, OSError) as error:
            code = 503 if isinstance(error, SchemaChanged | OSError) else 422
            if display:  # The page has had its options checked, so only a table's columns can still be wrong.
                plain = in_plain_words(error, "rows") if isinstance(error, UsageError) else of_the_server(error)
                return _with_status(code, {"errors": [plain]})
            if isinstance(error, OSError):
                raise HTTPException(code, describe_fault(error)) from None
            raise HTTPException(code, error.spelled(keyword_for, hidden=_CLOSED_OPTIONS - {"second_opinion"})) from None

    def route_for(command: Command) -> Callable[..., Response]:
        def control(job: Job, afterwards: BackgroundTasks) -> Response:
            with database.read() as connection:
                job_id = find_job(connection, job)
            try:
                status, has_ended_it = control_job(database, job_id, command)
            except TooLate as error:
                raise HTTPException(409, str(error)) from None
            if has_ended_it:
                afterwards.add_task(tell_of_end, database, settings, job_id)
            return json_response(status)

        return control

    for command in get_args(Command):
        about = f"As `nightmill {command} JOB`. It may be given twice."
        router.post(f"/{{job}}/{command}", name=command, description=about, response_model=Status)(route_for(command))
    return router


def job_for(settings: Settings, database: Database, given: dict[str, Any]) -> tuple[Settings, NewJob, Selection]:
    """Check a caller's options. Return the settings with the job's model, the job, and its selection of files."""
    options = check_options(given, _OPTIONS)
    settings = replace(settings, model=model_at_hand(settings, database, cast(str | None, options.get("model"))))
    if second := options.get("second_opinion"):
        options["second_opinion"] = model_at_hand(settings, database, str(second))
    job, selection = parse_job(options, settings, is_handed=True)
    if job.task.embeds:
        check_embedding_at_hand(settings, database)
    return settings, job, selection


def _submit(settings: Settings, database: Database, form: FormData, afterwards: BackgroundTasks) -> Response:
    uploads, given = _uploads_in(form), _options_in(form)
    settings, job, selection = job_for(settings, database, given)
    if check_options(given, _OPTIONS).get("dry_run"):
        return json_response(actions.dry_run(settings, uploads, job, selection)[0])
    # No caller may start a download.
    status = actions.submit(settings, uploads, job, selection, fetch=False, schedule=afterwards.add_task)
    response = _with_status(201, status)
    response.headers["Location"] = f"/api/jobs/{status.id}"
    return response


def _with_status(code: int, body: object) -> Response:
    response = json_response(body)
    response.status_code = code
    return response


def _form_schema() -> dict[str, Any]:
    options = {
        name: TypeAdapter(option.hint).json_schema() | {"description": option.help(keyword_for)}
        for name, option in _OPTIONS.items()
    }
    parts = {
        "files": {"type": "array", "items": {"type": "string", "format": "binary"}, "maxItems": MOST_FILES},
        "options": {"type": "object", "properties": options, "additionalProperties": False},
    }
    schema = {"type": "object", "properties": parts, "required": ["files"], "additionalProperties": False}
    return {"required": True, "content": {"multipart/form-data": {"schema": schema}}}
