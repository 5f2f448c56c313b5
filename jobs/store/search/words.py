"""Turning texts and queries into terms. Neither database's own tokenizer is used, so that both find the same.

A *unit* is a run of letters, a run of digits, or one character of a script in which spaces do not mark off words.
A *term* is a unit and the two after it, as far as the next space. A query's word matches the start of a term, so it
is found from the start of any unit: `2027-001` in `INV-2027-001`, and `대금` in `공사대금을`.

A change here needs a migration that indexes the stored texts again.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

# A slice's terms stay well within the megabyte that PostgreSQL allows a tsvector.
_SLICE_CHARACTERS = 20_000
_OVERLAP_CHARACTERS = 200
_TERM_CHARACTERS = 48

# The ranges are spelled out, as what `\w` matches depends on Python's version, and leaves out Indic vowels.
_HAN_AND_KANA = r"\u3005-\u3007\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_UNSPACED = rf"{_HAN_AND_KANA}\uac00-\ud7a3\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_PUNCTUATION = re.compile(
    r"[\x00-\x1f!-/:-@\[-`{-\xbf\xd7\xf7\u05be\u060c\u061b\u061f\u06d4\u0964\u0965\u2000-\u2bff\u2e00-\u2e7f"
    r"\u3001-\u3004\u3008-\u3020\u30fb\ud800-\udfff\ufdd0-\ufdef\ufff0-\uffff\U0001f000-\U0001faff]+"
)
# These are accents, the vowel points of Hebrew and Arabic, and characters that cannot be seen.
_IGNORED = re.compile(r"[\u0300-\u036f\u05b0-\u05bd\u064b-\u0652\xad\u200b-\u200f\u2060\ufe00-\ufe0f\ufeff]")
_PLAIN_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "\u2019": "'"}
_HANGUL = re.compile(r"[\uac00-\ud7a3]+")
_GAP_IN_A_WORD = re.compile(rf"([{_HAN_AND_KANA}])\s+(?=[{_HAN_AND_KANA}])")
_BETWEEN_DIGITS = re.compile(r"_(?<=[0-9]_)(?=[0-9])")
_GROUPED_NUMBER = re.compile(r"(?<![0-9,])[0-9]{1,3}(?:,[0-9]{3})++(?:\.[0-9]+)?")
_UNIT = rf"(?:[{_UNSPACED}]|[0-9]++·?+|[^ _0-9{_UNSPACED}]++)"
_TERM = re.compile(rf"(?=({_UNIT}(?:_?{_UNIT}){{0,2}})){_UNIT}")
_SPACE = re.compile(r"\s")


def fold(text: str) -> str:
    """Return the text without the differences of case, accent and width that a search ignores."""
    if text.isascii() or _HANGUL.sub("", text).isascii():
        return text.lower()
    folded = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    for letter, plain in _PLAIN_LETTERS.items():
        folded = folded.replace(letter, plain)
    return unicodedata.normalize("NFC", folded)


def ungrouped_numbers(text: str) -> list[str]:
    """Return the text's numbers that have commas between their thousands, as people type them: without."""
    return [number.replace(",", "") for number in _GROUPED_NUMBER.findall(text)]


def terms_by_slice(text: str) -> list[str]:
    """Return, for each slice of the text, its different terms with spaces between them."""
    return [terms for piece in _slices(text) if (terms := _terms_of_slice(piece))]


def terms_of_word(folded_word: str) -> list[str]:
    """Return the terms that a slice with this word has, each perhaps with more after it."""
    terms = _terms(folded_word[:_OVERLAP_CHARACTERS])
    return terms[:-2] or terms[:1]  # The last two are the end of the one before them.


def _slices(text: str) -> Iterator[str]:
    """Yield slices that overlap, so that each word is whole in one. They begin at a space, if one is near."""
    start = 0
    while start + _SLICE_CHARACTERS < len(text):
        end = start + _SLICE_CHARACTERS
        yield text[start:end]
        start = end - 2 * _OVERLAP_CHARACTERS
        if space := _SPACE.search(text, start, start + _OVERLAP_CHARACTERS):
            start = space.end()
    yield text[start:]


def _terms_of_slice(text: str) -> str:
    folded = fold(text)
    if not folded.isascii():  # The end of a line, and OCR, put spaces inside Chinese and Japanese words.
        folded = _GAP_IN_A_WORD.sub(r"\1", folded)
    words = set(folded.split())
    plain = {word for word in words if word.isascii() and word.isalpha() and len(word) <= _TERM_CHARACTERS}
    others = " ".join(words - plain)
    terms = sorted(plain.union(_terms(" ".join([others, *ungrouped_numbers(others)]))))
    # Whatever finds a term also finds a longer one that starts with it.
    return " ".join([term for term, following in pairwise([*terms, ""]) if not following.startswith(term)])


def _terms(words: str) -> list[str]:
    """Return a term for each unit. Punctuation leaves a mark only between digits, so that 9.18 is not 91.8."""
    marked = _BETWEEN_DIGITS.sub("·", _PUNCTUATION.sub("_", words))
    return [term[:_TERM_CHARACTERS] for term in " ".join(_TERM.findall(marked)).replace("_", "").split()]
