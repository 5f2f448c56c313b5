"""The routes that make a job of uploaded documents, and that pause, resume or cancel any job."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args, get_type_hints

from fastapi import APIRouter, BackgroundTasks, HTTPException, Request, Response
from pydantic import TypeAdapter
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData

from jobs.actions import submit as actions
from jobs.actions.job_options import JobOptions, checked_values, job_from, with_names
from jobs.actions.served_models import model_at_hand
from jobs.actions.steering import Command, TooLate, give
from jobs.errors import NightmillError
from jobs.files import describe_fault
from jobs.notify.notifier import tell_of_end
from jobs.reporting.status import Status
from jobs.settings import Settings
from jobs.store.database import Database, SchemaChanged
from jobs.store.queries import find_job
from jobs.web.api import Job, Problem, json_response
from jobs.web.upload_form import MOST_FILES, options_in, received, uploads_in

_READ_AT_ONCE = 2  # each starts processes of its own, which take cores from the workers


class UploadOptions(JobOptions, total=False):
    model: str | None
    at: str | None
    dry_run: bool


def submitting_routes(settings: Settings, database: Database) -> APIRouter:
    router = APIRouter(prefix="/api/jobs", responses={"4XX": {"model": Problem}})
    turns = asyncio.Semaphore(_READ_AT_ONCE)

    @router.post("", status_code=201, response_model=Status, openapi_extra={"requestBody": _form_schema()})
    async def submit(request: Request, afterwards: BackgroundTasks) -> Response:
        """As `nightmill submit --json`, for the documents in `files`, with the JSON object in `options`."""
        try:
            async with received(request) as form, turns:
                return await run_in_threadpool(_submit, settings, database, form, afterwards)
        except SchemaChanged as error:
            raise HTTPException(503, str(error)) from None
        except NightmillError as error:
            raise HTTPException(422, with_names(str(error), UploadOptions.__annotations__)) from None
        except OSError as error:
            raise HTTPException(503, describe_fault(error)) from None

    def route_for(command: Command) -> Callable[..., Response]:
        def steer(job: Job, afterwards: BackgroundTasks) -> Response:
            with database.read() as connection:
                job_id = find_job(connection, job)
            try:
                status, has_ended_it = give(database, job_id, command)
            except TooLate as error:
                raise HTTPException(409, str(error)) from None
            if has_ended_it:
                afterwards.add_task(tell_of_end, database, settings, job_id)
            return json_response(status)

        return steer

    for command in get_args(Command):
        about = f"As `nightmill {command} JOB`. It may be given twice."
        router.post(f"/{{job}}/{command}", name=command, description=about, response_model=Status)(route_for(command))
    return router


def _submit(settings: Settings, database: Database, form: FormData, afterwards: BackgroundTasks) -> Response:
    uploads, values = uploads_in(form), checked_values(options_in(form), UploadOptions)
    settings = replace(settings, model=model_at_hand(settings, database, values.pop("model", None)))
    job, selection = job_from(values, settings, is_handed=True)
    if values.get("dry_run"):
        seen, forecast, _ = actions.dry_run(settings, uploads, job, selection)
        return json_response({"documents": seen.documents, "reused_documents": seen.reused_documents} | vars(forecast))
    status = actions.submit(settings, uploads, job, selection, fetch=False)  # no caller may start a download
    if status.ended and job.notify:
        afterwards.add_task(tell_of_end, database, settings, status.id)
    response = json_response(status)
    response.status_code, response.headers["Location"] = 201, f"/api/jobs/{status.id}"
    return response


def _form_schema() -> dict[str, Any]:
    options = {name: TypeAdapter(hint).json_schema() for name, hint in get_type_hints(UploadOptions).items()}
    parts = {
        "files": {"type": "array", "items": {"type": "string", "format": "binary"}, "maxItems": MOST_FILES},
        "options": {"type": "object", "properties": options, "additionalProperties": False},
    }
    schema = {"type": "object", "properties": parts, "required": ["files"], "additionalProperties": False}
    return {"required": True, "content": {"multipart/form-data": {"schema": schema}}}
