"""A summary's sentences in each style, with their evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from worker.reading.sentences import looks_finished, sentence_ends
from worker.spans.passages import Passage
from worker.spans.support import Nearness, is_clear

#: From the words to stand in for, how many quotes at most, and the passages that are used already.
Choose = Callable[[str, int, Sequence[Passage]], list[Passage]]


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
    sentences = written(draft, passages)
    kept = [one for one in sentences if one.evidence and is_clear(one.text, one.evidence[0])]
    rest = " ".join(one.text for one in sentences if one not in kept)
    if kept and not rest:
        return kept
    quotes = choose(rest, count - len(kept), [one.evidence[0] for one in kept])
    return sorted([*kept, *quoted(quotes)], key=lambda one: one.evidence[0].start)


def joined(sentences: Sequence[Sentence]) -> str:
    """A quoted heading or line has no stop, and would run into what follows."""
    text = ""
    for sentence, following in zip(sentences, [*sentences[1:], None], strict=False):
        is_open = sentence.quoted and not looks_finished(sentence.text)
        is_unspaced = not sentence.quoted and sentence.text.endswith(("。", "！", "？"))
        text += sentence.text + ("" if not following or is_unspaced else " … " if is_open else " ")
    return text
