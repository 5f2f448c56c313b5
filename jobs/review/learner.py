"""Learns from reviewed documents how far to trust the model's label scores, and how far a text's words and topics.

It is a logistic regression whose prior is the model as it stands. People do not review at random, so two of their
habits are fitted too, and then dropped: favouring some labels, and picking out the model's errors. A third, picking
doubtful rows, needs no remedy, as the regression is conditional on the scores.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from jobs.review.fingerprints import has_terms
from jobs.review.resemblance import Floats, Resemblance

# Means and standard deviations of the weights: of the scores, of the words and of the topics.
_WEIGHT_PRIORS = ((1.0, 0.25), (8.0, 4.0), (2.0, 2.0))
_BIAS_DEVIATION = 1.0
_PICKING_DEVIATION = 5.0
_PICKING_LOG_ODDS = 2.0  # how much better the picking of errors must explain the examples, to be believed
_LEAST_SCORE = -30.0  # relative to the best score; a label that the model gave up on has -690
# Adjusted logits build on raw scores, and so lose the tempering that the model's own answer has. While most labels have
# fewer examples than this, or the examples are mostly the model's errors, logits are adjusted only on strong evidence.
_ENOUGH_PER_LABEL = 3
_STRONG_NATS = 3.0


@dataclass(frozen=True)
class _Blend:
    model_weight: float
    evidence_weights: Floats
    biases: Floats  # by label
    errors_were_picked: bool


def _fit_blend(scores: Floats, evidence: Floats, truths: NDArray[np.intp]) -> _Blend:
    """Fit the weights. `scores` are by example and label, NaN where unknown. `evidence` is also by its kind."""
    counts = np.bincount(truths, minlength=scores.shape[1])
    # Unreviewed labels are left out of the softmax, as a lack of reviews says nothing against them.
    rivals = ~np.isnan(scores) & (counts > 0)
    offsets = np.where(rivals, np.log(counts + 1.0), -1e9)
    scores = np.nan_to_num(scores - np.nanmax(scores, axis=1, keepdims=True), nan=_LEAST_SCORE).clip(_LEAST_SCORE)
    features = np.dstack([scores, evidence])
    priors = [*_WEIGHT_PRIORS[: features.shape[2]]]
    fair, fair_loss = _fit(features, priors, offsets, truths)
    shunned = np.dstack([features, -1.0 * (scores == 0)])
    picked, picked_loss = _fit(shunned, [*priors, (0.0, _PICKING_DEVIATION)], offsets, truths)
    best = picked if picked_loss + _PICKING_LOG_ODDS < fair_loss else fair
    return _Blend(float(best[0]), best[1 : len(priors)], best[-len(counts) :], best is picked)


def _fit(
    features: Floats, priors: list[tuple[float, float]], offsets: Floats, truths: NDArray[np.intp]
) -> tuple[Floats, float]:
    """Return the likeliest weights, none negative, followed by the biases; and their loss."""
    kinds, labels = len(priors), features.shape[1]
    means, deviations = np.array([*priors, *[(0.0, _BIAS_DEVIATION)] * labels]).T
    wanted = np.eye(labels)[truths]

    def loss(steps: Floats) -> tuple[float, Floats]:
        values = means + steps * deviations
        logs = log_softmax(features @ values[:kinds] + values[kinds:] + offsets, axis=1)
        excess = np.exp(logs) - wanted
        slopes = np.concatenate([np.tensordot(excess, features, 2), excess.sum(axis=0)])
        return steps @ steps / 2 - (logs * wanted).sum(), steps + slopes * deviations

    bounds = [*((-mean / deviation, None) for mean, deviation in priors), *[(None, None)] * labels]
    result = minimize(loss, np.zeros(len(means)), jac=True, method="L-BFGS-B", bounds=bounds)
    return means + result.x * deviations, float(result.fun)


@dataclass(frozen=True)
class Example:
    """A reviewed document."""

    fingerprint: bytes
    label: str
    scores: Mapping[str, float] | None


@dataclass(frozen=True)
class Leaning:
    """A document's probabilities are the softmax of `model_weight * scores[label] + logits[label]`."""

    model_weight: float
    logits: dict[str, float]


class Learner:
    def __init__(self, labels: Sequence[str], examples: Sequence[Example], unlabelled: Sequence[bytes]) -> None:
        """Fit to the examples. `unlabelled` are the job's texts, which show which words are rare and go together."""
        self._labels = list(labels)
        numbers = {label: number for number, label in enumerate(labels)}
        examples = [example for example in examples if example.label in numbers]
        truths = np.array([numbers[example.label] for example in examples], dtype=np.intp)
        scores = np.array([self._scores_of(example) for example in examples]).reshape(len(examples), len(labels))
        scored = ~np.isnan(scores[np.arange(len(examples)), truths])
        worded = np.array([has_terms(example.fingerprint) for example in examples], dtype=bool)
        alone = _fit_blend(scores[scored], np.zeros((scored.sum(), len(labels), 0)), truths[scored])
        agreed = (np.nanargmax(scores[scored], axis=1) == truths[scored]).sum()
        is_enough = np.median(np.bincount(truths[scored], minlength=len(labels))) >= _ENOUGH_PER_LABEL
        self._is_wary = not is_enough or agreed < scored.sum() / (2 if alone.errors_were_picked else len(labels))
        self._for_scans = self._leaning(alone, np.zeros(len(labels)))
        self._by_text: tuple[Resemblance, _Blend] | None = None
        if worded.any():
            fingerprints = [example.fingerprint for example in examples if has_terms(example.fingerprint)]
            resemblance = Resemblance(fingerprints, np.eye(len(labels))[truths[worded]], unlabelled)
            both = scored & worded
            self._by_text = resemblance, _fit_blend(scores[both], resemblance.held_out[scored[worded]], truths[both])

    def leanings(self, fingerprints: Sequence[bytes]) -> list[Leaning | None]:
        """Return each text's adjustment, or None where the model's answer should stay as it is."""
        if not self._by_text or not fingerprints:
            return [self._for_scans] * len(fingerprints)
        resemblance, blend = self._by_text
        by_text = resemblance.evidence(fingerprints) @ blend.evidence_weights
        return [
            self._leaning(blend, logits) if has_terms(stored) else self._for_scans
            for stored, logits in zip(fingerprints, by_text, strict=True)
        ]

    def _leaning(self, blend: _Blend, by_text: Floats) -> Leaning | None:
        if self._is_wary and by_text.max() - np.median(by_text) < _STRONG_NATS:
            return None
        logits = by_text if self._is_wary else by_text + blend.biases
        return Leaning(blend.model_weight, dict(zip(self._labels, logits.tolist(), strict=True)))

    def _scores_of(self, example: Example) -> Floats:
        scores = np.array([(example.scores or {}).get(label, np.nan) for label in self._labels], dtype=float)
        return np.where(np.isfinite(scores), scores, np.nan)
