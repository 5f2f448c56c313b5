"""Parsing and checking the fields that a job looks for."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NotRequired, TypedDict

from jobs.errors import UsageError
from jobs.task.label_lists import MAX_DESCRIPTION_CHARACTERS, MAX_LABEL_CHARACTERS, MAX_LABELS
from jobs.typed import check_text, tidy

TYPES = TEXT, ID, DATE, MONEY, NUMBER, YES_NO = ("text", "id", "date", "money", "number", "yes-no")
DATE_ORDERS = ("dmy", "mdy", "ymd")
MAX_FIELDS = 50
MAX_NAME_CHARACTERS = 60
_TYPES = f"The types are {', '.join(TYPES)}, or a list of choices"
_LIST_MARK = re.compile(r"(?:\+|\[\])\Z")
YES_OR_NO = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(("no", "n", "false", "0"), False)
_TRUTHS = YES_OR_NO | {"": False}


class Field(TypedDict):
    """A field as a job stores it."""

    name: str
    type: str | list[str]  # one of TYPES, or the choices
    description: str
    many: NotRequired[bool]  # its answer is a list; present only if true
    labels: NotRequired[list[str]]  # it is asked only of documents with one of these; present only if there are any


def typed_field(typed: str) -> Field:
    """Parse NAME, NAME:TYPE or NAME:TYPE:DESCRIPTION. A + after the type asks for a list."""
    name, kind, description = [*re.split(r"[:：]", typed, maxsplit=2), "", ""][:3]
    # "kind:id,passport" has two choices, whereas "number:id,due:date" has two fields.
    types = (known for known in TYPES if known != ID or description.strip().lower() in TYPES)
    if re.match(rf"\s*(?:{'|'.join(types)})(?:\+|\[\])?\s*,", kind, re.IGNORECASE):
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
    """Make a field of a mapping with the keys of a Field. Raise ValueError if it has another form."""
    name = entry.get("name") if isinstance(entry, dict) else None
    if not isinstance(name, str):
        raise ValueError(f"{str(entry)[:60]} has no name")
    if unknown := entry.keys() - Field.__annotations__.keys():
        known = "only type, description, many and labels are known"
        raise ValueError(f"{name[:60]!r} has the key {min(map(str, unknown))[:60]!r}, and {known}")
    kind, description = entry.get("type", TEXT), entry.get("description", "")
    if not all(isinstance(text, str) for text in (*(kind if isinstance(kind, list) else [kind]), description)):
        raise ValueError(f"the type, choices and description of {name[:60]!r} must be in quotes")
    field = _field(name, kind, description, _is_many(name, entry.get("many")))
    if labels := _labels(name, entry.get("labels")):
        field["labels"] = labels
    return field


def with_job_labels(field: Field, job_labels: Sequence[str]) -> Field:
    """Return the field with its labels as the job spells and orders them. Refuse one that the job lacks."""
    if "labels" not in field:
        return field
    if not job_labels:
        raise UsageError.naming(
            "The field {!r} is only for some labels, so the job needs {labels|labels_file}.", field["name"]
        )
    known = {label.casefold(): label for label in job_labels}
    wanted = set()
    for typed in field["labels"]:
        # A label may itself hold a separator, so the words are split only if they are not a label.
        for label in [typed] if typed.casefold() in known else filter(None, map(tidy, re.split(r"[,;|，、]", typed))):
            if label.casefold() not in known:
                raise UsageError(
                    f"The field {field['name']!r} is for the label {label[:60]!r}, which the job does not have. "
                    f"Its labels are {', '.join(job_labels)[:300]}."
                )
            wanted.add(known[label.casefold()])
    if not wanted:
        raise UsageError(f"The field {field['name']!r} has labels, but names none.")
    return {**field, "labels": [label for label in job_labels if label in wanted]}


def is_asked(field: Field, labels: Iterable[str]) -> bool:
    """Return whether the field is looked for in a document that has these labels."""
    return "labels" not in field or any(label in field["labels"] for label in labels)


def _is_many(name: str, given: Any) -> bool:
    truth = _TRUTHS.get("" if given is None else str(given).strip().lower())
    if truth is None:
        raise ValueError(f"many must be true or false for {name[:60]!r}, not {str(given)[:40]!r}")
    return truth


def _labels(name: str, given: Any) -> list[str]:
    labels = [] if given is None else given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(label, str) for label in labels):
        raise ValueError(f"the labels of {name[:60]!r} must be in quotes")
    return list(filter(None, map(tidy, labels)))


def _field(name: str, kind: str | list[str], description: str, many: bool = False) -> Field:
    name, description = tidy(name), tidy(description)
    if not name:
        raise UsageError("A field needs a name, as in total:money.")
    check_text(name, "The field", MAX_NAME_CHARACTERS)
    check_text(description, "The description", MAX_DESCRIPTION_CHARACTERS)
    if isinstance(kind, str):
        # A choice such as C++ or A+ may end in the mark of a list, so it counts only after a type.
        bare = _LIST_MARK.sub("", tidy(kind)).strip()
        is_marked = bare != tidy(kind)
        known = re.sub(r"\Ayes[ _/]?no\Z", YES_NO, bare.lower()) or (TEXT if is_marked else "")
        if known in TYPES:
            kind, many = known, many or is_marked
        elif tidy(kind).endswith(("[]", "]+")):
            kind, many = _choices(name, bare), True
        else:
            kind = _choices(name, kind)
    else:
        kind = _choices(name, kind)
    field = Field(name=name, type=kind, description=description)
    if many:
        if kind == YES_NO or isinstance(kind, list):
            raise UsageError(
                f"The field {name!r} cannot be a list, as yes-no and choices have one answer. "
                "Only text, id, date, money and number can."
            )
        field["many"] = True
    return field


def _choices(name: str, given: str | list[str]) -> list[str]:
    typed = re.split(r"[,，、|]", given.strip("[] ")) if isinstance(given, str) else given
    if isinstance(given, str) and len(typed) < 2:
        raise UsageError(f"The field {name!r} has the type {given[:60]!r}. {_TYPES} such as low,high.")
    choices = list(filter(None, map(tidy, typed)))
    if not 2 <= len(choices) <= MAX_LABELS:
        raise UsageError(f"The field {name!r} needs from 2 to {MAX_LABELS} choices, not {len(choices)}.")
    for choice in choices:
        check_text(choice, "The choice", MAX_LABEL_CHARACTERS)
    _refuse_repeats(choices, "choice")
    return choices


def _refuse_repeats(names: Iterable[str], noun: str) -> None:
    seen = set()
    for name in names:
        if name.casefold() in seen:
            raise UsageError(f"The {noun} {name!r} is a duplicate. They must differ by more than case.")
        seen.add(name.casefold())
