"""Reading the small files that options name: lists of labels and of fields."""

import csv
import io
import json
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from jobs.errors import UsageError
from jobs.task.field_lists import Field, field_entries, field_from_entry
from jobs.task.label_lists import check_labels

_MAX_FILE_BYTES = 1_000_000
_FIELDS_FORM = 'Write each as [total], with type = "money" on the line below.'
_TOML_FORM = 'Write each as: lease = "Renting of buildings or land".'
_JSON_FORM = 'Write them as: {"lease": "Renting of buildings or land", "loan": ""}.'
_CSV_FORM = "Give each a row, with its description in the second column."
_NAME_HEADINGS = {"label", "labels", "name", "category", "class", "라벨", "레이블", "분류"}
_DESCRIPTION_HEADINGS = {"description", "descriptions", "definition", "meaning", "설명"}
_COMMENT = re.compile(r"#(?!\d)")
_LIST_MARK = re.compile(r"^(?:[-*•]|\d{1,3}[.)])\s+")
_BEFORE_DESCRIPTION = re.compile(r":(?!\d)|[\t：]| = ")
_LOOKS_LIKE_JSON = re.compile(r'[\[{]\s*["{]')
_LOOKS_LIKE_TOML = re.compile(r"""^\s*[^#:\n]+=\s*["'\[]""", re.MULTILINE)


def text_in(file: Path, option: str, most_bytes: int = _MAX_FILE_BYTES) -> str:
    """Read the file and decode it as a document is decoded. `option` is a placeholder, such as "{labels_file}"."""
    from jobs.intake.content import Unreadable
    from jobs.intake.formats.text import decode
    from jobs.intake.normalize import normalize

    try:
        with file.open("rb") as opened:
            data = opened.read(most_bytes + 1)
    except OSError as error:
        raise UsageError.naming("Cannot read " + option + " {}: {}.", file, error.strerror) from error
    if len(data) > most_bytes:
        raise UsageError.naming("{} is over {:.0f} MB, which is too large for " + option + ".", file, most_bytes / 1e6)
    try:
        return normalize(decode(data))
    except Unreadable as error:
        raise UsageError.naming("{}: {} " + option + " takes a text file.", file, str(error)) from error


def fields_in_file(file: Path) -> list[Field]:
    """Read `[name]` tables or `name = "type"` lines, at the top or under `fields`, or a list of tables with names."""
    try:
        entries: Any = tomllib.loads(text_in(file, "{fields_file}"))
        if entries.keys() in ({"field"}, {"fields"}):
            [inner] = entries.values()
            entries = entries if isinstance(inner, dict) and isinstance(inner.get("type"), str | list) else inner
        fields = list(map(field_from_entry, field_entries(entries)))
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"{file} is not a list of fields: {str(error).rstrip('.')}. {_FIELDS_FORM}") from error
    if not fields:
        raise UsageError(f"{file} has no fields. {_FIELDS_FORM}")
    return fields


def labels_in_file(file: Path) -> dict[str, str]:
    """Read descriptions by label from TOML, JSON, CSV or plain lines."""
    text = text_in(file, "{labels_file}")
    suffix = file.suffix.lower()
    form = _TOML_FORM
    try:
        if suffix in (".csv", ".tsv"):
            form = _CSV_FORM
            pairs = _from_csv(text)
        elif suffix == ".json" or (suffix != ".toml" and _LOOKS_LIKE_JSON.match(text) and text.endswith(("]", "}"))):
            form = _JSON_FORM
            pairs = _from_entries(json.loads(text, object_pairs_hook=without_repeats))
        elif suffix == ".toml" or _LOOKS_LIKE_TOML.search(text):
            pairs = _from_entries(tomllib.loads(text))
        else:
            pairs = _from_lines(text)
    except (ValueError, RecursionError, csv.Error) as error:
        raise UsageError(f"{file} is not a list of labels: {str(error).rstrip('.')}. {form}") from error
    if len(pairs) < 2:
        raise UsageError(f"{file} needs at least two labels, one a line, and has {len(pairs)}.")
    return check_labels(pairs)


def _from_lines(text: str) -> list[tuple[str, str]]:
    lines = (_LIST_MARK.sub("", line.strip()).rstrip(",;") for line in text.splitlines())
    split = (_BEFORE_DESCRIPTION.split(line, 1) for line in lines if line and not _COMMENT.match(line))
    return [(name, "".join(description)) for name, *description in split]


def _from_csv(text: str) -> list[tuple[str, str]]:
    """Parse a spreadsheet's CSV, with or without headings. In much of Europe it has semicolons."""
    lines = re.sub(r"\Asep=.\n", "", text)  # Excel's hint
    parted = ([*csv.reader(io.StringIO(lines), delimiter=mark, skipinitialspace=True)] for mark in "\t;,")
    table = max(parted, key=lambda rows: sum(len(row) > 1 for row in rows))
    rows = [[cell.strip() for cell in row] for row in table if any(map(str.strip, row))]
    if all(len(row) == 1 for row in rows):  # as lines, so that "lease: Renting" has its description
        has_heading = bool(rows) and rows[0][0].casefold() in _NAME_HEADINGS
        return _from_lines("\n".join(" ".join(row[0].split()) for row in rows[has_heading:]))
    if len(rows) == 1:
        return [(name, "") for name in rows[0] if name]
    headings = [cell.casefold() for cell in rows[0]]
    names = next((column for column, heading in enumerate(headings) if heading in _NAME_HEADINGS), 0)
    descriptions = next((column for column, heading in enumerate(headings) if heading in _DESCRIPTION_HEADINGS), None)
    if descriptions is not None or headings[names] in _NAME_HEADINGS:
        rows = rows[1:]
    elif any(any(row[2:]) for row in rows):
        raise ValueError("it has more than two columns, and none is headed `description`")
    column = names + 1 if descriptions is None else descriptions
    return [("".join(row[names : names + 1]), "".join(row[column : column + 1])) for row in rows]


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a JSON object's dict, refusing a repeated key, of which `json` would silently keep the last."""
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"{repeated[0][:80]!r} is there twice")
    return dict(pairs)


def _from_entries(table: Any) -> list[tuple[str, str]]:
    """Parse `name = "…"` or `[name]` with a description, at the top or under `labels`, or a list of either."""
    wrapped = isinstance(table, dict) and len(table) == 1 and table.keys() <= {"label", "labels"}
    entries = next(iter(table.values())) if wrapped else table
    if isinstance(entries, dict):
        entries = [
            {"name": name} | (value if isinstance(value, dict) else {"description": value})
            for name, value in entries.items()
        ]
    if not isinstance(entries, list):
        raise ValueError("it is neither a table nor a list")
    entries = [entry if isinstance(entry, dict) else {"name": entry} for entry in entries]
    entries = [
        {"name" if key == "label" else key: text for key, text in entry.items() if text is not None}
        for entry in entries
    ]
    for entry in entries:
        if entry.keys() - {"description"} != {"name"} or not all(isinstance(text, str) for text in entry.values()):
            raise ValueError(f"{str(entry)[:80]} is not a name with a description")
    return [(entry["name"], entry.get("description", "")) for entry in entries]
