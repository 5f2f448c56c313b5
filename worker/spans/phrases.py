"""Finds the phrases that a text field can hold."""

import re
from dataclasses import dataclass

from worker.spans import Span
from worker.spans.lines import LEGAL_FORM
from worker.spans.passages import Passage, passages

LONGEST_PHRASE = 160

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
_START = re.compile(rf"[{_UNSPACED}]|(?<![\w'’])\w|(?<=[{_UNSPACED}])\w|(?<!\S)[+#£$€₩¥](?=\w)")
# A Korean name runs into its particle, so it may end after any syllable.
_PHRASE_END = re.compile(rf"[{_UNSPACED}\uac00-\ud7a3]|\w(?![^\W{_UNSPACED}\uac00-\ud7a3])|[)%]")
_NAME_WORD = r"(?!(?:FROM|TO|BY|FOR|AT|IN|INVOICE|RECEIPT)\b)(?:[(&]|[A-Z])[A-Z&().'’/-]*+(?!\w| ?:)"
_NUMBER_OF_FIRM = re.compile(r" ?\([^()]*\d")
_CAPITALS = re.compile(rf"(?:^\d{{1,3}} )?(?<!\S){_NAME_WORD}(?:\s{_NAME_WORD})*", re.MULTILINE)


@dataclass(frozen=True)
class Phrase:
    """A word at which a text field may begin, and the word ends in the same passage at which it may stop."""

    start: int
    ends: tuple[int, ...]
    passage: Passage


def find_phrases(text: str) -> list[Phrase]:
    phrases = []
    for passage in passages(text):
        ends = [end.end() for end in _PHRASE_END.finditer(text, passage.start, passage.end)]
        for start in (word.start() for word in _START.finditer(text, passage.start, passage.end)):
            reachable = tuple(end for end in ends if start < end <= start + LONGEST_PHRASE)
            if reachable:
                phrases.append(Phrase(start, reachable, passage))
    return phrases


def whole_phrase(text: str, phrase: Phrase, end: int) -> Span:
    """Return the phrase's span. In capitals a model cannot see where a name begins or ends, so take all its words."""
    start, within = phrase.start, phrase.passage
    if within.text.isupper():
        runs = (run.span() for run in _CAPITALS.finditer(text, within.start, within.end))
        start, end = next(
            (run for run in runs if run[0] <= start < run[1] and (end <= run[1] or _ends_name(text, run[1]))),
            (start, end),
        )
        # A firm's number in brackets may follow its legal form, even without a space.
        forms = (form for form in LEGAL_FORM.finditer(text, start, within.end) if form.start() <= end + 1)
        end = next((form.end() for form in forms if _NUMBER_OF_FIRM.match(text, form.end())), end)
    return Span(start, end, " ".join(text[start:end].split()))


def _ends_name(text: str, end: int) -> bool:
    """Return whether a firm's legal form ends here, so that what follows is its number or address."""
    return bool(LEGAL_FORM.fullmatch(text[:end].split()[-1].rstrip(".")))
