"""Finds the passages nearest to a written sentence, and measures by shared words how well they support it.

A small model cannot check its own sentence: asked whether the document supports it, it does little better than chance.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from worker.spans import cues
from worker.spans.passages import Passage

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7a3"  # Korean has spaces, but its endings vary
_WORD = re.compile(rf"(?P<figure>\d+(?:[.,]\d+)*)|(?P<run>[{_UNSPACED}]+)|[^\W\d_{_UNSPACED}]+(?:['’]t\b)?")
_STEM_LETTERS = 6
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|s|e)\Z")
_EXACT = re.compile(r"\d+(?:[.,]\d+)*|\w+(?:['’]t\b)?|\S")
_PHRASE_STARTS = {"and", "at", "for", "from", "in", "on", "to", "which", "with"}
_MOST_EVIDENCE = 3
_WORTH_ADDING = 0.15  # of the sentence's weight, for a further passage
#: A sentence with less `support` marks its row for review.
WEAK = 0.7


def terms(text: str) -> list[str]:
    """Return the text's word stems and figures, and pairs of characters in scripts without spaces."""
    stems: list[str] = []
    for word in _WORD.finditer(text.casefold()):
        if word["run"]:
            stems += map("".join, pairwise(word[0])) if len(word[0]) > 1 else word[0]
        elif word["figure"]:
            stems.append(re.sub(r"[.,]00\Z|[.,](?=\d{3})|\A0+(?=\d)", "", word[0]).replace(",", "."))
        else:
            stems.append(_ENDING.sub("", word[0])[:_STEM_LETTERS])
    return stems


class Nearness:
    """Ranks one text's passages by the terms that they share with a sentence. A rare term weighs more."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self.passages = passages
        self.terms = [set(terms(passage.text)) for passage in passages]
        self._counts = Counter(term for passage_terms in self.terms for term in passage_terms)

    def weight(self, term_set: set[str]) -> float:
        return math.fsum(math.log(1 + len(self.passages) / (self._counts[term] or 1)) for term in term_set)

    def evidence(self, sentence: str) -> list[Passage]:
        """Return the nearest passage, then those that account for most of what it lacks."""
        left, chosen = set(terms(sentence)), list[int]()
        least = _WORTH_ADDING * self.weight(left)
        while len(chosen) < min(_MOST_EVIDENCE, len(self.passages)):
            best = max(range(len(self.passages)), key=lambda place: self.weight(left & self.terms[place]))
            added = left & self.terms[best]
            if chosen and self.weight(added) <= least and not any(term[0].isdigit() for term in added):
                break
            chosen.append(best)
            left -= self.terms[best]
        return [self.passages[place] for place in chosen]


def support(sentence: str, evidence: Sequence[Passage]) -> float:
    """Return the share of the sentence's word pairs in the evidence, averaged with that in the nearest passage."""
    if not evidence or has_strange_figure(sentence, evidence):
        return 0.0
    claimed, sources = terms(sentence), [terms(passage.text) for passage in evidence]
    pairs = list(pairwise(claimed))
    if not pairs:
        return float(set(claimed) <= set(sources[0]))
    in_nearest, in_any = set(pairwise(sources[0])), {pair for source in sources for pair in pairwise(source)}
    return sum((pair in in_nearest) + (pair in in_any) for pair in pairs) / (2 * len(pairs))


def has_strange_figure(sentence: str, evidence: Sequence[Passage]) -> bool:
    known = {term for passage in evidence for term in terms(passage.text)}
    return any(term[0].isdigit() and term not in known for term in terms(sentence))


def is_clear(sentence: str, nearest: Passage) -> bool:
    """Return whether the sentence is the passage, less at most its articles, first clauses or last phrases.

    Any freer rule keeps "£42,000 quarterly" for "£42,000 a year, payable quarterly".
    """
    claimed, source = (
        [word for word in _EXACT.findall(text.casefold().rstrip(".。")) if word not in ("a", "an", "the")]
        for text in (sentence, nearest.line)
    )
    if cues.PROPOSAL.search(sentence) or cues.POINTS_BACK.search(sentence):
        return False
    for start in (0, *(place + 1 for place, word in enumerate(source) if word == ",")):
        before, run, after = source[:start], source[start : start + len(claimed)], source[start + len(claimed) :]
        if claimed and run == claimed and not cues.HEDGE.search(" ".join(before + after)):
            return not after or after[0] in ",;(" or (after[0] in _PHRASE_STARTS and not claimed[-1][0].isdigit())
    return False
