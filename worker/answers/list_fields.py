"""Finds all the values of a field. The model writes a list, and only what the document has is kept of it."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from statistics import fmean
from typing import Any

from jobs.task.field_lists import TEXT, Field
from jobs.task.question import Values
from worker.answers import Asked, Branch, Tools, prompts
from worker.answers.excerpts import Piece, Text
from worker.answers.span_fields import CandidateAsker, meaning, placed
from worker.engine.request import Feed, Logits, softmax
from worker.engine.vocabulary import Vocabulary
from worker.spans.passages import Passage
from worker.spans.phrases import LONGEST_PHRASE
from worker.spans.support import terms

_MOST_TOKENS, _EXPECTED_TOKENS, _MOST_REPEATS = 320, 20, 4
# One step does all of a field's readings, and a row should not grow without end.
_MOST_READINGS, _MOST_VALUES = 40, 1000
_EXCERPT_CHARACTERS, _MOST_CANDIDATES = 2000, 16  # of one reading, so that its list fits into the tokens
_ITEM = re.compile(r"\s*(?:[-*•]|\d+\.)\s*")
# What follows a name is a role or an address: "Ann Lee (chair)", "Acme, Inc., a Delaware corporation".
_REMARK = re.compile(r"\s*[(\[]|\s[-–—]\s|:\s|,\s(?=[a-z])")
_PLAIN_NAME = re.compile(r"(?:all ?|every ?)?(?:date|sum|amount|number|id)s?")
_DENIAL = re.compile(rf"\W*(?:(?:no|n/a|{'|'.join(prompts.DENIALS)})\b|\Z)", re.IGNORECASE)
_INCOMPLETE = "may lack some values"


class Listing(Branch):
    """A list being written greedily. It ends at a line that is no item, or when it goes round in circles."""

    def __init__(self, vocabulary: Vocabulary, question: Sequence[int]) -> None:
        self._vocabulary = vocabulary
        self._line, self._chances = b"-", list[float]()
        self.items: dict[str, float] = {}  # each with the mean chance of its tokens
        self._repeats = 0  # of the last items, in a row
        self.cut_short = False
        self.tokens: list[int] = []
        self.expected_tokens = _EXPECTED_TOKENS
        self.feed = Feed(question, self._next)
        self.most_tokens = len(question) + _MOST_TOKENS

    def _next(self, logits: Logits) -> list[Feed]:
        token = int(logits.argmax())
        self.tokens.append(token)
        self._chances.append(float(softmax(logits)[token]))
        has_stopped = token in self._vocabulary.markers
        *ended, self._line = (self._line + (b"\n" if has_stopped else self._vocabulary.piece(token))).split(b"\n")
        for line in (each.decode(errors="ignore") for each in ended):
            if mark := _ITEM.match(line):
                self._repeats = self._repeats + 1 if line[mark.end() :] in self.items else 0
                self.items.setdefault(line[mark.end() :], fmean(self._chances or [1]))
                self._chances = []
        self.cut_short = len(self.tokens) == _MOST_TOKENS or self._repeats == _MOST_REPEATS
        is_prose = self._line.strip()[:1].isalpha()
        return [] if has_stopped or is_prose or self.cut_short else [Feed([token], self._next, generated=True)]


class ListAsker(CandidateAsker):
    # A list of names is as a rule at the top, and shares no meaning with the word for it.
    most_pieces, for_opening = 4, 1.0

    def __init__(self, field: Field, tools: Tools) -> None:
        super().__init__(field, tools)
        self._question = tools.frame(prompts.list_field(field["name"], field["description"]))
        name = field["name"].replace("_", " ").casefold()
        #: A field such as `dates`, with no description, is every span of its type.
        self._takes_all = self.kind != TEXT and not field["description"] and bool(_PLAIN_NAME.fullmatch(name))

    def longest(self) -> Sequence[Branch]:
        return [Listing(self.tools.vocabulary, self._question)]

    def chunks(self, text: Text) -> list[Passage]:
        """Keep a list of names whole, by joining each chunk that ends in no sentence to the next."""
        chunks: list[Passage] = []
        for chunk in text.chunks:
            start = chunks[-1].start if chunks and not chunks[-1].is_sentence else chunk.start
            if start < chunk.start and chunk.end - start <= _EXCERPT_CHARACTERS:
                chunks[-1] = Passage(text.text[start : chunk.end], start, chunk.end)
            else:
                chunks.append(chunk)
        return chunks

    def likely_pieces(self, text: Text) -> list[Piece]:
        if self.kind == TEXT:
            return super().likely_pieces(text)
        return [piece for chunk in text.chunks if (piece := self.piece(text, chunk))]

    def excerpts(self, pieces: Sequence[Piece]) -> list[list[Piece]]:
        if self.kind == TEXT:
            return super().excerpts(pieces)
        groups: list[list[Piece]] = []
        for piece in pieces:
            grown = [*groups[-1], piece] if groups else []
            is_long = sum(len(each["text"]) for each in grown) > _EXCERPT_CHARACTERS
            if grown and not is_long and sum(len(each["candidates"]) for each in grown) <= _MOST_CANDIDATES:
                groups[-1] = grown
            else:
                groups.append([piece])
        return groups if self._takes_all else groups[: _MOST_READINGS + 1]

    def ask(self, pieces: Sequence[Piece]) -> Asked:
        candidates = [candidate for piece in pieces for candidate in piece["candidates"]]
        if self._takes_all:
            return Asked([], lambda: self.merged([{"each": _outermost(candidates)}]))
        listing = Listing(self.tools.vocabulary, self._question)

        def finding() -> Values:
            each, is_incomplete = [], listing.cut_short
            for item, confidence in listing.items.items():
                places = list(_names(item, pieces) if self.kind == TEXT else self._values(item, candidates))
                # A model that finds no name may write "the parties".
                named = (place for place in places if not set(terms(place["found"]["text"])) <= self._terms | {"the"})
                each += [place | {"found": place["found"] | {"confidence": confidence}} for place in named]
                is_incomplete |= not places and not _DENIAL.match(item)
            return self.merged([{"each": each, "doubt": is_incomplete and _INCOMPLETE}])

        return Asked([listing], finding)

    def merged(self, findings: Sequence[Values]) -> Values:
        """Return each value once, at its first place and in the document's order."""
        distinct: dict[object, Values] = {}
        for place in sorted(chain(*(finding["each"] for finding in findings)), key=lambda each: each["found"]["start"]):
            distinct.setdefault(_identity(place), place)
        is_cut = len(distinct) > _MOST_VALUES or (len(findings) > _MOST_READINGS and not self._takes_all)
        doubt = _INCOMPLETE if is_cut or any(finding.get("doubt") for finding in findings) else None
        return {"each": list(distinct.values())[:_MOST_VALUES], "doubt": doubt}

    def _values(self, item: str, candidates: Sequence[Values]) -> list[dict[str, Any]]:
        """Return the candidates for the values in the item, however the model has spelled them."""
        written = {span.value for span in Text(item, 0, "").spans(self.kind)} - {None}
        alone = (rf"(?<![\w.,]){re.escape(each['found']['text'])}(?![.,]?\w)" for each in candidates)
        copied = [each for each, pattern in zip(candidates, alone, strict=True) if re.search(pattern, item)]
        texts = {each["found"]["text"] for each in copied}
        # "$5" is not meant where the item has "$5 million".
        whole = [
            each
            for each in copied
            if not any(each["found"]["text"] in other for other in texts - {each["found"]["text"]})
        ]
        return list(map(dict, whole or (each for each in candidates if each["found"]["value"] in written)))


def _identity(place: Values) -> object:
    """Return what two places of the same value have in common. A date without a year has only its text."""
    value = place["found"]["value"]
    if value is None:
        return place["found"]["text"]
    return value.casefold() if isinstance(value, str) else meaning(place)


def _outermost(candidates: Sequence[Values]) -> list[Values]:
    """Leave out each candidate that overlaps an earlier or a longer one."""
    kept: list[Values] = []
    for each in sorted(candidates, key=lambda each: (each["found"]["start"], -each["found"]["end"])):
        if not kept or kept[-1]["found"]["end"] <= each["found"]["start"]:
            kept.append(each)
    return kept


def _names(item: str, pieces: Sequence[Piece]) -> Iterator[dict[str, Any]]:
    """Yield the first place of the name in an item. It may stand before a remark, or on either side of its role."""
    sides = [_REMARK.split(side, maxsplit=1)[0] for side in reversed(item.replace("*", "").split(": ", 1))]
    for name in sorted(sides, key=lambda side: -sum(word.lstrip('"“')[:1].isupper() for word in side.split())):
        words = re.findall(r"\w+", name[:LONGEST_PHRASE])
        stop = r"\.?" if re.search(r"\b\w{1,4}\.\W*\Z", name) else ""
        pattern = r"(?<![A-Za-z])" + r"(?:\W{1,4}|\s+)".join(words) + r"(?![A-Za-z])" + stop
        for piece in pieces if words else ():
            if match := re.search(pattern, piece["text"], re.IGNORECASE):
                yield {"found": placed(" ".join(match[0].split()), match[0], piece["start"] + match.start())}
                return
