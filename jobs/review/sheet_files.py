"""Reading our own export back, as a spreadsheet program has saved it."""

import csv
import io
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from jobs.errors import UsageError
from jobs.intake.content import Unreadable
from jobs.intake.formats.text import decode
from jobs.intake.tables import WORKBOOK_STARTS
from jobs.typed import tidy

MAX_FILE_BYTES = 500_000_000
_HEAD_CHARACTERS = 20_000


@dataclass(frozen=True)
class Line:
    place: str
    cells: dict[str, Any]  # by heading, in lower case
    is_unicode: bool


def read_lines(file: Path) -> list[Line]:
    """Of every sheet that has a column `path`."""
    if file.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(f"{file} is over {MAX_FILE_BYTES // 10**6} MB. Export only the rows to review.")
    data = file.read_bytes()
    try:
        sheets = _sheets(data) if data.startswith(WORKBOOK_STARTS) else [("", _delimited(decode(data)))]
        lines = [line for name, rows in sheets for line in _below_heading(name, rows, _is_unicode(data))]
    except (CalamineError, Unreadable, csv.Error) as error:
        raise UsageError(f"Cannot read {file}: {str(error).rstrip('.')}. --from takes XLSX or CSV.") from error
    if not lines:
        raise UsageError(f"{file} has no rows under a heading `path`. --from takes what `results --output` wrote.")
    return lines


def _is_unicode(data: bytes) -> bool:
    return (
        data.startswith((*WORKBOOK_STARTS, BOM_UTF16_LE, BOM_UTF16_BE))
        or data.decode(errors="replace").encode() == data
    )


def _sheets(data: bytes) -> Iterator[tuple[str, Iterable[Sequence[Any]]]]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for name in (name for name in book.sheet_names if name != "Gone"):
        sheet = book.get_sheet_by_name(name)
        yield name, sheet.iter_rows() if sheet.height else ()


def _delimited(text: str) -> Iterable[Sequence[str]]:
    def headed_width(separator: str) -> int:
        head = csv.reader(io.StringIO(text[:_HEAD_CHARACTERS], newline=""), delimiter=separator)
        return next((len(row) for row in head if "path" in map(_heading, row)), 0)

    csv.field_size_limit(MAX_FILE_BYTES)
    return csv.reader(io.StringIO(text, newline=""), delimiter=max(",;\t", key=headed_width))


def _below_heading(sheet: str, rows: Iterable[Sequence[Any]], is_unicode: bool) -> Iterator[Line]:
    headings: list[str] = []
    for number, row in enumerate(rows, 1):
        if not headings:
            headings = names if "path" in (names := list(map(_heading, row))) else []
        elif any(str(cell).strip() for cell in row):
            yield Line(f"{sheet} row {number}".strip(), dict(zip(headings, row, strict=False)), is_unicode)


def _heading(cell: object) -> str:
    return tidy(str(cell)).casefold().removeprefix("'")
