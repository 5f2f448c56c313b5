"""The numbers and sums of money in a text. Babel reads the digits."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from babel.numbers import parse_decimal

from worker.spans import Span, plain_figures
from worker.spans.currencies import (
    LONGEST_SIGN,
    UNCLEAR_CURRENCY,
    any_sign,
    currency_hints,
    inferred_currency,
    stated_currency,
)
from worker.spans.dates import find_dates
from worker.spans.negatives import DASHES, UNCLEAR_SIGN, Polarity, polarity

UNCLEAR_SCALE = "may stand for thousands, millions or more"
_UNCLEAR_POINT = "has a point that may or may not mark thousands"

_SPACED = r"\d{1,3}(?: \d{3}){1,5}"
_DIGITS = (
    r"\d{1,3}(?:,\d{2}){0,4}(?:,\d{3}){1,5}(?:\.\d{1,9})?"
    r"|\d{1,3}(?:\.\d{3}){1,5}(?:,\d{1,9})?"
    r"|\d{1,3}(?:['’\u202f\u2009]\d{3}){1,5}(?:[.,]\d{1,9})?"
    # In "2 100.00" the space parts a count from a price, so it groups only with a decimal comma or beside a sign.
    rf"|{_SPACED}(?:,\d\d|(?:\.\d\d)?(?= ?(?:[€$£₽]|EUR|CHF|[DNS][EKO]K|[Ee]uro|kr|zł|Kč)(?! ?\d+[.,]\d)))"
    rf"|(?:(?<=CHF |EUR )|(?<=€ )){_SPACED}(?:\.\d\d)?"
    r"|\d{1,15}(?:[.,]\d{1,9})?|(?<!\w)\.\d{1,9}"
)
_POWERS = {
    word: power
    for power, words in {
        3: "k thousand tsd tausend",
        5: "lakh lakhs lac lacs",
        6: "m mn mln mio million millions millionen millón millones milhão milhões milione milioni miljoen",
        7: "crore crores",
        9: "bn bln mrd mld billion billions milliard milliards milliarde milliarden miliardo miliardi miljard",
        12: "trn trillion trillions",
    }.items()
    for word in words.split()
}
# These multiply only beside a currency: "5mm" is a length, and "$5MM" five million dollars.
_MONEY_POWERS = _POWERS | {"l": 5, "mm": 6, "mil": 6, "mill": 6, "cr": 7, "b": 9, "bil": 9, "md": 9, "t": 12, "tn": 12}
_SMALL_UNITS = {"백": 2, "百": 2, "천": 3, "千": 3}
_LARGE_UNITS = {"만": 4, "万": 4, "萬": 4, "억": 8, "億": 8, "亿": 8, "조": 12, "兆": 12}
_UNIT = f"[{''.join(_SMALL_UNITS | _LARGE_UNITS)}]"
# 제5조 is "Article 5".
_IN_UNITS = rf"(?<!제)(?<!제 )(?:\d[\d,.]{{0,9}}{_UNIT}{{1,2}} ?){{1,5}}(?:\d[\d,]{{0,4}}(?= ?[원円元]))?(?<! )"
_NUMBER, _SCALED_SUM = (
    re.compile(
        rf"(?<!\d)(?<!\d[.,/:€])(?:(?P<units>{_IN_UNITS})|(?P<digits>{_DIGITS})(?!\d|[.,:]\d)"
        rf"(?:(?: |[\n-](?=\w{{5}}))?(?P<power>(?ai:{'|'.join(powers)}))(?![{not_next}])(?:\.(?= €| EUR))?"
        r"|[.,][-–—]{1,2}(?!\w))?)"
    )
    for powers, not_next in ((_POWERS, r"\w²/"), (_MONEY_POWERS, r"\w²"))  # "5 m/s", but "$5m/year"
)
# Letters that are joined to a round sum, a lone "B" or "T", or a range such as "$5 to $10 million".
_MAYBE_SCALE = re.compile(
    r"(?<![.,]\d\d)(?!(?i:ea|each|only|off|per|p[ahmpw]|pcm|[cd]r)\b|[A-Z]{3}\b)[A-Za-z]{1,5}\b| [BT](?![\w&-])"
    rf"|(?<!\d{{3}})(?: ?[-–] ?| (?:to|and|or) )[^\w\s]?\d[\d.,]* ?(?i:{'|'.join(_POWERS)}|mm|b)\b"
)
_RUPEES = ("₹", "Rs", "Rs.", "INR")
# A minus or a bracket may stand between a figure and its currency: "£-5.00", "$ (5.00)", "5,00- €", "(5.00) EUR".
_SIGN_BEFORE = rf"(?<![A-Za-z])({{}})(?<![원円元]) ?(?P<mark>[{DASHES}] ?|\(|)\Z"
_SIGN_AFTER = rf"(?P<mark>(?<=[.,]\d\d)[{DASHES})]|) ?({{}})(?![A-Za-z])(?:(?<=\d€)(?P<cents>\d\d)\b)?"
_SHAPE_OF_A_SUM = re.compile(r"\d[.,'’ ]\d\d")
_CRORE = re.compile(r"(?:₹|Rs\.?|INR) ?[\d,]+(?:\.\d|(?<!,\d{3})\.\d\d)? ?cr", re.IGNORECASE)
_POINT, _COMMA = (
    re.compile(rf"\d\{mark}\d\d(?![\d.,/-]\d|\d| ?Uhr| ?[ap]m)|\d\{group}\d{{3}}\{group}\d")
    for mark, group in (".,", ",.")
)
_CENTS = re.compile(r"[.,](?:\d\d|[-–—]+)\Z")
_POINT_OR_GROUP = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_MONEY_WORD = re.compile(r"\b(?:total|amount|price|cost|sum|fee|balance|rent|salary)\b[^\w\n]{1,4}\Z", re.IGNORECASE)
_NOT_MONEY = re.compile(r" ?(?:%|Uhr|[ap]m\b)")


@dataclass(frozen=True)
class _Figure:
    """A number as it is written, with its currency sign and any marks that make it negative."""

    start: int
    end: int
    number: re.Match[str]
    is_negative: bool
    doubt: str | None
    sign: str  # of its currency
    is_sign_last: bool
    cents: int  # as in 12€50


def find_numbers(text: str) -> list[Span]:
    text = _without_dates(text)
    decimal_mark = _decimal_mark(text)
    spans = []
    for figure in _find(text):
        number = figure.number
        # On its own, "5m" is more likely a length.
        has_power = bool(figure.sign) or len(number["power"] or "") > 1
        start = figure.start if figure.is_negative else number.start()
        end = number.end() if has_power or number["units"] else number.end("digits")
        if figure.is_negative and (has_power or not number["power"]):
            end = figure.end
        doubt = _UNCLEAR_POINT if not decimal_mark and _POINT_OR_GROUP.fullmatch(number[0]) else figure.doubt
        spellings = (number[0], f"-{number[0]}") if figure.is_negative else (number[0],)
        spans.append(Span(start, end, _value(figure, decimal_mark or ".", has_power), None, doubt, spellings))
    return spans


def find_money(text: str) -> list[Span]:
    """Return the sums of money in the text. One without a currency sign gets the text's commonest."""
    text = _without_dates(text)
    figures = list(_find(text))
    decimal_mark, hints = _decimal_mark(text), [currency_hints(text)]
    signs = Counter(figure.sign for figure in figures if figure.sign)
    mentioned = signs or Counter(any_sign(r"(?<!\w)({})(?!\w)").findall(text))
    usual = next((sign for sign, _ in mentioned.most_common(1)), "")
    inferred = {sign: inferred_currency(sign, hints) for sign in (*signs, usual)}
    spans = []
    for figure in figures:
        number, sign = figure.number[0], figure.sign or usual
        is_plain_sum = _CENTS.search(number) or _MONEY_WORD.search(text, max(0, figure.start - 12), figure.start)
        is_large = usual and not signs and re.search(r"\d[,.]\d{3}", number)
        if not (figure.sign or ((is_plain_sum or is_large) and not _NOT_MONEY.match(text, figure.end))):
            continue
        mark, doubt = decimal_mark or ".", None
        # Few prices have three decimals, and who writes "1.234 €" has a decimal comma.
        if _POINT_OR_GROUP.fullmatch(figure.number["digits"] or "") and not figure.number["power"]:
            mark = "," if figure.is_sign_last and decimal_mark != "." else decimal_mark or ","
            doubt = None if decimal_mark == "," or (figure.is_sign_last and not decimal_mark) else _UNCLEAR_POINT
        spellings: tuple[str, ...] = (number, f"{sign}{number}", f"{sign} {number}") if sign else (number,)
        if figure.is_negative:
            spellings += tuple(f"-{spelling}" for spelling in spellings)
        stated = stated_currency(sign, text, figure.start, figure.end)
        currency, is_unclear = (stated, False) if stated else inferred[sign]
        doubt = doubt or figure.doubt or (UNCLEAR_CURRENCY if is_unclear else None)
        spans.append(
            Span(
                figure.start, figure.end, _value(figure, mark, True), currency, doubt, spellings, "" if stated else sign
            )
        )
    return spans


def _find(text: str) -> Iterator[_Figure]:
    before, after = any_sign(_SIGN_BEFORE), any_sign(_SIGN_AFTER)
    last_end = 0
    for number in _NUMBER.finditer(text):
        start, end = number.span()
        prefix = before.search(text, max(last_end, start - LONGEST_SIGN), start)
        if prefix and prefix["mark"] == "(" and not _is_bracketed_sum(prefix, end):
            prefix = None
        scaled = _SCALED_SUM.match(text, start) if text[end : end + 2].strip()[:1].isalpha() else None
        if scaled and scaled["power"] and not number["power"]:
            following = after.match(text, scaled.end())
            if _multiplies(scaled, prefix[1] if prefix else following[2] if following else ""):
                number, end = scaled, scaled.end()
        suffix = None if prefix else after.match(text, end)
        if suffix and (_belongs_to_next(number, suffix) or (suffix["mark"] == ")" and text[start - 1 : start] != "(")):
            suffix = None
        start, end = prefix.start() if prefix else start, suffix.end() if suffix else end
        if start and text[start - 1].isascii() and text[start - 1].isalpha():
            continue
        sign = prefix[1] if prefix else suffix[2] if suffix else ""
        mark = prefix["mark"] if prefix else suffix["mark"] if suffix else ""
        if mark:
            # In "Price in EUR - 5.00" the dash may only separate.
            is_unclear = mark.endswith(" ") and sign.isalpha() and (start, end) != (0, len(text))
            marked = Polarity(start - (mark == ")"), end + (mark == "("), True, is_unclear)
        else:
            marked = polarity(text, start, end, bool(sign or _SHAPE_OF_A_SUM.search(number[0])))
        if _CRORE.fullmatch(text, start, marked.end):  # beside rupees, "Cr" is also ten million
            marked = replace(marked, is_unclear=True)
        doubt = UNCLEAR_SCALE if sign and _has_unclear_scale(number, bool(prefix)) else None
        doubt = UNCLEAR_SIGN if marked.is_unclear else doubt
        cents = int(suffix["cents"] or 0) if suffix else 0
        yield _Figure(marked.start, marked.end, number, marked.is_negative, doubt, sign, bool(suffix), cents)
        last_end = end


def _multiplies(number: re.Match[str], sign: str) -> bool:
    """Return whether the letters after the digits are more likely a multiplier than anything else."""
    power = number["power"]
    if power.lower() == "cr":  # on a statement, "Rs 500.00 Cr" and "Rs 500 CR" are credits
        return sign in _RUPEES and power != "CR" and not re.search(r"\.00\Z|,\d{3}\.\d\d", number["digits"])
    if power.lower() == "l":
        return sign in _RUPEES
    return bool(sign) and (power.lower() not in ("b", "t") or " " not in number[0])


def _has_unclear_scale(number: re.Match[str], is_sign_first: bool) -> bool:
    """Return whether a sum may have a multiplier other than the one that was read."""
    power = (number["power"] or "").lower()
    if not power:
        return is_sign_first and bool(number["digits"] and _MAYBE_SCALE.match(number.string, number.end()))
    # "Cr" is also a credit, "mil" is a thousand in Spanish, and a receipt prints a tax code in "$4.99T".
    return power in ("cr", "mil") or (power in ("b", "t", "l") and bool(_CENTS.search(number["digits"])))


def _is_bracketed_sum(prefix: re.Match[str], end: int) -> bool:
    """Tell "$(500)" and "USD (500.00)" from "five hundred dollars (500)" and the footnote in "EUR (1)"."""
    text, sign = prefix.string, prefix[1]
    is_code = sign.isupper() and len(sign) <= 3 and _SHAPE_OF_A_SUM.search(text, prefix.end(), end)
    return text.startswith(")", end) and bool(is_code or not sign.isalpha())


def _belongs_to_next(number: re.Match[str], sign: re.Match[str]) -> bool:
    """Return whether the currency sign is the next number's, as in "2 £5" but not in "5 € 2 pieces"."""
    following = re.compile(r"( ?)\d+([.,]\d)?").match(sign.string, sign.end())
    if following and sign["mark"]:  # a range, as in "5.00-£10.00"
        return True
    if not following or not sign[0].startswith(" ") or sign[2] in "원円元":
        return False
    return not following[1] or (bool(following[2] or sign[2] in ("£", "RM")) and number[0].isdigit())


def _without_dates(text: str) -> str:
    blanked = list(plain_figures(text))
    for date in find_dates(text):
        blanked[date.start : date.end] = "~" * (date.end - date.start)
    return "".join(blanked)


def _decimal_mark(text: str) -> str:
    """Return the text's decimal mark, or "" if its numbers do not show one."""
    points, commas = (len(mark.findall(text)) for mark in (_POINT, _COMMA))
    return "" if points == commas else "." if points > commas else ","


def _value(figure: _Figure, decimal_mark: str, has_power: bool) -> float:
    number = figure.number
    if number["units"]:
        value = _in_units(number["units"])
    else:
        power = _MONEY_POWERS[number["power"].lower()] if number["power"] and has_power else 0
        value = _decimal(number["digits"], decimal_mark).scaleb(power) + Decimal(figure.cents) / 100
    value = -value if figure.is_negative else value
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
    for piece in re.findall(rf"\d+(?:,\d+)*(?:\.\d+)?|{_UNIT}", written):
        if piece in _SMALL_UNITS:
            section, last = section + last.scaleb(_SMALL_UNITS[piece]), Decimal(0)
        elif piece in _LARGE_UNITS:
            total, section, last = total + (section + last).scaleb(_LARGE_UNITS[piece]), Decimal(0), Decimal(0)
        else:
            last = parse_decimal(piece, "en")
    return total + section + last
