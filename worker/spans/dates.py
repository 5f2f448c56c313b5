"""The dates in a text. Babel knows the months' names."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache

from babel import Locale

from jobs.languages import LANGUAGES, script_of
from worker.spans import Span

_NAME = r"(?P<name>[^\W\d_]{3,12})"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th|er|º)?"
_TWO_NUMBERS = r"(?P<first>\d{1,2})(?P<mark>[-/.]|\. )(?P<second>\d{1,2})(?P=mark)"
_BEFORE, _AFTER = r"(?<!\d)(?<!\d[-/.,])", r"(?!\d|[/.,:]\d)"
# Of two that overlap, the earlier in this list holds. The lookahead keeps a word that is no month from hiding a date.
_FORMS = [
    re.compile(f"(?=(?P<whole>{form}))", re.IGNORECASE)
    for form in (
        r"(?<!\d)(?:(?P<year>\d{4}|\d\d)\s?[년年]\s?)?(?P<month>\d{1,2})\s?[월月]\s?(?P<day>\d{1,2})\s?[일日]",
        rf"{_BEFORE}(?P<year>\d{{4}})(?P<mark>[-/.]) ?(?P<month>\d{{1,2}})(?P=mark) ?(?P<day>\d{{1,2}}){_AFTER}",
        rf"(?<!\d)(?<!\d[/.,]){_TWO_NUMBERS}(?P<year>\d{{4}}){_AFTER}",
        rf"{_BEFORE}{_TWO_NUMBERS}(?<! )(?P<year>\d\d){_AFTER}(?!-\d)",
        rf"(?<![\d.,]){_DAY}(?:\.?\s?|[-/]|\s(?:day\s)?of\s|\sde\s){_NAME}(?:\.?,?\s?|[-/]|\.?\sde\s)(?P<year>\d{{4}}){_AFTER}",
        rf"\b{_NAME}\.?[\s-](?:the\s)?{_DAY}(?:,\s?|[\s-])(?P<year>\d{{4}}){_AFTER}",
        rf"(?<![\d.,]){_DAY}(?P<mark>[-/ ]?)(?P<name>[a-z]{{3}})(?P=mark)(?P<year>\d\d){_AFTER}",
        rf"(?<![\d.,]){_DAY}(?:\.?\s|\sof\s|\sde\s){_NAME}\b",
        rf"\b{_NAME}\.?\s(?:the\s)?{_DAY}(?!\w){_AFTER}",
    )
]
_WEEKDAY = re.compile(r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,?\s\Z", re.IGNORECASE)
_FIRST_YEAR, _LAST_YEAR = 1800, 2199
_CENTURY_TURNS_AT = 69  # as strptime has it
_NEAR_DAYS = 120
_ENGLISH = Locale("en").months["format"]["wide"]


@dataclass(frozen=True)
class _Written:
    start: int
    end: int
    readings: Mapping[str, date]  # by the order of its numbers, or "" if its form leaves no choice
    has_year: bool


def find_dates(text: str, order: str = "") -> list[Span]:
    """`order` is dmy, mdy or ymd. It settles 03/04/27 where the text's other dates do not."""
    found = _find(text, is_year_first=order == "ymd" or script_of(text) in ("Hangul", "Chinese", "Japanese"))
    shown = {next(iter(one.readings)) for one in found if len(one.readings) == 1} - {""}
    order = next(iter(shown)) if len(shown) == 1 else order
    dated = next((_settle(one, order)[0] for one in found if one.has_year), None)
    spans = []
    for one in found:
        day, doubt = _settle(one, order) if one.has_year else _in_nearest_year(one.readings[""], dated)
        spellings = [spelling for reading in one.readings.values() for spelling in _spellings(reading, one.has_year)]
        if weekday := _WEEKDAY.search(text, max(0, one.start - 12), one.start):
            spellings.append(text[weekday.start() : one.end])
        spans.append(Span(one.start, one.end, day.isoformat() if day else None, None, doubt, tuple(spellings)))
    return spans


def _find(text: str, is_year_first: bool) -> list[_Written]:
    found, taken = [], bytearray(len(text))
    for form in _FORMS:
        for match in form.finditer(text):
            start, end = match.span("whole")
            if not any(taken[start:end]) and (readings := dict(_readings(match.groupdict(), is_year_first))):
                taken[start:end] = b"\1" * (end - start)
                found.append(_Written(start, end, readings, bool(match.groupdict().get("year"))))
    return sorted(found, key=lambda one: one.start)


def _readings(parts: Mapping[str, str], is_year_first: bool) -> Iterator[tuple[str, date]]:
    """The likeliest first."""
    year = parts.get("year") or "2000"  # a leap year
    if "first" in parts:
        first, second = parts["first"], parts["second"]
        orders = {"ymd": (first, second, year)} if is_year_first and len(first) == len(year) else {}
        orders["dmy"] = (year, second, first)
        if "." not in parts["mark"]:  # nobody who puts the month first writes stops
            orders["mdy"] = (year, first, second)
    else:
        orders = {"": (year, parts.get("month") or str(_month(parts["name"], "year" in parts)), parts["day"])}
    for order, (year, month, day) in orders.items():
        full_year = int(year) + (0 if len(year) > 2 else 1900 if int(year) >= _CENTURY_TURNS_AT else 2000)
        if _FIRST_YEAR <= full_year <= _LAST_YEAR:
            with suppress(ValueError):
                yield order, date(full_year, int(month), int(day))


def _month(name: str, has_year: bool) -> int:
    """0 for any other word. With no year after it, "3 out" is not October in Portuguese, nor "2 may" a date."""
    if not has_year and name in ("may", "march"):
        return 0
    return _months(has_year).get(name.casefold(), 0)


@cache
def _months(with_abbreviations: bool) -> dict[str, int]:
    meanings: dict[str, set[int]] = {"sept": {9}}
    for code in (language.code for language in LANGUAGES):
        widths = ("wide", "abbreviated") if with_abbreviations or code == "en" else ("wide",)
        for names in (context[width] for context in Locale(code).months.values() for width in widths):
            for number, name in names.items():
                meanings.setdefault(name.rstrip(".").casefold(), set()).add(number)
    return {name: min(numbers) for name, numbers in meanings.items() if len(numbers) == 1}


def _settle(written: _Written, order: str) -> tuple[date, str | None]:
    if order in written.readings:
        return written.readings[order], None
    likeliest, *others = dict.fromkeys(written.readings.values())
    return likeliest, "can be read in more than one order; --date-order settles that" if others else None


def _in_nearest_year(day: date, dated: date | None) -> tuple[date | None, str | None]:
    if not dated:
        return None, "has no year"
    possible = []
    for year in range(dated.year - 4, dated.year + 5):
        with suppress(ValueError):
            possible.append(day.replace(year=year))
    nearest = min(possible, key=lambda one: abs(one - dated))
    return nearest, "has no year, and the one given is a guess" if abs(nearest - dated).days > _NEAR_DAYS else None


def _spellings(day: date, has_year: bool) -> list[str]:
    month = _ENGLISH[day.month]
    if not has_year:
        return [f"{day.day} {month}", f"{month} {day.day}"]
    return [f"{day.day} {month} {day.year}", f"{month} {day.day}, {day.year}"]
