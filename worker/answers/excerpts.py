"""Finds the few stretches of a longer text that could hold a field's value, so that the model reads only those."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from heapq import nlargest
from operator import itemgetter
from typing import NotRequired, TypedDict

from jobs.task.field_lists import DATE, ID, MONEY, NUMBER, Field
from jobs.task.question import Values
from jobs.task.vectors import Vector
from worker.answers import Asked, Branch, Tools, prompts
from worker.spans import Span
from worker.spans.amounts import find_money, find_numbers
from worker.spans.dates import find_dates
from worker.spans.ids import find_ids
from worker.spans.mail import earlier_text
from worker.spans.outline import Outline
from worker.spans.passages import Passage
from worker.spans.support import terms

_CHUNK_CHARACTERS = 300
_FEWEST_LETTERS_OF_A_KEYWORD = 3
_COMMON = set(terms("the and for that this which with does has have are was any what whose who document there its"))
# These are added to a chunk's cosine with the field.
_FOR_ALL_KEYWORDS, _FOR_EARLIER_MAIL = 0.15, -0.03
_OPENING_CHARACTERS = 600


class Text:
    """The text that one step reads. What is looked for in it is found once, however many fields need it."""

    def __init__(self, text: str, offset: int, date_order: str) -> None:
        self.text, self.offset = text, offset
        self._finders: dict[str, Callable[[str], list[Span]]] = {MONEY: find_money, NUMBER: find_numbers, ID: find_ids}
        self._finders[DATE] = lambda text: find_dates(text, date_order)
        self._spans: dict[str, list[Span]] = {}
        #: The vectors of the passages that were embedded so far.
        self.vectors: dict[Passage, Vector] = {}

    def spans(self, kind: str) -> list[Span]:
        if kind not in self._spans:
            self._spans[kind] = self._finders[kind](self.text)
        return self._spans[kind]

    @property
    def whole(self) -> Passage:
        return Passage(self.text, 0, len(self.text))

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.text)

    @cached_property
    def earlier_mail(self) -> list[range]:
        return earlier_text(self.text)

    def is_new(self, offset: int) -> bool:
        return not any(offset in stretch for stretch in self.earlier_mail)

    @cached_property
    def chunks(self) -> list[Passage]:
        """Return the text in runs of whole passages. Each run is long enough to have a value's label or heading."""
        return [self.outline.quote(run) for run in _runs(self.outline.passages)]


def _runs(passages: Sequence[Passage]) -> Iterator[range]:
    first = 0
    for place, passage in enumerate(passages):
        following = passages[place + 1 : place + 2]
        is_heading = not passage.is_prose and passage.end - passages[first].start < _CHUNK_CHARACTERS // 3
        if not following or (following[0].end - passages[first].start > _CHUNK_CHARACTERS and not is_heading):
            yield range(first, place + 1)
            first = place + 1


class Query:
    """Rates a passage by how close it is to some words in meaning, and by how many of them it has."""

    def __init__(self, wording: str, embed: Callable[[str], Vector]) -> None:
        self._wording, self._embed = wording, embed
        self._keywords = {term for term in terms(wording) if len(term) >= _FEWEST_LETTERS_OF_A_KEYWORD} - _COMMON

    @cached_property
    def _vector(self) -> Vector:
        return self._embed(self._wording)

    def shares_words_with(self, text: str) -> bool:
        return not self._keywords.isdisjoint(terms(text))

    def rate(self, passage: str, vector: Vector) -> float:
        shared = len(self._keywords.intersection(terms(passage))) / (len(self._keywords) or 1)
        return float(self._vector @ vector) + _FOR_ALL_KEYWORDS * shared


class Piece(TypedDict):
    """A stretch of a document, with what one field needs of it. A long document's parts store theirs."""

    text: str
    start: int  # in the document
    rating: float  # how likely it is to speak of the field
    prominence: NotRequired[float]  # how far that is above the usual rating in its part
    candidates: list[Values]  # its spans of the field's type
    earlier: list[tuple[int, int]]  # where the document has the words of an earlier mail


def excerpt_text(pieces: Sequence[Piece]) -> str:
    return "\n\n".join(piece["text"] for piece in pieces)


class FieldAsker(ABC):
    """Asks one field. Its answer is a finding: the value `found`, and any `doubt` of it."""

    #: How many pieces of a longer text the model reads.
    most_pieces = 2
    #: What is added to the rating of a piece at the start, where a document gives its names, number and date.
    for_opening = 0.05

    def __init__(self, field: Field, tools: Tools) -> None:
        self.field, self.tools = field, tools
        self.query = Query(prompts.embed_field(field), tools.embed)

    @abstractmethod
    def longest(self) -> Sequence[Branch]:
        """Return the longest branches that any text can need."""

    @abstractmethod
    def ask(self, pieces: Sequence[Piece]) -> Asked:
        """Ask of a text that holds these pieces, which are in the document's order."""

    def calibration(self) -> Sequence[tuple[str, Asked]]:
        return []

    def stated(self, text: Text) -> Values | None:
        """Return the finding, if the file states the value outright."""
        return None

    def ask_of_all(self, text: Text) -> Asked:
        """Ask of a text that the model reads whole."""
        if stated := self.stated(text):
            return Asked([], lambda: stated)
        pieces = self.pieces_of_all(text)
        return self.ask(pieces) if pieces else Asked([], lambda: self.merged([]))

    def pieces_of_all(self, text: Text) -> list[Piece]:
        """Return the pieces of a text that the model reads whole."""
        return [piece] if (piece := self.piece(text, text.whole)) else []

    def likely_pieces(self, text: Text) -> list[Piece]:
        """Return the pieces of a longer text that the model should read."""
        return self.best(self.rated_pieces(text))

    def chunks(self, text: Text) -> list[Passage]:
        return text.chunks

    def rated_pieces(self, text: Text) -> list[Piece]:
        possible = [(piece, chunk) for chunk in self.chunks(text) if (piece := self.piece(text, chunk))]
        for piece, chunk in possible:
            piece["rating"] = self._rate(text, chunk)
        return [piece for piece, _ in possible]

    def best(self, pieces: Sequence[Piece]) -> list[Piece]:
        return sorted(nlargest(self.most_pieces, pieces, key=itemgetter("rating")), key=itemgetter("start"))

    def excerpts(self, pieces: Sequence[Piece]) -> list[list[Piece]]:
        """Group the likely pieces of all of a document's parts. The model reads each group as one text."""
        return [self.best(pieces)] if pieces else []

    def merged(self, findings: Sequence[Values]) -> Values:
        """Return the document's finding from those of its excerpts."""
        return findings[0] if findings else {"found": None}

    def piece(self, text: Text, passage: Passage) -> Piece | None:
        """Return the passage as a piece, or None if it cannot hold the value."""
        overlapping = (words for words in text.earlier_mail if words.start < passage.end and passage.start < words.stop)
        earlier = [(text.offset + words.start, text.offset + words.stop) for words in overlapping]
        return Piece(text=passage.text, start=text.offset + passage.start, rating=0, candidates=[], earlier=earlier)

    def _rate(self, text: Text, chunk: Passage) -> float:
        if chunk not in text.vectors:
            text.vectors[chunk] = self.tools.embed(chunk.line)
        rating = self.query.rate(chunk.text, text.vectors[chunk])
        is_opening = text.offset + chunk.start < _OPENING_CHARACTERS
        return rating + self.for_opening * is_opening + _FOR_EARLIER_MAIL * (not text.is_new(chunk.start))
