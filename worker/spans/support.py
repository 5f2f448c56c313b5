"""The passages nearest to a written sentence, and how well they bear it out. It goes by words alone.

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
    found: list[str] = []
    for word in _WORD.finditer(text.casefold()):
        if word["run"]:
            found += map("".join, pairwise(word[0])) if len(word[0]) > 1 else word[0]
        elif word["figure"]:
            found.append(re.sub(r"[.,]00\Z|[.,](?=\d{3})|\A0+(?=\d)", "", word[0]).replace(",", "."))
        else:
            found.append(_ENDING.sub("", word[0])[:_STEM_LETTERS])
    return found


class Nearness:
    """Among one text's passages, in which a term weighs more the fewer of them have it."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self.passages = passages
        self.terms = [set(terms(passage.text)) for passage in passages]
        self._counts = Counter(term for own in self.terms for term in own)

    def weight(self, some: set[str]) -> float:
        return math.fsum(math.log(1 + len(self.passages) / (self._counts[term] or 1)) for term in some)

    def evidence(self, sentence: str) -> list[Passage]:
        """The nearest passage, then those that account for most of what it lacks."""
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
    """From 0 to 1: the share of its pairs of words that the evidence has, and that the nearest passage has alone."""
    own, theirs = terms(sentence), [terms(passage.text) for passage in evidence]
    if not theirs or has_strange_figure(sentence, evidence):
        return 0.0
    if not (pairs := list(pairwise(own))):
        return float(set(own) <= set(theirs[0]))
    in_nearest, in_any = set(pairwise(theirs[0])), {pair for one in theirs for pair in pairwise(one)}
    return sum((pair in in_nearest) + (pair in in_any) for pair in pairs) / (2 * len(pairs))


def has_strange_figure(sentence: str, evidence: Sequence[Passage]) -> bool:
    known = {term for passage in evidence for term in terms(passage.text)}
    return any(term[0].isdigit() and term not in known for term in terms(sentence))


def is_clear(sentence: str, nearest: Passage) -> bool:
    """It is the passage with at most its articles, its first clauses or its last phrases left out.

    Any freer rule keeps "£42,000 quarterly" for "£42,000 a year, payable quarterly".
    """
    own, theirs = (
        [word for word in _EXACT.findall(text.casefold().rstrip(".。")) if word not in ("a", "an", "the")]
        for text in (sentence, nearest.line)
    )
    if cues.PROPOSAL.search(sentence) or cues.POINTS_BACK.search(sentence):
        return False
    for start in (0, *(place + 1 for place, word in enumerate(theirs) if word == ",")):
        before, run, after = theirs[:start], theirs[start : start + len(own)], theirs[start + len(own) :]
        if own and run == own and not cues.HEDGE.search(" ".join(before + after)):
            return not after or after[0] in ",;(" or (after[0] in _PHRASE_STARTS and not own[-1][0].isdigit())
    return False
