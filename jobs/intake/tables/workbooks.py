"""Reads the rows of every sheet of a workbook that has the wanted columns."""

import io
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

import msoffcrypto
import xlrd

from jobs.intake.content import LOCKED, UnpackBudget, Unreadable
from jobs.intake.formats.office.opening import decrypted
from jobs.intake.formats.office.package import Package, attribute
from jobs.intake.tables import Columns, Row, xlsx
from jobs.intake.tables.header import Doubted, Line, MissingColumn, rows_below_header

_DIGITS = 15  # a spreadsheet shows no more

_HiddenRows = dict[str, set[int]]  # row numbers, by sheet


def rows(stream: BinaryIO, columns: Columns, notes: list[str]) -> Iterator[Row]:
    """Yield the rows of all sheets, and add to `notes` a sentence for each sheet that is left out."""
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
    if _is_encrypted(stream):
        stream.seek(0)
        stream = io.BytesIO(decrypted(stream.read()))
    stream.seek(0)
    if stream.read(2) != b"PK":
        return _calamine_sheets(stream, _hidden_xls_rows(stream))
    package = Package(stream)
    UnpackBudget().unpack(sum(package.sizes.values()))
    book = package.main_part("xl/workbook.xml")
    if book in package.sizes and book.endswith(".xml"):
        return xlsx.sheets(package, book)
    return _calamine_sheets(stream, _hidden_ods_rows(package) if "content.xml" in package.sizes else {})


def _is_encrypted(stream: BinaryIO) -> bool:
    with suppress(Exception):  # The readers report a damaged file.
        return stream.read(2) != b"PK" and bool(msoffcrypto.OfficeFile(stream).is_encrypted())
    return False


def _calamine_sheets(stream: BinaryIO, hidden: _HiddenRows) -> Iterator[xlsx.Sheet]:
    """Yield the sheets of an XLS or an ODS. calamine does not tell which rows are hidden."""
    from python_calamine import CalamineWorkbook, PasswordError, SheetVisibleEnum

    stream.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(stream)
    except PasswordError as error:
        raise Unreadable(LOCKED) from error
    for sheet in book.sheets_metadata:
        if sheet.visible != SheetVisibleEnum.Visible:
            yield sheet.name, None
            continue
        cells = book.get_sheet_by_name(sheet.name)
        if cells.height:
            yield sheet.name, _marked(cells.iter_rows(), hidden.get(sheet.name, set()))


def _marked(grid: Iterable[Sequence[object]], hidden: set[int]) -> Iterator[Line]:
    for number, cells in enumerate(grid, 1):
        yield number, [Doubted(cell) if number in hidden and isinstance(cell, str) else cell for cell in cells]


def _hidden_xls_rows(stream: BinaryIO) -> _HiddenRows:
    stream.seek(0)
    hidden = {}
    with suppress(Exception):  # calamine reads some files that xlrd does not, and reports the others
        book = xlrd.open_workbook(file_contents=stream.read(), formatting_info=True, on_demand=True)
        for sheet in book:
            hidden[sheet.name] = {index + 1 for index, row in sheet.rowinfo_map.items() if row.hidden}
            book.unload_sheet(sheet.name)
    return hidden


def _hidden_ods_rows(package: Package) -> _HiddenRows:
    hidden, rows_seen = defaultdict[str, set[int]](set), defaultdict[str, int](int)
    with suppress(SyntaxError):  # the XML is encrypted or damaged, which calamine reports
        for row in xlsx.elements(package, "content.xml", "table-row"):
            sheet = attribute(next(row.iterancestors("{*}table"), None), "name")
            first = rows_seen[sheet] + 1
            rows_seen[sheet] += int(attribute(row, "number-rows-repeated", "1"))
            if attribute(row, "visibility", "visible") != "visible" and "".join(row.itertext()):
                hidden[sheet].update(range(first, rows_seen[sheet] + 1))
    return hidden


def _plain(cell: object) -> object:
    """Return the cell as a value that JSON can hold. The id 17 does not become 17.0."""
    if isinstance(cell, float) and math.isfinite(cell):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else float(f"{cell:.{_DIGITS}g}")
    return cell if cell is None or isinstance(cell, str | int) else str(cell)
