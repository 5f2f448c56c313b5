"""Asks a short question for each field. The model points at a span of the field's type, or its choices are scored."""

import math
from collections.abc import Sequence

from jobs.store.step_types import StepInput
from jobs.task.field_lists import YES_NO, Field
from jobs.task.fields import Fields
from jobs.task.question import Values
from worker.answers import Asked, Asker, Branch, Tools, prompts, scorer, together
from worker.answers.choosing import Chooser, Wording
from worker.answers.label_scores import LabelTree, Scores, Scoring
from worker.answers.span_fields import SpanAsker, Text
from worker.engine.vocabulary import Vocabulary
from worker.spans.currencies import UNCLEAR_CURRENCY, Hints, currency_hints, inferred_currency

#: A value with less confidence marks its row for review.
DOUBT_BELOW = 0.6
_LEAST_CHANCE_OF_A_CHOICE = 0.02


class FieldsAsker(Asker[Fields]):
    """Asks for each field. A finding is what one text says of one field: the value `found`, and what parts vote by."""

    def __init__(self, question: Fields, tools: Tools) -> None:
        super().__init__(question, tools)
        self._askers = {field["name"]: _field_asker(field, tools) for field in question.fields}

    def longest(self) -> Sequence[Branch]:
        return [branch for asker in self._askers.values() for branch in asker.longest()]

    def ask(self, question: Fields, step: StepInput, part_tokens: int) -> Asked:
        text = Text(step.text or "", step.offset, question.date_order)
        asked = {name: asker.ask(text) for name, asker in self._askers.items()}
        hints = {"currency_hints": currency_hints(text.text) if step.number else None}

        def answer() -> Values:
            return {**_answer({name: each.answer() for name, each in asked.items()}), **hints}

        return together(list(asked.values()), answer)

    def calibration(self) -> Sequence[tuple[str, Asked]]:
        askers = [asker for asker in self._askers.values() if isinstance(asker, SpanAsker)]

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


def _field_asker(field: Field, tools: Tools) -> "SpanAsker | _ChoiceAsker | _YesNoAsker":
    name, kind, description = field["name"], field["type"], field["description"]
    if isinstance(kind, list):
        return _ChoiceAsker(name, description, kind, tools)
    if kind == YES_NO:
        return _YesNoAsker(tools.vocabulary, tools.frame(prompts.check_field(name, description)))
    return SpanAsker(field, tools)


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

    def ask(self, text: Text) -> Asked:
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

    def ask(self, text: Text) -> Asked:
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
