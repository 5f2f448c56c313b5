"""The Unicode locale data (CLDR) of the languages that Nightmill names, and how its phrases are found in a text."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Generic, TypeVar

from babel import Locale
from babel.core import get_global

from jobs.task.languages import LANGUAGES, script_of

Meaning = TypeVar("Meaning")
#: A letter of a script that spaces its words apart. Python counts the vowel signs of India as no letters.
SPACED_LETTER = "[A-Za-zÀ-ÖØ-öø-ɏͰ-ԯא-תء-يٮ-ۓ\u0900-\u0963\u0980-\u0dffḀ-ỿ]"
_INSIDE_A_WORD = re.compile(f"(?<={SPACED_LETTER}){SPACED_LETTER}")
_ENGLISH = re.compile(r"\b(?:the|and|with|this|you)\b", re.IGNORECASE)
_DIRECTION_MARKS = re.compile("[\u200e\u200f\u061c]")
# Documents in a currency outlive it by some years.
_OLDEST_CURRENCY_YEAR = 2022


class Lexicon(Generic[Meaning]):
    """Phrases with their meanings. A regular expression of thousands of them would be slow to compile and to run."""

    def __init__(self, meanings: Mapping[str, Meaning], ignores_case: bool = True) -> None:
        self.meanings = meanings
        self._fold = lowered if ignores_case else str
        self._longest = max(map(len, meanings), default=0)
        self._lengths_by_first: dict[str, set[int]] = {}
        self._lengths_by_last: dict[str, set[int]] = {}
        for phrase in meanings:
            self._lengths_by_first.setdefault(phrase[0], set()).add(len(phrase))
            self._lengths_by_last.setdefault(phrase[-1], set()).add(len(phrase))

    def starting_at(self, text: str, start: int) -> list[str]:
        """Return the phrases that start there and end with a word, the longest first."""
        window = self._fold(text[start : start + self._longest])
        found = {window[:size] for size in self._lengths_by_first.get(window[:1], ())} & self.meanings.keys()
        return sorted((each for each in found if is_word_edge(text, start + len(each))), key=len, reverse=True)

    def ending_at(self, text: str, end: int) -> list[str]:
        """Return the phrases that end there and start with a word, the longest first."""
        window = self._fold(text[max(0, end - self._longest) : end])
        found = {window[-size:] for size in self._lengths_by_last.get(window[-1:], ())} & self.meanings.keys()
        return sorted((each for each in found if is_word_edge(text, end - len(each))), key=len, reverse=True)


def is_word_edge(text: str, offset: int) -> bool:
    return not _INSIDE_A_WORD.match(text, offset)


def lowered(text: str) -> str:
    """Return the text in lower case and on one line. Offsets are kept."""
    return text.replace("İ", "i").lower().replace("\n", " ").replace("’", "'")


def plain_phrase(phrase: str) -> str:
    """Return a phrase of the locale data with ordinary spaces and no marks of direction."""
    return phrase if phrase.isascii() else " ".join(_DIRECTION_MARKS.sub("", phrase).split())


def looks_english(text: str) -> bool:
    """Return whether the text has English sentences, in which "bin" and "mil" are not Turkish and Spanish numbers."""
    return bool(_ENGLISH.search(text))


@cache
def script_of_letter(letter: str) -> str:
    """Return the letter's script. Japanese shares its characters with Chinese, so they count as one."""
    return (script_of(letter) or "").replace("Japanese", "Chinese")


@cache
def locales(script: str | None = None) -> tuple[Locale, ...]:
    """Return the locales of the languages in that script, or of all."""
    return tuple(
        Locale(each.code) for each in LANGUAGES if script in (None, each.script.replace("Japanese", "Chinese"))
    )


@cache
def currencies_by_country() -> dict[str, set[str]]:
    return {
        country: {
            code for code, _, ended, is_tender in used if is_tender and (not ended or ended[0] >= _OLDEST_CURRENCY_YEAR)
        }
        for country, used in get_global("territory_currencies").items()
    }


@cache
def home_currencies(language: str) -> set[str]:
    """Return the currencies of the language's chief country."""
    return currencies_by_country()[get_global("likely_subtags")[language].rpartition("_")[2]]


@cache
def own_currencies(language: str) -> set[str]:
    """Return the currencies of all countries in which the language is official."""
    return home_currencies(language).union(
        *(
            currencies_by_country().get(country, ())
            for country, spoken in get_global("territory_languages").items()
            if spoken.get(language, {}).get("official_status") in ("official", "de_facto_official")
        )
    )
