"""Asks a short question for each field: of the whole of a short text, and else of the passages that could answer it."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cache

from jobs.store.step_types import StepInput
from jobs.task.field_lists import YES_NO, Field, is_asked
from jobs.task.fields import Fields
from jobs.task.question import Values
from worker.answers import Asked, Asker, Branch, Tools, prompts, together
from worker.answers.choice_fields import ChoiceAsker, YesNoAsker
from worker.answers.excerpts import FieldAsker, Text, excerpt_text
from worker.answers.list_fields import ListAsker
from worker.answers.span_fields import SpanAsker
from worker.spans.currencies import UNCLEAR_CURRENCY, Hints, currency_hints, inferred_currency

#: A value with less confidence marks its row for review.
DOUBT_BELOW = 0.6
#: Up to this many characters, one reading for all the fields costs less than an excerpt for each.
LONGEST_WHOLE_TEXT = 4000


class FieldsAsker(Asker[Fields]):
    """A long document's parts only offer passages. The model reads the best of them in the step that combines."""

    asks_of_parts = True

    def __init__(self, question: Fields, tools: Tools) -> None:
        super().__init__(question, tools)
        self._all = self._askers = {field["name"]: _field_asker(field, tools) for field in question.fields}

    def longest(self) -> Sequence[Branch]:
        return [branch for asker in self._all.values() for branch in asker.longest()]

    def calibration(self) -> Sequence[tuple[str, Asked]]:
        """Ask each idle text of all the fields at once, as it has to be read only once."""
        pairs = [pair for asker in self._all.values() for pair in asker.calibration()]
        idle = [(text, [asked for of_text, asked in pairs if of_text == text]) for text in prompts.IDLE_TEXTS]
        blank = [(text, asked) for text, asked in pairs if not text]
        return blank + [(text, _all_of(asked)) for text, asked in idle if asked]

    def given(self, earlier: Values, step: StepInput) -> "FieldsAsker":
        """Leave out the fields that are for other labels. A part does not know its document's label yet."""
        if step.number or not self.question.depends_on:
            return self
        narrowed, labels = copy(self), earlier.get("labels") or [earlier["label"]]
        narrowed._askers = {name: asker for name, asker in self._all.items() if is_asked(asker.field, labels)}
        return narrowed

    def ask(self, question: Fields, step: StepInput, part_tokens: int) -> Asked:
        if step.level:
            return self._ask_of_offers(step.parts)
        text = Text(step.text or "", step.offset, question.date_order)
        if not step.number and len(text.text) <= LONGEST_WHOLE_TEXT:
            asked = {name: asker.ask_of_all(text) for name, asker in self._askers.items()}
            return together(list(asked.values()), lambda: self._answer({n: a.answer() for n, a in asked.items()}, ()))

        def offers() -> Values:
            by_field = {name: _offer(asker, text) for name, asker in self._askers.items()}
            return {"offers": by_field, "currency_hints": currency_hints(text.text)}

        if step.number:
            return Asked([], offers)
        # This method may be called in the midst of a batch, so the passages are embedded later, on the step's own time.
        asked_later = cache(lambda: self._ask_of_offers([offers()]))
        return Asked([], lambda: asked_later().answer(), excerpts=lambda: asked_later().excerpts())

    def combine(self, parts: Sequence[Values]) -> Values:
        return {}

    def _ask_of_offers(self, parts: Sequence[Values]) -> Asked:
        readings: dict[str, list[tuple[str, Asked]]] = {}
        stated = {name: parts[0]["offers"][name]["stated"] for name in self._askers}
        for name, asker in self._askers.items():
            pieces = [] if stated[name] else [piece for part in parts for piece in part["offers"][name]["pieces"]]
            readings[name] = [(excerpt_text(group), asker.ask(group)) for group in asker.excerpts(pieces)]

        def answer() -> Values:
            findings = {
                name: stated[name] or asker.merged([asked.answer() for _, asked in readings[name]])
                for name, asker in self._askers.items()
            }
            return self._answer(findings, [part["currency_hints"] for part in parts])

        return Asked([], answer, excerpts=lambda: [reading for each in readings.values() for reading in each])

    def _answer(self, findings: dict[str, Values], hints: Sequence[Hints]) -> Values:
        """Return the fields and their doubts. A doubt names no value, as a report may have to leave those out."""
        fields, doubts = {}, {}
        currency_of = cache(lambda sign: inferred_currency(sign, hints))
        for name, asker in self._all.items():
            finding = findings.get(name) or asker.merged([])
            each = [
                _with_currency(one, currency_of) if hints else one
                for one in finding.get("each", [finding])
                if one["found"]
            ]
            values = [one["found"] for one in each]
            fields[name] = values if asker.field.get("many") else next(iter(values), None)
            if doubt := finding.get("doubt") or next(filter(None, map(_doubt, each)), None):
                doubts[name] = doubt
        return {"fields": fields, "fields_doubt": doubts or None}


def _field_asker(field: Field, tools: Tools) -> FieldAsker:
    if isinstance(field["type"], list):
        return ChoiceAsker(field, tools)
    if field["type"] == YES_NO:
        return YesNoAsker(field, tools)
    return ListAsker(field, tools) if field.get("many") else SpanAsker(field, tools)


def _all_of(asked: Sequence[Asked]) -> Asked:
    return together(asked, lambda: {name: value for each in asked for name, value in each.answer().items()})


def _offer(asker: FieldAsker, text: Text) -> Values:
    stated = asker.stated(text)
    return {"stated": stated, "pieces": [] if stated else asker.likely_pieces(text)}


def _with_currency(finding: Values, currency_of: Callable[[str], tuple[str | None, bool]]) -> Values:
    """Infer a sum's currency again from all of a document's parts, as the address is often far from the total."""
    if not finding.get("shared_sign"):
        return finding
    currency, is_unclear = currency_of(finding["shared_sign"])
    return {**finding, "found": finding["found"] | {"currency": currency}, "is_currency_unclear": is_unclear}


def _doubt(finding: Values) -> str | None:
    is_unsure = finding["found"]["confidence"] < DOUBT_BELOW
    currency_doubt = finding.get("is_currency_unclear") and UNCLEAR_CURRENCY
    return finding.get("doubt") or currency_doubt or (is_unsure and "is uncertain") or None
