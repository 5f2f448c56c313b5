"""Parsing and checking a job's labels."""

import re
from collections.abc import Iterable, Mapping

from jobs.errors import UsageError
from jobs.typed import check_text, tidy

MAX_LABELS = 200
MAX_LABEL_CHARACTERS = 100
MAX_DESCRIPTION_CHARACTERS = 500
_CATCH_ALLS = {"other"}


def catch_all(names: Iterable[str]) -> str | None:
    """Return the label that stands for whatever fits none of the others, if there is one."""
    return next((name for name in names if name.casefold() in _CATCH_ALLS), None)


def parse_labels(given: str | Iterable[str] | Mapping[str, str | None] | None) -> dict[str, str]:
    """Return descriptions by label. Commas part a string's labels, but may be part of the names in a list."""
    if given is None:
        return {}
    if isinstance(given, str):
        pairs = [(name, "") for name in re.split(r"[,，、\n]", given) if name.strip()]
        if len(pairs) < 2:
            raise UsageError.naming("{labels} needs at least two labels with commas between them, not {!r}.", given)
    else:
        pairs = [(name, (given[name] or "") if isinstance(given, Mapping) else "") for name in given]
        if len(pairs) < 2:
            raise UsageError.naming("{labels} needs at least two labels, and has {}.", len(pairs))
    return check_labels(pairs)


def check_labels(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Tidy and check pairs of label and description."""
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
