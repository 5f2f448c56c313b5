"""The rows of every sheet that has the columns."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from jobs.intake.content import LOCKED, UnpackBudget, Unreadable
from jobs.intake.formats.office.package import Package
from jobs.intake.tables import Columns, Row, xlsx
from jobs.intake.tables.header import MissingColumn, rows_below_header

_DIGITS = 15  # that a spreadsheet shows


def rows(stream: BinaryIO, columns: Columns, notes: list[str]) -> Iterator[Row]:
    """Adds to `notes` the sheets that it leaves out."""
    first: str | None = None
    lacking: list[tuple[str, MissingColumn]] = []
    for name, lines in _sheets(stream):
        if lines is None:
            notes.append(f"The sheet {name!r} is hidden, and was not read.")
            continue
        try:
            for row in rows_below_header(((number, list(map(_plain, cells))) for number, cells in lines), columns):
                first = name if first is None else first
                yield row if name == first else replace(row, sheet=name)
        except MissingColumn as error:
            lacking.append((name, error))
    left_out = [f"The sheet {name!r} was not read. {error}" for name, error in lacking]
    if first is None and lacking:
        raise lacking[0][1] if len(lacking) == 1 and not notes else Unreadable(" ".join([*left_out, *notes]))
    notes += left_out


def _sheets(stream: BinaryIO) -> Iterator[xlsx.Sheet]:
    if stream.read(2) == b"PK":
        package = Package(stream)
        UnpackBudget().unpack(sum(package.sizes.values()))
        if (book := package.main_part("xl/workbook.xml")) in package.sizes and book.endswith(".xml"):
            return xlsx.sheets(package, book)
    stream.seek(0)
    return _whole_sheets(stream)


def _whole_sheets(stream: BinaryIO) -> Iterator[xlsx.Sheet]:
    """XLS and ODS."""
    from python_calamine import CalamineWorkbook, PasswordError, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(stream)
    except PasswordError as error:
        raise Unreadable(LOCKED) from error
    for sheet in book.sheets_metadata:
        if sheet.visible != SheetVisibleEnum.Visible:
            yield sheet.name, None
        elif (cells := book.get_sheet_by_name(sheet.name)).height:
            yield sheet.name, enumerate(cells.iter_rows(), 1)


def _plain(cell: object) -> object:
    """As JSON can hold it. The id 17 is not 17.0."""
    if isinstance(cell, float) and math.isfinite(cell):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else float(f"{cell:.{_DIGITS}g}")
    return cell if cell is None or isinstance(cell, str | int) else str(cell)
