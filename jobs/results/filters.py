"""Choosing among a job's rows: by label, state, folder, doubt, change or words."""

import json
import os
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Self

from sqlalchemy import ColumnElement, Connection, Text, exists, func, or_, select

from jobs.errors import NightmillError, UsageError
from jobs.intake.walk import printable
from jobs.results.changes import NEWS
from jobs.store.doubts import is_doubted
from jobs.store.states import State
from jobs.store.tables import documents, scan_notes
from jobs.task import KINDS, Task
from jobs.task.label import Label
from jobs.typed import tidy

ORDERS = ("path", "label", "confidence")


@dataclass(frozen=True)
class Filter:
    """A row must have one of the labels and one of the states, where any are given."""

    labels: tuple[str, ...] = ()
    states: tuple[State, ...] = ()
    review: bool = False
    folder: str = ""  # the start of `path`, as `find_folder` gives it
    changed: bool = False
    order: str = ""  # one of ORDERS, perhaps after a minus; or "", as submitted

    @classmethod
    def typed(
        cls,
        labels: Iterable[str] | None,
        states: Iterable[str] | None,
        review: bool,
        changed: bool = False,
        order: str = "",
    ) -> Self:
        if order and order.removeprefix("-") not in ORDERS:
            raise UsageError.naming(
                "{sort} takes {}, or one of them after a minus, not {!r}.", ", ".join(ORDERS), order[:40]
            )
        names = [name.strip().lower() for text in states or () for name in text.split(",")]
        unknown = [name for name in names if name not in list(State)]
        if unknown:
            raise UsageError.naming("{state} takes {}, not {!r}.", ", ".join(State), unknown[0])
        return cls(tuple(map(tidy, labels or ())), tuple(map(State, names)), review, "", changed, order)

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

    def ordering(self, task: Task) -> list[ColumnElement[Any]]:
        """Return the ORDER BY. A job that learns lists its least sure labels first for review, as they teach most."""
        order = self.order or ("confidence" if self.review and task.question(Label).learn else "")
        if not order:
            return [documents.c.id]
        column = documents.c[order.removeprefix("-")]
        return [(column.desc() if order.startswith("-") else column.asc()).nulls_last(), documents.c.id]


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
    by_name = {label.casefold(): label for label in asked.labels}
    names = [name.strip() for text in typed for name in ([text] if text.casefold() in by_name else text.split(","))]
    unknown = [name for name in names if name.casefold() not in by_name]
    if unknown:
        raise UsageError(f"The job has no label {unknown[0]!r}. It has {', '.join(asked.labels) or 'none'}.")
    return {by_name[name.casefold()] for name in names}


def _is_under(name: ColumnElement[str], folder: str) -> ColumnElement[bool]:
    """Select the names under a folder. A Mac stores Hangul and accents decomposed, and a keyboard composes them."""
    spellings = {folder, unicodedata.normalize("NFC", folder), unicodedata.normalize("NFD", folder)}
    return or_(*(func.substr(name + "/", 1, len(form) + 1) == f"{form}/" for form in sorted(spellings)))


def find_folder(connection: Connection, job_id: int, typed: str) -> str:
    """Return the start of `path` for a subfolder, typed as results show it or as on disk. "" is the whole job."""
    first = select(*documents.c["path", "file", "member"]).where(documents.c.job_id == job_id).limit(1)
    folder = printable(str(PurePosixPath(typed)))
    on_disk = printable(os.path.realpath(typed)).rstrip("/")
    readings = {}
    row = connection.execute(first.where(_is_under(documents.c.file, on_disk))).first()
    if row:
        parts = row.path.split("/")
        below = len("/".join(filter(None, (row.file, row.member))).split("/")) - len(on_disk.split("/"))
        here = "/".join(parts[: max(0, len(parts) - below)])
        readings[unicodedata.normalize("NFC", here)] = here
    if connection.execute(first.where(_is_under(documents.c.path, folder))).first():
        readings[unicodedata.normalize("NFC", folder)] = folder
    if len(readings) > 1:
        raise UsageError(f"--path could mean the job's {folder!r}, or {on_disk} here. Give the absolute path.")
    if readings:
        return next(iter(readings.values()))
    example = connection.scalar(first.where(documents.c.path.contains("/")))
    hint = f"It has {example.split('/')[0]!r}, for one." if example else "It has no subfolders."
    raise NightmillError(f"Job {job_id} has nothing under {folder!r}. {hint}")


def search(
    connection: Connection, among: Sequence[ColumnElement[bool]], words: str, ordering: Sequence[ColumnElement[Any]]
) -> list[int]:
    """Return the ids of the rows that hold every word, in any case or form, as a report's script does."""
    terms = set(_fold(words).split())
    readers: list[Callable[[Any], str]] = [str, str, *(kind.searched for kind in KINDS)]
    columns = documents.c[("path", "error", *(kind.columns[0] for kind in KINDS))]
    matches = []
    in_order = select(documents.c.id, *columns).where(*among).order_by(*ordering)
    for batch in connection.execute(in_order.execution_options(yield_per=2000)).partitions():
        texts = (" ".join([read(cell) for read, cell in zip(readers, row[1:], strict=True) if cell]) for row in batch)
        folded = [(row[0], _fold(text)) for row, text in zip(batch, texts, strict=True)]
        for term in terms:
            folded = [pair for pair in folded if term in pair[1]]
        matches += [document_id for document_id, _ in folded]
    return matches


def _fold(text: str) -> str:
    """Fold case by way of the capitals, as the page's JavaScript has no `casefold`."""
    return unicodedata.normalize("NFKC", text).upper().replace("İ", "I")
