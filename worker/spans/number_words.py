"""Reads numbers in words. unicode-rbnf only writes them, by CLDR's rules, so the words are learnt from samples."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from worker.spans.locales import lowered

if TYPE_CHECKING:
    from unicode_rbnf import RbnfEngine

#: The words of a language, and their values. One that only joins others, such as "and", has 0.
_Words = dict[str, int]
_STYLE = re.compile(r"spellout-(?:numbering|cardinal)(?:-(?:masculine|feminine|neuter|common|verbose|financial))?")
_BETWEEN_WORDS = re.compile(r"[\s,\u00ad\u200b-]")
_MULTIPLIERS = tuple(10**power for power in (2, 3, 4, 5, 6, 7, 8, 9, 12))
_INDIAN = re.compile("lakh|crore")
_LONGEST_WORD = 32


def read_number(written: str, language: str) -> int | None:
    """Return the value of a whole number in words, or None if that is not what they are."""
    joined = _joined(written)
    return _read(joined, _words("en_IN" if language == "en" and _INDIAN.search(joined) else language))


def possible_length(written: str, language: str) -> int:
    """Return how many of the last characters could be a number. That is much quicker to tell than which are."""
    joined, words = _joined(written[-_LONGEST_WORD:]), _words(language)
    if _INDIAN.search(_joined(written)):
        return len(written)
    if not any(joined[start:] in words for start in range(len(joined))):
        return 0
    return len(written) - len(written.rstrip(_letters(language)))


@cache
def _letters(language: str) -> str:
    return "".join(set("".join(_words(language)))) + " ,-\u00ad\u200b"


def is_bare_multiplier(written: str, language: str) -> bool:
    """Return whether this is a word like "million", which needs a number before it, unlike the French "mille"."""
    value = _words(language).get(_joined(written), 0)
    return value in _MULTIPLIERS and _joined(written) not in _spellings(value, language)


@cache
def english_ordinals() -> dict[str, int]:
    """Return the days of a month by their names, from "first" to "thirty-first"."""
    return {"".join(_engine("en").iter_format_number(day, "spellout-ordinal")): day for day in range(1, 32)}


def _joined(written: str) -> str:
    return _BETWEEN_WORDS.sub("", lowered(written))


def _read(joined: str, words: _Words) -> int | None:
    values = _split(joined, words, set())
    if not (values and values[0] and values[-1]):
        return None
    terms: list[int] = []
    for value in filter(None, values):
        if value in _MULTIPLIERS:
            count = 0
            while terms and terms[-1] < value:
                count += terms.pop()
            value *= count or 1
        # Each term fills the zeros of the one before it, so "five six" is no number.
        if terms and terms[-1] % 10 ** len(str(value)):
            return None
        terms.append(value)
    return sum(terms)


def _split(joined: str, words: _Words, dead_ends: set[int]) -> list[int] | None:
    """Return the values of the words that make up the letters. `dead_ends` keeps the search linear."""
    if not joined:
        return []
    if len(joined) not in dead_ends:
        for size in range(min(len(joined), _LONGEST_WORD), 0, -1):
            if joined[:size] in words and (rest := _split(joined[size:], words, dead_ends)) is not None:
                return [words[joined[:size]], *rest]
        dead_ends.add(len(joined))
    return None


@cache
def _words(language: str) -> _Words:
    words = {word: number for number in range(1, 100) for word in _spellings(number, language)}
    for multiplier in _MULTIPLIERS:
        for count in (2, 1, 3, 4, 5, 6, 7, 8, 9) if multiplier <= 1000 else (2, 1, 5):
            for word in _unknown(count * multiplier, language, words):
                starts = [word[:size] for size in range(1, len(word)) if words.get(word[:size]) == count]
                if starts and len(rest := word.removeprefix(starts[-1])) > word.isascii() and rest not in words:
                    words[rest] = multiplier
                else:
                    words[word] = count * multiplier
        for count, added in ((1, 3), (2, 3), (1, 10), (1, 80)):
            for word in _unknown(count * multiplier + added, language, words):
                words = _learnt_from_sum(word, count * multiplier, added, words) | words
    # A count may be shortened before its multiplier, as in "quatre-vingt mille" and "ventunmila".
    for count in (*range(11, 20), *range(21, 100, 10), 80):
        for word in _unknown(count * 1000, language, words):
            heads = [word[:size] for size in range(1, len(word)) if words.get(word[size:]) == 1000]
            words = dict.fromkeys(heads[:1], count) | words
    return words


def _learnt_from_sum(word: str, large: int, small: int, words: _Words) -> _Words:
    """Return what is new in the words for `large + small`: one that joins them, or another form, as "ciento" is."""
    head = next((word[:size] for size in range(1, len(word)) if words.get(word[size:]) == small), "")
    known = max((size for size in range(1, len(head)) if _read(head[:size], words) == large), default=0)
    if not known:
        return {head: large} if head else {}
    return {word[known:]: small} if words.get(head[known:]) else {head[known:]: 0}


def _unknown(number: int, language: str, words: _Words) -> Iterator[str]:
    return (word for word in _spellings(number, language) if _read(word, words) != number)


def _spellings(number: int, language: str) -> list[str]:
    from unicode_rbnf.engine import RbnfError

    spellings = []
    for style in _styles(language):
        with suppress(RbnfError):
            spellings.append(_joined("".join(_engine(language).iter_format_number(number, style))))
    return [word for word in dict.fromkeys(spellings) if word and not re.search(r"\d", word)]


@cache
def _styles(language: str) -> list[str]:
    try:
        return sorted(filter(_STYLE.fullmatch, _engine(language).rulesets), reverse=True)
    except ValueError:  # CLDR spells no numbers in this language.
        return []


@cache
def _engine(language: str) -> "RbnfEngine":
    from unicode_rbnf import RbnfEngine  # It is slow to import, and most texts have no need of it.

    return RbnfEngine.for_language(language)
