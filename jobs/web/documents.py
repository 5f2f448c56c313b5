"""The routes of one row: itself, its document's text, and a person's corrections."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection, func, select

from jobs.errors import NightmillError
from jobs.results.export import stamp
from jobs.results.row import PAGE_STARTS, ResultRow, rows_by_id
from jobs.store import nights
from jobs.store.corrections import last_undone
from jobs.store.database import Database
from jobs.store.queries import find_job, job_row
from jobs.store.tables import documents, scan_notes, texts
from jobs.task import Task
from jobs.task.question import Change
from jobs.web.api import Display, Job, Problem, json_response, with_display_texts
from jobs.web.auth import Access, check_json

RowId = Annotated[int, Path(alias="id", ge=1, le=10**17, description="A row's `id`.")]


class Stretch(BaseModel):
    """A part of a document's text. Offsets count Unicode characters, as those of evidence and fields do."""

    text: str
    start: int
    total: int
    page_starts: list[int] | None


class Correction(BaseModel):
    """Values are as a person types them. An empty field is not in the document. `;` parts labels and lists."""

    model_config = ConfigDict(extra="forbid", strict=True)

    label: str | None = None
    fields: dict[str, str | list[str]] = Field(default_factory=dict)
    summary: str | None = None
    confirm: bool = False
    undo: bool = False
    redo: bool = False
    stamp: str | None = Field(
        None, description="The row's, as you read it. An answer that has changed since gives 409."
    )


class OpenRow(ResultRow):
    """A row, with what is needed to correct it."""

    stamp: str
    undone: Annotated[list[str], Field(description="The answers that `redo` would bring back.")]


class Corrected(BaseModel):
    changes: list[Change]
    row: OpenRow


def document_routes(database: Database, access: Access) -> APIRouter:
    router = APIRouter(prefix="/api/jobs/{job}/results/{id}", responses={"4XX": {"model": Problem}})

    @router.get("", response_model=OpenRow)
    def row(job: Job, row_id: RowId, display: Display = False) -> Response:
        """Return one row of the results."""
        with database.read() as connection:
            return json_response(_open_row(connection, job, row_id, display))

    @router.get("/text", response_model=Stretch)
    def text(
        job: Job,
        row_id: RowId,
        offset: Annotated[int, Query(ge=0, le=10**9, description="How many characters to pass over.")] = 0,
        limit: Annotated[int, Query(ge=1, le=10**6, description="The most characters, up to a million.")] = 20_000,
    ) -> Response:
        """Return a part of the text that was read from the row's file."""
        access.check_text()
        with database.read() as connection:
            _check_row(connection, job, row_id)
            return json_response(_stretch(connection, row_id, offset, limit).model_dump())

    def may_edit(request: Request) -> None:
        access.check_edit(request)
        check_json(request)

    @router.post(
        "/correction", response_model=Corrected, dependencies=[Depends(may_edit)], include_in_schema=access.edit
    )
    def correct(job: Job, row_id: RowId, correction: Correction, display: Display = False) -> Response:
        """Correct or confirm the row's answers, as `nightmill correct` does."""
        from jobs.review import edits  # A read-only server never loads the code that writes.

        with database.read() as connection:
            _check_row(connection, job, row_id)
        try:
            changes = edits.correct(database, row_id, edits.Edit(**correction.model_dump()))
        except NightmillError as error:
            raise HTTPException(409 if isinstance(error, edits.Conflict) else 422, str(error)) from None
        with database.read() as connection:
            return json_response({"changes": changes, "row": _open_row(connection, job, row_id, display)})

    return router


def _check_row(connection: Connection, job: str, row_id: int) -> int:
    """Check that the row is the job's, or an earlier night's of a file that it saw. Return the job's id."""
    job_id = find_job(connection, job)
    is_seen = (documents.c.job_id == job_id) | nights.seen_by(job_id)
    if not connection.scalar(select(documents.c.id).where(documents.c.id == row_id, is_seen)):
        raise NightmillError(f"Job {job_id} has no row {row_id}.")
    return job_id


def _open_row(connection: Connection, job: str, row_id: int, display: bool) -> dict[str, Any]:
    task = Task.of_job(job_row(connection, _check_row(connection, job, row_id)))
    row = rows_by_id(connection, [row_id], task)[0]
    digest = connection.scalar(select(documents.c.text_digest).where(documents.c.id == row_id))
    row |= {"stamp": stamp(task, row), "undone": last_undone(connection, digest, task) if digest else []}
    return with_display_texts(row) if display else row


def _stretch(connection: Connection, row_id: int, offset: int, limit: int) -> Stretch:
    """Have the database cut out a part of the text, which may be many MB."""
    content = texts.c.content
    with_text = documents.outerjoin(texts).outerjoin(scan_notes, scan_notes.c.text_digest == documents.c.text_digest)
    query = select(func.substr(content, offset + 1, limit), func.length(content), PAGE_STARTS).select_from(with_text)
    text, total, page_starts = connection.execute(query.where(documents.c.id == row_id)).one()
    return Stretch(text=text or "", start=min(offset, total or 0), total=total or 0, page_starts=page_starts)
