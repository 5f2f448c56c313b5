"""Chooses the passages to quote for a document.

A draft by the model shows what matters, though its own sentences cannot be trusted. A quote is one unbroken stretch
of the text, with as much around it as keeps it from misleading.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from worker.spans.amounts import find_money
from worker.spans.dates import find_dates
from worker.spans.lines import is_table_row
from worker.spans.outline import Outline
from worker.spans.passages import Passage
from worker.spans.support import terms
from worker.spans.voices import NO_HEADING, Heading, Voice, mail_voices, transcript_voices

_LONGEST_TITLE, _PLAIN_TITLE = 170, 40
_PLAIN_WORDS = re.compile(r"(?<!\S)[^\W\d_](?:[^\W\d_]|[-/,&']|\s(?=(?:[^\W\d_]|[-/,&'])+(?!\S)))*")
# In characters. A short quote may grow into a full one, as a sentence such as "Can you send it?" cannot stand alone.
_SHORT_QUOTE, _FULL_QUOTE = 75, 280
_FEWEST_TERMS = 5  # in a passage that says something by itself
_FEWEST_WORDS_OF_A_CLAUSE = 15
# These are added to a passage's closeness to the draft, which is from 0 to 1.
_FOR_A_SCRAP, _FOR_LEANING_BACK = -0.5, -0.1


@dataclass(frozen=True)
class Aim:
    """What is added to a passage's closeness to the draft."""

    lead: float  # for the first sentence; the second gets half of it, and so on
    request: float = 0.0  # for a question, and again for a sum and for a date
    grows: bool = False  # the quote takes its short neighbours along
    least_worth: float | None = None  # below it, nothing is quoted


@dataclass(frozen=True)
class Quote:
    passage: Passage
    heading: Heading = NO_HEADING
    rank: int = 0  # of its voice

    def moved(self, offset: int) -> "Quote":
        sources = tuple(source.moved(offset) for source in self.heading.sources)
        return Quote(self.passage.moved(offset), Heading(self.heading.text, sources), self.rank)

    @staticmethod
    def of_stored(stored: dict[str, Any]) -> "Quote":
        sources = tuple(Passage(**source) for source in stored["heading"]["sources"])
        return Quote(Passage(**stored["passage"]), Heading(stored["heading"]["text"], sources), stored["rank"])


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A passage of one stretch of a voice's words. The stretch's outline counts from `offset`."""

    voice: Voice
    outline: Outline
    offset: int
    place: int
    sentences_before: int  # among the voices of its rank

    @property
    def passage(self) -> Passage:
        return self.outline.passages[self.place].moved(self.offset)

    def quote(self, run: range) -> Quote:
        return Quote(self.outline.quote(run).moved(self.offset), self.voice.heading, self.voice.rank)


class Quoter:
    """Takes one quote after another from a text. No two overlap."""

    def __init__(self, text: str) -> None:
        self._text = text
        voices = mail_voices(text)
        self.is_mail = bool(voices)
        voices = voices or transcript_voices(text)
        self.has_voices = bool(voices)
        self._candidates = list(_candidates(text, voices)) or list(_candidates(text, [Voice([range(len(text))])]))
        self._taken: list[Passage] = []
        self.has_prose = any(_is_prose(candidate.passage) for candidate in self._candidates)
        self.quotes: list[Quote] = []

    @property
    def top_lines(self) -> list[Passage]:
        """Return the lines above the first sentence, such as a title or a letterhead. A mail has its own heading."""
        above = [each.passage for each in self._candidates if not each.sentences_before and not each.voice.heading.text]
        return [line for line in above if not _is_prose(line)] if not self.is_mail else []

    def title(self, kind_words: Sequence[str] = ()) -> Passage | None:
        """Return the top line that names the document's kind, or else the first, if it is short and made of words."""
        lines = self.top_lines[: len(self._candidates) - 1]
        for word, line in product(kind_words, (line for line in lines if not line.is_sentence)):
            for run in _PLAIN_WORDS.finditer(line.text):
                # A filing's number or a file's name may stand before the title in a long line.
                start = run.start() if len(line.text) > _PLAIN_TITLE else 0
                if terms(word)[0] in terms(run[0]) and len(line.text) - start <= _LONGEST_TITLE:
                    return Passage(line.text[start:], line.start + start, line.end)
        first = lines[0].text if lines else ""
        is_words = 2 * sum(map(len, _PLAIN_WORDS.findall(first))) > len(first) or is_table_row(first)
        is_said = first.endswith(".") and first.split()[-1].islower()
        runs_on = first.endswith((",", ":")) or (first and not self._text[lines[0].end :].lstrip(" ").startswith("\n"))
        return lines[0] if is_words and not (is_said or runs_on) and len(first) <= _LONGEST_TITLE else None

    def keep_apart_from(self, used: Iterable[Passage]) -> None:
        self._taken += used

    def leave_out(self, passage: Passage) -> None:
        """Keep the quotes apart from the passage, unless there is nothing else to quote."""
        if any(each.passage != passage for each in self._free()):
            self._taken.append(passage)

    def take_nearest(self, draft: str, aim: Aim) -> None:
        """Quote the passage that is nearest to what the quotes so far have left of the draft."""
        left = set(terms(draft)) - {term for quote in self.quotes for term in terms(quote.passage.text)}
        free = self._free()
        rank = min((candidate.voice.rank for candidate in free), default=0)
        ranked = (candidate for candidate in free if candidate.voice.rank == rank)
        best = max(ranked, key=lambda candidate: self._worth(candidate, left, aim), default=None)
        if best and (aim.least_worth is None or self._worth(best, set(terms(draft)), aim) >= aim.least_worth):
            self._take(best, aim.grows)

    def take_value(self, start: int, end: int) -> None:
        """Quote the passage that holds this value, and the line above if the value has no label beside it."""
        for candidate in self._free():
            passage = candidate.passage
            if passage.start <= start < passage.end and not candidate.voice.rank:
                beside = self._text[passage.start : start] + self._text[end : passage.end]
                is_bare = candidate.place > 0 and not any(map(str.isalpha, beside))
                self._take(candidate, False, range(candidate.place - is_bare, candidate.place + 1))

    def _free(self) -> list[_Candidate]:
        return [candidate for candidate in self._candidates if self._is_free(candidate.passage)]

    def _is_free(self, passage: Passage) -> bool:
        return all(passage.end <= taken.start or taken.end <= passage.start for taken in self._taken)

    def _worth(self, candidate: _Candidate, draft: set[str], aim: Aim) -> float:
        passage, outline = candidate.passage, candidate.outline
        own_terms = set(terms(passage.text))
        is_scrap = len(own_terms) < _FEWEST_TERMS or (self.has_prose and not _is_prose(passage))
        worth = _closeness(own_terms, draft) + _FOR_A_SCRAP * is_scrap
        worth += _FOR_LEANING_BACK * outline.leans_back(range(candidate.place, candidate.place + 1))
        if not is_scrap:
            worth += aim.lead / (1 + candidate.sentences_before)
        if aim.request:
            signs = (passage.text.endswith(("?", "？", "؟")), find_money(passage.text), find_dates(passage.text))
            worth += aim.request * sum(map(bool, signs))
        return worth

    def _take(self, candidate: _Candidate, grows: bool, core: range | None = None) -> None:
        run = candidate.outline.in_context(core or range(candidate.place, candidate.place + 1))
        if grows or not (core or self.has_prose):
            run = self._grown(candidate, run)
        # Context that is quoted already stands beside this quote in the summary, so it is not said twice.
        free = [place for place in run if self._is_free(replace(candidate, place=place).passage)]
        first = last = candidate.place
        while first - 1 in free:
            first -= 1
        while last + 1 in free:
            last += 1
        self.quotes.append(candidate.quote(range(first, last + 1)))
        self._taken.append(self.quotes[-1].passage)

    def _grown(self, candidate: _Candidate, run: range) -> range:
        """Widen the run to the whole of a short message, or else within its paragraph."""
        outline = candidate.outline
        whole = range(len(outline.passages))

        def fits(wider: range) -> bool:
            is_alike = all(outline.passages[place].is_sentence for place in wider if place not in run)
            return len(outline.quote(wider).line) <= _FULL_QUOTE and (is_alike or not self.has_prose)

        if self.is_mail and len(outline.quote(whole).line) <= _FULL_QUOTE:
            return whole
        while len(outline.quote(run).line) < (_SHORT_QUOTE if self.has_prose else _FULL_QUOTE // 2):
            wider = [range(run.start - 1, run.stop)] if run.start and not outline.ends_paragraph(run.start - 1) else []
            if run.stop < whole.stop and not outline.ends_paragraph(run[-1]):
                wider.append(range(run.start, run.stop + 1))
            fitting = [each for each in map(outline.in_context, wider) if fits(each)]
            if not fitting:
                break
            run = fitting[0]
        return run


def _candidates(text: str, voices: Sequence[Voice]) -> Iterator[_Candidate]:
    sentences = Counter[int]()
    for voice in voices:
        for words in voice.words:
            # The first line keeps its quote marks, or it would not be joined to the lines that it was wrapped into.
            start = len(text[: words.start].rstrip("> "))
            outline = Outline(text[start : words.stop])
            for place, passage in enumerate(outline.passages):
                yield _Candidate(voice, outline, start, place, sentences[voice.rank])
                sentences[voice.rank] += _is_prose(passage)


def _is_prose(passage: Passage) -> bool:
    """Return whether it is a sentence, or a long clause such as a contract's recital, which has no full stop."""
    is_clause = len(passage.text.split()) >= _FEWEST_WORDS_OF_A_CLAUSE and not is_table_row(passage.text)
    is_said = passage.text.endswith(("?", "!")) and not passage.text.isupper()  # A heading may have a full stop too.
    return passage.is_prose or is_clause or is_said


def stretches(quotes: Sequence[Quote], count: int) -> list[list[Quote]]:
    """Divide a long document's quotes into at most `count` stretches of about the same length."""
    count = min(count, len(quotes))
    return [
        list(quotes[number * len(quotes) // count : (number + 1) * len(quotes) // count]) for number in range(count)
    ]


def nearest_of_each(groups: Sequence[Sequence[Quote]], draft: str) -> list[Quote]:
    wanted = set(terms(draft))

    def worth(quote: Quote) -> float:
        leans_back = Outline(quote.passage.text).leans_back(range(1))
        return _closeness(set(terms(quote.passage.text)), wanted) + _FOR_LEANING_BACK * leans_back

    return [max(group, key=worth) for group in groups if group]


def _closeness(quote: set[str], draft: set[str]) -> float:
    """Return the Dice coefficient. Common terms count as much as rare ones, as they are what the text is about."""
    return 2 * len(quote & draft) / (len(quote) + len(draft) or 1)
