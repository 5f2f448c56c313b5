"""Results as an Excel workbook: a plain sheet for a person, and one with every column."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from io import BytesIO
from tempfile import gettempdir
from typing import Any, BinaryIO

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from jobs.results.export import CONFIRM, STAMP, Layout, as_cell, stamp
from jobs.results.row import COLUMNS, Column, Place, columns_in
from jobs.store.mail_headers import MAIL_COLUMNS
from jobs.task import Task

ROWS_PER_SHEET = 1_048_575  # Excel's limit, less the heading
_UNDECLARED = Column("A field, or a table's own column", width=16)
_PROSE_WIDTH = 30  # Text wraps in a column that is declared at least this wide.
_CONFIRM_CHOICES = {
    "validate": "list",
    "source": ["x", "label"],
    "show_error": False,
    "input_message": "x confirms every answer of the row. label confirms only its label.",
}
_FIRST_DAY = date(1900, 3, 1)  # Excel has no earlier days, or has them wrong


def write_xlsx(
    rows: Iterable[dict[str, Any]], out: BinaryIO, task: Task, gone: Sequence[str] = (), has_mail: bool = False
) -> None:
    brief = Layout(task, [name for name in columns_in(Place.ANSWERS) if has_mail or name not in MAIL_COLUMNS])
    full = Layout(task, columns_in(Place.SHEET))
    with _workbook(out) as book:
        answers = _Sheets(book, "Answers", [*brief.headings, CONFIRM, STAMP])
        results = _Sheets(book, "Results", [*full.headings, STAMP])
        for row in rows:
            row_stamp = stamp(task, row)
            for_person = row | {"label": row["labels"], "review": row["review"] or _why_unanswered(row)}
            answers.add([*brief.cells(for_person), None, row_stamp])
            results.add([*full.cells(row), row_stamp])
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
    except FileCreateError as error:  # Only XlsxWriter's temporary files can fail.
        raise OSError(error.args[0].errno, error.args[0].strerror, gettempdir()) from None
    out.write(packed.getbuffer())


def _why_unanswered(row: dict[str, Any]) -> str | None:
    return None if row["state"] == "succeeded" else f"{row['state'].capitalize()}. {row['error'] or ''}".strip()


def _style(column: Column) -> dict[str, object]:
    return {"valign": "top", "text_wrap": column.width >= _PROSE_WIDTH, "num_format": column.number_format}


class _Sheets:
    """One table, which goes on in another sheet when one is full."""

    def __init__(self, book: Workbook, title: str, columns: Sequence[str]) -> None:
        self._book, self._title, self._columns = book, title, columns
        self._styles = [book.add_format(_style(COLUMNS.get(name, _UNDECLARED))) for name in columns]
        self._day_style = book.add_format({"valign": "top", "num_format": "yyyy-mm-dd"})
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
                cell = cell if cell >= _FIRST_DAY else cell.isoformat()
                style = self._day_style
            elif not isinstance(cell, datetime):
                cell = as_cell(cell)
            if isinstance(cell, str):  # `write` would make a formula or a link of it
                self._sheet.write_string(self._line, column, _not_markup(cell), style)
            elif cell is not None:
                self._sheet.write(self._line, column, cell, style)

    def _begin_sheet(self) -> None:
        self._count += 1
        self._line = 0
        title = f"{self._title} {self._count}" if self._count > 1 else self._title
        self._sheet = sheet = self._book.add_worksheet(title)
        bold = self._book.add_format({"bold": True})
        for column, name in enumerate(self._columns):
            sheet.set_column(column, column, max(len(name) + 4, COLUMNS.get(name, _UNDECLARED).width))
            sheet.write_string(0, column, _not_markup(name), bold)
            if name == CONFIRM:
                sheet.data_validation(1, column, ROWS_PER_SHEET, column, _CONFIRM_CHOICES)
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, ROWS_PER_SHEET, len(self._columns) - 1)


def _not_markup(text: str) -> str:
    """Add a space to text between `<r>` tags, which XlsxWriter would write unescaped as rich text."""
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text
