"""Correcting or confirming one row, from what a person has typed."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Executable, Row, select

from jobs.errors import NightmillError, UsageError
from jobs.intake.walk import printable, stored_names
from jobs.results.export import stamp, stamped_answers
from jobs.results.row import rows_by_id
from jobs.review import field_values
from jobs.review.field_values import Typed
from jobs.store import corrections, nights, removal, scans
from jobs.store.database import Database
from jobs.store.queries import job_row
from jobs.store.states import JobKind, State
from jobs.store.tables import documents
from jobs.task import Task
from jobs.task.question import Change, short_name
from jobs.typed import tidy

#: An answer's name, and its hashes in the stamp of the row that a person saw.
Sighting = tuple[str, list[str]]


class Conflict(NightmillError):
    """An answer has changed since the person saw it."""


@dataclass(frozen=True)
class Edit:
    label: str | None = None
    fields: Mapping[str, Typed] = field(default_factory=dict)  # an empty value is one that the document lacks
    summary: str | None = None
    confirm: bool = False  # confirms every answer that is not given
    undo: bool = False
    redo: bool = False
    stamp: str | None = None  # the row's stamp as the person saw it

    @property
    def typed(self) -> dict[str, Typed]:
        """Return the typed answers, by their names in `Task.correctable`."""
        given = {name: text for name, text in (("label", self.label), ("summary", self.summary)) if text is not None}
        return given | {f"fields.{name}": text for name, text in self.fields.items()}


def correct(database: Database, document_id: int, edit: Edit) -> list[Change]:
    if sum((bool(edit.typed or edit.confirm), edit.undo, edit.redo)) != 1:
        raise UsageError(
            "Give an answer or confirm those that are there, or else undo or redo. "
            "Undoing and redoing go with nothing else."
        )
    with database.read() as connection:
        _, task = _answered(connection, connection.execute(_by_id(document_id)).first())
    seen = [] if edit.stamp is None else list(stamped_answers(task, edit.stamp).items())
    if edit.undo or edit.redo:
        return _undo_or_redo(database, document_id, edit.redo, seen)
    confirmed = list(task.correctable) if edit.confirm else []
    return apply_correction(database, document_id, edit.typed, confirmed, seen)


def apply_correction(
    database: Database,
    document_id: int,
    typed: Mapping[str, Typed],
    confirmed: Collection[str],
    seen: Sequence[Sighting],
    only_edits: bool = False,
) -> list[Change]:
    """Store the typed and the confirmed answers. With `only_edits`, typing the present answer confirms nothing."""
    from jobs.learning.fingerprints import fingerprint

    with database.read() as connection:
        document, task = _answered(connection, connection.execute(_by_id(document_id)).first())
        text = scans.stored_text(connection, document.text_digest)
        stale = _stale(connection, document_id, task, seen)
    asked = task.correctable
    stored = {name: question.answer_in(document._asdict(), name) for name, question in asked.items()}
    answers = {name: stored[name] for name in confirmed}
    for typed_name, words in typed.items():
        name = _match_name(typed_name, asked)
        question = asked[name]
        answer = field_values.parse_answer(question, name, words, stored[name], text)
        if not field_values.is_same(question, answer, stored[name]):
            answers[name] = answer
        else:
            stale.discard(name)  # The person agrees with whoever changed it.
            if not only_edits:
                answers[name] = stored[name]  # The stored answer has its evidence.
    before = _shown(document, task)
    if answers:
        terms = fingerprint(text) if any(asked[name].teaches for name in answers) else None
        with database.write() as connection:
            removal.lock_texts(connection, shared=False)  # Otherwise a submit could copy the uncorrected answer.
            document, _ = _answered(connection, corrections.lock(connection, document_id))
            present = _shown(document, task)
            _refuse_changed(present, [name for name in answers if name in stale or present[name] != before[name]])
            corrections.save(connection, document, task, answers, terms)
    return [Change(name, before[name], asked[name].shown_answer(answers[name])) for name in asked if name in answers]


def _undo_or_redo(database: Database, document_id: int, is_redo: bool, seen: Sequence[Sighting]) -> list[Change]:
    with database.write() as connection:
        removal.lock_texts(connection, shared=False)
        document, task = _answered(connection, corrections.lock(connection, document_id))
        before = _shown(document, task)
        stale = _stale(connection, document_id, task, seen)
        names = (corrections.redo if is_redo else corrections.undo)(connection, document, task)
        _refuse_changed(before, [name for name in names if name in stale])  # Raising rolls the change back.
        after = _shown(connection.execute(_by_id(document_id)).one(), task)
    return [Change(name, before[name], after[name]) for name in names]


def _shown(document: Row[Any], task: Task) -> dict[str, str]:
    """Return each of the document's answers in words, by name."""
    row = document._asdict()
    return {name: question.shown_answer(question.answer_in(row, name)) for name, question in task.correctable.items()}


def _stale(connection: Connection, document_id: int, task: Task, seen: Sequence[Sighting]) -> set[str]:
    """Return the names of the answers that are no longer as they were seen."""
    rows = rows_by_id(connection, [document_id], task) if seen else []
    present = stamped_answers(task, stamp(task, rows[0])) if rows else {}
    return {name for name, hashes in seen if hashes != present.get(name)}


def _refuse_changed(present: Mapping[str, str], names: Sequence[str]) -> None:
    if names:
        changes = " and ".join(f"its {short_name(name)} is now {present[name][:200]!r}" for name in names)
        raise Conflict(f"It has changed since you saw it: {changes}.")


def _by_id(document_id: int) -> Executable:
    return select(documents).where(documents.c.id == document_id)


def _answered(connection: Connection, document: Row[Any] | None) -> tuple[Row[Any], Task]:
    if document is None:
        raise NightmillError("That row has been deleted.")
    if document.state != State.SUCCEEDED:
        raise NightmillError(f"{document.path} has no answers to correct, as its state is {document.state}.")
    return document, correctable_task(connection, document.job_id)


def correctable_task(connection: Connection, job_id: int) -> Task:
    job = job_row(connection, job_id)
    if not JobKind(job.kind).rules.has_files:
        raise NightmillError(f"Job {job_id} is a batch, and its replies cannot be corrected.")
    return Task.of_job(job)


def _match_name(typed: str, names: Mapping[str, object]) -> str:
    kind, _, part = typed.partition(".")
    wanted = (f"{kind}.{tidy(part)}" if part else kind).casefold()
    for name in names:
        if name.casefold() == wanted:
            return name
    theirs = ", ".join(name.partition(".")[2] or f"a {name}" for name in names)
    raise UsageError(f"The job has no {f'field {part[:60]!r}' if part else kind}. It has {theirs}.")


def find_document(connection: Connection, job_id: int, typed: str) -> tuple[int, str]:
    """Return a row's id and path, given that path or the one on disk. A file left out by `--new-only` counts too."""
    shown = {unicodedata.normalize(form, printable(typed).removeprefix("./")) for form in ("NFC", "NFD")}
    on_disk = (documents.c.file + "/" + documents.c.member).in_(
        [name + end for name in stored_names(Path(typed)) for end in ("", "/")]
    )
    for night in (job_id, nights.newest(connection, job_id)):
        path = nights.as_seen_by(night, "path")
        for named in (path == printable(typed), path.in_(shown), on_disk):
            row = connection.execute(select(documents.c.id, path).where(nights.seen_by(night), named)).first()
            if row:
                return row.id, row.path
    raise NightmillError(f"Job {job_id} has no row {typed!r}. Give the path as `nightmill results {job_id}` shows it.")
