"""The numbers and sums of money in a text. Babel reads the digits."""

import re
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from functools import cache

from babel.numbers import get_currency_precision, parse_decimal

from worker.spans import ARABIC_POINT, Span, plain_figures
from worker.spans.currencies import (
    UNCLEAR_CURRENCY,
    currency_hints,
    inferred_currency,
    signs_mentioned,
    stated_currency,
)
from worker.spans.dates import find_dates
from worker.spans.figures import CENTS, LARGE_UNITS, SMALL_UNITS, UNIT, Figure, find_figures
from worker.spans.spelled_sums import find_spelled_sums

_UNCLEAR_POINT = "has a point that may or may not mark thousands"

_POINT, _COMMA = (
    re.compile(rf"\d\{mark}\d\d(?![\d.,/-]\d|\d| ?Uhr| ?[ap]m)|\d\{group}\d{{3}}\{group}\d")
    for mark, group in (".,", ",.")
)
_POINT_OR_GROUP = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_MONEY_WORD = re.compile(r"\b(?:total|amount|price|cost|sum|fee|balance|rent|salary)\b[^\w\n]{1,4}\Z", re.IGNORECASE)
_NOT_MONEY = re.compile(r" ?(?:%|Uhr|[ap]m\b)")


def find_numbers(text: str) -> list[Span]:
    written, text = text, _without_dates(text)
    decimal_mark = _decimal_mark(text)
    spans = []
    for figure in find_figures(text):
        number, scale = figure.number, figure.scale
        # On its own, "5m" is more likely a length.
        has_power = bool(scale and (figure.sign or len(scale.word) > 1))
        start = figure.start if figure.is_negative else number.start()
        end = scale.end if scale and has_power else number.end("units" if number["units"] else "digits")
        if figure.is_negative and (has_power or not scale):
            end = figure.end
        mark = "." if ARABIC_POINT in written[start:end] else decimal_mark
        doubt = _UNCLEAR_POINT if not mark and _POINT_OR_GROUP.fullmatch(figure.written) else figure.doubt
        spellings = (figure.written, f"-{figure.written}") if figure.is_negative else (figure.written,)
        spans.append(Span(start, end, _value(figure, mark or ".", has_power), None, doubt, spellings))
    return spans


def find_money(text: str) -> list[Span]:
    """Return the sums of money in the text. One without a currency sign gets the text's commonest."""
    written, text = text, _without_dates(text)
    figures = list(find_figures(text))
    decimal_mark, hints = _decimal_mark(text), [currency_hints(text)]
    signs = Counter(figure.sign for figure in figures if figure.sign)
    usual = next((sign for sign, _ in (signs or Counter(signs_mentioned(text))).most_common(1)), "")
    inferred = cache(lambda sign: inferred_currency(sign, hints))

    def with_currency(start: int, end: int, sign: str) -> Span:
        stated = stated_currency(sign, text, start, end)
        currency, is_unclear = (stated, False) if stated else inferred(sign)
        return Span(start, end, None, currency, UNCLEAR_CURRENCY if is_unclear else None, (), "" if stated else sign)

    spans, taken = [], bytearray(len(text))
    for figure in figures:
        number, sign = figure.written, figure.sign or usual
        is_plain_sum = CENTS.search(number) or _MONEY_WORD.search(text, max(0, figure.start - 12), figure.start)
        is_large = usual and not signs and re.search(r"\d[,.]\d{3}", number)
        if not (figure.sign or ((is_plain_sum or is_large) and not _NOT_MONEY.match(text, figure.end))):
            continue
        span = with_currency(figure.start, figure.end, sign)
        has_point = ARABIC_POINT in written[figure.start : figure.end]
        mark, doubt = (".", None) if has_point else _mark_of_sum(figure, span.currency, decimal_mark)
        spellings: tuple[str, ...] = (number, f"{sign}{number}", f"{sign} {number}") if sign else (number,)
        if figure.is_negative:
            spellings += tuple(f"-{spelling}" for spelling in spellings)
        doubt = doubt or figure.doubt or span.doubt
        spans.append(replace(span, value=_value(figure, mark, True), doubt=doubt, spellings=spellings))
        taken[span.start : span.end] = b"\1" * (span.end - span.start)
    spans += [
        replace(with_currency(spelled.start, spelled.end, spelled.sign), value=_plain(spelled.value))
        for spelled in find_spelled_sums(text)
        if not any(taken[spelled.start : spelled.end])
    ]
    return sorted(spans, key=lambda span: span.start)


def _mark_of_sum(figure: Figure, currency: str | None, decimal_mark: str) -> tuple[str, str | None]:
    """Return the sum's decimal mark, and why it may be another. `decimal_mark` is the text's."""
    if figure.scale or not _POINT_OR_GROUP.fullmatch(figure.number["digits"] or ""):
        return decimal_mark or ".", None
    if currency and get_currency_precision(currency) == 3 and decimal_mark != ",":  # a dinar has a thousand fils
        return ".", None
    # Few other prices have three decimals, and who writes "1.234 €" has a decimal comma.
    is_clear = decimal_mark == "," or (figure.is_sign_last and not decimal_mark)
    return decimal_mark or ",", None if is_clear else _UNCLEAR_POINT


def _without_dates(text: str) -> str:
    blanked = list(plain_figures(text))
    for date in find_dates(text):
        blanked[date.start : date.end] = "~" * (date.end - date.start)
    return "".join(blanked)


def _decimal_mark(text: str) -> str:
    """Return the text's decimal mark, or "" if its numbers do not show one."""
    points, commas = (len(mark.findall(text)) for mark in (_POINT, _COMMA))
    return "" if points == commas else "." if points > commas else ","


def _value(figure: Figure, decimal_mark: str, has_power: bool) -> float:
    number = figure.number
    if number["units"]:
        value = _in_units(number["units"])
    else:
        power = figure.scale.power if figure.scale and has_power else 0
        value = _decimal(number["digits"], decimal_mark).scaleb(power) + Decimal(figure.cents) / 100
    return _plain(-value if figure.is_negative else value)


def _plain(value: Decimal) -> float:
    return int(value) if value == int(value) else float(value)


def _decimal(digits: str, decimal_mark: str) -> Decimal:
    """Parse the digits. `decimal_mark` settles only those that can be read both ways, such as 1,234."""
    digits = re.sub(r"[^\d.,]", "", digits).rstrip(".,")
    marks = re.findall(r"[.,]", digits)
    if marks and not re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
        is_grouping = marks.count(marks[-1]) > 1
        decimal_mark = {".": ",", ",": "."}[marks[-1]] if is_grouping else marks[-1]
    return parse_decimal(digits, "en" if decimal_mark == "." else "de")


def _in_units(written: str) -> Decimal:
    """Parse a Korean, Chinese or Japanese number, which counts in ten thousands: 1억 2천만 is 120,000,000."""
    total = section = last = Decimal(0)
    for piece in re.findall(rf"\d+(?:,\d+)*(?:\.\d+)?|{UNIT}", written):
        if piece in SMALL_UNITS:
            section, last = section + last.scaleb(SMALL_UNITS[piece]), Decimal(0)
        elif piece in LARGE_UNITS:
            total, section, last = total + (section + last).scaleb(LARGE_UNITS[piece]), Decimal(0), Decimal(0)
        else:
            last = parse_decimal(piece, "en")
    return total + section + last
