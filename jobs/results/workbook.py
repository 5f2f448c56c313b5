"""Results as an Excel workbook: a sheet that is fit to hand over, and one with every column."""

import io
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from tempfile import TemporaryFile, gettempdir
from typing import Any, BinaryIO

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.utility import xl_range_abs

from jobs.results.export import (
    ALL,
    CONFIRM,
    GONE,
    LINK,
    LISTS,
    STAMP,
    Layout,
    added_columns,
    as_cell,
    stamp,
    unasked_columns,
)
from jobs.results.row import COLUMNS, Place, columns_in, note_beside_review
from jobs.store.mail_headers import MAIL_COLUMNS
from jobs.task import Task
from jobs.task.field_lists import ID, MONEY, TEXT, YES_NO
from jobs.task.fields import Fields
from jobs.task.label import Label
from jobs.task.question import short_name
from jobs.units import yes_or_no

ROWS_PER_SHEET = 1_048_575  # Excel's limit, less the heading
LINKS_PER_SHEET, _LONGEST_LINK, _LONGEST_LIST = 65_530, 2079, 255  # Excel's limits
_PROSE_WIDTH = 24  # Text wraps in a column that is at least this wide.
_FIRST_DAY = date(1900, 3, 1)  # Excel has no earlier days, or has them wrong
_AS_TEXT = "@"  # so that a 007 that is typed or chosen does not become 7


@dataclass(frozen=True)
class _Look:
    width: int = 16
    number_format: str = ""
    align: str = ""
    is_money: bool = False
    is_faint: bool = False
    choices: Sequence[str] = ()
    takes_others: bool = False  # besides its choices
    hint: str = ""


def write_xlsx(
    rows: Iterable[dict[str, Any]], out: BinaryIO, task: Task, gone: Sequence[str] = (), has_mail: bool = False
) -> None:
    left_out = unasked_columns(task) | set(() if has_mail else MAIL_COLUMNS)
    names = [name for name in columns_in(Place.ANSWERS) if name not in left_out]
    if "summary" in names:  # Before the fields, it would push them off the screen.
        names.remove("summary")
        names.insert(names.index("fields") + 1, "summary")
    brief, full, looks = Layout(task, names), Layout(task, columns_in(Place.SHEET)), _looks(task)
    place = brief.headings.index("review") + 1
    with _workbook(out) as book:
        lists = _Lists()
        headings = [*brief.headings[:place], CONFIRM, *brief.headings[place:], STAMP]
        answers = _Sheets(book, "Answers", headings, looks, lists)
        results = _Sheets(book, "Results", [*full.headings, STAMP], looks, lists)
        for row in rows:
            row_stamp, cells = stamp(task, row), list(map(_in_words, brief.cells(_for_person(row))))
            answers.add([*cells[:place], None, *cells[place:], row_stamp], row.get(LINK))
            results.add([*full.cells(row), row_stamp])
        if gone:
            _Sheets(book, GONE, ["path"], looks, lists).add_all([path] for path in gone)
        lists.write(book)


def write_table(headings: Sequence[str], lines: Iterable[Sequence[object]], out: BinaryIO) -> None:
    with _workbook(out) as book:
        _Sheets(book, "Results", headings, _declared_looks(), _Lists()).add_all(lines)


def _for_person(row: dict[str, Any]) -> dict[str, Any]:
    unanswered = None if row["state"] == "succeeded" else f"{row['state'].capitalize()}. {row['error'] or ''}".strip()
    return row | {"label": row["labels"], "review": row["review"] or unanswered, "note": note_beside_review(row)}


def _in_words(cell: object) -> object:
    return yes_or_no(cell) if isinstance(cell, bool) else cell


def _declared_looks() -> dict[str, _Look]:
    looks = {
        name: _Look(column.width, column.number_format, "left" if column.number_format else "")
        for name, column in COLUMNS.items()
    }
    return looks | {STAMP: _Look(10, is_faint=True)}


def _looks(task: Task) -> dict[str, _Look]:
    """Return how each column of the job is shown, and what it offers to choose from."""
    looks, label, fields = _declared_looks(), task.question(Label), task.question(Fields)
    hint = "For several labels, type them with ; between them." if label.multi_label else ""
    looks["label"] = _Look(looks["label"].width, _AS_TEXT, choices=label.labels, takes_others=bool(hint), hint=hint)
    answers = [short_name(name) for name in task.correctable]
    shown = ", ".join(answers) if len(", ".join(answers)) < 120 else f"all {len(answers)} answers"
    hint = f"{ALL} or x vouches for {shown}, even if a cell is empty. Or name those that you checked."
    looks[CONFIRM] = _Look(10, choices=[*answers, ALL] if len(answers) > 1 else ["x"], takes_others=True, hint=hint)
    for heading, column in zip(added_columns(task), task.sheet_columns, strict=True):
        if column.answer_name not in fields.correctable():
            continue
        field = fields.field(column.answer_name)
        if column.heading != field["name"]:  # a sum's currency
            looks[heading] = _Look(0, align="center")
        elif isinstance(field["type"], list):
            looks[heading] = _Look(number_format=_AS_TEXT, choices=field["type"])
        elif field["type"] == TEXT or field.get("many"):
            looks[heading] = _Look(_PROSE_WIDTH)
        elif field["type"] == YES_NO:
            looks[heading] = _Look(0, choices=("yes", "no"), takes_others=True)
        elif field["type"] == MONEY:
            looks[heading] = _Look(is_money=True)
        else:
            looks[heading] = _Look(14, _AS_TEXT if field["type"] == ID else "", "left")
    return looks


class _Scratch(io.RawIOBase):
    """A temporary file that keeps its first fault for later.

    After a failure XlsxWriter leaves its ZIP open, and that would fail again with a traceback when it is collected.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._place = file, 0
        self.fault: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            if not (self.fault or self._file.closed):
                self._file.seek(self._place)
                self._file.write(data)
        except OSError as error:
            self.fault = error
        self._place += len(data)
        return len(data)

    def seek(self, place: int, whence: int = 0) -> int:
        self._place = place + (self._place if whence else 0)
        return self._place

    def flush(self) -> None:
        """Do nothing, even once it is closed."""


@contextmanager
def _workbook(out: BinaryIO) -> Iterator[Workbook]:
    with TemporaryFile() as file:
        packed = _Scratch(file)
        try:
            with Workbook(packed, {"constant_memory": True, "remove_timezone": True, "use_zip64": True}) as book:
                yield book
        except FileCreateError as error:  # Only XlsxWriter's temporary files can fail.
            packed.fault = error.args[0]
        if packed.fault:
            raise OSError(packed.fault.errno, packed.fault.strerror, gettempdir()) from None
        file.seek(0)
        shutil.copyfileobj(file, out)


class _Lists:
    """A hidden sheet for the lists of choices that cannot stand in a cell's own rule."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, ...], int] = {}

    def source(self, choices: Sequence[str]) -> str | list[str]:
        is_plain = all(choice[0].isalpha() and not {",", ";", '"'} & set(choice) for choice in choices)
        if is_plain and len(",".join(choices).encode("utf-16-le")) <= 2 * _LONGEST_LIST:
            return list(choices)
        row = self._rows.setdefault(tuple(choices), len(self._rows))
        return f"={LISTS}!{xl_range_abs(row, 0, row, len(choices) - 1)}"

    def write(self, book: Workbook) -> None:
        if not self._rows:
            return
        sheet = book.add_worksheet(LISTS)
        sheet.hide()
        for choices, row in self._rows.items():
            for column, choice in enumerate(choices):
                sheet.write_string(row, column, _not_markup(choice))


class _Sheets:
    """One table, which goes on in another sheet when one is full."""

    def __init__(
        self, book: Workbook, title: str, columns: Sequence[str], looks: Mapping[str, _Look], lists: _Lists
    ) -> None:
        self._book, self._title, self._columns, self._lists = book, title, columns, lists
        self._looks = [looks.get(name, _Look()) for name in columns]
        self._styles = [self._style(look) for look in self._looks]
        self._link_style = self._style(self._looks[0], font_color="#0563C1", underline=1)
        self._day_style = self._style(_Look(number_format="yyyy-mm-dd", align="left"))
        self._whole_style, self._cents_style, self._plain_style = (
            self._style(_Look(number_format=form)) for form in ("#,##0", "#,##0.00", "")
        )
        self._count = 0
        self._begin_sheet()

    def _style(self, look: _Look, **more: object) -> Any:
        style = {
            "valign": "top",
            "text_wrap": look.width >= _PROSE_WIDTH,
            "num_format": look.number_format or "General",
        }
        if look.is_faint:  # `fill` keeps a long text from spilling over the empty cells beside it.
            style |= {"font_color": "#999999", "align": "fill"}
        return self._book.add_format(style | ({"align": look.align} if look.align else {}) | more)

    def add_all(self, lines: Iterable[Sequence[object]]) -> None:
        for line in lines:
            self.add(line)

    def add(self, cells: Sequence[object], link: str | None = None) -> None:
        """Add a line. Its first cell leads to the `link`."""
        if self._line == ROWS_PER_SHEET:
            self._begin_sheet()
        self._line += 1
        sheet, line = self._sheet, self._line
        for column, cell in enumerate(cells):
            if cell is None:
                continue
            style = self._styles[column]
            if isinstance(cell, bool):
                sheet.write_boolean(line, column, cell, style)
            elif isinstance(cell, int | float | Decimal):
                sheet.write_number(line, column, cell, self._sum_style(cell) if self._looks[column].is_money else style)
            elif isinstance(cell, datetime):
                sheet.write_datetime(line, column, cell, style)
            elif isinstance(cell, date) and cell >= _FIRST_DAY:
                sheet.write_datetime(line, column, cell, self._day_style)
            else:  # `write` would make a formula or a link of it
                sheet.write_string(line, column, _not_markup(str(as_cell(cell))), style)
        if link and line <= LINKS_PER_SHEET and len(link) <= _LONGEST_LINK:
            # XlsxWriter takes `file:` in small letters for a path on Windows, and would make it a relative one.
            address = link.replace("file:", "FILE:", 1) if link.startswith("file:") else link
            sheet.write_url(line, 0, address, self._link_style, _not_markup(str(cells[0])))

    def _sum_style(self, amount: float | Decimal) -> Any:
        """Return a style that rounds nothing away, as a sheet that is saved as CSV keeps only what it shows."""
        if isinstance(amount, int):
            return self._whole_style
        return self._cents_style if round(amount, 2) == amount else self._plain_style

    def _begin_sheet(self) -> None:
        self._count += 1
        self._line = 0
        title = f"{self._title} {self._count}" if self._count > 1 else self._title
        self._sheet = sheet = self._book.add_worksheet(title)
        heading = {"bold": True, "bg_color": "#E7ECF2", "bottom": 1}
        left, right = (self._book.add_format(heading | more) for more in ({}, {"align": "right", "indent": 2}))
        for column, (name, look) in enumerate(zip(self._columns, self._looks, strict=True)):
            sheet.set_column(column, column, max(len(name) + 4, look.width), self._styles[column])
            sheet.write_string(0, column, _not_markup(name), right if look.is_money else left)
            if look.choices:
                rule = {"validate": "list", "source": self._lists.source(look.choices), "input_message": look.hint}
                sheet.data_validation(1, column, ROWS_PER_SHEET, column, rule | {"show_error": not look.takes_others})
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, ROWS_PER_SHEET, len(self._columns) - 1)


def _not_markup(text: str) -> str:
    """Add a space to text between `<r>` tags, which XlsxWriter would write unescaped as rich text."""
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text
