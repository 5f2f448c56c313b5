"""The signs, codes and words that stand beside a sum, and the currency that each means. Babel knows most."""

import re
from collections.abc import Sequence
from functools import cache

from babel import Locale
from babel.core import get_global

from jobs.languages import LANGUAGES, script_of

LONGEST_SIGN = 9
# What a sign means unless the text names another of its currencies. Babel's other signs need that, or mean only one.
_USUAL = {"$": "USD", "£": "GBP", "¥": "JPY", "€": "EUR", "₩": "KRW", "원": "KRW", "円": "JPY", "元": "CNY"}
_USUAL |= {"RMB": "CNY", "Rs": "INR", "Rs.": "INR", "Fr.": "CHF", "달러": "USD", "유로": "EUR", "파운드": "GBP"}
_WORDS = {"pound": "£", "euro": "€", "dollar": "$", "won": "₩", "yen": "¥", "rupee": "Rs"}
# Codes that are far more often words.
_NOT_CODES = {"ALL", "BOB", "CUP", "GEL", "MAD", "MOP", "PEN", "SOS", "TOP"}
# A code that is said to be a currency, unlike that in "our CAD drawings".
_NAMED = re.compile(r"(?:(?i:\bin|currency:?)\s|\(|\d ?)([A-Z]{3})\b|\b([A-Z]{3})(?=:? ?\W?\d)")


class Currencies:
    """Of one text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._named = [(one.start(), code) for one in _NAMED.finditer(text) if (code := one[1] or one[2]) in _signs()]
        self._usual = _USUAL | ({"¥": "CNY"} if "¥" in text and script_of(text) == "Chinese" else {})

    def meant_by(self, sign: str, offset: int) -> str | None:
        sign = _WORDS.get(sign.lower().removesuffix("s"), sign)
        codes = _signs().get(sign, set())
        named: Sequence[tuple[int, str]] = [pair for pair in self._named if pair[1] in codes]
        if named:
            return min(named, key=lambda pair: self._distance(pair[0], offset))[1]
        return min(codes) if len(codes) == 1 else self._usual.get(sign)

    def _distance(self, first: int, second: int) -> tuple[bool, int]:
        return self._text.find("\n", *sorted((first, second))) >= 0, abs(first - second)


@cache
def any_sign(around: str) -> re.Pattern[str]:
    """`around` is a pattern, with {} where the sign goes."""
    signs = "|".join(map(re.escape, sorted(_signs(), key=lambda sign: (-len(sign), sign))))
    return re.compile(around.format(f"(?ai:(?:{'|'.join(_WORDS)})s?)|{signs}"))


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
