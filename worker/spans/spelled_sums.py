"""The sums that are written in words, such as "five hundred pounds" and "삼천만 원"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from worker.spans.currency_names import currency_names
from worker.spans.locales import SPACED_LETTER, is_word_edge, looks_english, lowered, script_of_letter
from worker.spans.number_words import is_bare_multiplier, possible_length, read_number

_LONGEST_NUMBER = 160
_UNSPACED_SCRIPTS = ("Chinese", "Hangul", "Thai")
# The locale data has these only as parts of longer names.
_CHARACTERS = {"円": {"ja"}, "元": {"zh"}}
_JOINER = re.compile(r"(?: d['’]| d[ei] | (?:and|&) (?P<cents>\d\d|no|xx)/100 | ?)\Z")
_CENTS = re.compile(r",? (?:\w{1,3} )??(\w+(?:[- ]\w+)??) (?:c[eé]nt(?:s|imes|avos|imos|esimi)?|pence|paise)\b")
_WORDS = re.compile(r"(?:[^\W\d_]|[\u0900-\u0dff\u0e31-\u0e4e\u200bʼ'-]|,? )*")
_WORD_START = re.compile(r"(?<![^ ])\S|(?<=금)\S")
# The number is a part of another, is vague, or is the unit of a table.
_NOT_WHOLE = re.compile(
    r"(?:\d ?|\b(?:point|komma|virgule|coma|half|half a|of a) |[数數几幾何点]|(?:단위|[単单]位)\W*)\Z"
)


@dataclass(frozen=True)
class SpelledSum:
    start: int
    end: int
    value: Decimal
    sign: str


def find_spelled_sums(text: str) -> Iterator[SpelledSum]:
    folded, is_english, last_end = lowered(text), looks_english(text), 0
    scripts = sorted({script_of_letter(letter) for letter in set(folded)} - {""})
    units = sorted((unit.span(), script) for script in scripts for unit in _units(script).finditer(folded))
    for (start, end), script in units:
        names = currency_names(script)
        # The unit may be the first word of the name or the last.
        places = [(start, start + len(name)) for name in names.starting_at(text, start)[:1]]
        places += [(end - len(name), end) for name in names.ending_at(text, end)[:1]]
        start, end = max(places, key=lambda place: place[1] - place[0], default=(start, end))
        name = folded[start:end]
        if start < last_end or not (name in names.meanings or name in _CHARACTERS):
            continue
        languages = _CHARACTERS.get(name) or names.meanings[name].languages
        for language in sorted(languages & {"en"} if is_english and script == "Latin" else languages):
            before = folded[max(last_end, start - _LONGEST_NUMBER) : start]
            if number := _number_at_end(before, language, script):
                cents = _CENTS.match(folded, end)
                hundredths = read_number(cents[1], language) or 0 if cents else 0
                last_end = cents.end() if cents and hundredths else end
                yield SpelledSum(start - number[0], last_end, number[1] + Decimal(hundredths) / 100, text[start:end])
                break


def _number_at_end(before: str, language: str, script: str) -> tuple[int, Decimal] | None:
    """Return the length and the value of the longest number in words that ends the text."""
    joiner = _JOINER.search(before, max(0, len(before) - 12))
    words = _WORDS.match(before[: joiner.start()][::-1]) if joiner else None
    if not (joiner and words and words[0]):
        return None
    end, cents = joiner.start(), joiner["cents"] or ""
    first = end - possible_length(words[0][::-1], language)
    spaced_starts = (word.start() for word in _WORD_START.finditer(before, first, end))
    for start in range(first, end) if script in ("Chinese", "Thai") else spaced_starts:
        written = before[start:end]
        if written[0] in " ," or not is_word_edge(before, start) or not (value := read_number(written, language)):
            continue
        if _NOT_WHOLE.search(before, 0, start) or written.endswith(","):
            return None
        if is_bare_multiplier(written, language) and not (language == "en" and f" {before[:start]}".endswith(" a ")):
            return None
        # Many words are one numeral and a unit: 사원 is an employee, and 一元 is "unified".
        if script in _UNSPACED_SCRIPTS and value < 100 and (script == "Hangul" or len(written) < 2):
            return None
        return len(before) - start, value + Decimal(cents if cents.isdigit() else 0) / 100
    return None


@cache
def _units(script: str) -> re.Pattern[str]:
    units = [name for name, named in currency_names(script).meanings.items() if named.is_unit]
    units += _CHARACTERS if script == "Chinese" else ()
    choices = "|".join(map(re.escape, sorted(units, key=len, reverse=True))) or "(?!)"
    return re.compile(choices if script in _UNSPACED_SCRIPTS else f"(?<=[ '])(?:{choices})(?!{SPACED_LETTER})")
