"""The vectors for one request, made a little at a time so that other work can come between."""

import base64
import time
from collections import deque
from collections.abc import Sequence

import numpy as np

from jobs.completions.embeddings import DIMENSIONS, EmbeddingAsk
from jobs.completions.responses import Piece
from jobs.task.vectors import unit
from worker.engine.embedder import Embedder


class Embedding:
    """A text that is longer than one batch gets the mean of its windows' vectors, so that all of it counts.

    `written` has the token count of each text that another child embedded before it handed the request back.
    """

    def __init__(self, embedder: Embedder, ask: EmbeddingAsk, written: Sequence[int] = ()) -> None:
        self.pieces = [Piece(count) for count in written]
        self.tokens = 0  # that were embedded here
        self.seconds = 0.0
        self._embedder, self._ask = embedder, ask
        self._windows: deque[list[int]] = deque()
        self._text_tokens = 0
        self._sum = np.zeros(DIMENSIONS)

    @property
    def is_done(self) -> bool:
        return len(self.pieces) == len(self._ask.input)

    def advance(self) -> None:
        """Embed the next window."""
        started = time.perf_counter()
        if not self._windows:
            self._windows.extend(self._embedder.windows(self._ask.input[len(self.pieces)]))
            self._text_tokens, self._sum = sum(map(len, self._windows)), np.zeros(DIMENSIONS)
        window = self._windows.popleft()
        self._sum += self._embedder.encode(window)
        self.tokens += len(window)
        if not self._windows:
            vector = base64.b64encode(unit(self._sum[: self._ask.dimensions]).astype("<f4").tobytes()).decode()
            is_last = len(self.pieces) + 1 == len(self._ask.input)
            self.pieces.append(Piece(self._text_tokens, vector, finish_reason="stop" if is_last else None))
        self.seconds += time.perf_counter() - started
