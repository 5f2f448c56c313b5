"""Tables whose rows are documents, for `--rows`. The readers load only in the process that reads a table."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from jobs.intake.content import Unreadable

JSON_LINES = (".jsonl", ".ndjson")
WORKBOOK_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", *JSON_LINES)
NO_TABLE = "{rows} reads CSV, TSV, XLSX, XLS, ODS and JSON Lines files that are not inside an archive or a mail."


@dataclass(frozen=True)
class Columns:
    """The names given to `--rows`, `--id-column` and `--label-column`, as they were typed."""

    texts: tuple[str, ...]
    id: str | None = None
    label: str | None = None  # It must be in the table, and is no part of the text.

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.texts, *(name for name in (self.id, self.label) if name is not None))


@dataclass(frozen=True)
class Row:
    number: int  # as a spreadsheet program shows it, or the line of JSON
    cells: dict[str, Any] = field(default_factory=dict)  # by heading
    chosen: dict[str, Any] = field(default_factory=dict)  # the cells of `Columns.names`, by those names
    sheet: str = ""  # empty for the first sheet that has the columns
    error: str | None = None  # why its text cannot be trusted
    note: str | None = None

    @property
    def place(self) -> str:
        return f"row {self.number} of the sheet {self.sheet!r}" if self.sheet else f"row {self.number}"


def is_table(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        cell = int(cell)  # pandas writes 17.0 in a column that has gaps
    return "" if cell is None else cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)


@contextmanager
def scratch_database(table: str) -> Iterator[sqlite3.Connection]:
    """Open a temporary database, so that memory does not grow with a table. Its nameless file goes with it."""
    try:
        with closing(sqlite3.connect("")) as connection:
            connection.execute("PRAGMA temp_store = FILE")
            connection.execute(f"CREATE TABLE {table}")
            yield connection
    except sqlite3.OperationalError as error:
        raise Unreadable(
            f"A table needs temporary space ({error}). Free some, or set TMPDIR to a folder that has room."
        ) from error
