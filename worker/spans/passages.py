"""Splits a text into passages that can be quoted: its sentences, and its lines where it has no sentences."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from worker.spans.lines import LETTER, MARK, NUMBER, PAGE_NUMBER, is_table_row, unwrapped
from worker.spans.sentences import OPENER, looks_finished, sentence_ends

__all__ = ["LONGEST_PASSAGE", "Passage", "is_table_row", "looks_finished", "passages", "sentence_ends"]

LONGEST_PASSAGE = 1500
_LONGEST_NAME = 130

_QUOTE_MARKS = re.compile(r"^ *>[> ]*", re.MULTILINE)
# A bare number may be a figure that was filled in, so it counts as a page's only beside a blank line.
_NOT_SHOWN = re.compile(
    rf"\n *>[> ]*|\n *(?:{PAGE_NUMBER}|[-=]{{3,}})(?=\n)|\n\n *\d{{1,3}}(?=\n)|\n *\d{{1,3}}(?=\n\n)"
)
# In "pre-\nand post-war" the hyphen stands for the missing half of a word.
_BROKEN_WORD = re.compile(r"(?<=\w-)\n\s*+(?!(?:and|or|to|und|oder) )")

_NUMBERED = rf"(?:{NUMBER}) +[A-Z“\"]"
_RECITAL = r"(?:WHEREAS|Whereas|NOW,? THEREFORE|Now,? [Tt]herefore|IN WITNESS WHEREOF)\b"
# A recital or a numbered clause begins a passage even where no stop comes before it.
_BEFORE_CLAUSE = re.compile(rf"[:;](?: +and)?(?= +(?:{_RECITAL}|(?!\(){_NUMBERED}))|[.,](?: +and)?(?= +{_RECITAL})")
_CLAUSE_NUMBER = re.compile(
    rf"\s*(?:(?:(?:(?i:section|article) )?(?:{NUMBER})|{LETTER})(?:\s+|\Z)|[A-Z]\.\s+(?={OPENER}))*"
)
# A title or a filing's header has no word in lower case. It ends where a sentence plainly begins.
_TITLE = re.compile(
    r"(?:(?![a-z]+[,;]? )\S++ ++){0,30}?(?:"
    rf"(?!SECTION|ARTICLE|EXHIBIT)[A-Z][A-Z-]{{4,}}:?(?= +(?:(?!TH[EI]){OPENER}|{_RECITAL}|(?!\(){_NUMBERED}))"
    r"|(?:[A-Z0-9(]\S*[\w)]|-+)(?= +This \w)|(?:AGREEMENT|CONTRACT|-+|\S*\d\)?)(?= +THIS \w))"
)
_CUTS = [re.compile(rf".{{{LONGEST_PASSAGE // 4},}}{last}", re.DOTALL) for last in ("; ", ", ", "[；，、]", r"\s")]


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    start: int
    end: int

    @property
    def line(self) -> str:
        """Return the passage as one line, without the quote marks and page numbers that wrapping put into it."""
        text = _BROKEN_WORD.sub("", _NOT_SHOWN.sub("\n", self.text)) if "\n" in self.text else self.text
        return " ".join(text.split())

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
    # Spaces take the place of a mail's quote marks, so that every offset holds.
    unquoted = _QUOTE_MARKS.sub(lambda marks: " " * len(marks[0]), text)
    spans = []
    for first, last in unwrapped(unquoted):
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
        if (title := _TITLE.match(block, start, end + 8)) and title.end() < end:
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
