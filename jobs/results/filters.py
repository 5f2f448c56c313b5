"""Choosing among a job's rows: by label, state, folder, doubt, change, values or words."""

import json
import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, Self

from sqlalchemy import ColumnElement, Connection, Text, exists, func, or_, select

from jobs.errors import NightmillError, UsageError
from jobs.intake.walk import printable
from jobs.results.changes import NEWS
from jobs.results.conditions import Condition
from jobs.results.values import Askable, askable, find_askable
from jobs.store import nights
from jobs.store.doubts import is_doubted
from jobs.store.states import State
from jobs.store.tables import documents, scan_notes
from jobs.task import Task
from jobs.task.label import Label
from jobs.typed import tidy

_SQL_ORDERS = ("path", "label", "confidence", "id")


@dataclass(frozen=True)
class Filter:
    """A row must have one of the labels and one of the states, where any are given."""

    labels: tuple[str, ...] = ()
    states: tuple[State, ...] = ()
    review: bool = False
    folder: str = ""  # the start of `path`, as `find_folder` gives it
    changed: bool = False
    order: str = ""  # fields or columns between commas, each perhaps after a minus; or "", as submitted
    where: tuple[Condition, ...] = ()
    words: str = ""  # A row must hold each of them.
    in_texts: bool = True  # The words may also be in the document's text.
    present: bool = False  # Every file that the job saw counts, including those that `--new-only` left out.

    @classmethod
    def typed(
        cls,
        labels: Iterable[str] | None,
        states: Iterable[str] | None,
        review: bool,
        changed: bool = False,
        order: str = "",
        words: str = "",
        present: bool = False,
    ) -> Self:
        order = tidy(order)
        names = [name.strip().lower() for text in states or () for name in text.split(",")]
        unknown = [name for name in names if name not in list(State)]
        if unknown:
            raise UsageError.naming("{state} takes {}, not {!r}.", ", ".join(State), unknown[0])
        chosen = tuple(map(tidy, labels or ())), tuple(map(State, names))
        return cls(*chosen, review, "", changed, order, words=words, present=present)

    def conditions(self, task: Task) -> list[ColumnElement[bool]]:
        conditions: list[ColumnElement[bool]] = []
        if self.labels:
            conditions.append(_has_label(task.question(Label), self.labels))
        if self.states:
            conditions.append(documents.c.state.in_(self.states))
        if self.review:
            conditions.append(needs_review(task))
        if self.folder:
            conditions.append(_is_under(documents.c.path, self.folder))
        if self.changed:
            conditions.append(documents.c.change.in_(NEWS))
        return conditions

    def scope(self, job_id: int, task: Task) -> list[ColumnElement[bool]]:
        """Return the SQL that chooses the job's rows, before `where` and `words` narrow them."""
        if not self.present:
            return [documents.c.job_id == job_id, *self.conditions(task)]
        scope = [nights.seen_by(job_id), *replace(self, folder="", changed=False).conditions(task)]
        if self.folder:
            scope.append(_is_under(nights.as_seen_by(job_id, "path"), self.folder))
        if self.changed:
            scope.append(nights.as_seen_by(job_id, "change").in_(NEWS))
        return scope

    @property
    def is_all_sql(self) -> bool:
        """Whether `scope` and `ordering` say all of it."""
        return not (self.where or self.words.strip()) and self.order.removeprefix("-") in ("", *_SQL_ORDERS)

    def ordering(self, job_id: int, task: Task) -> list[ColumnElement[Any]]:
        """Return the ORDER BY. A job that learns lists its least sure labels first for review, as they teach most."""
        order = self.order or ("confidence" if self.review and task.question(Label).learn else "")
        path = nights.as_seen_by(job_id, "path") if self.present else documents.c.path
        last: list[ColumnElement[Any]] = [path, documents.c.id] if self.present else [documents.c.id]
        name = order.removeprefix("-")
        if name not in _SQL_ORDERS:
            return last
        column = path if name == "path" else documents.c[name]
        return [(column.desc() if order.startswith("-") else column.asc()).nulls_last(), *last]

    def sorting(self, task: Task) -> list[tuple[Askable, bool]]:
        """Return what to sort by after `ordering`, each with whether the highest comes first."""
        if self.order.removeprefix("-") in ("", *_SQL_ORDERS):
            return []
        is_one_name = self.order.removeprefix("-").casefold() in map(str.casefold, askable(task))
        names = (
            [self.order] if is_one_name else dict.fromkeys(name.strip().casefold() for name in self.order.split(","))
        )
        return [(find_askable(task, name.removeprefix("-"), "{sort}"), name.startswith("-")) for name in names]


def needs_review(task: Task) -> ColumnElement[bool]:
    scan_doubt = exists().where(scan_notes.c.text_digest == documents.c.text_digest, scan_notes.c.note != "")
    is_partly_read = documents.c.reading_doubt.is_not(None) | scan_doubt.correlate(documents)
    # Any answer of such a row may be wrong, so a person must give or confirm them all to clear it.
    is_suspect = is_partly_read | documents.c.dropped_corrections.is_not(None)
    is_unchecked = func.coalesce(func.json_array_length(documents.c.by_person), 0) < len(task.correctable)
    is_answered = documents.c.state == State.SUCCEEDED
    return or_(is_doubted(task), is_answered & is_suspect & is_unchecked)


def _has_label(asked: Label, typed: tuple[str, ...]) -> ColumnElement[bool]:
    labels = _spelled_as_in(asked, typed)
    # The two databases search JSON differently, but hold the same text. Its first item is `label`.
    listed = documents.c.labels.cast(Text)
    others = [listed.contains(f", {json.dumps(label)}", autoescape=True) for label in labels if asked.multi_label]
    return or_(documents.c.label.in_(labels), *others)


def _spelled_as_in(asked: Label, typed: tuple[str, ...]) -> set[str]:
    """Return the job's labels that match the typed ones. Each text is a label, or several between commas."""
    names = [name.strip() for text in typed for name in ([text] if asked.spelled([text]) else text.split(","))]
    if unknown := [name for name in names if not asked.spelled([name])]:
        raise UsageError(f"The job has no label {unknown[0]!r}. It has {', '.join(asked.labels) or 'none'}.")
    return set(asked.spelled(names))


def _is_under(name: ColumnElement[str], folder: str) -> ColumnElement[bool]:
    """Select the names under a folder. A Mac stores Hangul and accents decomposed, and a keyboard composes them."""
    spellings = {folder, unicodedata.normalize("NFC", folder), unicodedata.normalize("NFD", folder)}
    return or_(*(func.substr(name + "/", 1, len(form) + 1) == f"{form}/" for form in sorted(spellings)))


def find_folder(connection: Connection, job_id: int, typed: str, present: bool = False) -> str:
    """Return the start of `path` for a subfolder, typed as results show it or as on disk. "" is the whole job."""
    among = nights.seen_by(job_id) if present else documents.c.job_id == job_id
    path = nights.as_seen_by(job_id, "path") if present else documents.c.path
    first = select(*documents.c["path", "file", "member"]).where(among).limit(1)
    folder = printable(str(PurePosixPath(typed)))
    on_disk = printable(os.path.realpath(typed)).rstrip("/")
    readings = {}
    row = connection.execute(first.where(_is_under(documents.c.file, on_disk))).first()
    if row:
        parts = row.path.split("/")
        below = len("/".join(filter(None, (row.file, row.member))).split("/")) - len(on_disk.split("/"))
        here = "/".join(parts[: max(0, len(parts) - below)])
        readings[unicodedata.normalize("NFC", here)] = here
    if connection.execute(first.where(_is_under(path, folder))).first():
        readings[unicodedata.normalize("NFC", folder)] = folder
    if len(readings) > 1:
        raise UsageError(f"--path could mean the job's {folder!r}, or {on_disk} here. Give the absolute path.")
    if readings:
        return next(iter(readings.values()))
    example = connection.scalar(select(path).where(among, path.contains("/")).limit(1))
    hint = f"It has {example.split('/')[0]!r}, for one." if example else "It has no subfolders."
    raise NightmillError(f"Job {job_id} has nothing under {folder!r}. {hint}")
