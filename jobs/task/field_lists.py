"""Fields as users give them: `--field total:money`, or in a TOML file with a description for each."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict

from jobs.errors import UsageError
from jobs.task.label_lists import MAX_DESCRIPTION_CHARACTERS, MAX_LABEL_CHARACTERS, MAX_LABELS
from jobs.task.option_files import text_in
from jobs.typed import check_text, tidy

TYPES = TEXT, DATE, MONEY, NUMBER, YES_NO = ("text", "date", "money", "number", "yes-no")
DATE_ORDERS = ("dmy", "mdy", "ymd")
MAX_FIELDS = 50
MAX_NAME_CHARACTERS = 60
_TYPES = f"The types are {', '.join(TYPES)}, or a list of choices"
_TOML_FORM = 'Write each as [total], with type = "money" on the line below.'


class Field(TypedDict):
    """As a job stores it."""

    name: str
    type: str | list[str]  # one of TYPES, or the choices
    description: str


def typed_field(typed: str) -> Field:
    """NAME, NAME:TYPE or NAME:TYPE:DESCRIPTION."""
    name, kind, description = [*re.split(r"[:：]", typed, maxsplit=2), "", ""][:3]
    if re.match(rf"\s*(?:{'|'.join(TYPES)})\s*,", kind, re.IGNORECASE):
        raise UsageError(f"--field takes one field, not {typed[:60]!r}. Repeat it for each, or put | between choices.")
    return _field(name, kind.strip() or TEXT, description)


def fields_in_file(file: Path) -> list[Field]:
    """`[name]` with a type, or `name = "type"`, at the top or under `fields`; or a list of tables there, with names."""
    try:
        entries: Any = tomllib.loads(text_in(file, "--fields-file"))
        if entries.keys() in ({"field"}, {"fields"}):
            [inner] = entries.values()
            entries = entries if isinstance(inner, dict) and isinstance(inner.get("type"), str | list) else inner
        fields = list(map(_from_entry, _listed(entries)))
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"{file} is not a list of fields: {str(error).rstrip('.')}. {_TOML_FORM}") from error
    if not fields:
        raise UsageError(f"{file} has no fields. {_TOML_FORM}")
    return fields


def fields_from_values(given: Iterable[Any]) -> list[Field]:
    """From a program: what a file may hold, or a list of fields as they are typed."""
    try:
        return [typed_field(one) if isinstance(one, str) else _from_entry(one) for one in _listed(given)]
    except ValueError as error:
        raise UsageError(f"--field is not a list of fields: {error}.") from None


def _listed(entries: Any) -> Any:
    if not isinstance(entries, dict):
        return entries
    return [{"name": name} | (own if isinstance(own, dict) else {"type": own}) for name, own in entries.items()]


def _from_entry(entry: Any) -> Field:
    if not isinstance(entry, dict) or not isinstance(name := entry.get("name"), str):
        raise ValueError(f"{str(entry)[:60]} has no name")
    if unknown := entry.keys() - {"name", "type", "description"}:
        raise ValueError(f"{name[:60]!r} has the key {min(unknown)[:60]!r}, and only type and description are known")
    kind, description = entry.get("type", TEXT), entry.get("description", "")
    if not all(isinstance(one, str) for one in (*(kind if isinstance(kind, list) else [kind]), description)):
        raise ValueError(f"the type, choices and description of {name[:60]!r} must be in quotes")
    return _field(name, kind, description)


def _field(name: str, kind: str | list[str], description: str) -> Field:
    name, description = tidy(name), tidy(description)
    if not name:
        raise UsageError("A field needs a name, as in total:money.")
    check_text(name, "The field", MAX_NAME_CHARACTERS)
    check_text(description, "The description", MAX_DESCRIPTION_CHARACTERS)
    if isinstance(kind, str):
        known = re.sub(r"\Ayes[ _/]?no\Z", YES_NO, tidy(kind).lower())
        if known in TYPES:
            return Field(name=name, type=known, description=description)
        if len(choices := re.split(r"[,，、|]", kind.strip("[] "))) < 2:
            raise UsageError(f"The field {name!r} has the type {kind[:60]!r}. {_TYPES} such as low,high.")
        kind = choices
    choices = list(filter(None, map(tidy, kind)))
    if not 2 <= len(choices) <= MAX_LABELS:
        raise UsageError(f"The field {name!r} needs from 2 to {MAX_LABELS} choices, not {len(choices)}.")
    for choice in choices:
        check_text(choice, "The choice", MAX_LABEL_CHARACTERS)
    _refuse_repeats(choices, "choice")
    return Field(name=name, type=choices, description=description)


def checked(fields: list[Field]) -> tuple[Field, ...]:
    if len(fields) > MAX_FIELDS:
        raise UsageError(f"A job takes at most {MAX_FIELDS} fields, not {len(fields)}.")
    _refuse_repeats((field["name"] for field in fields), "field")
    return tuple(fields)


def _refuse_repeats(names: Iterable[str], noun: str) -> None:
    seen = set()
    for name in names:
        if name.casefold() in seen:
            raise UsageError(f"The {noun} {name!r} is a duplicate. They must differ by more than case.")
        seen.add(name.casefold())
