"""`correct --from`: taking the edits that a person has made in an export."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select

from jobs.errors import NightmillError
from jobs.results.export import (
    ALL,
    CONFIRM,
    EDITABLE,
    STAMP,
    added_columns,
    cell_hash,
    editable_cells,
    stamp,
    stamped_answers,
)
from jobs.results.row import REPLACED_ANSWERS, rows_by_id
from jobs.review import sheet_files
from jobs.review.edits import Conflict, Sighting, apply_correction, correctable_task
from jobs.review.field_values import with_currencies
from jobs.review.sheet_files import Line, as_truth, as_typed, is_unedited, without_guard
from jobs.store import nights
from jobs.store.database import Database, batched
from jobs.store.tables import documents
from jobs.task import Task
from jobs.task.field_lists import DATE, MONEY
from jobs.task.fields import Fields
from jobs.task.question import Change, short_name
from jobs.units import counted

_STAMP = re.compile(r"n(\d{1,17})-([\da-f-]+)")
_Row = dict[str, Any]


@dataclass
class Outcome:
    changes: dict[str, list[Change]] = field(default_factory=dict)  # by path
    problems: list[str] = field(default_factory=list)
    rows: int = 0
    unseen: list[str] = field(default_factory=list)  # the answers that a yes passed over, in hidden columns


def correct_from(database: Database, job_id: int, file: Path) -> Outcome:
    """Apply the file's edits and confirmations. An untouched row confirms nothing, as nobody may have read it."""
    lines = sheet_files.read_lines(file)
    outcome = Outcome()
    by_text = defaultdict[object, list[tuple[_Row, Line]]](list)
    with database.read() as connection:
        task = correctable_task(connection, job_id)
        for row, its_lines in _match(connection, job_id, task, lines, outcome.problems):
            by_text[row["text_digest"] or row["id"]] += [(row, line) for line in its_lines]
            outcome.rows += 1
    every_pair = [pair for pairs in by_text.values() for pair in pairs]
    sheet = _Sheet(task, every_pair)
    outcome.problems += sheet.unclear_sums(every_pair)
    for pairs in by_text.values():
        row, line = pairs[0]
        typed: dict[str, str] = {}
        confirmed = defaultdict[int, set[str]](set)  # by row id, as is `edited`
        edited = defaultdict[int, set[str]](set)
        touched, seen = [], list[Sighting]()
        try:
            for row, line in pairs:
                edits = list(sheet.edits(row, line))
                marked = sheet.confirmed(row, line, outcome.problems)
                _gather(typed, edits)
                edited[row["id"]].update(name for name, _ in edits)
                confirmed[row["id"]].update(marked)
                if edits or marked:
                    touched.append((row, line))
                    seen += sheet.seen(row, line, {*marked, *dict(edits)})
            disputed = [name for id_ in confirmed for name in confirmed[id_] - edited[id_] if name in typed]
            if disputed:
                name = short_name(min(disputed))
                raise NightmillError(f"Its {name} is confirmed, but changed in a copy of its text.")
            if touched:
                row, line = touched[0]
                names = set[str]().union(*confirmed.values())
                changes = apply_correction(database, row["id"], typed, names, seen, only_edits=True)
                outcome.changes |= {copy["path"]: changes for copy, _ in touched if changes}
        except NightmillError as error:
            remedy = " Export it again, and check it there." if isinstance(error, Conflict) else ""
            outcome.problems.append(f"{row['path']} ({line.place}): {error}{remedy}")
    outcome.unseen = [name for name in task.correctable if name in sheet.unseen]
    return outcome


def _gather(typed: dict[str, str], edits: list[tuple[str, str]]) -> None:
    """Add the edits to `typed`, refusing any that disagree. A text can have lines in several sheets, and copies."""
    for name, words in edits:
        other = typed.setdefault(name, words)
        if other.casefold() != words.casefold():
            raise NightmillError(f"Its {short_name(name)} is both {other[:60]!r} and {words[:60]!r}.")


def _match(
    connection: Connection, job_id: int, task: Task, lines: Sequence[Line], problems: list[str]
) -> Iterator[tuple[_Row, list[Line]]]:
    """Yield each row of results, with its text's digest, and the lines that stand for it."""
    seen: dict[int, _Row] = {}
    for night in dict.fromkeys((nights.newest(connection, job_id), job_id)):
        wanted = select(*documents.c["id", "text_digest"], nights.as_seen_by(night, "path"))
        seen |= {row.id: row._asdict() for row in connection.execute(wanted.where(nights.seen_by(night)))}
    by_path = {spell(row["path"]): row for spell in (as_typed, str) for row in seen.values()}
    lines_by_id = defaultdict[int, list[Line]](list)
    for line in lines:
        path = as_typed(line.cells.get("path"))
        stamped = _STAMP.fullmatch(as_typed(line.cells.get(STAMP)))
        match = seen.get(int(stamped[1])) if stamped else None
        if not (match and is_unedited(path, match["path"], "")):
            match = by_path.get(str(line.cells.get("path"))) or by_path.get(path)
        if match is None:
            problems.append(f"{path or 'No path'} ({line.place}): Job {job_id} has no such row.")
        elif stamped and not _has_same_text(connection, int(stamped[1]), match):
            reason = f"It was not exported from the text that job {job_id} has. Give the job that it is from."
            problems.append(f"{path} ({line.place}): {reason}")
        else:
            lines_by_id[match["id"]].append(line)
    for batch in batched(sorted(lines_by_id)):
        for result in rows_by_id(connection, batch, task):
            yield result | seen[result["id"]], lines_by_id[result["id"]]


def _has_same_text(connection: Connection, document_id: int, row: _Row) -> bool:
    digest = select(documents.c.text_digest).where(documents.c.id == document_id)
    return bool(document_id == row["id"] or connection.scalar(digest) == row["text_digest"])


class _Sheet:
    """The columns that a job's export has, and what in them is an edit."""

    def __init__(self, task: Task, pairs: Sequence[tuple[_Row, Line]]) -> None:
        self._task = task
        self.unseen = set[str]()  # the answers that a yes did not confirm, as their columns are hidden
        added = [heading.casefold() for heading in added_columns(task)]
        self._headings = [*EDITABLE, *added]
        shown = list(zip((column.answer_name for column in task.sheet_columns), added, strict=True))
        # A sum has two cells, which make one answer. A label may be in either of two, and each is a whole answer.
        self._answers = [
            (name, headings, question.correctable()[name] == DATE)
            for name, question in task.correctable.items()
            for headings in (
                [[column] for column in question.columns if column in EDITABLE]
                or [[heading for answer, heading in shown if answer == name]]
            )
        ]
        fields = task.question(Fields)
        self._lists = {name for name in fields.correctable() if fields.field(name).get("many")}
        cells = [(name, line.cells.get(name), cell) for row, line in pairs for name, cell in self._cells(row).items()]
        self._date_order = sheet_files.date_order_of((cell, exported) for _, cell, exported in cells)
        sums = {heading for name, heading in shown if fields.correctable().get(name) == MONEY}
        of_sums = [(cell, exported) for heading, cell, exported in cells if heading in sums]
        self._sum_marks = dict.fromkeys(sums, sheet_files.sum_marks_of(of_sums))
        self._decimal_mark = sheet_files.decimal_mark_of(of_sums)

    def edits(self, row: _Row, line: Line) -> Iterator[tuple[str, str]]:
        """Yield the name of each answer that was changed, and the words that it was changed to."""
        if not any(as_typed(line.cells.get(heading)) for heading in self._headings):
            return  # It was exported before it had answers.
        now = self._cells(row)
        versions = [now, *(self._cells(row | row[name]) for name in REPLACED_ANSWERS if row[name])]
        stamped = _STAMP.fullmatch(as_typed(line.cells.get(STAMP)))
        hashes = dict(zip(self._headings, stamped[2].split("-"), strict=False)) if stamped else {}

        def is_as_exported(heading: str) -> bool:
            cell = line.cells[heading]
            for column in ("label", "labels") if heading == "label" else (heading,):
                known = [cells[column] for cells in versions if cell_hash(cells[column]) == hashes.get(column)]
                forms = [without_guard(cell), *([] if as_truth(cell) is None else [as_truth(cell)])]
                is_same = any(cell_hash(form) == hashes.get(column) for form in forms)
                if is_same or any(self._is_unedited(line, heading, value) for value in known or [now[column]]):
                    return True
            return False

        for name, headings, is_day in self._answers:
            edited = [heading for heading in headings if heading in line.cells and not is_as_exported(heading)]
            if edited:
                if not line.is_unicode and sheet_files.may_be_garbled(line.cells[edited[0]], now[edited[0]]):
                    raise NightmillError(f"Its {edited[0]} may be garbled. Save the file as XLSX, or as CSV in UTF-8.")
                cells = (line.cells[heading] if heading in edited else now[heading] for heading in headings)
                first, *rest = (as_typed(cell, self._date_order if is_day else "") for cell in cells)
                if headings[0] in self._sum_marks and first[-4:-3] == self._decimal_mark != "" and first[-3:].isdigit():
                    first += "0"  # Otherwise 1.859 EUR would be read as over a thousand.
                if name not in self._lists:
                    yield name, " ".join([first, *rest]).strip() if first else ""
                elif first and rest and headings[1] in edited:
                    yield name, with_currencies(first, rest[0], as_typed(now[headings[0]]))
                else:
                    # Sums may have come or gone, so the currencies as exported no longer line up with them.
                    yield name, first

    def unclear_sums(self, pairs: Sequence[tuple[_Row, Line]]) -> list[str]:
        """Return one problem for all the sums that count as unedited, though a person may have typed a fraction."""
        unclear = [
            (f"{row['path']} ({line.place})", heading, without_guard(line.cells[heading]))
            for row, line in pairs
            for heading, exported in self._cells(row).items()
            if sheet_files.may_be_a_fraction(line.cells.get(heading), exported, self._sum_marks.get(heading, ()))
        ]
        if not unclear:
            return []
        place, heading, text = unclear[0]
        others = f", like {counted(len(unclear) - 1, 'more sum')}" if len(unclear) > 1 else ""
        return [
            f"{place}: Its {heading} {text} may be a fraction or the exported sum, and counts as unchanged{others}. "
            f"For a fraction, type {text}0. A file that is saved as XLSX leaves no such doubt."
        ]

    def confirmed(self, row: _Row, line: Line, problems: list[str]) -> set[str]:
        """Return the names of the answers that the line confirms. A yes confirms only those that it shows."""
        mark = as_typed(line.cells.get(CONFIRM))
        is_yes = sheet_files.yes_or_no(mark)
        if is_yes is False:
            return set()
        shown = {name: short_name(name) for name, headings, _ in self._answers if headings[0] in line.cells}
        by_word = {word.casefold(): name for name, word in reversed(shown.items())}  # a field may be named `label`
        words = {mark.casefold()} & by_word.keys() or {word.strip().casefold() for word in re.split("[,;]", mark)}
        is_yes = is_yes or (words == {ALL} and ALL not in by_word)
        if not shown or not any(as_typed(line.cells.get(heading)) for heading in (*self._headings, STAMP)):
            reason = "The line shows no answer."
        elif is_yes:
            visible = {
                name
                for name, headings, _ in self._answers
                if name in shown and line.hidden.isdisjoint(headings) and headings[0] in line.cells
            }
            self.unseen.update(shown.keys() - visible)
            return visible
        elif words <= by_word.keys():
            return {by_word[word] for word in words}
        else:
            reason = f"Put x there to confirm all that the row shows, or name the answers: {', '.join(shown.values())}."
        problems.append(f"{row['path']} ({line.place}): {mark[:60]!r} under `{CONFIRM}` confirms nothing. {reason}")
        return set()

    def seen(self, row: _Row, line: Line, names: set[str]) -> Iterator[Sighting]:
        """Yield these answers as the person saw them: as exported, unless the cells hold the present answer."""
        cells, present = self._cells(row), stamped_answers(self._task, stamp(self._task, row))
        line_stamp = as_typed(line.cells.get(STAMP))
        exported = stamped_answers(self._task, line_stamp) if _STAMP.fullmatch(line_stamp) else present
        for name, headings, _ in self._answers:
            if name in names and any(heading in line.cells for heading in headings):
                # The sheet `Answers` has all of a row's labels under `label`.
                columns = {heading: "labels" if heading == "label" else heading for heading in headings}
                is_present = all(self._is_unedited(line, heading, cells[column]) for heading, column in columns.items())
                yield name, (present if is_present else exported)[name]

    def _is_unedited(self, line: Line, heading: str, exported: object) -> bool:
        return is_unedited(line.cells.get(heading), exported, self._date_order, self._sum_marks.get(heading, ()))

    def _cells(self, row: _Row) -> _Row:
        return dict(zip(self._headings, editable_cells(self._task, row), strict=True))
