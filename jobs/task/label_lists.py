"""Labels as users give them: typed with commas, or in a file with a description for each."""

import csv
import io
import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jobs.errors import UsageError
from jobs.task.option_files import text_in
from jobs.typed import check_text, tidy

MAX_LABELS = 200
MAX_LABEL_CHARACTERS = 100
MAX_DESCRIPTION_CHARACTERS = 500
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


def typed_labels(typed: str) -> dict[str, str]:
    names = [name for name in re.split(r"[,，、\n]", typed) if name.strip()]
    if len(names) < 2:
        raise UsageError(f"--labels needs at least two labels with commas between them, not {typed!r}.")
    return checked((name, "") for name in names)


def labels_from_values(given: Iterable[str] | Mapping[str, str | None]) -> dict[str, str]:
    """From a program: names, which may hold commas, or descriptions by name."""
    pairs = [(name, (given[name] or "") if isinstance(given, Mapping) else "") for name in given]
    if len(pairs) < 2:
        raise UsageError(f"--labels needs at least two labels, and has {len(pairs)}.")
    return checked(pairs)


def labels_in_file(file: Path) -> dict[str, str]:
    """Descriptions by label."""
    text = text_in(file, "--labels-file")
    form = _TOML_FORM
    try:
        if (suffix := file.suffix.lower()) in (".csv", ".tsv"):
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
    return checked(pairs)


def _from_lines(text: str) -> list[tuple[str, str]]:
    lines = (_LIST_MARK.sub("", line.strip()).rstrip(",;") for line in text.splitlines())
    split = (_BEFORE_DESCRIPTION.split(line, 1) for line in lines if line and not _COMMENT.match(line))
    return [(name, "".join(description)) for name, *description in split]


def _from_csv(text: str) -> list[tuple[str, str]]:
    """As a spreadsheet saves it, with or without headings. In much of Europe that is with semicolons."""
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
    """JSON would keep the last, and say nothing."""
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"{repeated[0][:80]!r} is there twice")
    return dict(pairs)


def _from_entries(table: Any) -> list[tuple[str, str]]:
    """`name = "…"` or `[name]` with a description, at the top or under `labels`; or a list of either kind."""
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
        {"name" if key == "label" else key: text for key, text in e.items() if text is not None} for e in entries
    ]
    for entry in entries:
        if entry.keys() - {"description"} != {"name"} or not all(isinstance(text, str) for text in entry.values()):
            raise ValueError(f"{str(entry)[:80]} is not a name with a description")
    return [(entry["name"], entry.get("description", "")) for entry in entries]


def checked(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    tidied = [(tidy(label), tidy(description)) for label, description in pairs]
    if len(tidied) > MAX_LABELS:
        raise UsageError(f"A job takes at most {MAX_LABELS} labels, not {len(tidied)}.")
    seen: set[str] = set()
    for label, description in tidied:
        if not label:
            raise UsageError(
                f"The description {description[:30]!r} has no label." if description else "A label is empty."
            )
        check_text(label, "The label", MAX_LABEL_CHARACTERS)
        check_text(description, "The description", MAX_DESCRIPTION_CHARACTERS)
        if label.casefold() in seen:
            raise UsageError(f"The label {label!r} is a duplicate. Labels must differ by more than case.")
        seen.add(label.casefold())
    return dict(tidied)
