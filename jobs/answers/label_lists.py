"""Labels as users give them: typed with commas, or in a file with a description for each."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jobs.answers.option_files import text_in
from jobs.errors import UsageError
from jobs.typed import check_text, tidy

MAX_LABELS = 200
MAX_LABEL_CHARACTERS = 100
MAX_DESCRIPTION_CHARACTERS = 500
_TOML_FORM = 'Write each as: lease = "Renting of buildings or land".'
_COMMENT = re.compile(r"#(?!\d)")
_LIST_MARK = re.compile(r"^(?:[-*•]|\d{1,3}[.)])\s+")
_BEFORE_DESCRIPTION = re.compile(r":(?!\d)|[\t：]| = ")
_LOOKS_LIKE_TOML = re.compile(r"""^\s*[^#:\n]+=\s*["'\[]""", re.MULTILINE)


def typed_labels(typed: str) -> dict[str, str]:
    names = [name for name in re.split(r"[,，、\n]", typed) if name.strip()]
    if len(names) < 2:
        raise UsageError(f"--labels needs at least two labels with commas between them, not {typed!r}.")
    return checked((name, "") for name in names)


def labels_in_file(file: Path) -> dict[str, str]:
    """Descriptions by label."""
    text = text_in(file, "--labels-file")
    try:
        is_toml = file.suffix.lower() == ".toml" or _LOOKS_LIKE_TOML.search(text)
        pairs = _from_toml(tomllib.loads(text)) if is_toml else _from_lines(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not a list of labels: {str(error).rstrip('.')}. {_TOML_FORM}") from error
    if len(pairs) < 2:
        raise UsageError(f"{file} needs at least two labels, one a line, and has {len(pairs)}.")
    return checked(pairs)


def _from_lines(text: str) -> list[tuple[str, str]]:
    lines = (_LIST_MARK.sub("", line.strip()).rstrip(",;") for line in text.splitlines())
    split = (_BEFORE_DESCRIPTION.split(line, 1) for line in lines if line and not _COMMENT.match(line))
    return [(name, "".join(description)) for name, *description in split]


def _from_toml(table: dict[str, Any]) -> list[tuple[str, str]]:
    """`name = "…"` or `[name]` with a description, at the top or under `labels`; or a list of either kind there."""
    wrapped = len(table) == 1 and table.keys() <= {"label", "labels"}
    entries = next(iter(table.values())) if wrapped else table
    if isinstance(entries, dict):
        entries = [
            {"name": name} | (value if isinstance(value, dict) else {"description": value})
            for name, value in entries.items()
        ]
    if not isinstance(entries, list):
        raise ValueError("`labels` is neither a table nor a list")
    entries = [entry if isinstance(entry, dict) else {"name": entry} for entry in entries]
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
            raise UsageError(f"The description {description[:30]!r} has no label.")
        check_text(label, "The label", MAX_LABEL_CHARACTERS)
        check_text(description, "The description", MAX_DESCRIPTION_CHARACTERS)
        if label.casefold() in seen:
            raise UsageError(f"The label {label!r} is a duplicate. Labels must differ by more than case.")
        seen.add(label.casefold())
    return dict(tidied)
