"""Correcting or confirming one row, from what a person has typed."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Executable, Row, select

from jobs.errors import NightmillError, UsageError
from jobs.intake.walk import printable, stored_names
from jobs.review import field_values
from jobs.store import corrections, nights, removal, scans
from jobs.store.database import Database
from jobs.store.queries import job_row
from jobs.store.states import State
from jobs.store.tables import documents
from jobs.task import Task
from jobs.typed import tidy


@dataclass(frozen=True)
class Edit:
    label: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)  # an empty value is one that the document lacks
    summary: str | None = None
    confirm: bool = False  # every answer that is not given
    undo: bool = False

    @property
    def typed(self) -> dict[str, str]:
        """By the names in `Question.correctable`."""
        given = {name: text for name, text in (("label", self.label), ("summary", self.summary)) if text is not None}
        return given | {f"fields.{name}": text for name, text in self.fields.items()}


@dataclass(frozen=True)
class Change:
    """It is a confirmation if the two are the same."""

    name: str
    before: str
    after: str


def correct(database: Database, document_id: int, edit: Edit) -> list[Change]:
    if edit.undo == bool(edit.typed or edit.confirm):
        raise UsageError(
            "Give an answer or confirm those that are there, or else undo. Undoing goes with nothing else."
        )
    return _undo(database, document_id) if edit.undo else give(database, document_id, edit.typed, edit.confirm)


def give(
    database: Database, document_id: int, typed: Mapping[str, str], confirm: bool, only_edits: bool = False
) -> list[Change]:
    """With `only_edits`, giving the answer that is there already confirms nothing."""
    from jobs.review.fingerprints import fingerprint

    with database.read() as connection:
        document, task = _answered(connection, connection.execute(_by_id(document_id)).first())
        text = scans.stored_text(connection, document.text_digest)
    asked = {name: question for question in task.questions for name in question.correctable()}
    there = {name: question.answer_in(document._asdict(), name) for name, question in asked.items()}
    answers = dict(there) if confirm else {}
    for typed_name, words in typed.items():
        question = asked[name := _spelled(typed_name, asked)]
        if field_values.is_field(question) and words.strip():
            answer = field_values.found_for(question, name, words, there[name], text)
        else:
            answer = question.typed_answer(words)
        if question.shown_answer(answer) != question.shown_answer(there[name]):
            answers[name] = answer
        elif not only_edits:
            answers[name] = there[name]  # with its evidence
    if answers:
        terms = fingerprint(text) if any(asked[name].teaches for name in answers) else None
        with database.write() as connection:
            removal.lock_texts(connection, shared=False)  # or a submit could copy the answer and miss the correction
            corrections.save(
                connection, *_answered(connection, corrections.lock(connection, document_id)), answers, terms
            )
    return [
        Change(name, question.shown_answer(there[name]), question.shown_answer(answers[name]))
        for name, question in asked.items()
        if name in answers
    ]


def _undo(database: Database, document_id: int) -> list[Change]:
    with database.write() as connection:
        removal.lock_texts(connection, shared=False)
        before, task = _answered(connection, corrections.lock(connection, document_id))
        corrections.undo(connection, before, task)
        after = connection.execute(_by_id(document_id)).one()
    return [
        Change(name, *(question.shown_answer(question.answer_in(row._asdict(), name)) for row in (before, after)))
        for question in task.questions
        for name in question.correctable()
        if name in (before.by_person or ())
    ]


def _by_id(document_id: int) -> Executable:
    return select(documents).where(documents.c.id == document_id)


def _answered(connection: Connection, document: Row[Any] | None) -> tuple[Row[Any], Task]:
    if document is None:
        raise NightmillError("That row has been deleted.")
    if document.state != State.SUCCEEDED:
        raise NightmillError(f"{document.path} has no answers to correct, as its state is {document.state}.")
    return document, correctable_task(connection, document.job_id)


def correctable_task(connection: Connection, job_id: int) -> Task:
    if (task := Task.of_job(job_row(connection, job_id))).is_batch:
        raise NightmillError(f"Job {job_id} is a batch, and its replies cannot be corrected.")
    return task


def _spelled(typed: str, names: Mapping[str, object]) -> str:
    kind, _, part = typed.partition(".")
    wanted = (f"{kind}.{tidy(part)}" if part else kind).casefold()
    if found := next((name for name in names if name.casefold() == wanted), None):
        return found
    theirs = ", ".join(name.partition(".")[2] or f"a {name}" for name in names)
    raise UsageError(f"The job has no {f'field {part[:60]!r}' if part else kind}. It has {theirs}.")


def find_document(connection: Connection, job_id: int, typed: str) -> tuple[int, str]:
    """Its id and path, from that path or from the one on disk. A file that `--new-only` left out counts too."""
    shown = {unicodedata.normalize(form, printable(typed).removeprefix("./")) for form in ("NFC", "NFD")}
    on_disk = (documents.c.file + "/" + documents.c.member).in_(
        [name + end for name in stored_names(Path(typed)) for end in ("", "/")]
    )
    for night in (job_id, nights.newest(connection, job_id)):
        path = nights.as_seen_by(night, "path")
        for named in (path == printable(typed), path.in_(shown), on_disk):
            if found := connection.execute(select(documents.c.id, path).where(nights.seen_by(night), named)).first():
                return found.id, found.path
    raise NightmillError(f"Job {job_id} has no row {typed!r}. Give the path as `nightmill results {job_id}` shows it.")
