"""Writes a summary greedily, and stops it at a sentence's end."""

import re
from collections.abc import Sequence

import numpy as np

from worker.engine.request import Feed, Logits
from worker.engine.vocabulary import Vocabulary
from worker.reading.sentences import looks_finished, sentence_ends

# Asked for two sentences, a model may number them.
_LIST_MARK = re.compile(r"^ *(?:\d{1,2}[.)]|[-*•]) +", re.MULTILINE)


def token_limit(sentences: int) -> int:
    """A backstop for a model that never stops. Ample, as Hangul can take three times the tokens of English."""
    return 80 + 100 * sentences


class Summary:
    """One document's summary being written."""

    def __init__(self, vocabulary: Vocabulary, question: Sequence[int], sentences: int) -> None:
        self._vocabulary = vocabulary
        self._sentences = sentences
        self._bytes = b""
        self.text = ""
        self.tokens: list[int] = []
        self.feed = Feed(question, self._next)
        self.most_tokens = len(question) + token_limit(sentences)

    def _next(self, logits: Logits) -> list[Feed]:
        token = self._pick(logits)
        self.tokens.append(token)
        model_stopped = token in self._vocabulary.markers
        if not model_stopped:
            self._bytes += self._vocabulary.piece(token)
        written = _LIST_MARK.sub("", self._bytes.decode(errors="ignore")).lstrip()
        ends = sentence_ends(written)
        if len(ends) >= self._sentences:
            written = written[: ends[self._sentences - 1]]
        elif not model_stopped:
            if len(self.tokens) < token_limit(self._sentences):
                return [Feed([token], self._next, generated=True)]
            written = written[: ends[-1]] if ends else f"{written.rstrip()}…"
        elif ends and not looks_finished(written.rstrip()):
            written = written[: ends[-1]]
        self.text = " ".join(written.replace("\0", "").split())
        return []

    def _pick(self, logits: Logits) -> int:
        token = int(logits.argmax())
        if token in self._vocabulary.markers and not self._bytes.strip():
            # Before the first word, a marker would end the summary empty or open a block of reasoning.
            allowed = logits.copy()
            allowed[list(self._vocabulary.markers)] = -np.inf
            return int(allowed.argmax())
        return token
