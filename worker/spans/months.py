"""The names of the months in every language, and the words that join them to a day or a year."""

import re
import unicodedata
from functools import cache

from babel import Locale

from worker.spans.locales import locales, plain_phrase

# Usual spellings that the locale data lacks.
_OTHER_NAMES = {"sept": (9, "en"), "mrz": (3, "de"), "janner": (1, "de"), "setiembre": (9, "es")}
_OTHER_JOINERS = ("năm", "พ.ศ.")
_NOT_SPELLING = re.compile("[\u0300-\u036f\u093c\u09bc.॰׳]")
_LITERAL = re.compile(r"'([^']+)'")


def months_named(name: str, has_year: bool, has_stop_after_day: bool, has_final_stop: bool) -> list[int]:
    """Return the months that the name can mean in a date of that form, the likeliest first."""
    # With no year after it, "3 out" is not Portuguese October, nor "2 may" a date.
    if not has_year and name in ("may", "march"):
        return []
    meanings = _months(has_year).get(_folded(name), {})
    if len(meanings) < 2:
        return list(meanings)
    # "Listopada" is November in Polish and October in Croatian, which has stops after the day and the year.
    patterns = {month: Locale(language).date_formats["long"].pattern for month, language in meanings.items()}
    fitting = [month for month, pattern in patterns.items() if ("d." in pattern) == has_stop_after_day]
    return sorted(fitting or meanings, key=lambda month: patterns[month].endswith(".") != has_final_stop)


@cache
def joining_words() -> list[str]:
    """Return the words that stand between the parts of a date, such as "de" and "del", the longest first."""
    words = set(_OTHER_JOINERS)
    for locale in locales():
        pattern = locale.date_formats["long"].pattern.rpartition("y")[0]
        words.update(map(plain_phrase, _LITERAL.findall(pattern)))
        if "G" in pattern:
            words.add(locale.eras["abbreviated"][1])
    return sorted(words, key=lambda word: (-len(word), word))


@cache
def numbered_month_words() -> list[str]:
    """Return the words for "month" in languages that number their months, as Vietnamese does in "tháng 4"."""
    names = (locale.months["format"][width][1] for locale in locales() for width in ("wide", "abbreviated"))
    return sorted({name.removesuffix(" 1") for name in names if name.endswith(" 1")})


@cache
def _months(with_abbreviations: bool) -> dict[str, dict[int, str]]:
    """Return the months that each name can mean, each with a language in which it does."""
    meanings = {name: {month: language} for name, (month, language) in _OTHER_NAMES.items()}
    for locale in locales():
        widths = ("wide", "abbreviated") if with_abbreviations or locale.language == "en" else ("wide",)
        joined = re.search(r"([^\W\dA-Za-z]?)MMMM", locale.date_formats["long"].pattern)  # Hebrew's "in"
        for month, name in {each for use in locale.months.values() for width in widths for each in use[width].items()}:
            word = name.replace("’", " ").split()[-1]  # Catalan puts its word for "of" before the name.
            for form in (word, joined[1] + word) if joined and joined[1] else (word,):
                meanings.setdefault(_folded(form), {}).setdefault(month, locale.language)
    return meanings


def _folded(name: str) -> str:
    """Return the name in lower case and without accents, which writers often leave off."""
    return _NOT_SPELLING.sub("", unicodedata.normalize("NFD", name.casefold())).replace("ı", "i")
