"""The words that multiply a number, such as "million" and "Mio.", from the locales' compact decimal patterns."""

import re
from dataclasses import dataclass, replace
from functools import cache

from worker.spans.locales import Lexicon, locales, lowered, own_currencies, plain_phrase, script_of_letter

# Usual in business English, but in no locale's patterns.
_JARGON = {
    3: "tsd",
    5: "l lakh lakhs lac lacs",
    6: "mm mn mln mil mill millions",
    7: "cr crore crores",
    9: "bn bln bil billions",
    12: "tn trn trillions",
}
# These multiply only beside a currency: "5mm" is a length, and "$5MM" five million dollars.
_ONLY_OF_MONEY = ("l", "mm", "mil", "mill", "cr", "b", "bil", "t", "tn")
_ALWAYS_ENGLISH = ("bn", "billion", "trillion")
_GAP = re.compile(r"(?: |[\n-](?=\w{5}))?(?=[^\W\d_])")
_UNIT_OF_MEASURE = re.compile(r"[\d_²]")


@dataclass(frozen=True)
class _Meaning:
    power: int
    language: str
    spelling: str
    is_jargon: bool = False


@dataclass(frozen=True)
class Scale:
    word: str
    end: int
    power: int = 0
    is_unclear: bool = False


def scale_words(text: str, offset: int) -> list[Scale]:
    """Return the words after the number that ends there which multiply in some language, the longest first."""
    if not (gap := _GAP.match(text, offset)):
        return []
    start = gap.end()
    ends = (start + len(word) for word in _scales(script_of_letter(text[start])).starting_at(text, start))
    return [Scale(text[start:end], end) for end in ends if not _UNIT_OF_MEASURE.match(text, end)]


def of_money(scale: Scale, codes: set[str], is_sign_last: bool, is_english: bool) -> Scale | None:
    """Read the word beside a currency, which tells its language: "M" is a thousand million in "Rp 5 M"."""
    meanings = _meanings(scale.word)
    english = [each for each in meanings if each.language == "en"]
    if english and (is_english or lowered(scale.word) in _ALWAYS_ENGLISH):
        return _likeliest(scale, english, prefers_jargon=True)
    local = [each for each in meanings if codes & own_currencies(each.language)]
    # The dollar and the euro are at home in too many languages to tell that "Mr" or "E" is a number.
    if not is_sign_last and codes & {"USD", "EUR", "GBP"}:
        meanings = local = [each for each in meanings if each.language == "en" or _is_distinct(scale.word)]
    elif len(scale.word) < 3 and scale.word.isascii():
        local = [each for each in local if each.language == "en" or each.spelling == scale.word]
        meanings = [each for each in meanings if each.language == "en" or (is_sign_last and scale.word[1:])]
    read = _likeliest(scale, local or meanings, prefers_jargon=not is_sign_last)
    # A billion is a million millions in much of Europe, where English is written too.
    return replace(read, is_unclear=True) if read and english and read.power > english[0].power else read


def of_number(scale: Scale, is_english: bool) -> Scale | None:
    """Read the word after a number that has no currency."""
    word = lowered(scale.word)
    is_foreign = _is_distinct(word) or (
        not is_english and word[1:] and (len(word.rstrip(".")) > 2 or not word.isascii())
    )
    meanings = [
        each for each in _meanings(word) if (word not in _ONLY_OF_MONEY if each.language == "en" else is_foreign)
    ]
    return _likeliest(scale, meanings, prefers_jargon=True)


def _is_distinct(word: str) -> bool:
    """Return whether the word could hardly be anything but a number, whatever the text's language."""
    letters = lowered(word).rstrip(".")
    is_short_form = letters == "mio" or not (letters.isascii() and re.search("[aeiou]|mrs", letters))
    return len(letters) > 4 or (len(letters) > 2 and is_short_form)


def _likeliest(scale: Scale, meanings: list[_Meaning], prefers_jargon: bool) -> Scale | None:
    english = [each for each in meanings if each.language == "en" and (prefers_jargon or not each.is_jargon)]
    exact = [each for each in meanings if each.spelling == scale.word and not each.is_jargon]
    powers = [each.power for each in english or exact or meanings]
    if not powers:
        return None
    is_unclear = len(set(powers)) > 1 or (bool(english) and lowered(scale.word) == "mil")  # a thousand in Spanish
    return Scale(scale.word, scale.end, max(powers, key=powers.count), is_unclear)


def _meanings(word: str) -> list[_Meaning]:
    return _scales(script_of_letter(word[0])).meanings[lowered(word)]


@cache
def _scales(script: str) -> Lexicon[list[_Meaning]]:
    found = [_Meaning(power, "en", word, True) for power, words in _JARGON.items() for word in words.split()]
    # Chinese, Japanese and Korean numbers have several units each, and are read as a whole.
    for locale in () if script in ("Chinese", "Hangul") else locales(script):
        for by_count in locale.compact_decimal_formats.values():
            for size, pattern in {(size, each.pattern) for sizes in by_count.values() for size, each in sizes.items()}:
                written = re.fullmatch(r"(0+) ?([^\W\d][^0;]*)", plain_phrase(pattern.replace("'", "")))
                if written and script_of_letter(written[2][0]) == script:
                    found.append(_Meaning(len(size) - len(written[1]), locale.language, written[2]))
    meanings: dict[str, list[_Meaning]] = {}
    for meaning in sorted(set(found), key=lambda each: (each.power, each.language, each.spelling)):
        word = lowered(meaning.spelling)
        for form in {word, word.rstrip(".") if len(word) > 3 else word}:
            meanings.setdefault(form, []).append(meaning)
    return Lexicon(meanings)
