"""The numbers and sums of money in a text. Babel knows the currencies, and reads the digits."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from babel import Locale
from babel.core import get_global
from babel.numbers import parse_decimal

from jobs.languages import LANGUAGES
from worker.spans import Span
from worker.spans.dates import find_dates

_DIGITS = (
    r"\d{1,3}(?:,\d{2}){0,4}(?:,\d{3}){1,5}(?:\.\d{1,9})?"
    r"|\d{1,3}(?:\.\d{3}){1,5}(?:,\d{1,9})?"
    r"|\d{1,3}(?:['’\u202f\u2009]\d{3}){1,5}(?:[.,]\d{1,9})?"
    # In "2 100.00" the space parts a count from a price.
    r"|\d{1,3}(?: \d{3}){1,5}(?:,\d\d|(?= ?(?:€|EUR|euro|kr|zł|Kč|₽)))"
    r"|\d{1,15}(?:[.,]\d{1,9})?|(?<!\w)\.\d{1,9}"
)
_POWERS = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "mio": 6, "million": 6, "millions": 6, "millionen": 6}
_POWERS |= {"bn": 9, "mrd": 9, "billion": 9, "trillion": 12, "lakh": 5, "crore": 7}
_SMALL_UNITS = {"백": 2, "百": 2, "천": 3, "千": 3}
_LARGE_UNITS = {"만": 4, "万": 4, "萬": 4, "억": 8, "億": 8, "亿": 8, "조": 12, "兆": 12}
_UNIT = f"[{''.join(_SMALL_UNITS | _LARGE_UNITS)}]"
_IN_UNITS = rf"(?:\d[\d,.]{{0,9}}{_UNIT}{{1,2}} ?){{1,5}}(?:\d[\d,]{{0,4}}(?= ?[원円元]))?(?<! )"
_NUMBER = re.compile(
    rf"(?<!\d)(?<!\d[.,/:])(?:(?P<units>{_IN_UNITS})|(?P<digits>{_DIGITS})(?!\d|[.,:]\d)"
    rf"(?P<power>(?i:k|m| ?(?:{'|'.join(name for name in _POWERS if len(name) > 1)}))\b)?)"
)
_MINUS = re.compile(r"(?<![\w.,%)-])[-−]\Z")
_POINT, _COMMA = (
    re.compile(rf"\d\{mark}\d\d(?![\d.,/-]\d|\d)|\d\{group}\d{{3}}\{group}\d") for mark, group in (".,", ",.")
)
_CENTS = re.compile(r"[.,]\d\d\Z")
_MONEY_WORD = re.compile(r"\b(?:total|amount|price|cost|sum|fee|balance|rent|salary)\b[^\w\n]{1,4}\Z", re.IGNORECASE)
# What a sign means unless the text has another of its currencies' codes. Babel's other signs need that code.
_USUAL = {
    "$": "USD",
    "£": "GBP",
    "¥": "JPY",
    "￥": "JPY",
    "Rs": "INR",
    "Rs.": "INR",
    "원": "KRW",
    "円": "JPY",
    "元": "CNY",
}
_USUAL |= {"₩": "KRW", "￦": "KRW", "€": "EUR", "Fr.": "CHF"}
_WORDS = {"pound": "£", "euro": "€", "dollar": "$", "won": "₩", "yen": "¥", "rupee": "Rs"}
# Codes that are far more often words.
_NOT_CODES = {"ALL", "BOB", "CUP", "GEL", "MAD", "MOP", "PEN", "SOS", "TOP"}
_LONGEST_SIGN = 9


@dataclass(frozen=True)
class _Written:
    start: int
    end: int
    number: re.Match[str]
    is_negative: bool
    sign: str  # of its currency


def find_numbers(text: str) -> list[Span]:
    decimal_mark, spans = _decimal_mark(text), []
    for one in _find(text):
        number = one.number
        # On its own, "5m" is more likely a length.
        has_power = bool(one.sign) or len(number["power"] or "") > 1
        start = one.start if one.is_negative else number.start()
        end = number.end() if has_power or number["units"] else number.end("digits")
        is_unclear = not decimal_mark and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", number[0])
        doubt = "has a point that may mark thousands" if is_unclear else None
        spans.append(Span(start, end, _value(one, decimal_mark or ".", has_power), None, doubt, (number[0],)))
    return spans


def find_money(text: str) -> list[Span]:
    """A sum without a sign of its own has the text's commonest currency."""
    named = Counter(re.findall(_signs_pattern(r"(?<!\w)({})(?!\w)").pattern, text))
    found, decimal_mark = list(_find(text)), _decimal_mark(text)
    signs = Counter(one.sign for one in found if one.sign)
    usual = next((sign for sign, _ in (signs or named).most_common(1)), "")
    spans = []
    for one in found:
        number, sign = one.number[0], one.sign or usual
        is_plain_sum = _CENTS.search(number) or _MONEY_WORD.search(text, max(0, one.start - 12), one.start)
        is_large = usual and not signs and re.search(r"\d[,.]\d{3}", number)
        if one.sign or ((is_plain_sum or is_large) and not text.startswith(("%", " %"), one.end)):
            # No price has three decimals, so "1.234 €" is over a thousand unless the text has decimal points.
            mark = decimal_mark or ("," if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", number) else ".")
            spellings = (number, f"{sign}{number}", f"{sign} {number}") if sign else (number,)
            spans.append(Span(one.start, one.end, _value(one, mark, True), _currency(sign, named), None, spellings))
    return spans


def _find(text: str) -> Iterator[_Written]:
    in_dates = {place for date in find_dates(text) for place in range(date.start, date.end)}
    before, after = _signs_pattern(r"(?<![A-Za-z])({}) ?(-?)\Z"), _signs_pattern(r" ?({})(?![A-Za-z])(?P<taken> ?\d)?")
    last_end = 0
    for number in _NUMBER.finditer(text):
        start, end = number.span()
        prefix, suffix = before.search(text, max(last_end, start - _LONGEST_SIGN), start), after.match(text, end)
        # In "2 £5.00" the sign is the price's, and in "5 € 2 pieces" the sum's.
        if suffix and (prefix or (suffix["taken"] and not _CENTS.search(number[0].replace(".", "")))):
            suffix = None
        start, end = prefix.start() if prefix else start, suffix.end(1) if suffix else end
        is_in_word = start and text[start - 1].isascii() and text[start - 1].isalpha()
        if number.start() in in_dates or is_in_word:
            continue
        has_minus = bool(_MINUS.search(text, max(0, start - 1), start))
        sign = found[1] if (found := prefix or suffix) else ""
        yield _Written(start - has_minus, end, number, has_minus or bool(prefix and prefix[2]), sign)
        last_end = end


def _decimal_mark(text: str) -> str:
    """ "" if no number in the text shows it."""
    points, commas = len(_POINT.findall(text)), len(_COMMA.findall(text))
    return "" if points == commas else "." if points > commas else ","


def _value(written: _Written, decimal_mark: str, has_power: bool) -> float:
    number = written.number
    if number["units"]:
        value = _in_units(number["units"])
    else:
        power = _POWERS[number["power"].strip().lower()] if number["power"] and has_power else 0
        value = _decimal(number["digits"], decimal_mark).scaleb(power)
    value = -value if written.is_negative else value
    return int(value) if value == int(value) else float(value)


def _decimal(digits: str, decimal_mark: str) -> Decimal:
    """`decimal_mark` counts only for such as 1,234, which can be read both ways."""
    digits = re.sub(r"[^\d.,]", "", digits).rstrip(".,")
    marks = re.findall(r"[.,]", digits)
    if marks and not re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
        is_grouping = marks.count(marks[-1]) > 1
        decimal_mark = {".": ",", ",": "."}[marks[-1]] if is_grouping else marks[-1]
    return parse_decimal(digits, "en" if decimal_mark == "." else "de")


def _in_units(written: str) -> Decimal:
    """Korean, Chinese and Japanese count in ten thousands: 1억 2천만 is 120,000,000."""
    total = section = last = Decimal(0)
    for piece in re.findall(rf"\d+(?:,\d+)*(?:\.\d+)?|{_UNIT}", written):
        if piece in _SMALL_UNITS:
            section, last = section + last.scaleb(_SMALL_UNITS[piece]), Decimal(0)
        elif piece in _LARGE_UNITS:
            total, section, last = total + (section + last).scaleb(_LARGE_UNITS[piece]), Decimal(0), Decimal(0)
        else:
            last = parse_decimal(piece, "en")
    return total + section + last


def _currency(sign: str, named: Counter[str]) -> str | None:
    sign = _WORDS.get(sign.lower().removesuffix("s"), sign)
    codes = _signs().get(sign, set())
    if likely := [code for code in named if code in codes] or (list(codes) if len(codes) == 1 else []):
        return likely[0]
    return _USUAL.get(sign)


@cache
def _signs() -> dict[str, set[str]]:
    """The codes that each sign can stand for."""
    by_country = get_global("territory_currencies").values()
    in_use = {code for own in by_country for code, _, ended, is_tender in own if is_tender and not ended}
    signs = {code: {code} for code in in_use - _NOT_CODES} | {sign: {code} for sign, code in _USUAL.items()}
    english = (f"en_{country}" for country in ("AU", "CA", "HK", "MY", "NZ", "PK", "SG"))
    for locale in (*(language.code for language in LANGUAGES), *english, "es_MX"):
        for code, sign in Locale.parse(locale).currency_symbols.items():
            if code in in_use - _NOT_CODES and not (len(sign) == 1 and sign.isalpha()):
                signs.setdefault(sign, set()).add(code)
    return signs


@cache
def _signs_pattern(around: str) -> re.Pattern[str]:
    signs = "|".join(map(re.escape, sorted(_signs(), key=lambda sign: (-len(sign), sign))))
    return re.compile(around.format(f"(?i:{'|'.join(_WORDS)})s?|{signs}"))
