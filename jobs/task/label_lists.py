"""Parsing and checking a job's labels."""

import re
from collections.abc import Collection, Iterable, Mapping

from jobs.errors import UsageError
from jobs.typed import check_text, tidy

MAX_LABELS = 200
MAX_LABEL_CHARACTERS = 100
MAX_DESCRIPTION_CHARACTERS = 500
_CATCH_ALL = re.compile(
    r"(all )?(others?|misc(ellaneous)?|none|neither|unknown|unsorted|uncategori[sz]ed|unclassified|n/a"
    r"|none of (these|the above)|(anything|everything|something) else|other (documents?|topics?)"
    r"|sonstiges?|andere[rs]?|autres?|divers|otr[oa]s?|outr[oa]s?|altr[oi]|overige?|övrigt|inne|прочее|другое"
    r"|기타|その他|其他|其它)\.?"
)


def catch_all(names: Collection[str]) -> str | None:
    """Return the label for whatever fits no other, such as `other`. It has no meaning to embed or to ask of."""
    matches = [name for name in names if _CATCH_ALL.fullmatch(name.casefold().replace("_", " ").strip())]
    return matches[0] if len(matches) == 1 < len(names) else None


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
