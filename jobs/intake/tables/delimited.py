"""CSV, with whichever separator."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TextIO

from jobs.intake.content import Unreadable
from jobs.intake.limits import MAX_TEXT_CHARACTERS
from jobs.intake.tables import Columns, Row
from jobs.intake.tables.header import HEAD_ROWS, Line, filled, find_header, rows_below_header

# The first stands for none: in a table of one column, a comma is part of the text.
_SEPARATORS = "\x1f,;\t|"
_HEAD_CHARACTERS = 200_000


def rows(text: TextIO, columns: Columns) -> Iterator[Row]:
    csv.field_size_limit(MAX_TEXT_CHARACTERS)
    separator = _separator(text.read(_HEAD_CHARACTERS), columns)
    text.seek(0)
    return rows_below_header(_lines(text, separator, strict=True), columns, is_delimited=True)


def _separator(start: str, columns: Columns) -> str:
    """The one that gives a header with the columns. The rows below would mislead, as prose is full of commas."""

    def misfit(separator: str) -> tuple[int, int]:
        head = list(islice(filled(_lines(io.StringIO(start, newline=""), separator, strict=False)), HEAD_ROWS))
        header = find_header(head, columns) if head else None
        return (len(header.missing), -header.width) if header else (0, 0)

    return min(_SEPARATORS, key=misfit)


def _lines(text: Iterable[str], separator: str, strict: bool) -> Iterator[Line]:
    """Unless it is strict, a quote that is never closed swallows the rows after it."""
    without_nul = (line.replace("\0", "") for line in text)
    reader, number = csv.reader(without_nul, delimiter=separator, skipinitialspace=True, strict=strict), 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise Unreadable(
            f"In row {number + 1}, a cell starts with a quote and does not end with one. "
            'Put quotes around the whole cell, and write each quote inside it as "".'
        ) from error
