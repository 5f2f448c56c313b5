"""Reading the file of right answers that `eval --references` takes."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from jobs.errors import UsageError
from jobs.intake.option_files import text_in
from jobs.typed import tidy

_MAX_REFERENCES_BYTES = 50_000_000
_FORM = 'Give JSON such as {"a.pdf": {"total": 12.5}}, or CSV with a column named path and one for each field.'

References = dict[str, dict[str, Any]]  # by path, then by `label` or a field's name in small letters


def read_references(file: Path) -> References:
    text = text_in(file, "{references}", _MAX_REFERENCES_BYTES)
    try:
        by_path = json.loads(text) if text.startswith(("{", "[")) else _from_table(text)
    except (ValueError, RecursionError, csv.Error) as error:
        raise UsageError(f"Cannot read {file}: {str(error).rstrip('.')}. {_FORM}") from error
    if not (by_path and isinstance(by_path, dict) and all(isinstance(values, dict) for values in by_path.values())):
        raise UsageError(f"{file} has no values by path. {_FORM}")
    return {
        tidy(path).replace("\\", "/").removeprefix("./"): {
            tidy(name).casefold(): value for name, value in values.items()
        }
        for path, values in by_path.items()
    }


def _from_table(text: str) -> References:
    separator = max(",;\t", key=text.partition("\n")[0].count)
    header, *lines = [*csv.reader(io.StringIO(text), delimiter=separator)] or [[]]
    names = [tidy(name).casefold() for name in header]
    if "path" not in names:
        raise ValueError("it has no column named path")
    # A line's empty cells at its end are trimmed with its spaces, if they are tabs.
    rows = (dict.fromkeys(names, "") | dict(zip(names, line, strict=False)) for line in lines if any(line))
    return {row["path"]: row for row in rows}
