"""The places where a field of plain text may begin and end: at the edges of words, within one passage."""

import re
from dataclasses import dataclass

from worker.spans import Span
from worker.spans.passages import passages

LONGEST_PHRASE = 160
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
_START = re.compile(rf"[{_UNSPACED}]|(?<![\w'’])\w|(?<=[{_UNSPACED}])\w|(?<!\S)[+#£$€₩¥](?=\w)")
# A Korean name runs into its particle, so it may end after any syllable.
_END = re.compile(rf"[{_UNSPACED}\uac00-\ud7a3]|\w(?![^\W{_UNSPACED}\uac00-\ud7a3])|[)%]")
_NAME_WORD = r"(?!(?:FROM|TO|BY|FOR|AT|IN|INVOICE|RECEIPT)\b)(?:[(&]|[A-Z])[A-Z&().'’/-]*+(?!\w| ?:)"
_CAPITALS = re.compile(rf"(?<!\S){_NAME_WORD}(?: {_NAME_WORD})*")


@dataclass(frozen=True)
class Phrase:
    """The text from one word on."""

    start: int
    ends: tuple[int, ...]


def find_phrases(text: str) -> list[Phrase]:
    found = []
    for passage in passages(text):
        ends = [end.end() for end in _END.finditer(text, passage.start, passage.end)]
        for start in (word.start() for word in _START.finditer(text, passage.start, passage.end)):
            if own := tuple(end for end in ends if start < end <= start + LONGEST_PHRASE):
                found.append(Phrase(start, own))
    return found


def whole_phrase(text: str, start: int, end: int) -> Span:
    """In a line of capitals a model cannot see where a name begins or ends, so it gets all the words around its own."""
    first, last = text.rfind("\n", 0, start) + 1, len(text) if (found := text.find("\n", end)) < 0 else found
    if text[first:last].isupper():
        around = (
            run.span() for run in _CAPITALS.finditer(text, first, last) if run.start() <= start and end <= run.end()
        )
        start, end = next(around, (start, end))
    return Span(start, end, " ".join(text[start:end].split()))
