"""Writes a summary greedily, and stops it at a sentence's end."""

import time
from collections.abc import Sequence

import numpy as np

from worker.engine.request import Feed, Logits
from worker.engine.vocabulary import Vocabulary
from worker.reading.sentences import looks_finished, sentence_ends
from worker.reading.tidying import before_loop, tidy


def token_limit(sentences: int) -> int:
    """A backstop for a model that never stops. Ample, as Hangul can take three times the tokens of English."""
    return 80 + 100 * sentences


class Summary:
    """One document's summary being written."""

    def __init__(
        self, vocabulary: Vocabulary, question: Sequence[int], sentences: int, limit: int | None = None
    ) -> None:
        self._vocabulary = vocabulary
        self._sentences = sentences
        self._limit = limit or token_limit(sentences)
        self._bytes = b""
        self._begun = False
        self.text = ""
        self.cut_short = False  # inside its first sentence
        self.tokens: list[int] = []
        self.first_token_at: float | None = None
        self.feed = Feed(question, self._next)
        self.most_tokens = len(question) + self._limit

    def _next(self, logits: Logits) -> list[Feed]:
        token = self._pick(logits)
        self.tokens.append(token)
        self.first_token_at = self.first_token_at or time.monotonic()
        model_stopped = token in self._vocabulary.markers
        if not model_stopped:
            self._bytes += self._vocabulary.piece(token)
        written = tidy(self._bytes.decode(errors="ignore"))
        self._begun = bool(written)
        ends = sentence_ends(written + "\n" * model_stopped)
        if (fresh := before_loop(written, ends)) is not None:
            written, ends = written[:fresh], [end for end in ends if end <= fresh]
        if len(ends) >= self._sentences:
            written = written[: ends[self._sentences - 1]]
        elif fresh is not None or not model_stopped:
            if fresh is None and len(self.tokens) < self._limit:
                return [Feed([token], self._next, generated=True)]
            self.cut_short = not ends
            written = written[: ends[-1]] if ends else written and f"{written.rstrip()}…"
        elif ends and not looks_finished(written.rstrip()):
            written = written[: ends[-1]]
        self.text = " ".join(written.replace("\0", "").split())
        return []

    def _pick(self, logits: Logits) -> int:
        token = int(logits.argmax())
        if token in self._vocabulary.markers and not self._begun:
            # Before the first word, a marker would end the summary empty or open a block of reasoning.
            allowed = logits.copy()
            allowed[list(self._vocabulary.markers)] = -np.inf
            return int(allowed.argmax())
        return token
