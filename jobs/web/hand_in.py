"""The page that hands files in. It has its form checked here, and then sends the files to the upload route."""

import codecs
import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fastapi import APIRouter, Depends, Response
from pydantic import Base64Bytes, BaseModel, Field

from jobs.actions import SILENT
from jobs.actions.submit import prepare_job
from jobs.errors import NightmillError
from jobs.intake.changes import Selection
from jobs.intake.content import Unreadable
from jobs.intake.file_options import parse_columns
from jobs.intake.formats.text import open_text
from jobs.intake.handed import Handed
from jobs.intake.ocr_languages import english_name, installed_languages
from jobs.intake.tables import WORKBOOK_STARTS, Columns, is_table, text_files
from jobs.intake.tables.header import MissingColumn, rows_below_header
from jobs.settings import Settings
from jobs.stats.workers import list_workers
from jobs.store.database import Database
from jobs.store.queries import find_job, job_ids, job_row
from jobs.store.states import JobKind
from jobs.task import DEFAULT_OCR_LANGUAGE, Task
from jobs.task.languages import LANGUAGES
from jobs.units import counted, local_time
from jobs.web.api import json_response
from jobs.web.auth import MOST_UPLOAD_BYTES, check_json
from jobs.web.hand_in_form import FIELD_TYPES, Form, form_of, options_of
from jobs.web.pages import page
from jobs.web.plain_errors import BOX_TITLES, BoxError, of_the_server
from jobs.web.submitting import MOST_FILES, MOST_OPTIONS_BYTES, as_uploads, job_for

_PART_BYTES = 250  # a boundary and the headers around a file's name
_JOBS_SEARCHED, _JOBS_OFFERED = 500, 30
_NAMES_SHOWN = 3
_MOST_HEADS = 20
_SENTENCE_COUNTS = (1, 2, 3, 4, 5, 10)
_IN_PARTS = "Hand them in a part at a time."


class ChosenFile(BaseModel):
    name: str
    size: int = Field(ge=0, le=2**60)
    head: Base64Bytes | None = None  # its first bytes, if they were asked for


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
    #: The places of the tables whose first bytes are needed to end the check, as those hold their headings.
    heads_wanted: list[int] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)


def hand_in_routes(settings: Settings, database: Database) -> APIRouter:
    router = APIRouter(prefix="/hand-in", include_in_schema=False)

    @router.get("")
    def hand_in(like: str = "") -> Response:
        with database.read() as connection:
            ids = job_ids(connection)[: -_JOBS_SEARCHED - 1 : -1]
            wanted = [find_job(connection, like)] if like else []
            jobs = [job_row(connection, job_id) for job_id in (*wanted, *ids)]
            has_worker = any(worker.takes_work for worker in list_workers(connection))
        earlier, installed = _earlier_forms(jobs), installed_languages()
        return page(
            "hand_in.html",
            earlier=earlier,
            starts_alike=bool(earlier) and [earlier[0]["id"]] == wanted,
            has_worker=has_worker,
            titles=BOX_TITLES,
            field_types=FIELD_TYPES,
            sentence_counts=_SENTENCE_COUNTS,
            usual_sentences=form_of(Task.parse({})).sentences,
            languages=sorted(language.name for language in LANGUAGES),
            reads_scans=bool(installed),
            scan_languages=_scan_languages(installed),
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
        if not checked.errors and (
            columns := parse_columns(checked.options.get("rows"), checked.options.get("id_column"))
        ):
            _check_columns(draft.files, columns, checked)
        if draft.form and not checked.errors and not checked.heads_wanted:
            try:
                with_model, job, _ = job_for(settings, database, checked.options)
                prepare_job(with_model, database, uploads, job, SILENT, works_here=False, fetch=False)
            except (NightmillError, OSError) as error:
                checked.errors.append(of_the_server(error))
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


def _scan_languages(installed: list[str]) -> dict[str, str]:
    """Return the choices beside the usual one. Each goes with English, which most papers have some of."""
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


def _check_columns(files: Sequence[ChosenFile], columns: Columns, checked: Checked) -> None:
    """Refuse a column that no table has. A workbook can only be opened whole, so the upload has to tell of that."""
    unread = set(checked.unread)
    tables = {place: file for place, file in enumerate(files) if is_table(file.name) and place not in unread}
    if len(tables) > _MOST_HEADS or not all(file.name.lower().endswith((".csv", ".tsv")) for file in tables.values()):
        return
    checked.heads_wanted = [place for place, file in tables.items() if file.head is None]
    errors = [_missing_column(file, columns) for file in tables.values()]
    if errors and all(errors):
        checked.errors += filter(None, errors[:1])


def _missing_column(table: ChosenFile, columns: Columns) -> BoxError | None:
    head = table.head or b""
    if len(head) < table.size:  # Half a character at its end would make it seem to be in another encoding.
        head = head[: head.rfind(b"\n") + 1 + head.startswith(codecs.BOM_UTF16_LE)]
    if not head or head.startswith(WORKBOOK_STARTS):
        return None
    try:
        text, _ = open_text(io.BytesIO(head))
        lines = csv.reader(text, delimiter=text_files.find_separator(text, columns), skipinitialspace=True)
        next(rows_below_header(enumerate(lines, 1), columns), None)
    except MissingColumn as error:
        return BoxError("id_column" if error.name == columns.id else "rows", f"{table.name}: {error}")
    except (Unreadable, csv.Error):  # The cut may be to blame.
        pass
    return None


def _size(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:,.1f} MB".replace(".0 ", " ") if size_bytes >= 1e6 else f"{-(-size_bytes // 1000)} KB"
