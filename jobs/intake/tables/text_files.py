"""Reads the rows of tables that are text: CSV with any separator, and JSON Lines."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, TextIO

from jobs.intake.content import MAX_TEXT_CHARACTERS, Unreadable
from jobs.intake.tables import Columns, Row
from jobs.intake.tables.header import (
    HEAD_ROWS,
    Line,
    MissingColumn,
    filled,
    find_column,
    find_header,
    heading_of,
    rows_below_header,
)

# The first stands for none: in a table of one column, a comma is part of the text.
_SEPARATORS = "\x1f,;\t|"
_HEAD_CHARACTERS = 200_000
_MOST_KEYS_KEPT = 1000
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def csv_rows(text: TextIO, columns: Columns) -> Iterator[Row]:
    csv.field_size_limit(MAX_TEXT_CHARACTERS)
    return rows_below_header(_lines(text, find_separator(text, columns), strict=True), columns, is_delimited=True)


def find_separator(text: TextIO, columns: Columns) -> str:
    """Return the separator that gives a header with the columns. The rows would mislead, as prose is full of commas."""
    start = text.read(_HEAD_CHARACTERS)
    text.seek(0)

    def misfit(separator: str) -> tuple[int, int]:
        head = list(islice(filled(_lines(io.StringIO(start, newline=""), separator, strict=False)), HEAD_ROWS))
        header = find_header(head, columns) if head else None
        return (len(header.missing), -header.width) if header else (0, 0)

    return min(_SEPARATORS, key=misfit)


def _lines(text: Iterable[str], separator: str, strict: bool) -> Iterator[Line]:
    """Yield the numbered rows. Unless `strict`, a quote that is never closed swallows the rows after it."""
    without_nul = (line.replace("\0", "") for line in text)
    reader = csv.reader(without_nul, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise Unreadable(
            f"In row {number + 1}, a cell starts with a quote and does not end with one. "
            'Put quotes around the whole cell, and write each quote inside it as "".'
        ) from error


def json_rows(text: Iterable[str], columns: Columns) -> Iterator[Row]:
    """Yield a row for each line. A line may lack a wanted key, but some line must have it."""
    missing, is_empty = list(columns.names), True
    seen: dict[str, None] = {}
    for number, raw in enumerate(text, 1):
        line = raw.replace("\0", "").strip().lstrip("\ufeff")
        if not line:
            continue
        is_empty = False
        cells = _object_in(line)
        if cells is None:
            yield Row(number, error="Its line is not a JSON object. Mend the line, or export the file again.")
        elif cells:
            chosen = {name: cells[key] for name, key in _keys_for(columns, tuple(cells)).items()}
            missing = [name for name in missing if name not in chosen]
            if missing and len(seen) < _MOST_KEYS_KEPT:
                seen |= dict.fromkeys(cells)
            yield Row(number, cells, chosen)
    if missing and seen:
        raise MissingColumn(missing[0], list(seen))
    if missing and not is_empty:
        raise Unreadable("No line of it is a JSON object with keys. JSON Lines has one whole object on each line.")


def _object_in(line: str) -> dict[str, Any] | None:
    try:
        value = _DECODER.decode(line)
        if _ESCAPED_SURROGATE.search(line):  # half an emoji cannot be written as UTF-8
            value = _DECODER.decode(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


@lru_cache(maxsize=64)
def _keys_for(columns: Columns, keys: tuple[str, ...]) -> dict[str, str]:
    headings = list(map(heading_of, keys))
    return {name: keys[place] for name in columns.names if (place := find_column(name, headings)) is not None}


def _finite(written: str) -> float | str:
    return float(written) if math.isfinite(float(written)) else written


# Python writes NaN for an empty cell. It is no JSON, and PostgreSQL would refuse it.
_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=lambda _: None, strict=False)
