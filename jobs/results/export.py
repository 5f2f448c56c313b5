"""Results and figures as JSON, JSON Lines and CSV."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from typing import Any, TextIO
from zlib import crc32

from jobs.results.row import COLUMNS, Place, columns_in
from jobs.task import KINDS, Task
from jobs.typed import tidy

STAMP, CONFIRM = "stamp", "confirm"
#: Under `confirm`, it says in a word what an `x` means.
ALL = "all"
#: The key under which a row for a workbook may have the address that its path links to.
LINK = "link"
#: The sheets of a workbook that hold no rows of results.
GONE, LISTS = "Gone", "Lists"
#: A stamp hashes these and then the added columns. Users' exports hold stamps, so the order is fixed.
EDITABLE = ("label", "labels", "summary")
_RESERVED_HEADINGS = {*columns_in(Place.SHEET), STAMP, CONFIRM} - {"fields"}

# JSON allows these bare, but a terminal obeys them or a reader of lines breaks at them.
# Half a surrogate pair, which a request's JSON can hold, has no UTF-8.
_UNSAFE = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Layout:
    """The headings and cells of a table of results. The columns that the job adds take the place of `fields`."""

    def __init__(self, task: Task, names: list[str]) -> None:
        self._task = task
        self._before = names[: names.index("fields")]
        self._after = names[names.index("fields") + 1 :]
        self.headings = [*self._before, *added_columns(task), *self._after]

    def cells(self, row: dict[str, Any]) -> list[object]:
        return [*map(row.get, self._before), *added_cells(self._task, row), *map(row.get, self._after)]


def harmless(text: object) -> str:
    """Escape control characters, so that they neither drive a terminal nor reverse a name."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def to_json(value: object, indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent, default=_json_value)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def write_csv(headings: Sequence[str], lines: Iterable[Sequence[object]], out: TextIO) -> None:
    write_csv_lines(chain([headings], lines), out)


def write_csv_lines(lines: Iterable[Sequence[object]], out: TextIO) -> None:
    writer = csv.writer(out)
    on_screen = out.isatty()
    for line in lines:
        cells = [_not_formula(as_cell(cell)) for cell in line]
        writer.writerow([harmless(cell) if on_screen and isinstance(cell, str) else cell for cell in cells])


def sheet_table(rows: Iterable[dict[str, Any]], task: Task) -> tuple[list[str], Iterator[list[object]]]:
    """Return the headings and the lines of a CSV export."""
    layout = Layout(task, columns_in(Place.SHEET))
    return [*layout.headings, STAMP], ([*layout.cells(row), stamp(task, row)] for row in rows)


def flat_rows(rows: Iterable[dict[str, Any]], task: Task) -> list[dict[str, Any]]:
    """Return rows for a DataFrame. It shows only its first columns, so those are the job's answers, as in a CSV."""
    unasked = unasked_columns(task)
    leading = Layout(task, [name for name in columns_in(Place.BESIDE) if name not in unasked and name != "id"])
    clashing = COLUMNS.keys() & added_columns(task)
    keys = [f"field_{name}" if name in clashing else name for name in leading.headings]
    return [dict(zip(keys, leading.cells(row), strict=True)) | row for row in rows]


def unasked_columns(task: Task) -> set[str]:
    """Return the answer columns that tell nothing in this job. `fields` stays, to mark the added columns' place."""
    asked = {name for question in task.questions for name in question.columns}
    if not task.columns()["options"].get("multi_label"):
        asked.discard("labels")
    return {name for kind in KINDS for name in kind.columns} - asked - {"fields"}


def editable_cells(task: Task, row: dict[str, Any]) -> list[object]:
    return [*(as_cell(row[name]) for name in EDITABLE), *added_cells(task, row)]


def stamp(task: Task, row: dict[str, Any]) -> str:
    """Return the row's id and a hash of each answer. It tells which answers a person saw, in a sheet or on a page."""
    return "-".join([f"n{row['id']}", *map(cell_hash, editable_cells(task, row))])


def stamped_answers(task: Task, stamp: str) -> dict[str, list[str]]:
    """Return the hashes that a stamp has for each of the task's answers, by the names in `Task.correctable`."""
    names = ["label", "label", "summary", *(column.answer_name for column in task.sheet_columns)]
    hashes = list(zip(names, stamp.split("-")[1:], strict=False))
    return {name: [digits for cell_name, digits in hashes if cell_name == name] for name in task.correctable}


def cell_hash(cell: object) -> str:
    return f"{crc32(cell_text(cell).encode()) >> 8:06x}"


def cell_text(cell: object) -> str:
    """Return a cell's value as text that is the same however a spreadsheet has stored it."""
    if isinstance(cell, date):
        return (cell.date() if isinstance(cell, datetime) else cell).isoformat()
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return f"{Decimal(str(cell)).normalize():f}"
    return "" if cell is None else tidy(str(cell))


def added_columns(task: Task) -> list[str]:
    """Return the headings that the job's questions add. A field named `state` becomes `field_state`."""
    names: list[str] = []
    for name, _ in task.sheet_columns:
        while name.casefold() in (taken.casefold() for taken in (*_RESERVED_HEADINGS, *names)):
            name = f"field_{name}"
        names.append(name)
    return names


def added_cells(task: Task, row: dict[str, Any]) -> list[object]:
    return [cell for question in task.questions for cell in question.sheet_cells(row)]


def _json_value(value: Any) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):  # as text, which no reader of JSON rounds
        return f"{value:f}"
    return {field.name: getattr(value, field.name) for field in fields(value)}


def as_cell(value: object) -> object:
    if isinstance(value, list):
        return "; ".join(value)
    if isinstance(value, dict):
        return to_json(value)
    return _json_value(value) if isinstance(value, datetime) else value


def _not_formula(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@＝＋－＠")) else cell
