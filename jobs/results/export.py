"""Results and figures as JSON, JSON Lines and CSV."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from typing import Any, TextIO
from zlib import crc32

from jobs.results.row import COLUMNS
from jobs.task import Task
from jobs.typed import tidy

STAMP, CONFIRM = "stamp", "confirm"
EDITABLE = ("label", "labels", "summary")  # and the added columns

# JSON allows these bare, but a terminal obeys them or a reader of lines breaks at them.
_UNSAFE = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: object) -> str:
    """With control characters spelled out, so that they neither drive a terminal nor turn a name round."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(text))


def to_json(value: object, indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent, default=_plain)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def write_jsonl(rows: Iterable[dict[str, Any]], out: TextIO) -> None:
    out.writelines(to_json(row) + "\n" for row in rows)


def write_csv(rows: Iterable[dict[str, Any]], out: TextIO, task: Task | None = None) -> None:
    task = task or Task()
    write_lines(sheet_columns(task), (sheet_cells(task, row) for row in rows), out)


def write_lines(headings: Sequence[str], lines: Iterable[Sequence[object]], out: TextIO) -> None:
    """As CSV."""
    writer, on_screen = csv.writer(out), out.isatty()
    for line in chain([headings], lines):
        cells = [_not_formula(as_cell(cell)) for cell in line]
        writer.writerow([harmless(cell) if on_screen and isinstance(cell, str) else cell for cell in cells])


def sheet_columns(task: Task) -> list[str]:
    return [*COLUMNS, STAMP, *added_columns(task)]


def sheet_cells(task: Task, row: dict[str, Any]) -> list[object]:
    return [*(row[name] for name in COLUMNS), stamp(task, row), *added_cells(task, row)]


def editable_cells(task: Task, row: dict[str, Any]) -> list[object]:
    return [*(as_cell(row[name]) for name in EDITABLE), *added_cells(task, row)]


def stamp(task: Task, row: dict[str, Any]) -> str:
    """Return the row's id and a hash of each answer. It tells which answers a person saw, in a sheet or on a page."""
    return "-".join([f"n{row['id']}", *map(cell_hash, editable_cells(task, row))])


def stamped_answers(task: Task, stamp: str) -> dict[str, list[str]]:
    """Return the hashes that a stamp has for each of the task's answers, by the names in `Question.correctable`."""
    names = ["label", "label", "summary", *(name for question in task.questions for name in question.sheet_names())]
    hashes = list(zip(names, stamp.split("-")[1:], strict=False))
    asked = (name for question in task.questions for name in question.correctable())
    return {name: [digits for cell_name, digits in hashes if cell_name == name] for name in asked}


def cell_hash(cell: object) -> str:
    return f"{crc32(cell_text(cell).encode()) >> 8:06x}"


def cell_text(cell: object) -> str:
    """The same however a spreadsheet has stored it."""
    if isinstance(cell, date):
        return (cell.date() if isinstance(cell, datetime) else cell).isoformat()
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return f"{Decimal(str(cell)).normalize():f}"
    return "" if cell is None else tidy(str(cell))


def added_columns(task: Task) -> list[str]:
    """The last headings. A field named `state` must not stand in for the row's own."""
    names: list[str] = []
    for name in (name for question in task.questions for name in question.sheet_columns()):
        while name.casefold() in (taken.casefold() for taken in (*COLUMNS, STAMP, CONFIRM, *names)):
            name = f"field_{name}"
        names.append(name)
    return names


def added_cells(task: Task, row: dict[str, Any]) -> list[object]:
    return [cell for question in task.questions for cell in question.sheet_cells(row)]


def _plain(value: Any) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if isinstance(value, date):
        return value.isoformat()
    return {one.name: getattr(value, one.name) for one in fields(value)}


def as_cell(value: object) -> object:
    if isinstance(value, list):
        return "; ".join(value)
    if isinstance(value, dict):
        return to_json(value)
    return _plain(value) if isinstance(value, datetime) else value


def _not_formula(cell: object) -> object:
    """A spreadsheet would run it."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@＝＋－＠")) else cell
