"""The signs, codes and words that stand beside a sum, and the currency that each means. Babel knows most."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

from babel import Locale

from jobs.task.languages import script_of
from worker.spans.countries import SOME_GST_COUNTRY, currencies_shown
from worker.spans.currency_names import Named, currency_names, usual_currency
from worker.spans.locales import Lexicon, currencies_by_country, locales, lowered, plain_phrase, script_of_letter

_LONGEST_SIGN = 9
# What a sign means unless the text points to another currency. Babel's other signs need that, or mean only one.
_USUAL = {"$": "USD", "£": "GBP", "¥": "JPY", "€": "EUR", "₩": "KRW"}
# Short forms that the locale data lacks.
_USUAL |= {"RMB": "CNY", "Rs": "INR", "Rs.": "INR", "Fr.": "CHF", "TL": "TRY", "грн": "UAH", "грн.": "UAH"}
_USUAL |= {"руб": "RUB", "руб.": "RUB", "Руб.": "RUB", "лв": "BGN", "Rp.": "IDR", "VNĐ": "VND", 'ש"ח': "ILS"}
_LAST_ONLY = {"원": "KRW", "円": "JPY", "元": "CNY", "엔": "JPY", "위안": "CNY", "ドル": "USD", "đ": "VND"}
_LAST_ONLY |= {"lira": "TRY", "रुपये": "INR"}
_USUAL |= _LAST_ONLY
# Codes that are far more often words.
_NOT_CODES = {"ALL", "BOB", "CUP", "GEL", "MAD", "MOP", "PEN", "SOS", "TOP"}
_MORE_SIGNS = {"$": "ARS CLP COP HKD TWD", "kr": "DKK ISK NOK SEK", "Rs": "LKR NPR PKR", "S$": "SGD", "C$": "CAD"}
_MORE_SIGNS |= {"kr.": _MORE_SIGNS["kr"], "Rs.": _MORE_SIGNS["Rs"]}
# A code that is said to be a currency, unlike that in "our CAD drawings": the document's, or that of one sum.
_DECLARED = re.compile(r"(?:(?i:\b[ie]n|currency:?)\s|\()([A-Z]{3})\b(?! ?\W?\d)")
_BESIDE_A_SUM = re.compile(r"\d ?([A-Z]{3})\b|\b([A-Z]{3})(?=:? ?\W?\d)")
_CODE_BEFORE, _CODE_AFTER = re.compile(r"\b([A-Z]{3})\)?:? ?\Z"), re.compile(r" ?\(?([A-Z]{3})\b(?! ?\W?\d)")
_DECLARED_DOLLARS = re.compile(r"\bin\s((?:[\w.]+ ){1,2}dollars)", re.IGNORECASE)
_YEAR = re.compile(r" ?(?:19|20)\d\d\b(?![.,]\d)")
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
    declared += [min(codes) for name in _DECLARED_DOLLARS.findall(text) if len(codes := codes_of(name)) == 1]
    return {"declared": declared, "shown": shown, "mentioned": mentioned}


def codes_of(sign: str) -> set[str]:
    """Return the codes of the currencies that a sign or word can stand for."""
    if named := _named(sign):
        return _signs()["$"] | named.codes if len(named.codes) > 1 and "USD" in named.codes else named.codes
    return _signs().get(sign, set())


def stated_currency(sign: str, text: str, start: int, end: int) -> str | None:
    """Return the currency of the sum at `text[start:end]`, if its sign or a code right beside it leaves no choice."""
    codes = codes_of(sign)
    if len(codes) == 1:
        return min(codes)
    beside = (_CODE_AFTER.match(text, end), _CODE_BEFORE.search(text, max(0, start - _LONGEST_SIGN), start))
    return next((code[1] for code in beside if code and code[1] in codes), None)


def inferred_currency(sign: str, hints: Sequence[Hints]) -> tuple[str | None, bool]:
    """Return a shared sign's likeliest currency, given the hints of a document's parts, and whether that is unclear."""
    named = _named(sign)
    codes, usual = codes_of(sign), usual_currency(named) if named else _USUAL.get(sign)
    for strength in ("declared", "shown"):
        counts = Counter(code for part in hints for code in part[strength] if code in codes)
        if counts:
            return counts.most_common(1)[0][0], len(counts) > 1
    others = (codes | {SOME_GST_COUNTRY} if usual == "USD" else codes) - {usual}
    return usual, any(others.intersection(part["mentioned"]) for part in hints)


def sign_starting_at(text: str, start: int) -> str:
    """Return the currency's sign, code or name that starts there, or ""."""
    found = _sign_lexicon().starting_at(text, start)
    if text[start : start + 1].isalpha():
        found += currency_names(script_of_letter(text[start])).starting_at(text, start)
    return text[start : start + max(map(len, found), default=0)]


def sign_ending_at(text: str, end: int) -> str:
    """Return the currency's sign, code or name that ends there and may stand before a sum, or ""."""
    found = [sign for sign in _sign_lexicon().ending_at(text, end) if sign not in _LAST_ONLY]
    if end and text[end - 1].isalpha() and (script := script_of_letter(text[end - 1])) in ("Latin", "Chinese"):
        # "Euro 500" and "人民币500" are sums, but "won 5" and "Euro 2004" are not.
        names = currency_names(script).ending_at(text, end) if not _YEAR.match(text, end) else ()
        found += [name for name in names if not text[end - len(name)].islower() and name != "won"]
    return text[end - max(map(len, found), default=0) : end]


def is_name(sign: str) -> bool:
    return bool(_named(sign))


def signs_mentioned(text: str) -> list[str]:
    """Return the signs and codes that stand as words in the text, and the best-known names."""
    return _any_sign().findall(text)


def _named(sign: str) -> Named | None:
    if not sign or sign in _signs():
        return None
    return currency_names(script_of_letter(sign[0])).meanings.get(lowered(sign))


@cache
def _any_sign() -> re.Pattern[str]:
    signs = "|".join(map(re.escape, sorted(_signs(), key=lambda sign: (-len(sign), sign))))
    units = "|".join(Locale("en").currencies[code].split()[-1] for code in ("USD", "EUR", "GBP", "JPY", "INR"))
    return re.compile(rf"(?<!\w)((?ai:(?:{units})s?)|{signs})(?!\w)")


@cache
def _sign_lexicon() -> Lexicon[set[str]]:
    return Lexicon(_signs(), ignores_case=False)


@cache
def _signs() -> dict[str, set[str]]:
    """Return the currency codes that each sign can stand for."""
    in_use = set().union(*currencies_by_country().values()) - _NOT_CODES
    signs = {code: {code} for code in in_use} | {sign: {code} for sign, code in _USUAL.items()}
    english = (Locale("en", country) for country in ("AU", "CA", "HK", "MY", "NZ", "PK", "SG"))
    for locale in (*locales(), *english, Locale("es", "MX")):
        for code, symbol in locale.currency_symbols.items():
            if code in in_use and (sign := plain_phrase(symbol)) and not (len(sign) == 1 and sign.isalpha()):
                signs.setdefault(sign, set()).add(code)
    for sign, codes in _MORE_SIGNS.items():
        signs.setdefault(sign, set()).update(codes.split())
    return signs
