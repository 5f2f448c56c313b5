"""Cutting a text by token count, at its natural boundaries."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from worker.spans.sentences import sentence_ends

Count = Callable[[str], int]

_WORD, _LINE, _SENTENCE, _FULL_LINE, _PARAGRAPH, _SECTION = range(1, 7)
_BREAK = re.compile(r"\n\s*")
_LAST_SPACE = re.compile(r".*\S(?=\s)", re.DOTALL)
_HEADING = re.compile(r"#{1,6} ")
# A text's tokens are counted stretch by stretch, which can be a few off the count of the whole.
_FILL = 0.95


@dataclass(frozen=True, slots=True)
class _Cut:
    offset: int
    strength: int
    tokens: int  # in the text before the cut


def head(text: str, count: Count, most_tokens: int) -> int:
    """Return the length of a start of the text that has at most `most_tokens`, tokenizing little more than that."""
    ample = most_tokens
    while count(text[:ample]) <= most_tokens:
        if ample >= len(text):
            return len(text)
        ample *= 2
    longest = bisect_right(range(1, ample), most_tokens, key=lambda length: count(text[:length]))
    word = _LAST_SPACE.match(text, 0, longest + 1)
    ends = [(word.end() if word else 0, _WORD), (longest, 0), *_boundaries(text[: longest + 40])]
    return max((strength, end) for end, strength in ends if 0.85 * longest <= end <= longest)[1]


def split(text: str, count: Count, most_tokens: int) -> list[str]:
    """Split the text into parts of about equal size, which make it up exactly."""
    cuts = list(_cuts(text, count, most_tokens))
    total = cuts[-1].tokens
    limit = _FILL * most_tokens
    parts, start, index = [], _Cut(0, 0, 0), 0
    while (left := total - start.tokens) > limit and index < len(cuts) - 1:
        target = left / math.ceil(left / (0.9 * limit))
        stop = index + 1
        while stop < len(cuts) - 1 and cuts[stop].tokens <= start.tokens + min(limit, 1.15 * target):
            stop += 1
        target_tokens = start.tokens + target
        far_enough = [cut for cut in cuts[index:stop] if cut.tokens >= start.tokens + 0.8 * target] or [cuts[stop - 1]]
        cut = max(far_enough, key=lambda cut: (cut.strength, -abs(cut.tokens - target_tokens)))
        parts.append(text[start.offset : cut.offset])
        start, index = cut, cuts.index(cut, index) + 1
    return [*parts, text[start.offset :]]


def _cuts(text: str, count: Count, most_tokens: int) -> Iterator[_Cut]:
    """Yield every place to cut. They are at most `most_tokens / 8` characters apart."""
    longest = max(4, most_tokens // 8)
    start = tokens = 0
    for offset, strength in _boundaries(text):
        while start < offset:
            stop, kind = offset, strength
            if offset - start > longest:
                word = _LAST_SPACE.match(text, start, start + longest)
                stop, kind = (word.end(), _WORD) if word else (start + longest, 0)
            tokens += count(text[start:stop])
            yield _Cut(stop, kind, tokens)
            start = stop


def _boundaries(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for line_break in _BREAK.finditer(text):
        line = text[start : line_break.start() + 1]
        ends = sentence_ends(line)
        ends_sentence = bool(ends) and not line[ends[-1] :].strip()
        yield from ((start + end, _SENTENCE) for end in (ends[:-1] if ends_sentence else ends))
        start = line_break.end()
        if _HEADING.match(text, start):
            yield start, _SECTION
        else:  # In a PDF every line is broken, wherever its sentences end.
            yield start, _PARAGRAPH if line_break[0].count("\n") > 1 else _FULL_LINE if ends_sentence else _LINE
    yield from ((start + end, _SENTENCE) for end in sentence_ends(text[start:]))
    yield len(text), _SECTION
