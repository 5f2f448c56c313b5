"""Results as an Excel workbook: a sheet with every column, and a plain one for a person."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from io import BytesIO
from tempfile import gettempdir
from typing import Any, BinaryIO

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from jobs.results.export import CONFIRM, STAMP, added_cells, added_columns, as_cell, sheet_cells, sheet_columns, stamp
from jobs.results.row import COLUMNS
from jobs.task import Task

ROWS_PER_SHEET = 1_048_575  # Excel's limit, less the heading
_WIDTHS = {
    "path": 40,
    "label": 20,
    "summary": 90,
    "reply": 90,
    "error": 40,
    "labels": 24,
    "review": 30,
    "note": 30,
    "finished_at": 20,
}
_ADDED_WIDTH = 16
_WRAPPED: dict[str, object] = {"text_wrap": True}
_BY_COLUMN: dict[str, dict[str, object]] = dict.fromkeys(("summary", "reply", "error", "review", "note"), _WRAPPED)
_BY_COLUMN |= {"confidence": {"num_format": "0%"}, "read_share": {"num_format": "0%"}}
_BY_COLUMN["finished_at"] = {"num_format": 'yyyy-mm-dd hh:mm "UTC"'}
_CONFIRM_CHOICES = {
    "validate": "list",
    "source": ["x", "label"],
    "show_error": False,
    "input_message": "x confirms every answer of the row. label confirms only its label.",
}
_FIRST_DAY = date(1900, 3, 1)  # Excel has no earlier days, or has them wrong


def write_xlsx(
    rows: Iterable[dict[str, Any]], out: BinaryIO, task: Task | None = None, gone: Sequence[str] = ()
) -> None:
    added = added_columns(task := task or Task())
    with _workbook(out) as book:
        full = _Sheets(book, "Results", sheet_columns(task))
        plain = _Sheets(book, "Answers", ["path", "label", "summary", *added, "review", CONFIRM, STAMP])
        for row in rows:
            cells, review = added_cells(task, row), row["review"] or _why_unanswered(row)
            full.add(sheet_cells(task, row))
            plain.add([row["path"], row["labels"], row["summary"], *cells, review, None, stamp(task, row)])
        if gone:
            _Sheets(book, "Gone", ["path"]).add_all([path] for path in gone)


def write_table(headings: Sequence[str], lines: Iterable[Sequence[object]], out: BinaryIO) -> None:
    with _workbook(out) as book:
        _Sheets(book, "Results", headings).add_all(lines)


@contextmanager
def _workbook(out: BinaryIO) -> Iterator[Workbook]:
    # Not straight into the file: after a failed write, XlsxWriter leaves its ZIP open, to fail again with a traceback.
    packed = BytesIO()
    try:
        with Workbook(packed, {"constant_memory": True, "remove_timezone": True, "use_zip64": True}) as book:
            yield book
    except FileCreateError as error:  # its temporary files
        raise OSError(error.args[0].errno, error.args[0].strerror, gettempdir()) from None
    out.write(packed.getbuffer())


def _why_unanswered(row: dict[str, Any]) -> str | None:
    return None if row["state"] == "succeeded" else f"{row['state'].capitalize()}. {row['error'] or ''}".strip()


class _Sheets:
    """One table, which goes on in another sheet when one is full."""

    def __init__(self, book: Workbook, title: str, columns: Sequence[str]) -> None:
        self._book, self._title, self._columns = book, title, columns
        top = {"valign": "top"}
        self._styles = [book.add_format(top | _BY_COLUMN.get(name, {})) for name in columns]
        self._day = book.add_format(top | {"num_format": "yyyy-mm-dd"})
        self._count = 0
        self._begin_sheet()

    def add_all(self, lines: Iterable[Sequence[object]]) -> None:
        for line in lines:
            self.add(line)

    def add(self, cells: Sequence[object]) -> None:
        if self._line == ROWS_PER_SHEET:
            self._begin_sheet()
        self._line += 1
        for column, (cell, style) in enumerate(zip(cells, self._styles, strict=True)):
            if type(cell) is date:
                cell, style = cell if cell >= _FIRST_DAY else cell.isoformat(), self._day
            elif not isinstance(cell, datetime):
                cell = as_cell(cell)
            if isinstance(cell, str):  # `write` would make a formula or a link of it
                self._sheet.write_string(self._line, column, _not_markup(cell), style)
            elif cell is not None:
                self._sheet.write(self._line, column, cell, style)

    def _begin_sheet(self) -> None:
        self._count, self._line = self._count + 1, 0
        self._sheet = sheet = self._book.add_worksheet(
            f"{self._title} {self._count}" if self._count > 1 else self._title
        )
        bold = self._book.add_format({"bold": True})
        for column, name in enumerate(self._columns):
            sheet.set_column(
                column, column, _WIDTHS.get(name, max(len(name) + 4, _ADDED_WIDTH * (name not in COLUMNS)))
            )
            sheet.write_string(0, column, _not_markup(name), bold)
            if name == CONFIRM:
                sheet.data_validation(1, column, ROWS_PER_SHEET, column, _CONFIRM_CHOICES)
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, ROWS_PER_SHEET, len(self._columns) - 1)


def _not_markup(text: str) -> str:
    """XlsxWriter takes a string between these tags for its own rich text, and writes it unescaped."""
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text
