"""Splits a text into passages that can be quoted: its sentences, and its lines where it has no sentences."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from worker.spans.lines import LETTER, MARK, NUMBER, as_one_line, is_table_row, unwrapped, without_quote_marks
from worker.spans.sentences import OPENER, looks_finished, sentence_ends

LONGEST_PASSAGE = 1500
_LONGEST_NAME = 130

_FIRST_CLAUSE = r"1(?: ?\.|\.1\.?|\)) +[A-Z“\"]"
_RECITAL = r"(?:WHEREAS|Whereas|NOW,? THEREFORE|Now,? [Tt]herefore|IN WITNESS WHEREOF)\b"
# A recital or a numbered clause begins a passage even where no stop comes before it.
# After a short label, as in "Rooms: 1. Thanks", the number is a value.
_BEFORE_CLAUSE = re.compile(
    rf"[:;.,](?: +and)?(?= +{_RECITAL})|:(?= +{_FIRST_CLAUSE})(?<=[^.:]{{20}}:)|;(?: +and)?(?= +\d\d?\. +[A-Z])"
)
# A number such as "2.5" stays with its sentence, since it may be a quantity.
_CLAUSE_NUMBER = re.compile(
    rf"\s*(?:(?:(?:(?i:section|article) )?{NUMBER}|{LETTER}|-\d\d?-)(?:\s+|\Z)|[A-Z]\.\s+(?={OPENER}))*"
)
# A title or a filing's header has no label and no word in lower case. It ends where a sentence plainly begins.
_TITLE = re.compile(
    r"(?:(?![a-z]+[,;]? )\S++(?<!:) ++){0,30}?(?:"
    rf"[A-Z][A-Z-]{{4,}}(?= +(?:(?!TH[EI]|An? ){OPENER}|{_RECITAL}))"
    rf"|(?:AGREEMENT|Agreement|CONTRACT|Contract|RECITALS|--+)(?= +(?:(?:This|THIS) \w|{_FIRST_CLAUSE}))"
    r"|\S*[\d)](?= +(?:This|THIS) [A-Z]))"
)
_CUTS = [re.compile(rf".{{{LONGEST_PASSAGE // 4},}}{last}", re.DOTALL) for last in ("; ", ", ", "[；，、]", r"\s")]


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    start: int
    end: int

    @property
    def line(self) -> str:
        return as_one_line(self.text)

    def moved(self, offset: int) -> "Passage":
        return Passage(self.text, self.start + offset, self.end + offset)

    @property
    def is_sentence(self) -> bool:
        return looks_finished(self.text)

    @property
    def is_prose(self) -> bool:
        """Tell a sentence from a title or an address with a stop. Chinese and Japanese have no spaced words."""
        small_words = sum(word[0].isalpha() and not word[0].isupper() for word in self.text.split())
        return self.is_sentence and (small_words > 2 or self.text.endswith("。"))


def passages(text: str) -> list[Passage]:
    """Return the text's sentences, and its lines where it has no sentences."""
    unquoted = without_quote_marks(text)
    spans = []
    for first, last in unwrapped(text):
        if mark := MARK.match(unquoted, first, last):
            first = mark.end()
        spans += [(first + start, first + end) for start, end in _sentences(unquoted[first:last])]
    spans = [(start, end) for start, end in spans if any(map(str.isalnum, text[start:end]))]
    return [Passage(text[start:end], start, end) for start, end in spans or _within_limit(text, 0, len(text))]


def _sentences(lines: str) -> Iterator[tuple[int, int]]:
    block = lines.replace("\n", " ")
    # A table's row means nothing in pieces, and the stops in a line of capitals are those of abbreviations.
    if (block == lines and is_table_row(block)) or (block.isupper() and len(block) <= _LONGEST_NAME):
        yield from _within_limit(block, 0, len(block))
        return
    ends = sorted({*sentence_ends(block), *(mark.end() for mark in _BEFORE_CLAUSE.finditer(block))})
    for start, end in pairwise([0, *ends, len(block)]):
        start = _after_number(block, start, end)
        # The title's pattern looks past the end, to the heading that follows a clause's number.
        may_have_title = end - start > _LONGEST_NAME or block[end - 1 : end] in ".:;"
        if may_have_title and (title := _TITLE.match(block, start, end + 8)) and title.end() < end:
            yield from _within_limit(block, start, title.end())
            start = _after_number(block, title.end(), end)
        yield from _within_limit(block, start, end)


def _after_number(block: str, start: int, end: int) -> int:
    number = _CLAUSE_NUMBER.match(block, start, end)
    return number.end() if number else start


def _within_limit(block: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the span without the spaces around it, and cut at its strongest pauses if it is too long."""
    while start < end:
        if block[start].isspace():
            start += 1
            continue
        stop = min(end, start + LONGEST_PASSAGE)
        if stop < end:
            stop = next((cut.end() for pause in _CUTS if (cut := pause.match(block, start, stop))), stop)
        yield start, start + len(block[start:stop].rstrip())
        start = stop
