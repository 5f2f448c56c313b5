"""Turns texts into vectors with an embedding model, so that texts of like meaning lie close together."""

import math
import time
from collections.abc import Callable
from itertools import pairwise

import llama_cpp
import numpy as np

from jobs.task.vectors import Vector, unit
from worker.engine.model import Model, check_status

#: The tokens of one batch. For a label only a text's start is embedded, as more tokens cost more than they tell.
MOST_TOKENS = 256


class Embedder:
    """One llama.cpp context on an encoder. Each text is a batch of its own, so no other text changes its rounding."""

    def __init__(self, model: Model, threads: int) -> None:
        self._model = model
        self.path = model.path
        self.tokenize("")  # This makes the vocabulary's tables, or the first document would be charged for them.
        self.seconds = 0.0  # spent in `embed` so far
        # A label and each field with choices ask for the same text in turn.
        self._last: tuple[str, Vector] | None = None
        self._size: int = llama_cpp.llama_model_n_embd(model.handle)
        #: Called after each node of a graph. The call shows progress, and returning False stops the batch.
        self.keep_going: Callable[[], bool] = lambda: True
        self._abort = llama_cpp.ggml_abort_callback(lambda _data: not self.keep_going())
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = options.n_batch = options.n_ubatch = MOST_TOKENS
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED
        options.embeddings = True
        options.abort_callback = self._abort
        self._context = model.new_context(options)

    def tokenize(self, text: str) -> list[int]:
        """Return the tokens that `embed` reads of the text."""
        vocabulary = self._model.vocabulary
        return [vocabulary.bos, *vocabulary.plain(text, limit=MOST_TOKENS)[: MOST_TOKENS - 2], vocabulary.eos]

    def windows(self, text: str) -> list[list[int]]:
        """Return the whole text's tokens, in the fewest batches of equal size that `encode` takes."""
        vocabulary = self._model.vocabulary
        tokens = vocabulary.plain(text)
        count = max(1, math.ceil(len(tokens) / (MOST_TOKENS - 2)))
        cuts = (len(tokens) * number // count for number in range(count + 1))
        return [[vocabulary.bos, *tokens[start:end], vocabulary.eos] for start, end in pairwise(cuts)]

    def embed(self, text: str) -> Vector:
        """Return the unit vector of the text's start."""
        if not self._last or self._last[0] != text:
            started = time.perf_counter()
            self._last = text, self.encode(self.tokenize(text))
            self.seconds += time.perf_counter() - started
        return self._last[1]

    def encode(self, tokens: list[int]) -> Vector:
        array = (llama_cpp.llama_token * len(tokens))(*tokens)
        status = llama_cpp.llama_encode(self._context, llama_cpp.llama_batch_get_one(array, len(tokens)))
        check_status("llama_encode", status)
        return unit(np.ctypeslib.as_array(llama_cpp.llama_get_embeddings_seq(self._context, 0), (self._size,)))

    def close(self) -> None:
        llama_cpp.llama_free(self._context)
        self._model.close()
