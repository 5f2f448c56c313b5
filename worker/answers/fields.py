"""Asks a short question for each field. The model points at a span of the field's type, or its choices are scored."""

import math
from collections.abc import Sequence
from functools import cached_property
from statistics import geometric_mean

from jobs.store.step_types import StepInput
from jobs.task.field_lists import DATE, MONEY, NUMBER, TEXT, YES_NO, Field
from jobs.task.fields import Fields
from jobs.task.question import Values
from worker.answers import Asked, Asker, Branch, Tools, prompts, scorer, together
from worker.answers.choosing import Chooser, Wording
from worker.answers.label_scores import LabelTree, Scores, Scoring
from worker.answers.pointing import Option, Pointing, spelled
from worker.engine.vocabulary import Vocabulary
from worker.spans import Span, cues
from worker.spans.amounts import find_money, find_numbers
from worker.spans.currencies import UNCLEAR_CURRENCY, Hints, currency_hints, inferred_currency
from worker.spans.dates import find_dates
from worker.spans.negatives import UNCLEAR_SIGN
from worker.spans.outline import Outline
from worker.spans.phrases import Phrase, find_phrases, whole_phrase
from worker.spans.support import terms

#: A value with less confidence marks its row for review.
DOUBT_BELOW = 0.6
_LEAST_DENIAL, _SHARE_OF_IDLE_DENIAL = 0.05, 0.3
_WEIGHT_IF_NOT_WANTED, _WEIGHT_IF_OUTDATED = 0.3, 0.15
_LEAST_CHANCE_OF_A_CHOICE = 0.02
_CONTEXT_CHARACTERS = 60


class FieldsAsker(Asker[Fields]):
    """Asks for each field. A finding is what one text says of one field: the value `found`, and what parts vote by."""

    def __init__(self, question: Fields, tools: Tools) -> None:
        super().__init__(question, tools)
        self._askers = {field["name"]: _field_asker(field, tools) for field in question.fields}

    def longest(self) -> Sequence[Branch]:
        return [branch for asker in self._askers.values() for branch in asker.longest()]

    def ask(self, question: Fields, step: StepInput, part_tokens: int) -> Asked:
        text = _Text(step.text or "", step.offset, question.date_order)
        asked = {name: asker.ask(text) for name, asker in self._askers.items()}
        hints = {"currency_hints": currency_hints(text.text) if step.number else None}

        def answer() -> Values:
            return {**_answer({name: each.answer() for name, each in asked.items()}), **hints}

        return together(list(asked.values()), answer)

    def calibration(self) -> Sequence[tuple[str, Asked]]:
        askers = [asker for asker in self._askers.values() if isinstance(asker, _SpanAsker)]

        def ask_idle_text() -> Asked:
            branches = [asker.idle() for asker in askers]

            def answer() -> Values:
                for asker, pointing in zip(askers, branches, strict=True):
                    asker.idle_denials.append(pointing.denial)
                return {}

            return Asked(branches, answer)

        choosers = [asker.chooser for asker in self._askers.values() if isinstance(asker, _ChoiceAsker)]
        blank = [pair for chooser in choosers for pair in chooser.calibration()]
        return blank + [(text, ask_idle_text()) for text in prompts.IDLE_TEXTS if askers]

    def combine(self, parts: Sequence[Values]) -> Values:
        hints = [part["currency_hints"] for part in parts]
        findings = {}
        for name, asker in self._askers.items():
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
    """Return the fields and their doubts. A doubt names no value, as a report may have to leave those out."""
    doubts = {}
    for name, finding in findings.items():
        is_unsure = finding["found"] and finding["found"]["confidence"] < DOUBT_BELOW
        currency_doubt = finding.get("is_currency_unclear") and UNCLEAR_CURRENCY
        if doubt := finding.get("doubt") or currency_doubt or (is_unsure and "is uncertain"):
            doubts[name] = doubt
    fields = {name: finding["found"] for name, finding in findings.items()}
    return {"fields": fields, "fields_doubt": doubts or None, "findings": findings}


class _Text:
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

    def _option(self, phrase: Phrase) -> Option:
        stops = frozenset(len(spelled(self.text[phrase.start : end])) for end in phrase.ends)
        return Option(spelled(self.text[phrase.start : phrase.ends[-1]]), phrase, stops)


def _field_asker(field: Field, tools: Tools) -> "_SpanAsker | _ChoiceAsker | _YesNoAsker":
    name, kind, description = field["name"], field["type"], field["description"]
    if isinstance(kind, list):
        return _ChoiceAsker(name, description, kind, tools)
    if kind == YES_NO:
        return _YesNoAsker(tools.vocabulary, tools.frame(prompts.check_field(name, description)))
    return _SpanAsker(field, tools.vocabulary, tools.frame(prompts.find_field(name, description, kind)))


class _SpanAsker:
    def __init__(self, field: Field, vocabulary: Vocabulary, question: list[int]) -> None:
        self.kind, self.vocabulary, self.question = str(field["type"]), vocabulary, question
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

    def ask(self, text: _Text) -> Asked:
        if self.kind == TEXT:
            options = text.phrases
        else:
            options = [
                Option(spelled(spelling), (span.value, span.currency), weight=self._weight(text, span))
                for span in text.spans(self.kind)
                for spelling in (text.text[span.start : span.end], *span.spellings)
            ]
        if not options:
            return Asked([], lambda: {"found": None})
        pointing = Pointing(self.vocabulary, self.question, options, self._most_denial)
        return Asked([pointing], lambda: self._finding(text, pointing))

    def _weight(self, text: _Text, span: Span) -> float:
        """Weight a span by its context. Asked what is owed or by when, a small model gives any sum or date."""
        if not self._is_for_want:
            return 1.0
        if text.outline.is_outdated(span.start, self._terms):
            return _WEIGHT_IF_OUTDATED
        return 1.0 if text.outline.is_wanted(span.start, self.kind == DATE) else _WEIGHT_IF_NOT_WANTED

    def _finding(self, text: _Text, pointing: Pointing) -> Values:
        spans = self._pointed_at(text, pointing)
        if not spans:
            return {"found": None}

        def fit(span: Span) -> tuple[float, int]:
            """Rank the places of a value that stands more than once, by the words before each."""
            before = text.text[max(0, span.start - _CONTEXT_CHARACTERS) : span.start].rstrip().rpartition("\n")[2]
            return self._weight(text, span), len(self._terms.intersection(terms(before)))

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

    def _pointed_at(self, text: _Text, pointing: Pointing) -> list[Span]:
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


def _chosen(value: object, confidence: float) -> Values:
    return {"value": value, **dict.fromkeys(("text", "start", "end", "page")), "confidence": confidence}


def _is_answered(raw_scores: Scores) -> bool:
    """Return whether the model gave any of the answers that were offered a fair chance."""
    return sum(map(math.exp, raw_scores.values())) >= _LEAST_CHANCE_OF_A_CHOICE


class _ChoiceAsker:
    def __init__(self, name: str, description: str, choices: Sequence[str], tools: Tools) -> None:
        wording = Wording(
            lambda listed: prompts.choose_for_field(name, description, list(listed)),
            lambda choice, _: prompts.check_choice(name, description, choice),
            lambda choice, _: prompts.embed_choice(name, choice),
        )
        self.chooser = Chooser(dict.fromkeys(choices, ""), wording, tools)
        self._embed = tools.embed

    def longest(self) -> Sequence[Branch]:
        return self.chooser.longest()

    def ask(self, text: _Text) -> Asked:
        def finding(signals: scorer.Signals) -> Values:
            is_answered = _is_answered(signals.picks) if signals.picks else scorer.odds_of_none(signals) <= 0
            return self._finding(scorer.score(signals)) if is_answered or signals.catch_all else {"found": None}

        return self.chooser.ask(self._embed(text.text), finding)

    def _finding(self, scores: Scores) -> Values:
        return {"found": _chosen(*scorer.best(scores)), "scores": scores}

    def combine(self, findings: Sequence[Values]) -> Values:
        answered = [finding for finding in findings if finding["found"]]
        # A part that takes the catch-all is silent on the matter, so it cannot outvote one that speaks.
        speaking = [finding for finding in answered if finding["found"]["value"] != self.chooser.catch_all]
        return self._finding(scorer.pool_scores(speaking or answered)) if answered else {"found": None}


class _YesNoAsker:
    def __init__(self, vocabulary: Vocabulary, question: list[int]) -> None:
        self._tree = LabelTree((prompts.YES, prompts.NO), vocabulary)
        self._question = question

    def longest(self) -> Sequence[Branch]:
        return [Scoring(self._tree, self._question)]

    def ask(self, text: _Text) -> Asked:
        scoring = Scoring(self._tree, self._question)

        def finding() -> Values:
            scores = scoring.raw_scores()
            reply, confidence = scorer.best(scores)
            value = _chosen(reply == prompts.YES, confidence) if _is_answered(scores) else None
            return {"found": value, "scores": scores}

        return Asked([scoring], finding)

    def combine(self, findings: Sequence[Values]) -> Values:
        """If any part says yes, the document does."""
        answered = [finding for finding in findings if finding["found"]] or findings
        return max(answered, key=lambda finding: finding["scores"][prompts.YES] - finding["scores"][prompts.NO])
