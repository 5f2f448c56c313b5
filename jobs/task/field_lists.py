"""Parsing and checking the fields that a job looks for."""

import re
from collections.abc import Iterable
from typing import Any, TypedDict

from jobs.errors import UsageError
from jobs.task.label_lists import MAX_DESCRIPTION_CHARACTERS, MAX_LABEL_CHARACTERS, MAX_LABELS
from jobs.typed import check_text, tidy

TYPES = TEXT, DATE, MONEY, NUMBER, YES_NO = ("text", "date", "money", "number", "yes-no")
DATE_ORDERS = ("dmy", "mdy", "ymd")
MAX_FIELDS = 50
MAX_NAME_CHARACTERS = 60
_TYPES = f"The types are {', '.join(TYPES)}, or a list of choices"


class Field(TypedDict):
    """A field as a job stores it."""

    name: str
    type: str | list[str]  # one of TYPES, or the choices
    description: str


def typed_field(typed: str) -> Field:
    """Parse NAME, NAME:TYPE or NAME:TYPE:DESCRIPTION."""
    name, kind, description = [*re.split(r"[:：]", typed, maxsplit=2), "", ""][:3]
    if re.match(rf"\s*(?:{'|'.join(TYPES)})\s*,", kind, re.IGNORECASE):
        raise UsageError.naming(
            "{fields} takes one field, not {!r}. Repeat it for each, or put | between choices.", typed[:60]
        )
    return _field(name, kind.strip() or TEXT, description)


def parse_fields(given: str | Iterable[Any] | None) -> tuple[Field, ...]:
    """Parse and check fields that are typed, or that have any of the forms that a file may hold."""
    entries = [given] if isinstance(given, str) else field_entries(given or ())
    try:
        fields = tuple(typed_field(entry) if isinstance(entry, str) else field_from_entry(entry) for entry in entries)
    except ValueError as error:
        raise UsageError.naming("{fields} is not a list of fields: {}.", str(error)) from None
    if len(fields) > MAX_FIELDS:
        raise UsageError(f"A job takes at most {MAX_FIELDS} fields, not {len(fields)}.")
    _refuse_repeats((field["name"] for field in fields), "field")
    return fields


def field_entries(given: Any) -> Any:
    """Turn a mapping of fields by name into a list of entries that have their names. A list stays as it is."""
    if not isinstance(given, dict):
        return given
    return [{"name": name} | (value if isinstance(value, dict) else {"type": value}) for name, value in given.items()]


def field_from_entry(entry: Any) -> Field:
    """Make a field of a mapping with its name, type and description. Raise ValueError if it has another form."""
    name = entry.get("name") if isinstance(entry, dict) else None
    if not isinstance(name, str):
        raise ValueError(f"{str(entry)[:60]} has no name")
    if unknown := entry.keys() - {"name", "type", "description"}:
        raise ValueError(f"{name[:60]!r} has the key {min(unknown)[:60]!r}, and only type and description are known")
    kind, description = entry.get("type", TEXT), entry.get("description", "")
    if not all(isinstance(text, str) for text in (*(kind if isinstance(kind, list) else [kind]), description)):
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
        choices = re.split(r"[,，、|]", kind.strip("[] "))
        if len(choices) < 2:
            raise UsageError(f"The field {name!r} has the type {kind[:60]!r}. {_TYPES} such as low,high.")
        kind = choices
    choices = list(filter(None, map(tidy, kind)))
    if not 2 <= len(choices) <= MAX_LABELS:
        raise UsageError(f"The field {name!r} needs from 2 to {MAX_LABELS} choices, not {len(choices)}.")
    for choice in choices:
        check_text(choice, "The choice", MAX_LABEL_CHARACTERS)
    _refuse_repeats(choices, "choice")
    return Field(name=name, type=choices, description=description)


def _refuse_repeats(names: Iterable[str], noun: str) -> None:
    seen = set()
    for name in names:
        if name.casefold() in seen:
            raise UsageError(f"The {noun} {name!r} is a duplicate. They must differ by more than case.")
        seen.add(name.casefold())
