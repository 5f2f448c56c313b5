"""Turns what the model wrote on each group into names and descriptions that are valid labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import chain, count

from jobs.typed import tidy

_MOST_NAME_CHARACTERS = 40
_MOST_DESCRIPTION_CHARACTERS = 120
_MOST_LISTED_TOPICS = 5
_END_OF_NAME = re.compile(r"[\n,;:(，、。]|\.(?!\w)| [-–—] ")
_LIST_NUMBER = re.compile(r"\A\W*\d{1,2}[.)] ")
_NEEDLESS_END = re.compile(r"-related|(?: (?:documents?|folder|related|and|or|of|the|in|for|to))+\Z")
# After these words a model picks out single documents, or speaks of the folder.
_END_OF_DESCRIPTION = re.compile(
    r"\n|[.。!?](?!\w)|,? (?:specifically|particularly|primarily|especially|such as|with a focus|(?:are|is) \w+ in)\b"
    r"|,? (?:(?:should|would|could|likely) )?(?:belongs?|be \w+) in\b"
)
# The smallest models repeat the prompt. The group's keywords then say more.
_ECHO = re.compile(r"\b(?:folder|common words|broad category|these documents)\b", re.IGNORECASE)
_SMALL_WORDS = re.compile(r"(?:[ ,]+(?:and|or|of|the|an?|in|for|to|with|including))*[ ,]*\Z")


def tidy_name(written: str) -> str:
    """Return the first name in the model's words, in lower case but for acronyms. It is "" if there is none."""
    first = _END_OF_NAME.split(_LIST_NUMBER.sub("", written).lstrip(' \n"*:'), 1)[0]
    spelled = re.sub(r"[&/]", " and ", first)
    kept = "".join(mark if unicodedata.category(mark)[0] in "LMN" or mark in "-'" else " " for mark in spelled)
    words = [word if word.isupper() and len(word) > 1 else word.lower() for word in kept.split()]
    name = _NEEDLESS_END.sub("", _shortened(tidy(" ".join(words)), _MOST_NAME_CHARACTERS)).strip("-' ")
    return name if _says_something(name) else ""


def tidy_description(written: str) -> str:
    """Return the general part of the model's first sentence, with a capital and no full stop."""
    first = _END_OF_DESCRIPTION.split(_LIST_NUMBER.sub("", written.replace("*", "")).lstrip(" \n:-"), 1)[0]
    printable = tidy("".join(mark if mark.isprintable() else " " for mark in first))
    listed = ", ".join(list(dict.fromkeys(printable.split(", ")))[:_MOST_LISTED_TOPICS])
    description = _SMALL_WORDS.sub("", _shortened(listed, _MOST_DESCRIPTION_CHARACTERS))
    return description[:1].upper() + description[1:] if _says_something(description) else ""


def _says_something(text: str) -> bool:
    return any(map(str.isalpha, text)) and not _ECHO.search(text)


def _shortened(text: str, most_characters: int) -> str:
    return text if len(text) <= most_characters else text[:most_characters].rsplit(" ", 1)[0]


def distinct_names(broad: Sequence[str], close: Sequence[str], keywords: Sequence[Sequence[str]]) -> list[str]:
    """Name each group by its category, or by its subject if it shares that category with another.

    A name that is still taken gets one of the group's keywords, or else a number.
    """
    uses = Counter(map(str.casefold, broad))
    wanted = [
        category if category and uses[category.casefold()] == 1 else subject or category
        for category, subject in zip(broad, close, strict=True)
    ]
    names: dict[str, str] = {}
    for name, words in zip(wanted, keywords, strict=True):
        hints = [word for word in map(tidy_name, words) if word and word.casefold() not in name.casefold()]
        candidates = chain(
            [name, *(f"{name} ({hint})" for hint in hints)] if name else hints,
            (f"{name or 'group'} {number}" for number in count(2 if name else 1)),
        )
        chosen = next(candidate for candidate in candidates if candidate.casefold() not in names)
        names[chosen.casefold()] = chosen
    return list(names.values())
