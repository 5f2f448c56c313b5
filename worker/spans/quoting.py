"""Chooses the passages to quote for a document, and puts together a summary's sentences in each style.

The model's written summary, the draft, shows what matters, though its sentences cannot be trusted. A quote is one
unbroken stretch of the text, with as much around it as keeps it from misleading.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from worker.spans import cues
from worker.spans.outline import Outline, Signs
from worker.spans.passages import Passage, is_table_row, looks_finished, sentence_ends
from worker.spans.support import Nearness, is_clear, terms

_MOST_HEADING_LINES, _LONGEST_HEADING = 12, 170
_MOST_IN_A_RUN, _LONGEST_RUN = 4, 330
_FEWEST_TERMS = 5  # in a passage that says something by itself
# These are added to a run's closeness to the draft, which is from 0 to 1. A gain counts once in a summary.
_GAINS = {"wants": 0.15, "sum_wanted": 0.25, "sum_owed": 0.25, "deadline": 0.35}
_GAINS_IN_AN_ARTICLE = {"sum_wanted": 0.05, "sum_owed": 0.05, "deadline": 0.1}
_LOSSES = {"is_bygone": 0.4, "is_refused": 0.1, "is_aside": 0.2}
_FOR_OPENING, _FOR_A_SCRAP, _FOR_LEANING_BACK, _FOR_EACH_FURTHER = 0.2, -0.2, -0.5, -0.05

#: Takes the words that the quotes replace, the most quotes to give, and the passages that are used already.
Choose = Callable[[str, int, Sequence[Passage]], list[Passage]]


class Quoter:
    def __init__(self, text: str) -> None:
        self._outline = Outline(text)
        self._passages, self._signs = self._outline.passages, self._outline.signs
        self._passage_terms = [set(terms(passage.text)) for passage in self._passages]
        self._opening = next((place for place, passage in enumerate(self._passages) if passage.is_prose), None)
        top = (passage.text for passage in self._passages[:_MOST_HEADING_LINES] if not passage.is_prose)
        # An article's sums and dates ask nothing of its reader.
        is_business = any(cues.TITLE.search(line) or cues.GREETING.match(line) for line in top)
        self._gains = _GAINS if is_business else _GAINS_IN_AN_ARTICLE

    def choose(
        self, draft: str, count: int, is_start: bool = True, apart_from: Collection[Passage] = ()
    ) -> list[Passage]:
        """Return at most `count` quotes, in the text's order. `is_start` is false for a document's later parts."""
        taken = {place for place, passage in enumerate(self._passages) if passage in apart_from}
        left, chosen = set(terms(draft)), list[range]()
        heading = self._heading(left) if is_start and count > 1 else None
        sentences = 2 if heading else 1  # a heading takes a quote's place, but is no sentence
        while len(chosen) < count:
            if heading and taken.isdisjoint(heading):
                best = heading
            elif runs := [run for run in self._runs(sentences) if taken.isdisjoint(self._outline.in_context(run))]:
                seen = [self._signs[place] for place in taken]
                wants_opening = is_start and not heading and len(chosen) == 1
                core = max(runs, key=lambda run: self._worth(run, left, seen, wants_opening))
                best, sentences = self._outline.in_context(core), 1
            else:
                break
            chosen.append(best)
            taken.update(best)
            left -= self._terms(best)
        return [self._outline.quote(run) for run in sorted(chosen, key=min)]

    def _terms(self, run: range) -> set[str]:
        return {term for place in run for term in self._passage_terms[place]}

    def _heading(self, draft: set[str]) -> range | None:
        """Return the line that names the document's kind, with the lines beside it that say whose it is."""
        top = self._passages[:_MOST_HEADING_LINES]
        lines = top[: next((n for n, line in enumerate(top) if line.is_prose or self._signs[n].has_sum), None)]
        if lines and is_table_row(lines[0].text):
            return range(1)
        titles = [place for place, line in enumerate(lines) if cues.TITLE.search(line.text)]
        titles += [
            n for n in range(1, len(lines)) if cues.GREETING.match(lines[n - 1].text) and not lines[n].is_sentence
        ]
        is_mostly_prose = 3 * sum(passage.is_prose for passage in self._passages) > len(self._passages)
        if not titles and (not lines or is_mostly_prose):
            return None
        # The sender is as a rule in the first line, whether or not the model names it.
        title = titles[0] if titles else 0
        sender = next((n for n, line in enumerate(lines) if cues.SENDER.match(line.text)), 0)

        def worth(run: range) -> float:
            greets = any(cues.GREETING.match(lines[place].text) for place in run)
            return _closeness(self._terms(run), draft) / 2 + 0.3 * (sender in run) - 0.04 * len(run) - greets

        runs = (range(first, last + 1) for first in range(title + 1) for last in range(title, len(lines)))
        return max(
            (run for run in runs if len(self._outline.quote(run).line) <= _LONGEST_HEADING), key=worth, default=None
        )

    def _runs(self, sentences: int) -> Iterator[range]:
        for first in range(len(self._passages)):
            for last in range(first, min(first + _MOST_IN_A_RUN, len(self._passages))):
                run = range(first, last + 1)
                is_long = len(self._outline.quote(run).text) > _LONGEST_RUN
                is_long |= sum(self._passages[place].is_sentence for place in run) > sentences
                if last > first and (
                    is_long or (self._passages[last - 1].is_sentence and self._outline.ends_paragraph(last - 1))
                ):
                    break
                yield run

    def _worth(self, core: range, draft: set[str], seen: Sequence[Signs], wants_opening: bool) -> float:
        run = self._outline.in_context(core)
        signs, run_terms = [self._signs[place] for place in run], self._terms(run)
        return (
            _closeness(run_terms, draft)
            + sum(gain for name, gain in self._gains.items() if _has(signs, name) and not _has(seen, name))
            - max(sum(loss for name, loss in _LOSSES.items() if getattr(self._signs[place], name)) for place in core)
            + _FOR_OPENING * (wants_opening and run[0] == self._opening)
            + _FOR_A_SCRAP * (len(run_terms) < _FEWEST_TERMS and not _has(signs, "sum_wanted"))
            + _FOR_LEANING_BACK * self._outline.leans_back(run)
            + _FOR_EACH_FURTHER * (len(run) - 1)
        )


def spread(quotes: Sequence[Passage], draft: str, count: int) -> list[Passage]:
    """Divide a long document's quotes into `count` stretches, and return the one nearest to the draft from each."""
    wanted, count = set(terms(draft)), min(count, len(quotes))
    stretches = (quotes[number * len(quotes) // count : (number + 1) * len(quotes) // count] for number in range(count))
    return [max(stretch, key=lambda quote: _closeness(set(terms(quote.text)), wanted)) for stretch in stretches]


def _closeness(quote: set[str], draft: set[str]) -> float:
    """Return the Dice coefficient. Common terms count as much as rare ones, as they are what the text is about."""
    return 2 * len(quote & draft) / (len(quote) + len(draft) or 1)


def _has(signs: Sequence[Signs], name: str) -> bool:
    return any(getattr(of_passage, name) for of_passage in signs)


@dataclass(frozen=True)
class Sentence:
    """The field names are the keys of `summary_sentences`."""

    text: str
    quoted: bool
    evidence: list[Passage]  # the nearest first


def quoted(quotes: Sequence[Passage]) -> list[Sentence]:
    return [Sentence(quote.line, True, [quote]) for quote in quotes]


def written(draft: str, passages: Sequence[Passage]) -> list[Sentence]:
    nearness, ends = Nearness(passages), sentence_ends(draft)
    pieces = (draft[start:end].strip() for start, end in zip([0, *ends], [*ends, len(draft)], strict=True))
    return [Sentence(piece, False, nearness.evidence(piece)) for piece in pieces if piece]


def checked(draft: str, passages: Sequence[Passage], count: int, choose: Choose) -> list[Sentence]:
    """Keep the draft's sentences that the text clearly bears out, and put quotes in the place of the others."""
    sentences = written(draft, passages)
    kept = [each for each in sentences if each.evidence and is_clear(each.text, each.evidence[0])]
    rest = " ".join(sentence.text for sentence in sentences if sentence not in kept)
    if kept and not rest:
        return kept
    quotes = choose(rest, count - len(kept), [sentence.evidence[0] for sentence in kept])
    return sorted([*kept, *quoted(quotes)], key=lambda sentence: sentence.evidence[0].start)


def joined(sentences: Sequence[Sentence]) -> str:
    """Join the sentences, with an ellipsis after a quoted line that has no stop and would run into the next."""
    text = ""
    for sentence, following in zip(sentences, [*sentences[1:], None], strict=False):
        is_open = sentence.quoted and not looks_finished(sentence.text)
        is_unspaced = not sentence.quoted and sentence.text.endswith(("。", "！", "？"))
        text += sentence.text + ("" if not following or is_unspaced else " … " if is_open else " ")
    return text
