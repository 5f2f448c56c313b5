"""Makes a quoted summary. The model says what kind of document it has read, and is then asked what that kind needs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain

from jobs.store.step_types import StepInput
from jobs.task.field_lists import DATE, MONEY
from jobs.task.question import Values
from worker.answers import Asked, Branch, Tools, prompts
from worker.answers.excerpts import Text
from worker.answers.label_scores import LabelTree, Scoring
from worker.answers.prompts import Kind
from worker.answers.span_fields import SpanAsker
from worker.answers.writing import Writing
from worker.spans import is_csv
from worker.spans.passages import Passage
from worker.spans.quoting import Aim, Quote, Quoter, stretches
from worker.spans.voices import NO_HEADING, Heading

# A draft is stopped at so many words for its first quote, and for each further one. A longer one strays into details.
_DRAFT_WORDS, _FURTHER_WORDS = 8, 4
_MOST_TOKENS_PER_WORD = 8  # a backstop
_LEAST_CHANCE_OF_A_CONTRACT = 0.1
_NEGLIGIBLE_KIND = 0.02  # Only the likeliest kind is wanted, so a long shot need not be spelled out.


@dataclass(frozen=True)
class _Point:
    """A thing that a summary should tell. The model's answer to the question chooses the quote."""

    question: prompts.Words
    aim: Aim


_GIST = Aim(lead=0.2)
_GIST_OF_MAIL = Aim(lead=0.3, request=0.15, grows=True, least_worth=0.15)
_ASKED = _Point(prompts.ASKED, Aim(lead=0.2, request=0.15, grows=True))
_POINTS: dict[Kind, Sequence[_Point]] = {
    Kind.CONTRACT: (_Point(prompts.PARTIES, Aim(lead=0.3)), _Point(prompts.PURPOSE, Aim(lead=0.4))),
    Kind.LETTER: (_Point(prompts.SUBJECT_LINE, Aim(lead=0.5, grows=True)), _ASKED),
    Kind.MINUTES: (_Point(prompts.SUBJECT_LINE, Aim(lead=0.2)), _Point(prompts.DECIDED, Aim(lead=0, request=0.05))),
}
# Most bills have no sentence that tells what they are for, and their small print is no summary.
_BILLED_FOR = Aim(lead=0.2, least_worth=0.35)


class Briefer:
    """What all of a job's texts share for a quoted summary."""

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        kind_words = [word for words in prompts.KIND_WORDS.values() for word in words]
        self._kind_words = LabelTree(kind_words, tools.vocabulary, _NEGLIGIBLE_KIND)
        self.issuer, self.total, self.due = (
            SpanAsker(field, tools) for field in (prompts.ISSUER, prompts.TOTAL, prompts.DUE)
        )

    def longest(self, gist: Writing) -> list[Branch]:
        """Return stand-ins for the most that a text's questions add to the context at once, which a bill's do."""
        return [gist, *self.issuer.longest(), *self.total.longest(), *self.due.longest()]

    def ask_kind(self) -> Scoring:
        return Scoring(self._kind_words, self._tools.frame(prompts.KIND))

    def draft(self, question: prompts.Words, quotes: int = 1) -> Writing:
        """Return a draft that is just long enough to choose so many quotes."""
        asked, most_words = self._tools.frame(question), _DRAFT_WORDS + _FURTHER_WORDS * (quotes - 1)
        return Writing(self._tools.vocabulary, asked, quotes, _MOST_TOKENS_PER_WORD * most_words, most_words=most_words)


class Briefing:
    """One text's questions. `gist` drafts a summary, for the quotes that the text's kind has no question for."""

    def __init__(self, briefer: Briefer, step: StepInput, count: int, gist: Writing, is_steered: bool) -> None:
        self._briefer, self._step, self._count, self._gist = briefer, step, count, gist
        self._text = Text(step.text or "", 0, "")
        self._quoter = Quoter(self._text.text)
        self._is_start = step.number <= 1
        self._top_lines = self._quoter.top_lines if self._is_start else []
        self._drafts: list[tuple[Writing, Aim]] = []
        self._pointed: dict[SpanAsker, Asked] = {}
        # With instructions, the draft that follows them decides alone. A table's rows are no document of any kind.
        has_kind = not (is_steered or is_csv(self._text.text))
        self._kind = Kind.ARTICLE
        if has_kind and self._is_start and self._quoter.has_voices:
            self._kind = Kind.LETTER if self._quoter.is_mail else Kind.MINUTES
        self._may_be_anything = self._is_start and not self._quoter.has_voices
        may_be_bill = any(self._text.is_new(span.start) for span in self._text.spans(MONEY))
        self._kinds = briefer.ask_kind() if has_kind and (self._may_be_anything or may_be_bill) else None

    def rounds(self) -> Iterator[list[Branch]]:
        if self._kinds:
            yield [self._kinds]
            self._kind = self._likeliest_kind(self._kinds)
        points = _POINTS.get(self._kind, ())
        if self._quoter.is_mail or (self._kind is Kind.MINUTES and self._top_lines):
            points = points[1:]  # Its heading tells what it is about already.
        self._drafts = [(self._briefer.draft(point.question), point.aim) for point in points[: self._count]]
        askers: tuple[SpanAsker, ...] = ()
        needs_gist = self._count > len(self._drafts)
        if self._kind is Kind.BILL:
            briefer = self._briefer
            askers = (briefer.total, briefer.due)[: self._count] + ((briefer.issuer,) if self._top_lines else ())
        self._pointed = {asker: asker.ask_of_all(self._text) for asker in askers}
        pointings = [branch for asked in self._pointed.values() for branch in asked.branches]
        needs_gist &= self._quoter.has_prose or not pointings
        yield [*pointings, *(draft for draft, _ in self._drafts), *([self._gist] if needs_gist else [])]

    def _likeliest_kind(self, scoring: Scoring) -> Kind:
        scores = scoring.raw_scores()
        chances = {kind: sum(math.exp(scores[word]) for word in words) for kind, words in prompts.KIND_WORDS.items()}
        if not self._text.spans(MONEY):
            del chances[Kind.BILL]
        if chances[Kind.CONTRACT] < _LEAST_CHANCE_OF_A_CONTRACT:
            del chances[Kind.CONTRACT]  # An article about a deal comes close.
        kind = max(chances, key=chances.__getitem__)
        return kind if kind is Kind.BILL or self._may_be_anything else self._kind

    def quotes(self) -> list[Quote]:
        """Return the quotes, the most telling first. Call it once, when the rounds have ended."""
        quoter, heading = self._quoter, self._heading()
        for asker in (self._briefer.total, self._briefer.due):
            if value := self._found(asker):
                quoter.take_value(value.start, value.end)
        if quoter.quotes and not (quoter.has_prose or self._found(self._briefer.due)) and self._count > 1:
            for date in self._text.spans(DATE)[:1]:  # A receipt has no deadline, but it has a day.
                quoter.take_value(date.start, date.end)
        gist_aim = _BILLED_FOR if quoter.quotes else _GIST_OF_MAIL if quoter.is_mail and self._drafts else _GIST
        for draft, aim in self._drafts:
            quoter.take_nearest(draft.text, replace(aim, grows=aim.grows and self._count > 1))
        for _ in range(self._count - len(quoter.quotes)):
            quoter.take_nearest(self._gist.text, gist_aim)
        if any(heading.text.rstrip(" —").casefold() in quote.passage.line.casefold() for quote in quoter.quotes[:1]):
            heading = NO_HEADING  # The quote says it already.
        headed = (quote if quote.heading.text else replace(quote, heading=heading) for quote in quoter.quotes)
        return [quote.moved(self._step.offset) for quote in headed]

    def kept(self, quotes: Sequence[Quote]) -> Values:
        """Return what the summary of a long document needs of this part."""
        total = self._pointed[self._briefer.total].answer() if self._kind is Kind.BILL else {}
        return {
            "kind": self._kind,
            "is_mail": self._quoter.is_mail,
            "has_voices": self._quoter.has_voices,
            "quotes": list(map(asdict, quotes)),
            "total_denial": total["denial"] if total.get("found") else None,
        }

    def _found(self, asker: SpanAsker) -> Passage | None:
        found = self._pointed[asker].answer()["found"] if asker in self._pointed else None
        return Passage(found["text"], found["start"], found["end"]) if found else None

    def _heading(self) -> Heading:
        """Return the title, and a bill's issuer. They are taken only from the top, where a document names itself."""
        if not self._top_lines:
            return NO_HEADING
        title = self._quoter.title(() if self._kind is Kind.ARTICLE else prompts.KIND_WORDS[self._kind])
        names = [title] if title else []
        issuer = self._found(self._briefer.issuer)
        if issuer and issuer.end <= self._top_lines[-1].end and not (title and issuer.line in title.line):
            names = [name for name in names if name.line not in issuer.line] + [issuer]
        for name in names:
            self._quoter.leave_out(name)
        return (
            Heading(f"{', '.join(name.line.strip('-*=: ') for name in names)} —", tuple(names)) if names else NO_HEADING
        )


def candidates_of_parts(briefs: Sequence[Values], count: int, is_steered: bool) -> list[list[Quote]]:
    """Return, for each quote of a long document's summary, the quotes of its parts that it is chosen from."""
    start = briefs[0]
    first, *later = quotes = [[Quote.of_stored(quote) for quote in brief["quotes"]] for brief in briefs]
    if start["is_mail"]:
        return [[quote] for quote in first[:count]]  # A later part may begin in the middle of anyone's words.
    totals = [number for number, brief in enumerate(briefs) if brief["total_denial"] is not None]
    if start["kind"] == Kind.BILL and totals and first:
        best = quotes[min(reversed(totals), key=lambda number: briefs[number]["total_denial"])]
        return [[replace(quote, heading=first[0].heading)] for quote in best[:count]]
    # In a transcript, words without a name would be taken for those of the speaker before.
    rest = [quote for quote in chain(*later) if quote.heading.text or not start["has_voices"]]
    if is_steered:
        return stretches(first + rest, count)
    if start["kind"] == Kind.MINUTES:
        return [first, *stretches(rest, count - 1)]
    needed = min(count, len(_POINTS.get(start["kind"], ())) or 1)
    spare = first[needed:] if len(rest) < count - needed else []
    return [[quote] for quote in first[:needed]] + stretches(spare + rest, count - needed)
