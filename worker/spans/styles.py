"""Puts together a summary's sentences in each style, with their evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from worker.spans.passages import Passage
from worker.spans.quoting import Quote
from worker.spans.sentences import looks_finished, sentence_ends
from worker.spans.support import Nearness, is_clear
from worker.spans.voices import NO_HEADING

#: Takes the words that the quotes replace, the most quotes to give, and the passages that are used already.
Choose = Callable[[str, int, Sequence[Passage]], list[Quote]]


@dataclass(frozen=True)
class Sentence:
    """The field names are the keys of `summary_sentences`."""

    text: str
    quoted: bool
    evidence: list[Passage]  # the nearest first; for a quote, itself and then the sources of its heading


def quoted(quotes: Sequence[Quote]) -> list[Sentence]:
    """Return the quotes in the text's order. Each has its heading, unless the one before stands under the same."""
    sentences, above = [], ""
    for quote in sorted(quotes, key=lambda quote: (quote.rank, quote.passage.start)):
        heading = NO_HEADING if quote.heading.text == above else quote.heading
        sentences.append(
            Sentence(f"{heading.text} {quote.passage.line}".lstrip(), True, [quote.passage, *heading.sources])
        )
        above = quote.heading.text
    return sentences


def written(draft: str, passages: Sequence[Passage]) -> list[Sentence]:
    nearness, ends = Nearness(passages), sentence_ends(draft)
    pieces = (draft[start:end].strip() for start, end in zip([0, *ends], [*ends, len(draft)], strict=True))
    return [Sentence(piece, False, nearness.evidence(piece)) for piece in pieces if piece]


def checked(draft: str, passages: Sequence[Passage], count: int, choose: Choose) -> list[Sentence]:
    """Keep the draft's sentences that the passages clearly bear out, and put quotes in the place of the others."""
    sentences = written(draft, passages)
    kept = [each for each in sentences if each.evidence and is_clear(each.text, each.evidence[0])]
    rest = " ".join(sentence.text for sentence in sentences if sentence not in kept)
    if kept and not rest:
        return kept
    quotes = quoted(choose(rest, count - len(kept), [sentence.evidence[0] for sentence in kept]))
    return sorted([*kept, *quotes], key=lambda sentence: sentence.evidence[0].start) if kept else quotes


def joined(sentences: Sequence[Sentence]) -> str:
    """Join the sentences, with an ellipsis after a quoted line that has no stop and would run into the next."""
    text = ""
    for sentence, following in zip(sentences, [*sentences[1:], None], strict=False):
        is_open = sentence.quoted and not looks_finished(sentence.text)
        is_unspaced = not sentence.quoted and sentence.text.endswith(("。", "！", "？"))
        text += sentence.text + ("" if not following or is_unspaced else " … " if is_open else " ")
    return text
