"""The page that hands files in. It has its form checked here, and then sends the files to the upload route."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel, Field

from jobs.actions import SILENT
from jobs.actions.submit import prepare_job
from jobs.errors import NightmillError
from jobs.intake.changes import Selection
from jobs.intake.handed import Handed
from jobs.intake.ocr_languages import english_name, installed_languages
from jobs.intake.tables import is_table
from jobs.settings import Settings
from jobs.stats.workers import list_workers
from jobs.store.database import Database
from jobs.store.queries import find_job, job_ids, job_row
from jobs.store.states import JobKind, WorkerState
from jobs.task import DEFAULT_OCR_LANGUAGE, Task
from jobs.task.languages import LANGUAGES
from jobs.task.summary import DEFAULT_SENTENCES, MAX_SENTENCES
from jobs.units import counted, local_time
from jobs.web.api import json_response
from jobs.web.auth import MOST_UPLOAD_BYTES, check_json
from jobs.web.hand_in_form import FIELD_TYPES, Form, form_of, options_of
from jobs.web.pages import page
from jobs.web.plain_errors import BOX_TITLES, BoxError, in_plain_words
from jobs.web.submitting import MOST_FILES, MOST_OPTIONS_BYTES, as_uploads, job_for

_PART_BYTES = 250  # a boundary and the headers around a file's name
_JOBS_SEARCHED, _JOBS_OFFERED = 500, 30
_NAMES_SHOWN = 3
_IN_PARTS = "Hand them in a part at a time."


class ChosenFile(BaseModel):
    name: str
    size: int = Field(ge=0, le=2**60)


class Draft(BaseModel):
    files: list[ChosenFile] = Field(max_length=MOST_FILES + 1)
    form: Form | None = None  # None while files are only being chosen


@dataclass
class Checked:
    errors: list[BoxError] = field(default_factory=list)
    about_files: str = ""
    has_tables: bool = False
    #: The places of the files that will not be read. Only their names need be sent, so a video costs no time.
    unread: list[int] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)


def hand_in_routes(settings: Settings, database: Database) -> APIRouter:
    router = APIRouter(prefix="/hand-in", include_in_schema=False)

    @router.get("")
    def hand_in(like: str = "") -> Response:
        with database.read() as connection:
            ids = job_ids(connection)[: -_JOBS_SEARCHED - 1 : -1]
            wanted = [find_job(connection, like)] if like else []
            jobs = [job_row(connection, job_id) for job_id in (*wanted, *ids)]
            has_worker = any(worker.state not in ("lost", WorkerState.STOPPING) for worker in list_workers(connection))
        earlier = _earlier_forms(jobs)
        return page(
            "hand_in.html",
            earlier=earlier,
            starts_alike=bool(earlier) and [earlier[0]["id"]] == wanted,
            has_worker=has_worker,
            titles=BOX_TITLES,
            field_types=FIELD_TYPES,
            sentence_counts=range(1, MAX_SENTENCES + 1),
            usual_sentences=DEFAULT_SENTENCES,
            languages=sorted(language.name for language in LANGUAGES),
            scan_languages=_scan_languages(),
            most_files=MOST_FILES,
            most_size=_size(MOST_UPLOAD_BYTES),
        )

    @router.post("/check", dependencies=[Depends(check_json)])
    def check(draft: Draft) -> Response:
        """Refuse all that can be refused without the files' contents, as those may take long to send."""
        uploads = as_uploads((file.name, bytes) for file in draft.files)
        checked = _check_files(draft.files, uploads)
        if draft.form:
            checked.options, errors = options_of(draft.form)
            checked.errors += errors
        if draft.form and not checked.errors:
            try:
                with_model, job, _ = job_for(settings, database, checked.options)
                prepare_job(with_model, database, uploads, job, SILENT, works_here=False, fetch=False)
            except (NightmillError, OSError) as error:
                checked.errors.append(in_plain_words(error))
        return json_response(checked)

    return router


def _earlier_forms(jobs: Sequence[Any]) -> list[dict[str, Any]]:
    """Return the forms of the first jobs that differ, since a folder's nights all ask the same."""
    offers: dict[str, dict[str, Any]] = {}
    for job in jobs:
        if JobKind(job.kind).rules.has_files and len(offers) < _JOBS_OFFERED:
            task = Task.of_job(job)
            form, asked = form_of(task), "; ".join(question.describe() for question in task.questions)
            title = f"Job {job.id}, {local_time(job.submitted_at)}: {asked if len(asked) < 120 else asked[:119] + '…'}"
            offers.setdefault(form.model_dump_json(), {"id": job.id, "title": title, "form": form.model_dump()})
    return list(offers.values())


def _scan_languages() -> dict[str, str]:
    """Return the choices beside the usual one. Each goes with English, which most papers have some of."""
    installed = installed_languages()
    beside = [DEFAULT_OCR_LANGUAGE] if DEFAULT_OCR_LANGUAGE in installed else []
    choices = [[language, *beside] for language in installed if language != DEFAULT_OCR_LANGUAGE]
    return {"+".join(choice): " and ".join(map(english_name, choice)) for choice in choices}


def _check_files(files: Sequence[ChosenFile], uploads: Handed) -> Checked:
    if len(files) > MOST_FILES:
        return Checked([BoxError("files", f"That is more than the {MOST_FILES:,} files that a job takes. {_IN_PARTS}")])
    if not files:
        return Checked([BoxError("files", "Choose some files or a folder first.")])
    is_read = list(map(Selection().admits, uploads.files))
    unread = [place for place in range(len(files)) if not is_read[place]]
    size = sum(file.size for place, file in enumerate(files) if is_read[place])
    about = f"{counted(len(files) - len(unread), 'file')} to read, {_size(size)}."
    if unread:
        names = ", ".join(uploads.files[place].path.rpartition("/")[2] for place in unread[:_NAMES_SHOWN])
        rest = f" and {len(unread) - _NAMES_SHOWN:,} more" if len(unread) > _NAMES_SHOWN else ""
        about += f" Left out, as hidden or not of a kind that is read: {names}{rest}."
    has_tables = any(is_table(entry.path) for place, entry in enumerate(uploads.files) if is_read[place])
    checked = Checked(about_files=about, has_tables=has_tables, unread=unread)
    around = MOST_OPTIONS_BYTES + sum(_PART_BYTES + len(file.name.encode(errors="replace")) for file in files)
    if not any(is_read):
        kinds = "PDF, Word, Hancom, Excel, PowerPoint, mail, text, scans and ZIP files"
        checked.errors.append(BoxError("files", f"None of these can be read. Nightmill reads {kinds}."))
    elif size + around > MOST_UPLOAD_BYTES:
        room = _size(MOST_UPLOAD_BYTES - around)
        checked.errors.append(BoxError("files", f"That is {_size(size)}, and there is room for {room}. {_IN_PARTS}"))
    return checked


def _size(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:,.1f} MB".replace(".0 ", " ") if size_bytes >= 1e6 else f"{-(-size_bytes // 1000)} KB"
