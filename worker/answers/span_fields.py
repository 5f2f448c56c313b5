"""Finds a date, a sum, a number or a name in a text, by having the model point at one of its spans."""

from collections.abc import Sequence
from functools import cached_property
from statistics import geometric_mean

from jobs.task.field_lists import DATE, MONEY, NUMBER, TEXT, Field
from jobs.task.question import Values
from worker.answers import Asked, Branch, Tools, prompts
from worker.answers.pointing import Option, Pointing, spelled
from worker.spans import Span, cues
from worker.spans.amounts import find_money, find_numbers
from worker.spans.currencies import UNCLEAR_CURRENCY
from worker.spans.dates import find_dates
from worker.spans.mail import earlier_text
from worker.spans.negatives import UNCLEAR_SIGN
from worker.spans.outline import Outline
from worker.spans.phrases import Phrase, find_phrases, whole_phrase
from worker.spans.support import terms

_LEAST_DENIAL, _SHARE_OF_IDLE_DENIAL = 0.05, 0.3
_WEIGHT_IF_NOT_WANTED, _WEIGHT_IF_OUTDATED = 0.3, 0.15
_CONTEXT_CHARACTERS = 60
_WEIGHT_IN_EARLIER_MAIL = 0.3


class Text:
    """The text that one step reads. Each type of span is looked for once, however many fields have it."""

    def __init__(self, text: str, offset: int, date_order: str) -> None:
        self.text, self.offset = text, offset
        self._finders = {DATE: lambda text: find_dates(text, date_order), MONEY: find_money, NUMBER: find_numbers}
        self._spans: dict[str, list[Span]] = {}

    def spans(self, kind: str) -> list[Span]:
        if kind not in self._spans:
            self._spans[kind] = self._finders[kind](self.text)
        return self._spans[kind]

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.text)

    @cached_property
    def phrases(self) -> list[Option]:
        return [self._option(phrase) for phrase in find_phrases(self.text)]

    @cached_property
    def _earlier_mail(self) -> list[range]:
        return earlier_text(self.text)

    def is_new(self, offset: int) -> bool:
        return not any(offset in stretch for stretch in self._earlier_mail)

    def newness(self, offset: int) -> float:
        """Return the weight of a value at the offset. In a mail, the new text counts for more than what it quotes."""
        return 1.0 if self.is_new(offset) else _WEIGHT_IN_EARLIER_MAIL

    def _option(self, phrase: Phrase) -> Option:
        stops = frozenset(len(spelled(self.text[phrase.start : end])) for end in phrase.ends)
        return Option(spelled(self.text[phrase.start : phrase.ends[-1]]), phrase, stops, self.newness(phrase.start))


class SpanAsker:
    def __init__(self, field: Field, tools: Tools) -> None:
        self.kind, self.vocabulary = str(field["type"]), tools.vocabulary
        self.question = tools.frame(prompts.find_field(field["name"], field["description"], self.kind))
        self.idle_denials: list[float] = []
        wording = f"{field['name'].replace('_', ' ')} {field['description']}"
        self._terms = set(terms(wording))
        self._is_for_want = self.kind in (MONEY, DATE) and bool(cues.FIELD_OF_WANT.match(wording))

    @property
    def _most_denial(self) -> float:
        """Return the denial threshold. A small model seldom denies outright, and the wording decides how nearly."""
        usual = geometric_mean([max(1e-9, denial) for denial in self.idle_denials] or [1])
        return max(_LEAST_DENIAL * (2.5 if self.kind == TEXT else 1), _SHARE_OF_IDLE_DENIAL * usual)

    def longest(self) -> Sequence[Branch]:
        return [self.idle()]

    def idle(self) -> Pointing:
        """Return the question with nothing to point at, which shows how readily the model denies it."""
        return Pointing(self.vocabulary, self.question, [])

    def ask(self, text: Text) -> Asked:
        if self.kind == TEXT:
            options = text.phrases
        else:
            options = [
                Option(spelled(spelling), (span.value, span.currency), weight=self._preference(text, span))
                for span in text.spans(self.kind)
                for spelling in (text.text[span.start : span.end], *span.spellings)
            ]
        if not options:
            return Asked([], lambda: {"found": None})
        pointing = Pointing(self.vocabulary, self.question, options, self._most_denial)
        return Asked([pointing], lambda: self._finding(text, pointing))

    def _preference(self, text: Text, span: Span) -> float:
        """Weight a span against its rivals. A value that only an earlier mail has is no likelier to be denied."""
        return self._weight(text, span) ** 2 * text.newness(span.start)

    def _weight(self, text: Text, span: Span) -> float:
        """Weight a span by its context. Asked what is owed or by when, a small model gives any sum or date."""
        if not self._is_for_want:
            return 1.0
        if text.outline.is_outdated(span.start, self._terms):
            return _WEIGHT_IF_OUTDATED
        return 1.0 if text.outline.is_wanted(span.start, self.kind == DATE) else _WEIGHT_IF_NOT_WANTED

    def _finding(self, text: Text, pointing: Pointing) -> Values:
        spans = self._pointed_at(text, pointing)
        if not spans:
            return {"found": None}

        def fit(span: Span) -> tuple[float, int, bool]:
            """Rank the places of a value that stands more than once, by the words before each."""
            before = text.text[max(0, span.start - _CONTEXT_CHARACTERS) : span.start].rstrip().rpartition("\n")[2]
            is_alone = not any(map(str.isdigit, before))  # as after a label, and not in a row of figures
            return self._preference(text, span), len(self._terms.intersection(terms(before))), is_alone

        span = max(spans, key=fit)
        denial = pointing.denial / (self._most_denial * self._weight(text, span))
        if denial > 1:
            return {"found": None}
        value: dict[str, object] = {"value": span.value}
        if self.kind == MONEY:
            value["currency"] = span.currency
        value |= {"text": text.text[span.start : span.end], "start": text.offset + span.start}
        value |= {"end": text.offset + span.end, "page": None, "confidence": pointing.confidence * (1 - denial**2 / 2)}
        is_outdated = self.kind in (MONEY, DATE) and text.outline.is_outdated(span.start, self._terms)
        has_rival = self.kind != TEXT and any(other.value != span.value and fit(other) == fit(span) for other in spans)
        # Other parts may yet settle the currency, so that doubt is kept apart.
        is_currency_unclear = span.doubt == UNCLEAR_CURRENCY
        doubt = (not is_currency_unclear and span.doubt) or (has_rival and UNCLEAR_SIGN)
        doubt = doubt or (is_outdated and "may be one that was refused or is past")
        currency = {"shared_sign": span.shared_sign, "is_currency_unclear": is_currency_unclear}
        return {"found": value, "doubt": doubt, "denial": denial, **currency}

    def _pointed_at(self, text: Text, pointing: Pointing) -> list[Span]:
        meanings = [option.meaning for option in pointing.left]
        if self.kind != TEXT:
            # A model that writes "£5" may mean "(£5)" as well, so the words beside each must decide.
            return [
                span
                for span in text.spans(self.kind)
                if (span.value, span.currency) in meanings[:1]
                or (isinstance(span.value, int | float) and (-span.value, span.currency) in meanings[:1])
            ]
        spans = []
        for phrase in (meaning for meaning in meanings if isinstance(meaning, Phrase)):
            ends = (end for end in phrase.ends if len(spelled(text.text[phrase.start : end])) >= len(pointing.written))
            spans.append(whole_phrase(text.text, phrase, next(ends)))
        return spans

    def combine(self, findings: Sequence[Values]) -> Values:
        """Choose, of the values that the parts offer, the one that the model was least ready to deny."""
        offers = [finding for finding in findings if finding["found"]]
        if not offers:
            return {"found": None}
        best = min(offers, key=lambda offer: offer["denial"] / max(1e-9, offer["found"]["confidence"]))
        rivals = [offer for offer in offers if offer["found"]["value"] != best["found"]["value"]]
        is_disputed = any(rival["denial"] <= 2 * best["denial"] for rival in rivals)
        return {**best, "doubt": best["doubt"] or (is_disputed and "has other values in other parts")}
