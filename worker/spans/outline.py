"""What a passage needs around it so as not to mislead, and whether a value in it still holds."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

from worker.spans import cues
from worker.spans.amounts import find_money
from worker.spans.dates import find_dates
from worker.spans.passages import Passage, passages
from worker.spans.support import terms

_MOST_CONTEXT = 2  # passages, on each side
_MOST_ITEMS = 4  # of a list, between a quoted one and its lead-in


class Outline:
    """A text's passages, and how each bears on its neighbours. A run is a range of indexes into `passages`."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.passages = passages(text)
        self._starts = [passage.start for passage in self.passages]
        self._lead_ins: list[int | None] = []
        for place in range(len(self.passages)):
            self._lead_ins.append(self._lead_in(place))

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
        return bool(cues.POINTS_BACK.search(text) or is_nameless) or self._lead_ins[run[0]] is not None

    def ends_paragraph(self, place: int) -> bool:
        return self._text.count("\n", self.passages[place].end, self.passages[place + 1].start) > 1

    def is_outdated(self, offset: int, wanted: set[str]) -> bool:
        """Return whether the value at the offset is refused or settled, in other words than the `wanted` terms."""
        place = self._place(offset)
        is_settled = place in self._sums and any(not cue <= wanted for cue in self._bygone[place])
        return place in self._prose and (is_settled or place in self._refused)

    def is_wanted(self, offset: int, is_date: bool) -> bool:
        """Return whether the value at the offset is a deadline, or a sum that is asked for or agreed."""
        place = self._place(offset)
        return place in (self._deadlines if is_date else self._requests) and place not in self._refused

    @cached_property
    def _bygone(self) -> list[list[set[str]]]:
        """Return, for each passage, the terms of each phrase that puts a sum in the past."""
        return [[set(terms(cue[0])) for cue in cues.BYGONE.finditer(passage.line)] for passage in self.passages]

    @cached_property
    def _requests(self) -> set[int]:
        lines = {place: self.passages[place].line for place in self._sums if not self._bygone[place]}
        partial = {place for place, line in lines.items() if place not in self._prose and cues.BEFORE_TAX.search(line)}
        return {place for place, line in lines.items() if cues.WANTS.search(line)} - partial

    @cached_property
    def _refused(self) -> set[int]:
        return set(filter(self._is_refused, range(len(self.passages))))

    @cached_property
    def _prose(self) -> set[int]:
        return {place for place, passage in enumerate(self.passages) if passage.is_prose}

    @cached_property
    def _sums(self) -> set[int]:
        return {self._place(span.start) for span in find_money(self._text)}

    @cached_property
    def _deadlines(self) -> set[int]:
        return set(map(self._place, _deadlines(self._text)))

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

    def _is_refused(self, place: int) -> bool:
        answers = range(place, min(place + 2, len(self.passages)))
        is_proposal = cues.PROPOSAL.search(self.passages[place].line)
        return bool(is_proposal) and any(self._refuses(place, answer) for answer in answers)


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
