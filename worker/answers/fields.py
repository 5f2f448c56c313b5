"""Asks a short question for each field. The model points at a span of the field's type, or its choices are scored."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from statistics import geometric_mean

from jobs.store.step_types import StepInput
from jobs.task.field_lists import DATE, MONEY, NUMBER, TEXT, YES_NO, Field
from jobs.task.fields import Fields
from jobs.task.question import Values
from worker.answers import Asked, Asker, Branch, prompts
from worker.answers.label_scores import LabelTree, Scoring, choose_label, pool_scores
from worker.answers.pointing import Option, Pointing, spelled
from worker.engine.vocabulary import Vocabulary
from worker.spans import Span, cues
from worker.spans.amounts import find_money, find_numbers
from worker.spans.currencies import UNCLEAR_CURRENCY, Hints, currency_hints, inferred_currency
from worker.spans.dates import find_dates
from worker.spans.negatives import UNCLEAR_SIGN
from worker.spans.outline import Outline
from worker.spans.passages import Phrase, find_phrases, whole_phrase
from worker.spans.support import terms

#: A value with less confidence marks its row for review.
DOUBT_BELOW = 0.6
_LEAST_DENIAL, _SHARE_OF_IDLE_DENIAL = 0.05, 0.3
_WEIGHT_IF_NOT_WANTED, _WEIGHT_IF_OUTDATED = 0.3, 0.15
_LEAST_CHANCE_OF_A_CHOICE = 0.02
_CONTEXT_CHARACTERS = 60


class FieldsAsker(Asker[Fields]):
    """A finding is what one text tells of one field: `found`, perhaps a `doubt`, and what parts are combined by."""

    def __init__(self, question: Fields, vocabulary: Vocabulary, frame: Callable[[tuple[str, str]], list[int]]) -> None:
        super().__init__(question, vocabulary, frame)
        self._each = {field["name"]: _field_asker(field, vocabulary, frame) for field in question.fields}

    def longest(self) -> Sequence[Branch]:
        return [one.longest() for one in self._each.values()]

    def ask(self, question: Fields, step: StepInput, part_tokens: int) -> Asked:
        text = _Text(step.text or "", step.offset, question.date_order)
        asked = {name: one.ask(text) for name, one in self._each.items()}
        branches = [branch for one in asked.values() for branch in one.branches]
        hints = {"currency_hints": currency_hints(text.text) if step.number else None}
        return Asked(branches, lambda: {**_answer({name: one.answer() for name, one in asked.items()}), **hints})

    def calibration(self) -> Mapping[str, Asked]:
        def asked() -> Asked:
            branches = {one: one.longest() for one in self._each.values() if isinstance(one, _Span)}

            def answer() -> Values:
                for one, pointing in branches.items():
                    one.idle_denials.append(pointing.denial)
                return {}

            return Asked(list(branches.values()), answer)

        return {text: one for text in prompts.IDLE_TEXTS if (one := asked()).branches}

    def combine(self, parts: Sequence[Values]) -> Values:
        hints, findings = [part["currency_hints"] for part in parts], {}
        for name, asker in self._each.items():
            offers = [part["findings"][name] | {"share": part["share"]} for part in parts]
            findings[name] = asker.combine([_with_documents_currency(offer, hints) for offer in offers])
        return _answer(findings)


def _with_documents_currency(finding: Values, hints: Sequence[Hints]) -> Values:
    """Infer a part's currency again from all the parts, as the address is often far from the total."""
    if not finding.get("shared_sign"):
        return finding
    currency, is_unclear = inferred_currency(finding["shared_sign"], hints)
    return {**finding, "found": finding["found"] | {"currency": currency}, "is_currency_unclear": is_unclear}


def _answer(findings: dict[str, Values]) -> Values:
    """A doubt names no value, as a report may have to leave those out."""
    doubts = []
    for name, finding in findings.items():
        is_unsure = finding["found"] and finding["found"]["confidence"] < DOUBT_BELOW
        currency_doubt = finding.get("is_currency_unclear") and UNCLEAR_CURRENCY
        if doubt := finding.get("doubt") or currency_doubt or (is_unsure and "is uncertain"):
            doubts.append(f"The field {name} {doubt}.")
    fields = {name: finding["found"] for name, finding in findings.items()}
    return {"fields": fields, "fields_doubt": " ".join(doubts) or None, "findings": findings}


class _Text:
    """What one step reads. Each type of span is looked for once, however many fields have it."""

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

    def _option(self, phrase: Phrase) -> Option:
        stops = frozenset(len(spelled(self.text[phrase.start : end])) for end in phrase.ends)
        return Option(spelled(self.text[phrase.start : phrase.ends[-1]]), phrase, stops)


class _FieldAsker(ABC):
    def __init__(self, field: Field, vocabulary: Vocabulary, question: list[int]) -> None:
        self.field, self.vocabulary, self.question = field, vocabulary, question

    @abstractmethod
    def longest(self) -> Branch: ...

    @abstractmethod
    def ask(self, text: _Text) -> Asked: ...

    @abstractmethod
    def combine(self, findings: Sequence[Values]) -> Values: ...


def _field_asker(field: Field, vocabulary: Vocabulary, frame: Callable[[tuple[str, str]], list[int]]) -> _FieldAsker:
    name, kind, description = field["name"], field["type"], field["description"]
    if isinstance(kind, list):
        return _Choice(field, vocabulary, frame(prompts.choose_for_field(name, description, kind)))
    if kind == YES_NO:
        return _Choice(field, vocabulary, frame(prompts.check_field(name, description)))
    return _Span(field, vocabulary, frame(prompts.find_field(name, description, kind)))


class _Span(_FieldAsker):
    def __init__(self, field: Field, vocabulary: Vocabulary, question: list[int]) -> None:
        super().__init__(field, vocabulary, question)
        self.idle_denials: list[float] = []
        wording = f"{field['name'].replace('_', ' ')} {field['description']}"
        self._terms = set(terms(wording))
        self._is_for_want = field["type"] in (MONEY, DATE) and bool(cues.FIELD_OF_WANT.match(wording))

    @property
    def _most_denial(self) -> float:
        """A small model seldom denies outright, and how near it comes depends much on the field's wording."""
        usual = geometric_mean([max(1e-9, denial) for denial in self.idle_denials] or [1])
        return max(_LEAST_DENIAL * (2.5 if self.field["type"] == TEXT else 1), _SHARE_OF_IDLE_DENIAL * usual)

    def longest(self) -> Pointing:
        return Pointing(self.vocabulary, self.question, [])

    def ask(self, text: _Text) -> Asked:
        if (kind := str(self.field["type"])) == TEXT:
            options = text.phrases
        else:
            options = [
                Option(spelled(spelling), (span.value, span.currency), weight=self._weight(text, span))
                for span in text.spans(kind)
                for spelling in (text.text[span.start : span.end], *span.spellings)
            ]
        if not options:
            return Asked([], lambda: {"found": None})
        pointing = Pointing(self.vocabulary, self.question, options, self._most_denial)
        return Asked([pointing], lambda: self._finding(text, pointing))

    def _weight(self, text: _Text, span: Span) -> float:
        """Asked what is owed or by when, a small model is too ready to give any sum or date."""
        if not self._is_for_want:
            return 1.0
        if text.outline.is_outdated(span.start, self._terms):
            return _WEIGHT_IF_OUTDATED
        return 1.0 if text.outline.is_wanted(span.start, self.field["type"] == DATE) else _WEIGHT_IF_NOT_WANTED

    def _finding(self, text: _Text, pointing: Pointing) -> Values:
        if not (spans := self._pointed_at(text, pointing)):
            return {"found": None}

        def fit(span: Span) -> tuple[float, int]:
            """Where a value stands more than once, the words before it tell which place is meant."""
            before = text.text[max(0, span.start - _CONTEXT_CHARACTERS) : span.start].rstrip().rpartition("\n")[2]
            return self._weight(text, span), len(self._terms.intersection(terms(before)))

        span = max(spans, key=fit)
        if (denial := pointing.denial / (self._most_denial * self._weight(text, span))) > 1:
            return {"found": None}
        found: dict[str, object] = {"value": span.value} | (
            {"currency": span.currency} if self.field["type"] == MONEY else {}
        )
        place = {
            "text": text.text[span.start : span.end],
            "start": text.offset + span.start,
            "end": text.offset + span.end,
        }
        found |= place | {"page": None, "confidence": pointing.confidence * (1 - denial**2 / 2)}
        is_outdated = self.field["type"] in (MONEY, DATE) and text.outline.is_outdated(span.start, self._terms)
        has_rival = self.field["type"] != TEXT and any(
            other.value != span.value and fit(other) == fit(span) for other in spans
        )
        # Other parts may yet settle the currency, so that doubt is kept apart.
        is_currency_unclear = span.doubt == UNCLEAR_CURRENCY
        doubt = (not is_currency_unclear and span.doubt) or (has_rival and UNCLEAR_SIGN)
        doubt = doubt or (is_outdated and "may be one that was refused or is past")
        currency = {"shared_sign": span.shared_sign, "is_currency_unclear": is_currency_unclear}
        return {"found": found, "doubt": doubt, "denial": denial, **currency}

    def _pointed_at(self, text: _Text, pointing: Pointing) -> list[Span]:
        meanings = [option.meaning for option in pointing.left]
        if (kind := str(self.field["type"])) != TEXT:
            # A model that writes "£5" may mean "(£5)" as well, so the words beside each must decide.
            return [
                span
                for span in text.spans(kind)
                if (span.value, span.currency) in meanings[:1]
                or (isinstance(span.value, int | float) and (-span.value, span.currency) in meanings[:1])
            ]
        spans = []
        for phrase in (meaning for meaning in meanings if isinstance(meaning, Phrase)):
            ends = (end for end in phrase.ends if len(spelled(text.text[phrase.start : end])) >= len(pointing.written))
            spans.append(whole_phrase(text.text, phrase, next(ends)))
        return spans

    def combine(self, findings: Sequence[Values]) -> Values:
        """Any part may offer a value. That which the model was least ready to deny is the document's."""
        offers = sorted(
            (one for one in findings if one["found"]),
            key=lambda one: one["denial"] / max(1e-9, one["found"]["confidence"]),
        )
        if not offers:
            return {"found": None}
        best, *others = offers
        rivals = [one for one in others if one["found"]["value"] != best["found"]["value"]]
        is_disputed = any(one["denial"] <= 2 * best["denial"] for one in rivals)
        return {**best, "doubt": best["doubt"] or (is_disputed and "has other values in other parts")}


class _Choice(_FieldAsker):
    @cached_property
    def _tree(self) -> LabelTree:
        kind = self.field["type"]
        return LabelTree(kind if isinstance(kind, list) else (prompts.YES, prompts.NO), self.vocabulary)

    def longest(self) -> Scoring:
        return Scoring(self._tree, self.question)

    def ask(self, text: _Text) -> Asked:
        scoring = self.longest()
        return Asked([scoring], lambda: self._finding(scoring.raw_scores()))

    def _finding(self, scores: dict[str, float]) -> Values:
        if sum(map(math.exp, scores.values())) < _LEAST_CHANCE_OF_A_CHOICE:
            return {"found": None, "scores": scores}
        choice, confidence = choose_label(scores, dict.fromkeys(scores, 0.0))
        value = choice == prompts.YES if self.field["type"] == YES_NO else choice
        nowhere = dict.fromkeys(("text", "start", "end", "page"))
        return {"found": {"value": value, **nowhere, "confidence": confidence}, "scores": scores}

    def combine(self, findings: Sequence[Values]) -> Values:
        answered = [one for one in findings if one["found"]] or findings
        if self.field["type"] == YES_NO:  # what one part says, the document says
            return max(answered, key=lambda one: one["scores"][prompts.YES] - one["scores"][prompts.NO])
        return self._finding(pool_scores(answered))
