"""Choosing the next token, as a request's sampling options say."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from jobs.completions import ApiError
from jobs.completions.requests import Sampling
from worker.engine.request import Logits

# Tokens this far below the best are 500 million times less likely. Leaving them out spares most of the work.
_NEGLIGIBLE = 20.0


class Sampler:
    def __init__(self, sampling: Sampling, vocabulary_size: int, barred: frozenset[int] = frozenset()) -> None:
        self._options = sampling
        self._random = np.random.default_rng(None if sampling.seed is None else sampling.seed % 2**64)
        self._draw = self._random.random()
        self._counts: Counter[int] = Counter()
        bias = {int(token): value for token, value in sampling.logit_bias.items()}
        if max(bias, default=0) >= vocabulary_size:
            raise ApiError(f"`logit_bias`: this model's tokens end at {vocabulary_size - 1}.", "logit_bias")
        bias |= dict.fromkeys(barred, -np.inf)
        self._biased, self._bias = np.array(list(bias), np.int64), np.array(list(bias.values()), np.float32)

    def accept(self, token: int) -> None:
        """Count the token and draw for the next. With one draw per place, a seeded answer is the same if resumed."""
        self._counts[token] += 1
        self._draw = self._random.random()

    def pick(self, logits: Logits, allowed: NDArray[np.bool_] | None = None) -> int:
        options = self._options
        logits = self._adjusted(logits, allowed)
        best = int(logits.argmax())
        if options.temperature < 1e-4:
            return best
        tokens = np.flatnonzero(logits >= logits[best] - _NEGLIGIBLE * options.temperature)
        weights = np.exp((logits[tokens] - logits[best]) / options.temperature)
        if options.top_k > 0 or options.top_p < 1 or options.min_p:
            kept = self._likeliest(weights)
            tokens, weights = tokens[kept], weights[kept]
        totals = weights.cumsum(dtype=np.float64)
        return int(tokens[totals.searchsorted(self._draw * totals[-1])])

    def _adjusted(self, logits: Logits, allowed: NDArray[np.bool_] | None) -> Logits:
        options = self._options
        logits = logits.copy() if allowed is None else np.where(allowed, logits, np.float32(-np.inf))
        logits[self._biased] += self._bias
        if self._counts and (options.frequency_penalty or options.presence_penalty):
            counts = np.fromiter(self._counts.values(), np.float32)
            logits[list(self._counts)] -= options.frequency_penalty * counts + options.presence_penalty
        return logits

    def _likeliest(self, weights: NDArray[np.float32]) -> NDArray[np.intp]:
        """Return the indices left by `top_k`, then `top_p`, then `min_p`. The best token weighs 1 and always stays."""
        options = self._options
        order = np.argsort(-weights)[: options.top_k if options.top_k > 0 else None]
        totals = weights[order].cumsum(dtype=np.float64)
        order = order[: totals.searchsorted(options.top_p * totals[-1]) + 1]
        return order[weights[order] >= options.min_p]
