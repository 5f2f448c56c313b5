"""JSON Lines: an object on each line, whose keys are the columns."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from jobs.intake.content import Unreadable
from jobs.intake.tables import Columns, Row
from jobs.intake.tables.header import MissingColumn, find_column, heading_of

_MOST_KEYS_KEPT = 1000
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def rows(text: Iterable[str], columns: Columns) -> Iterator[Row]:
    """A line may lack a key, but some line must have it."""
    missing, is_empty = list(columns.names), True
    seen: dict[str, None] = {}
    for number, line in enumerate(text, 1):
        if not (line := line.replace("\0", "").strip().lstrip("\ufeff")):
            continue
        is_empty = False
        if (cells := _object_in(line)) is None:
            yield Row(number, error="Its line is not a JSON object. Mend the line, or export the file again.")
        elif cells:
            chosen = {name: cells[key] for name, key in _keys_for(columns, tuple(cells)).items()}
            if (missing := [name for name in missing if name not in chosen]) and len(seen) < _MOST_KEYS_KEPT:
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
    return number if math.isfinite(number := float(written)) else written


# Python writes NaN for an empty cell. It is no JSON, and PostgreSQL would refuse it.
_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=lambda _: None, strict=False)
