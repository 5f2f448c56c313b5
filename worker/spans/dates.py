"""The dates in a text."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache

from babel import Locale

from jobs.task.languages import script_of
from worker.spans import Span, plain_figures
from worker.spans.months import joining_words, months_named, numbered_month_words
from worker.spans.number_words import english_ordinals

_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925}  # the year before each one's first
_BUDDHIST_YEARS_AHEAD = 543
_THAI = re.compile("[ก-ฮ]")
# Python counts the vowel signs of India and Thailand as no letters.
_LETTER = r"(?:[^\W\d_]|[\u0900-\u0963\u0981-\u09e3\u0b82-\u0bd7\u0e31-\u0e4e])"
_NAME = rf"(?P<name>[ก-๎]{{1,3}}\.[ก-ฮ]|{_LETTER}{{2,14}}+)"
# OCR reads a raised "th" as a quotation mark, and a form has a line to write the day on.
_DAY = r"""(?P<day>\d{1,2})(?:_{0,6} ?(?:st|nd|rd|th)\b|st|nd|rd|th|er|\.?[º°ª]|["”]|-?го|η[ς]?)?_{0,6}"""
_TWO_NUMBERS = r"(?P<first>\d{1,2})(?P<mark>[-/.]|\. | ?/ ?| [-.] )(?P<second>\d{1,2})(?P=mark)"
_BEFORE, _AFTER = r"(?=\d)(?<!\d)(?<!\d[-/.,])", r"(?!\d|[/.,:]\d)"


@cache
def _forms() -> list[re.Pattern[str]]:
    """Return the forms of dates. Of two that overlap, the earlier in the list holds."""
    joiner = "|".join(map(re.escape, joining_words()))
    day = rf"(?=\d)(?<![\d.,]){_DAY}"
    of = rf"\s{{1,3}}(?:(?:day\s{{1,3}})?of|{joiner})\s{{1,3}}_{{0,6}}|\sd['’]"
    year = rf"(?:[.॰׳']?_{{0,6}}(?:\s?,)?\s{{0,3}}(?:(?:of|{joiner})\s?)?|[-/])(?P<year>\d{{4}}){_AFTER}"
    ordinals = r"(?:t[a-z]{3}ty[-\s])?[a-z]{3,9}(?:st|nd|rd|th)"
    name = rf"(?<!{_LETTER}){_NAME}"
    forms = (
        rf"(?P<era>{'|'.join(_ERAS)})\s?(?P<year>\d\d?|元)\s?年\s?(?P<month>\d{{1,2}})\s?月\s?(?P<day>\d{{1,2}})\s?日",
        r"(?<!\d)(?:(?P<year>\d{4}|\d\d)\s?[년年]\s?)?(?P<month>\d{1,2})\s?[월月]\s?(?P<day>\d{1,2})\s?[일日号]",
        rf"{day}\s(?:{'|'.join(numbered_month_words())})\s(?P<month>\d{{1,2}})(?!\d)(?:{year})?",
        rf"{_BEFORE}(?P<year>\d{{4}})(?P<mark> ?[-/.]) ?(?P<month>\d{{1,2}})(?P=mark) ?(?P<day>\d{{1,2}}){_AFTER}",
        rf"['‘’`](?P<year>\d\d)\. ?(?P<month>\d{{1,2}})\. ?(?P<day>\d{{1,2}}){_AFTER}(?!['’])",
        r"(?:\A|(?<=date[: ])|(?<=date: )|(?<=date : ))(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)\b",
        rf"(?<!\d)(?<!\d[/.,]){_TWO_NUMBERS}(?P<year>\d{{4}}){_AFTER}",
        rf"{_BEFORE}{_TWO_NUMBERS}(?:(?<! )|(?<= / ))(?P<year>\d\d){_AFTER}(?!(?P=mark)\d)",
        rf"(?<=[/.]\d\d-){_TWO_NUMBERS}(?P<year>\d\d){_AFTER}",  # the end of a range
        rf"{_BEFORE}(?P<korean_year>\d\d)\. (?P<month>\d{{1,2}})\. (?P<day>\d{{1,2}})(?=\.){_AFTER}",
        rf"{day}(?:\.?\s{{0,3}}|[-/]|{of}){_NAME}{year}",
        rf"\b(?=[efnst])(?P<ordinal>{ordinals})(?:\s\(\d\d?\w\w\))?\s(?:day\s)?of\s{_NAME}(?:{year})?",
        rf"{name}\.?(?:\s{{1,3}}|-)(?:the\s)?_{{0,6}}{_DAY}(?:\s?,\s{{0,3}}|\sof\s|[\s-])(?P<year>\d{{4}}){_AFTER}",
        rf"\b(?P<name>[a-z]{{3,9}})\s(?:the\s)?(?P<ordinal>{ordinals}),?\s(?P<year>\d{{4}}){_AFTER}",
        rf"{_BEFORE}(?P<year>\d{{4}})(?:[-/]|\.?\s?(?-i:(?![A-Z]))){_NAME}(?:[-/]|\.?\s)(?P<day>\d{{1,2}}){_AFTER}",
        rf"{day}(?P<mark>[-/ ]?)(?P<name>[a-z]{{3}}|sept)(?P=mark)['’]?(?P<year>\d\d){_AFTER}",
        rf"{day}(?P<mark>[-/]){_NAME}\.?(?P=mark)(?P<year>\d\d){_AFTER}",
        rf"{day}\s?(?=[ก-๎]){_NAME}\.?\s?(?P<thai_year>\d\d){_AFTER}",
        rf"{day}(?:{of}|\.?\s){_NAME}(?!\w)",
        rf"{name}\.?\s(?:the\s)?{_DAY}(?!\w){_AFTER}",
        r"(?:(?<=\b[ab][mb]\s)|(?<=\b(?:bis|vom|zum|den)\s))(?P<day>\d{1,2})\.(?P<month>\d{1,2})\.(?!\d)",
    )
    # The lookahead keeps a word that is no month from hiding a date.
    return [re.compile(f"(?=(?P<whole>{form}))", re.IGNORECASE) for form in forms]


_WEEKDAY = re.compile(r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,?\s\Z", re.IGNORECASE)
_CODE = re.compile(r"\b(?:code|part|no|nr|ref|tel|phone|version)\W{1,3}\Z", re.IGNORECASE)
_NEAR_A_NUMBER = re.compile(r"\d(?:\D{0,60}+\d)*+\D{0,60}")
_LONGEST_LEAD = 30  # before a date's first digit
_FIRST_YEAR, _LAST_YEAR = 1800, 2199
_CENTURY_TURNS_AT = 69  # as strptime has it
_MOST_DAYS_BACK, _MOST_DAYS_AHEAD = 60, 120
_ENGLISH = Locale("en").months["format"]["wide"]


@dataclass(frozen=True)
class _Written:
    start: int
    end: int
    readings: Mapping[str, date]  # by the order of its numbers, or "" and "?" for the meanings of a month's name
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
        day, doubt = settle(written) if written.has_year else _in_nearest_year(settle(written)[0], first, latest)
        latest = day if written.has_year else latest
        spellings = [form for reading in written.readings.values() for form in _spellings(reading, written.has_year)]
        if weekday := _WEEKDAY.search(text, max(0, written.start - 12), written.start):
            spellings.append(text[weekday.start() : written.end])
        spans.append(Span(written.start, written.end, day.isoformat() if day else None, None, doubt, tuple(spellings)))
    return spans


def _find(text: str, is_year_first: bool) -> list[_Written]:
    dates, taken, is_thai = [], bytearray(len(text)), bool(_THAI.search(text))
    stretches = [stretch.span() for stretch in _NEAR_A_NUMBER.finditer(text)]
    for form in _forms():
        for match in _matches(form, text, stretches):
            start, end = match.span("whole")
            parts = match.groupdict()
            if any(taken[start:end]) or ("first" in parts and _CODE.search(text, max(0, start - 12), start)):
                continue
            if "korean_year" in parts and not is_year_first:
                continue
            if not (months := _months(parts, match["whole"], text.startswith(".", end))):
                continue
            parts = _in_figures(parts, is_thai)
            readings = {
                order + "?" * index: day
                for index, month in enumerate(months)
                for order, day in _readings(parts | {"month": month}, is_year_first)
            }
            if readings:
                taken[start:end] = b"\1" * (end - start)
                mark = parts.get("mark", "").replace(" /", "/").replace("/ ", "/")
                dates.append(_Written(start, end, readings, bool(parts.get("year")), mark))
    return sorted(dates, key=lambda written: written.start)


def _matches(form: re.Pattern[str], text: str, stretches: list[tuple[int, int]]) -> Iterator[re.Match[str]]:
    """Yield the form's matches. Most of a text is far from any digit, and trying every form there would be slow."""
    if "ordinal" in form.groupindex:
        yield from form.finditer(text)
        return
    for start, end in stretches:
        yield from form.finditer(text, max(0, start - _LONGEST_LEAD), end)


def _in_figures(parts: dict[str, str], is_thai: bool) -> dict[str, str]:
    """Return the parts with the day as a number, and the year in the Gregorian calendar."""
    if "ordinal" in parts:
        parts["day"] = str(english_ordinals().get(re.sub(r"\s", "-", parts["ordinal"].lower()), 0))
    year = f"25{parts['thai_year']}" if "thai_year" in parts else parts.get("korean_year") or parts.get("year")
    if year and is_thai and year.isdigit() and int(year) > _LAST_YEAR:
        year = str(int(year) - _BUDDHIST_YEARS_AHEAD)
    return parts | {"year": year or ""}


def _months(parts: Mapping[str, str], written: str, has_final_stop: bool) -> list[str]:
    if "name" not in parts:
        return [parts.get("month", "")]
    has_year = bool(parts.get("year") or parts.get("thai_year"))
    return list(map(str, months_named(parts["name"], has_year, "." in written[:3], has_final_stop)))


def _readings(parts: Mapping[str, str], is_year_first: bool) -> Iterator[tuple[str, date]]:
    """Yield each valid order of the parts with the date that it gives, the likeliest first."""
    year = parts["year"] or "2000"  # a leap year
    if "era" in parts:
        year = str(_ERAS[parts["era"]] + int(year.replace("元", "1")))
    if "first" in parts:
        first, second = parts["first"], parts["second"]
        orders = {"ymd": (first, second, year)} if is_year_first and len(first) == len(year) else {}
        orders["dmy"] = (year, second, first)
        if "." not in parts["mark"]:  # nobody who puts the month first writes stops
            orders["mdy"] = (year, first, second)
    else:
        orders = {"": (year, parts["month"], parts["day"])}
    for order, (year, month, day) in orders.items():
        full_year = int(year) + (0 if len(year) > 2 else 1900 if int(year) >= _CENTURY_TURNS_AT else 2000)
        if _FIRST_YEAR <= full_year <= _LAST_YEAR:
            with suppress(ValueError):
                yield order, date(full_year, int(month), int(day))


def _settle(written: _Written, order: str) -> tuple[date, str | None]:
    if "?" in written.readings:
        return next(iter(written.readings.values())), "has a month's name that means another month in another language"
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
