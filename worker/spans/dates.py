"""The dates in a text. Babel knows the months' names."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache

from babel import Locale

from jobs.task.languages import LANGUAGES, script_of
from worker.spans import Span, plain_figures

_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925}  # the year before each one's first
_NAME = r"(?P<name>[^\W\d_]{3,12})"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th|er|º)?"
_TWO_NUMBERS = r"(?P<first>\d{1,2})(?P<mark>[-/.]|\. )(?P<second>\d{1,2})(?P=mark)"
_BEFORE, _AFTER = r"(?<!\d)(?<!\d[-/.,])", r"(?!\d|[/.,:]\d)"
# Of two that overlap, the earlier in this list holds. The lookahead keeps a word that is no month from hiding a date.
_FORMS = [
    re.compile(f"(?=(?P<whole>{form}))", re.IGNORECASE)
    for form in (
        rf"(?P<era>{'|'.join(_ERAS)})\s?(?P<year>\d\d?|元)\s?年\s?(?P<month>\d{{1,2}})\s?月\s?(?P<day>\d{{1,2}})\s?日",
        r"(?<!\d)(?:(?P<year>\d{4}|\d\d)\s?[년年]\s?)?(?P<month>\d{1,2})\s?[월月]\s?(?P<day>\d{1,2})\s?[일日]",
        rf"{_BEFORE}(?P<year>\d{{4}})(?P<mark>[-/.]) ?(?P<month>\d{{1,2}})(?P=mark) ?(?P<day>\d{{1,2}}){_AFTER}",
        r"(?:\A|(?<=date[: ])|(?<=date: )|(?<=date : ))(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)\b",
        rf"(?<!\d)(?<!\d[/.,]){_TWO_NUMBERS}(?P<year>\d{{4}}){_AFTER}",
        rf"{_BEFORE}{_TWO_NUMBERS}(?<! )(?P<year>\d\d){_AFTER}(?!(?P=mark)\d)",
        rf"(?<=[/.]\d\d-){_TWO_NUMBERS}(?P<year>\d\d){_AFTER}",  # the end of a range
        rf"(?<![\d.,]){_DAY}(?:\.?\s{{0,3}}|[-/]|\s(?:day\s)?of\s|\sde\s){_NAME}"
        rf"(?:\.?,?\s{{0,3}}|[-/]|\.?\sde\s)(?P<year>\d{{4}}){_AFTER}",
        rf"\b{_NAME}\.?[\s-](?:the\s)?{_DAY}(?:,\s?|[\s-])(?P<year>\d{{4}}){_AFTER}",
        rf"(?<![\d.,]){_DAY}(?P<mark>[-/ ]?)(?P<name>[a-z]{{3}})(?P=mark)(?P<year>\d\d){_AFTER}",
        rf"(?<![\d.,]){_DAY}(?:\.?\s|\sof\s|\sde\s){_NAME}\b",
        rf"\b{_NAME}\.?\s(?:the\s)?{_DAY}(?!\w){_AFTER}",
        r"(?:(?<=\b[ab][mb]\s)|(?<=\b(?:bis|vom|zum|den)\s))(?P<day>\d{1,2})\.(?P<month>\d{1,2})\.(?!\d)",
    )
]
_WEEKDAY = re.compile(r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,?\s\Z", re.IGNORECASE)
_CODE = re.compile(r"\b(?:code|part|no|nr|ref|tel|phone|version)\W{1,3}\Z", re.IGNORECASE)
_FIRST_YEAR, _LAST_YEAR = 1800, 2199
_CENTURY_TURNS_AT = 69  # as strptime has it
_MOST_DAYS_BACK, _MOST_DAYS_AHEAD = 60, 120
_ENGLISH = Locale("en").months["format"]["wide"]


@dataclass(frozen=True)
class _Written:
    start: int
    end: int
    readings: Mapping[str, date]  # by the order of its numbers, or "" if its form leaves no choice
    has_year: bool
    mark: str  # between its numbers


def find_dates(text: str, order: str = "") -> list[Span]:
    """Return the dates in the text. `order` (dmy, mdy or ymd) settles 03/04/27 where its other dates do not."""
    text = plain_figures(text)
    dates = _find(text, is_year_first=order == "ymd" or script_of(text) in ("Hangul", "Chinese", "Japanese"))
    # A date with only one possible order, such as 25/12/27, shows the order of all that have its separator.
    shown = {(each.mark, *each.readings) for each in dates if len(each.readings) == 1 and "" not in each.readings}

    def settle(written: _Written) -> tuple[date, str | None]:
        orders = [shown_order for mark, shown_order in shown if mark == written.mark]
        return _settle(written, orders[0] if len(orders) == 1 else order)

    first = latest = next((settle(written)[0] for written in dates if written.has_year), None)
    spans = []
    for written in dates:
        day, doubt = settle(written) if written.has_year else _in_nearest_year(written.readings[""], first, latest)
        latest = day if written.has_year else latest
        spellings = [form for reading in written.readings.values() for form in _spellings(reading, written.has_year)]
        if weekday := _WEEKDAY.search(text, max(0, written.start - 12), written.start):
            spellings.append(text[weekday.start() : written.end])
        spans.append(Span(written.start, written.end, day.isoformat() if day else None, None, doubt, tuple(spellings)))
    return spans


def _find(text: str, is_year_first: bool) -> list[_Written]:
    dates, taken = [], bytearray(len(text))
    for form in _FORMS:
        for match in form.finditer(text):
            start, end = match.span("whole")
            parts = match.groupdict()
            if any(taken[start:end]) or ("first" in parts and _CODE.search(text, max(0, start - 12), start)):
                continue
            readings = dict(_readings(parts, is_year_first))
            if readings:
                taken[start:end] = b"\1" * (end - start)
                dates.append(_Written(start, end, readings, bool(parts.get("year")), parts.get("mark", "")))
    return sorted(dates, key=lambda written: written.start)


def _readings(parts: Mapping[str, str], is_year_first: bool) -> Iterator[tuple[str, date]]:
    """Yield each valid order of the parts with the date that it gives, the likeliest first."""
    year = parts.get("year") or "2000"  # a leap year
    if "era" in parts:
        year = str(_ERAS[parts["era"]] + int(year.replace("元", "1")))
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
    """Return the month's number, or 0. With no year after it, "3 out" is not Portuguese October, nor "2 may" a date."""
    if not has_year and name in ("may", "march"):
        return 0
    return _months(has_year).get(_folded(name), 0)


@cache
def _months(with_abbreviations: bool) -> dict[str, int]:
    meanings: dict[str, set[int]] = {"sept": {9}, "mrz": {3}, "janner": {1}}
    for code in (language.code for language in LANGUAGES):
        widths = ("wide", "abbreviated") if with_abbreviations or code == "en" else ("wide",)
        for names in (context[width] for context in Locale(code).months.values() for width in widths):
            for number, name in names.items():
                meanings.setdefault(_folded(name), set()).add(number)
    return {name: min(numbers) for name, numbers in meanings.items() if len(numbers) == 1}


def _folded(name: str) -> str:
    """Return the name in lower case and without accents, which writers often leave off."""
    return "".join(filter(str.isalpha, unicodedata.normalize("NFD", name.casefold())))


def _settle(written: _Written, order: str) -> tuple[date, str | None]:
    if order in written.readings:
        return written.readings[order], None
    likeliest, *others = dict.fromkeys(written.readings.values())
    return likeliest, "can be read in more than one order; --date-order settles that" if others else None


def _in_nearest_year(day: date, first: date | None, latest: date | None) -> tuple[date | None, str | None]:
    """Give the day the year nearest to the text's first full date. Doubt it unless the latest one before it agrees."""
    if not (first and latest):
        return None, "has no year"
    nearest = _nearest(day, first)
    is_sure = -_MOST_DAYS_BACK <= (nearest - first).days <= _MOST_DAYS_AHEAD and _nearest(day, latest) <= nearest
    return nearest, None if is_sure else "has no year, and the one given is a guess"


def _nearest(day: date, other: date) -> date:
    possible = []
    for year in range(other.year - 4, other.year + 5):
        with suppress(ValueError):
            possible.append(day.replace(year=year))
    return min(possible, key=lambda candidate: abs(candidate - other))


def _spellings(day: date, has_year: bool) -> list[str]:
    month = _ENGLISH[day.month]
    if not has_year:
        return [f"{day.day} {month}", f"{month} {day.day}"]
    return [f"{day.day} {month} {day.year}", f"{month} {day.day}, {day.year}"]
