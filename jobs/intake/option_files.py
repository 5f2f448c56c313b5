"""Reading the small files that options name: lists of labels and of fields."""

import csv
import json
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from jobs.errors import UsageError
from jobs.intake.option_tables import Rows, csv_rows, field_rows, label_rows, workbook_rows
from jobs.task.field_lists import Field, field_entries, field_from_entry
from jobs.task.label_lists import check_labels

_MAX_FILE_BYTES = 1_000_000
_FIELDS_FORM = 'Write each as [total], with type = "money" on the line below.'
_TOML_FORM = 'Write each as: lease = "Renting of buildings or land".'
_JSON_FORM = 'Write them as: {"lease": "Renting of buildings or land", "loan": ""}.'
_CSV_FORM = "Give each a row, with its description in the second column."
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
_FIELDS_TABLE_FORM = "Give each a row, under the headings name, type and description."
_FIELDS_FORMS = {
    ".json": 'Write them as: {"total": {"type": "money"}}.',
    **dict.fromkeys((".yaml", ".yml"), "Write each as: total: {type: money}."),
    **dict.fromkeys(_TABLE_SUFFIXES, _FIELDS_TABLE_FORM),
}
_COMMENT = re.compile(r"#(?!\d)")
_LIST_MARK = re.compile(r"^(?:[-*•]|\d{1,3}[.)])\s+")
_BEFORE_DESCRIPTION = re.compile(r":(?!\d)|[\t：]| = ")
_LOOKS_LIKE_JSON = re.compile(r'[\[{]\s*["{]')
_LOOKS_LIKE_TOML = re.compile(r"""^\s*[^#:\n]+=\s*["'\[]""", re.MULTILINE)


def _bytes_in(file: Path, option: str, most_bytes: int = _MAX_FILE_BYTES) -> bytes:
    try:
        with file.open("rb") as opened:
            data = opened.read(most_bytes + 1)
    except OSError as error:
        raise UsageError.naming("Cannot read " + option + " {}: {}.", file, error.strerror) from error
    if len(data) > most_bytes:
        raise UsageError.naming("{} is over {:.0f} MB, which is too large for " + option + ".", file, most_bytes / 1e6)
    return data


def text_in(file: Path, option: str, most_bytes: int = _MAX_FILE_BYTES) -> str:
    """Read the file and decode it as a document is decoded. `option` is a placeholder, such as "{labels_file}"."""
    from jobs.intake.content import Unreadable
    from jobs.intake.formats.text import decode
    from jobs.intake.normalize import normalize

    data = _bytes_in(file, option, most_bytes)
    try:
        return normalize(decode(data))
    except Unreadable as error:
        raise UsageError.naming("{}: {} " + option + " takes a text file.", file, str(error)) from error


def _table_in(file: Path, option: str) -> Rows:
    is_text = file.suffix.lower() in (".csv", ".tsv")
    return csv_rows(text_in(file, option)) if is_text else workbook_rows(_bytes_in(file, option))


def fields_in_file(file: Path) -> list[Field]:
    """Read fields by name, at the top or under `fields`, or a list of fields with names, or a table's rows."""
    form = _FIELDS_FORMS.get(file.suffix.lower(), _FIELDS_FORM)
    try:
        entries = _parsed_fields(file)
        if isinstance(entries, dict) and entries.keys() in ({"field"}, {"fields"}):
            [inner] = entries.values()
            entries = entries if isinstance(inner, dict) and isinstance(inner.get("type"), str | list) else inner
        fields = list(map(field_from_entry, field_entries(entries)))
    except (ValueError, TypeError, RecursionError, csv.Error) as error:
        raise UsageError(f"{file} is not a list of fields: {str(error).rstrip('.')}. {form}") from error
    if not fields:
        raise UsageError(f"{file} has no fields. {form}")
    return fields


def _parsed_fields(file: Path) -> Any:
    suffix = file.suffix.lower()
    if suffix in _TABLE_SUFFIXES:
        return field_rows(_table_in(file, "{fields_file}"))
    text = text_in(file, "{fields_file}")
    if suffix == ".json":
        return json.loads(text, object_pairs_hook=without_repeats)
    return _from_yaml(text) if suffix in (".yaml", ".yml") else tomllib.loads(text)


def _from_yaml(text: str) -> Any:
    """Parse YAML with every value as a string, so that the choices `yes` and `no` stay words."""
    import yaml

    def is_null(node: Any) -> bool:
        return node.value in ("null", "Null", "NULL", "~") and not node.style

    def plain(node: Any) -> Any:
        if isinstance(node, yaml.MappingNode):
            return without_repeats([(plain(key), "" if is_null(value) else plain(value)) for key, value in node.value])
        return list(map(plain, node.value)) if isinstance(node, yaml.SequenceNode) else node.value

    try:
        # A few lines of aliases can stand for more values than fit in memory.
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.BaseLoader)):
            raise ValueError("it has an alias, whose value must be written out")
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())[:200]) from error
    return plain(root) if root else []


def labels_in_file(file: Path) -> dict[str, str]:
    """Read descriptions by label from TOML, JSON, CSV, XLSX or plain lines."""
    suffix = file.suffix.lower()
    text = "" if suffix in _TABLE_SUFFIXES else text_in(file, "{labels_file}")
    form = _TOML_FORM
    try:
        if suffix in _TABLE_SUFFIXES:
            form = _CSV_FORM
            pairs = _from_table(_table_in(file, "{labels_file}"))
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


def _from_table(table: Rows) -> list[tuple[str, str]]:
    rows = label_rows(table)
    if all(len(row) == 1 for row in rows):  # as lines, so that "lease: Renting" has its description
        return _from_lines("\n".join(" ".join(row[0].split()) for row in rows))
    return [(name, description) for name, description in rows]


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
