"""What each passage of a text does, and what it needs around it so as not to mislead."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from worker.spans import cues
from worker.spans.amounts import find_money
from worker.spans.dates import find_dates
from worker.spans.passages import Passage, is_table_row, passages
from worker.spans.support import terms

_MOST_CONTEXT = 2  # passages, on each side
_MOST_ITEMS = 4  # of a list, between a quoted one and its lead-in


@dataclass(frozen=True)
class Signs:
    has_sum: bool
    wants: bool
    sum_wanted: bool
    sum_owed: bool
    deadline: bool
    is_bygone: bool
    is_refused: bool
    is_aside: bool


class Outline:
    """A text's passages and the signs of what each does. A run is a range of indexes into `passages`."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.passages = passages(text)
        self._starts = [passage.start for passage in self.passages]
        sums = {self._place(span.start) for span in find_money(text)}
        deadlines = set(map(self._place, _deadlines(text)))
        self._lead_ins: list[int | None] = []
        for place in range(len(self.passages)):
            self._lead_ins.append(self._lead_in(place))
        self.signs = [self._signs_of(place, place in sums, place in deadlines) for place in range(len(self.passages))]

    def quote(self, run: range) -> Passage:
        start, end = self.passages[run[0]].start, self.passages[run[-1]].end
        return Passage(self._text[start:end], start, end)

    def in_context(self, run: range) -> range:
        """Widen the run to take in what it points back to, and the refusal of what it proposes."""
        first, last = run[0], run[-1]
        lead_in = self._lead_ins[first]
        if lead_in is not None and first - lead_in <= _MOST_ITEMS:
            first = lead_in
        while first > max(0, run[0] - _MOST_CONTEXT) and self.leans_back(range(first, last + 1)):
            first -= 1
        if any(cues.PROPOSAL.search(self.passages[place].line) for place in range(first, last + 1)):
            following = range(last + 1, min(last + 1 + _MOST_CONTEXT, len(self.passages)))
            last = next((place for place in following if self._refuses(last, place)), last)
        return range(first, last + 1)

    def leans_back(self, run: range) -> bool:
        """Return whether the run cannot be understood without the passage before it."""
        text = self.quote(run).line
        person = cues.PERSON.search(text)
        is_nameless = person and not cues.NAME.search(text, 0, person.start())
        first = self.signs[run[0]]
        acts_on_it = (
            (first.wants or first.deadline) and not first.has_sum and cues.ACTS_ON_IT.search(self.passages[run[0]].line)
        )
        return bool(cues.POINTS_BACK.search(text) or is_nameless or acts_on_it) or self._lead_ins[run[0]] is not None

    def ends_paragraph(self, place: int) -> bool:
        return self._text.count("\n", self.passages[place].end, self.passages[place + 1].start) > 1

    def is_outdated(self, offset: int, wanted: set[str]) -> bool:
        """Return whether the value at the offset is refused or settled, in other words than the `wanted` terms."""
        place = self._place(offset)
        passage, signs = self.passages[place], self.signs[place]
        cue_terms = [set(terms(cue[0])) for cue in cues.BYGONE.finditer(passage.line)]
        is_wanted = bool(cue_terms) and all(cue <= wanted for cue in cue_terms)
        return passage.is_prose and (signs.is_refused or (signs.is_bygone and not is_wanted))

    def is_wanted(self, offset: int, is_date: bool) -> bool:
        """Return whether the value at the offset is a deadline, or a sum that is asked for or agreed."""
        signs = self.signs[self._place(offset)]
        return signs.deadline if is_date else signs.wants

    def _place(self, offset: int) -> int:
        return max(0, bisect_right(self._starts, offset) - 1)

    def _refuses(self, proposal: int, place: int) -> bool:
        text, is_near = self.passages[place].line, not any(map(self.ends_paragraph, range(proposal, place)))
        is_about_it = is_near or cues.POINTS_BACK.search(text) or cues.THE_PROPOSAL.match(text)
        return bool(is_about_it and (cues.REFUSAL.search(text) or cues.DENIAL.search(text)))

    def _lead_in(self, place: int) -> int | None:
        """Return the place of the line that introduces this list item, such as "You must not:"."""
        if not (place and self._text[self.passages[place - 1].end : self.passages[place].start].strip()):
            return None  # no bullet or number stands before it
        return place - 1 if self.passages[place - 1].text.endswith(":") else self._lead_ins[place - 1]

    def _signs_of(self, place: int, has_sum: bool, has_deadline: bool) -> Signs:
        passage = self.passages[place]
        text, answers = passage.line, range(place, min(place + 2, len(self.passages)))
        is_earlier_mail = self._text.startswith(">", self._text.rfind("\n", 0, passage.start) + 1)
        is_bygone = is_earlier_mail or (has_sum and bool(cues.BYGONE.search(text)))
        is_refused = bool(cues.PROPOSAL.search(text)) and any(self._refuses(place, other) for other in answers)
        wants = bool(cues.WANTS.search(text)) and not (is_bygone or is_refused)
        return Signs(
            has_sum=has_sum,
            wants=wants,
            sum_wanted=wants and has_sum,
            sum_owed=wants and has_sum and bool(cues.OWED.search(text)),
            deadline=has_deadline and not (is_refused or is_earlier_mail),
            is_bygone=is_bygone,
            is_refused=is_refused,
            is_aside=bool(cues.COURTESY.search(text) or cues.GREETING.match(text)) or is_table_row(passage.text),
        )


def _deadlines(text: str) -> Sequence[int]:
    """Return the offsets of the deadlines. None is earlier than the text's first date, usually its date of writing."""
    dates = find_dates(text)
    return [
        span.start
        for span in dates
        if str(span.value) >= str(dates[0].value)
        and (
            cues.BEFORE_DEADLINE.search(text[max(0, span.start - 40) : span.start].replace("\n", " "))
            or cues.AFTER_DEADLINE.match(text, span.end)
        )
    ]
