"""The signs, codes and words that stand beside a sum, and the currency that each means. Babel knows most."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

from babel import Locale
from babel.core import get_global

from jobs.task.languages import LANGUAGES, script_of
from worker.spans.countries import SOME_GST_COUNTRY, currencies_shown

LONGEST_SIGN = 9
# What a sign means unless the text points to another currency. Babel's other signs need that, or mean only one.
_USUAL = {"$": "USD", "£": "GBP", "¥": "JPY", "€": "EUR", "₩": "KRW", "원": "KRW", "円": "JPY", "元": "CNY"}
_USUAL |= {"RMB": "CNY", "Rs": "INR", "Rs.": "INR", "Fr.": "CHF", "달러": "USD", "유로": "EUR", "파운드": "GBP"}
_WORDS = {"pound": "£", "euro": "€", "dollar": "$", "won": "₩", "yen": "¥", "rupee": "Rs"}
# Codes that are far more often words.
_NOT_CODES = {"ALL", "BOB", "CUP", "GEL", "MAD", "MOP", "PEN", "SOS", "TOP"}
_MORE_SIGNS = {"$": "ARS CLP COP HKD TWD", "kr": "DKK ISK NOK SEK", "Rs": "LKR NPR PKR", "S$": "SGD", "C$": "CAD"}
_MORE_SIGNS |= {"kr.": _MORE_SIGNS["kr"], "Rs.": _MORE_SIGNS["Rs"]}
# A code that is said to be a currency, unlike that in "our CAD drawings": the document's, or that of one sum.
_DECLARED = re.compile(r"(?:(?i:\b[ie]n|currency:?)\s|\()([A-Z]{3})\b(?! ?\W?\d)")
_BESIDE_A_SUM = re.compile(r"\d ?([A-Z]{3})\b|\b([A-Z]{3})(?=:? ?\W?\d)")
_CODE_BEFORE, _CODE_AFTER = re.compile(r"\b([A-Z]{3})\)?:? ?\Z"), re.compile(r" ?\(?([A-Z]{3})\b(?! ?\W?\d)")
_DECLARED_NAME = re.compile(
    r"\bin\s(U\.?S\.?|United States|Canadian|Australian|New Zealand|Singapore|Hong Kong) dollars", re.IGNORECASE
)
_DOLLARS_BY_INITIAL = {"U": "USD", "C": "CAD", "A": "AUD", "N": "NZD", "S": "SGD", "H": "HKD"}
UNCLEAR_CURRENCY = "has a sign that may mean another currency"

#: Lists of currency codes, by how a text points to them: "declared", "shown" or "mentioned". Stored as JSON.
Hints = Mapping[str, Sequence[str]]


def currency_hints(text: str) -> Hints:
    """Return what the text tells of the meaning of a sign that several currencies share."""
    shown, mentioned = currencies_shown(text)
    shown += [first or second for first, second in _BESIDE_A_SUM.findall(text) if (first or second) in _signs()]
    if "¥" in text and script_of(text) == "Chinese" and "JPY" not in shown:
        shown.append("CNY")
    declared = [code for code in _DECLARED.findall(text) if code in _signs()]
    declared += [_DOLLARS_BY_INITIAL[name[0].upper()] for name in _DECLARED_NAME.findall(text)]
    return {"declared": declared, "shown": shown, "mentioned": mentioned}


def codes_of(sign: str) -> set[str]:
    """Return the codes of the currencies that a sign or word can stand for."""
    return _signs().get(_as_sign(sign), set())


def stated_currency(sign: str, text: str, start: int, end: int) -> str | None:
    """Return the currency of the sum at `text[start:end]`, if its sign or a code right beside it leaves no choice."""
    codes = codes_of(sign)
    if len(codes) == 1:
        return min(codes)
    beside = (_CODE_AFTER.match(text, end), _CODE_BEFORE.search(text, max(0, start - LONGEST_SIGN), start))
    return next((code[1] for code in beside if code and code[1] in codes), None)


def inferred_currency(sign: str, hints: Sequence[Hints]) -> tuple[str | None, bool]:
    """Return a shared sign's likeliest currency, given the hints of a document's parts, and whether that is unclear."""
    codes, usual = codes_of(sign), _USUAL.get(_as_sign(sign))
    for strength in ("declared", "shown"):
        counts = Counter(code for part in hints for code in part[strength] if code in codes)
        if counts:
            return counts.most_common(1)[0][0], len(counts) > 1
    others = (codes | {SOME_GST_COUNTRY} if usual == "USD" else codes) - {usual}
    return usual, any(others.intersection(part["mentioned"]) for part in hints)


def _as_sign(sign: str) -> str:
    return _WORDS.get(sign.lower().removesuffix("s"), sign)


@cache
def any_sign(around: str) -> re.Pattern[str]:
    """Compile the pattern `around`, with every currency sign and word in the place of its {}."""
    signs = "|".join(map(re.escape, sorted(_signs(), key=lambda sign: (-len(sign), sign))))
    return re.compile(around.format(f"(?ai:(?:{'|'.join(_WORDS)})s?)|{signs}"))


@cache
def _signs() -> dict[str, set[str]]:
    """Return the currency codes that each sign can stand for."""
    by_country = get_global("territory_currencies").values()
    in_use = {code for currencies in by_country for code, _, ended, is_tender in currencies if is_tender and not ended}
    signs = {code: {code} for code in in_use - _NOT_CODES} | {sign: {code} for sign, code in _USUAL.items()}
    english = (f"en_{country}" for country in ("AU", "CA", "HK", "MY", "NZ", "PK", "SG"))
    for locale in (*(language.code for language in LANGUAGES), *english, "es_MX"):
        for code, sign in Locale.parse(locale).currency_symbols.items():
            if code in in_use - _NOT_CODES and not (len(sign) == 1 and sign.isalpha()):
                signs.setdefault(sign, set()).add(code)
    for sign, codes in _MORE_SIGNS.items():
        signs.setdefault(sign, set()).update(codes.split())
    return signs
