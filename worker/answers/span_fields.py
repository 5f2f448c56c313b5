"""Finds a date, a sum, a number or a name in a text, by having the model point at one of its spans."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from statistics import geometric_mean
from typing import cast

from jobs.task.field_lists import DATE, ID, MONEY, TEXT, Field
from jobs.task.question import Values
from worker.answers import Asked, Branch, Tools, prompts
from worker.answers.excerpts import FieldAsker, Piece, Text
from worker.answers.pointing import Option, Pointing, spelled
from worker.spans import Span, cues
from worker.spans.currencies import UNCLEAR_CURRENCY
from worker.spans.negatives import UNCLEAR_SIGN
from worker.spans.passages import Passage
from worker.spans.phrases import Phrase, find_phrases, whole_phrase
from worker.spans.stated import stated_value
from worker.spans.support import terms

_LEAST_DENIAL, _SHARE_OF_IDLE_DENIAL = 0.05, 0.3
_WEIGHT_IF_NOT_WANTED, _WEIGHT_IF_OUTDATED, _WEIGHT_IN_EARLIER_MAIL = 0.3, 0.15, 0.3
_CONTEXT_CHARACTERS = 60
_SMALLEST_COIN, _ROUNDING_CHARACTERS = 5, 120  # in cents; and from a total to its rounded sum


class CandidateAsker(FieldAsker):
    """A field whose values are spans of the text. A candidate is a finding that the model has yet to choose."""

    def __init__(self, field: Field, tools: Tools) -> None:
        super().__init__(field, tools)
        self.kind = str(field["type"])
        wording = f"{field['name'].replace('_', ' ')} {field['description']}"
        self._terms = set(terms(wording))
        self._is_for_want = self.kind in (MONEY, DATE) and bool(cues.FIELD_OF_WANT.match(wording))
        self._is_for_law = bool(cues.FIELD_OF_LAW.search(wording))

    def piece(self, text: Text, passage: Passage) -> Piece | None:
        piece = super().piece(text, passage)
        if self.kind == TEXT or not piece:
            return piece
        spans = (span for span in text.spans(self.kind) if passage.start <= span.start < passage.end)
        piece["candidates"] = [self._candidate(text, span) for span in spans]
        return piece if piece["candidates"] else None

    def _candidate(self, text: Text, span: Span) -> Values:
        found = placed(span.value, text.text[span.start : span.end], text.offset + span.start)
        before = _words_before(text.text, span)
        shared = len(self._terms.intersection(terms(before)))
        is_outdated = self.kind in (MONEY, DATE) and text.outline.is_outdated(span.start, self._terms)
        weight = 1.0
        if self._is_for_want:  # Asked what is owed or by when, a small model gives any sum or date.
            is_wanted = text.outline.is_wanted(span.start, self.kind == DATE)
            weight = _WEIGHT_IF_OUTDATED if is_outdated else 1.0 if is_wanted else _WEIGHT_IF_NOT_WANTED
        elif self.kind == ID and not (shared or cues.BEFORE_ID.search(before)):
            weight = _WEIGHT_IF_NOT_WANTED
        # Other parts may yet settle the currency, so that doubt is kept apart.
        is_currency_unclear = span.doubt == UNCLEAR_CURRENCY
        doubt = None if is_currency_unclear else span.doubt
        # A value that only an earlier mail has loses to its rivals, but is no likelier to be denied.
        preference = weight**2 * (1.0 if text.is_new(span.start) else _WEIGHT_IN_EARLIER_MAIL)
        return {
            "found": found | ({"currency": span.currency} if self.kind == MONEY else {}),
            "doubt": doubt or (is_outdated and "may be one that was refused or is past"),
            "shared_sign": span.shared_sign,
            "is_currency_unclear": is_currency_unclear,
            "spellings": [found["text"], *span.spellings],
            "weight": weight,
            "follows_rounding": bool(cues.ROUNDING.search(before)),
            # This ranks the places of a value that stands twice. One after a label beats one in a row of figures.
            "fit": [preference, shared, not any(map(str.isdigit, before))],
        }


def _words_before(text: str, span: Span) -> str:
    """Return what may be the span's label: the words before it on its line, or else those of the line above."""
    return text[max(0, span.start - _CONTEXT_CHARACTERS) : span.start].rstrip().rpartition("\n")[2]


def placed(value: object, words: str, start: int, confidence: float = 1.0) -> dict[str, object]:
    """Return a field's value with its place in the document."""
    place = {"text": words, "start": start, "end": start + len(words), "page": None}
    return {"value": value, **place, "confidence": confidence}


def meaning(candidate: Values) -> tuple[object, object]:
    return candidate["found"]["value"], candidate["found"].get("currency")


class SpanAsker(CandidateAsker):
    def __init__(self, field: Field, tools: Tools) -> None:
        super().__init__(field, tools)
        self._question = tools.frame(prompts.find_field(field["name"], field["description"], self.kind))
        self._idle_denials: list[float] = []

    @property
    def _most_denial(self) -> float:
        """Return the denial threshold. A small model seldom denies outright, and the wording decides how nearly."""
        usual = geometric_mean([max(1e-9, denial) for denial in self._idle_denials] or [1])
        return max(_LEAST_DENIAL * (2.5 if self.kind == TEXT else 1), _SHARE_OF_IDLE_DENIAL * usual)

    def longest(self) -> Sequence[Branch]:
        return [Pointing(self.tools.vocabulary, self._question, [])]

    def calibration(self) -> Sequence[tuple[str, Asked]]:
        """Ask with nothing to point at, which shows how readily the model denies this field."""

        def ask() -> Asked:
            pointing = Pointing(self.tools.vocabulary, self._question, [])

            def answer() -> Values:
                self._idle_denials.append(pointing.denial)
                return {}

            return Asked([pointing], answer)

        return [(text, ask()) for text in prompts.IDLE_TEXTS]

    def stated(self, text: Text) -> Values | None:
        if text.offset or not (place := stated_value(text.text, self.field)):
            return None
        if self.kind in (TEXT, ID):
            words = text.text[place.start : place.stop]
            return {"found": placed(words, words, place.start), "denial": 0.0}
        spans = (span for span in text.spans(self.kind) if span.start in place)
        return next(({**self._candidate(text, span), "denial": 0.0} for span in spans), None)

    def ask(self, pieces: Sequence[Piece]) -> Asked:
        candidates = [candidate for piece in pieces for candidate in piece["candidates"]]
        options = [
            Option(spelled(spelling), meaning(candidate), weight=candidate["fit"][0])
            for candidate in candidates
            for spelling in candidate["spellings"]
        ]
        if self.kind == TEXT:
            options = [option for number, piece in enumerate(pieces) for option in _phrases(number, piece)]
        if not options:
            return Asked([], lambda: {"found": None})
        pointing = Pointing(self.tools.vocabulary, self._question, options, self._most_denial)

        def finding() -> Values:
            places = self._phrases_pointed_at(pieces, pointing) if self.kind == TEXT else _places(candidates, pointing)
            return self._finding(places, pointing, candidates)

        return Asked([pointing], finding)

    def _finding(self, places: Sequence[Values], pointing: Pointing, candidates: Sequence[Values]) -> Values:
        best = max(places, key=lambda place: place["fit"], default=None)
        if not best or (denial := pointing.denial / (self._most_denial * best["weight"])) > 1:
            return {"found": None}
        rivals = (other for other in places if meaning(other) != meaning(best) and other["fit"] == best["fit"])
        doubt = best.get("doubt") or (self.kind != TEXT and any(rivals) and UNCLEAR_SIGN)
        if self._is_for_want and self.kind == MONEY:
            best = _rounded(best, candidates)
        found = best["found"] | {"confidence": pointing.confidence * (1 - denial**2 / 2)}
        return {**best, "found": found, "doubt": doubt, "denial": denial}

    def _phrases_pointed_at(self, pieces: Sequence[Piece], pointing: Pointing) -> list[Values]:
        places: list[Values] = []
        for option in pointing.left:
            number, phrase = cast(tuple[int, Phrase], option.meaning)
            text = pieces[number]["text"]
            end = next(end for end in phrase.ends if len(spelled(text[phrase.start : end])) >= len(pointing.written))
            span = whole_phrase(text, phrase, end)
            if self._is_for_law and (title := cues.BEFORE_JURISDICTION.match(text, span.start, span.end)):
                span = Span(title.end(), span.end, " ".join(text[title.end() : span.end].split()))
            found = placed(span.value, text[span.start : span.end], pieces[number]["start"] + span.start)
            fit = [option.weight, len(self._terms.intersection(terms(_words_before(text, span))))]
            places.append({"found": found, "weight": 1.0, "fit": fit})
        return places


def _phrases(number: int, piece: Piece) -> Iterator[Option]:
    for phrase, spelling, stops in _spelled_phrases(piece["text"]):
        is_earlier = any(start <= piece["start"] + phrase.start < end for start, end in piece["earlier"])
        yield Option(spelling, (number, phrase), stops, _WEIGHT_IN_EARLIER_MAIL if is_earlier else 1.0)


@lru_cache(maxsize=1)  # Each text field asks for those of a short document in turn.
def _spelled_phrases(text: str) -> list[tuple[Phrase, bytes, frozenset[int]]]:
    """Return each phrase with its longest spelling, and the lengths at which that may end."""
    spellings = ((phrase, [spelled(text[phrase.start : end]) for end in phrase.ends]) for phrase in find_phrases(text))
    return [(phrase, each[-1], frozenset(map(len, each))) for phrase, each in spellings]


def _rounded(total: Values, candidates: Sequence[Values]) -> Values:
    """Return the sum that a till has rounded the total to, if one follows it closely. That is what was paid."""
    cents, end = round(100 * total["found"]["value"]), total["found"]["end"]
    rounded = _SMALLEST_COIN * round(cents / _SMALLEST_COIN) / 100
    following = (each for each in candidates if 0 < each["found"]["start"] - end < _ROUNDING_CHARACTERS)
    # The cash that was handed over is often that sum too, so its line must ask for it or speak of rounding.
    asked_for = (each for each in following if each["weight"] == 1 or each["follows_rounding"])
    is_rounded = (each for each in asked_for if meaning(each) == (rounded, total["found"]["currency"]))
    return next(is_rounded, total) if cents % _SMALLEST_COIN else total


def _places(candidates: Sequence[Values], pointing: Pointing) -> list[Values]:
    """Return the candidates that the model may have meant. One that writes "£5" may mean "(£5)" as well."""
    if not pointing.left:
        return []
    value, currency = cast(tuple[object, object], pointing.left[0].meaning)
    meanings = {(value, currency), (-value if isinstance(value, int | float) else value, currency)}
    return [candidate for candidate in candidates if meaning(candidate) in meanings]
