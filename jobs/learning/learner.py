"""Learns from examples how far to trust a text's label scores, how far its resemblance, and each label's bias.

It is a logistic regression whose prior is the scores as they stand. People do not review at random, so two of their
habits are fitted too, and then dropped: favouring some labels, and picking out the model's errors. A third, picking
doubtful rows, needs no remedy, as the regression is conditional on the scores.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from jobs.learning.lesson import Lesson
from jobs.learning.resemblance import Floats, Resemblance
from jobs.task.question import Values
from jobs.task.vectors import Vector, decode_vector, encode_vector

# Means and standard deviations of the weights: of the scores, of the resemblance and of the same form.
_SCORES_PRIOR, _RESEMBLANCE_PRIOR, _FORM_PRIOR = (1.0, 0.2), (22.0, 9.0), (6.0, 3.0)
_BIAS_DEVIATION = 0.7
_PICKING_PRIOR = (0.0, 5.0)
_PICKING_LOG_ODDS = 2.0  # how much better the picking of errors must explain the examples, to be believed
_LEAST_SCORE = -30.0  # relative to the best score


@dataclass(frozen=True)
class Example:
    """A text whose label is known. Any of the rest may be missing, and what is there still teaches."""

    label: str
    fingerprint: bytes
    vector: Vector | None = None
    scores: Mapping[str, float] | None = None


class Learner:
    def __init__(self, labels: Sequence[str], examples: Sequence[Example], by_people: bool = True) -> None:
        """Fit to at least one example. Unless people chose them, a label that few of them have is taken to be rare."""
        self._labels = labels
        wanted = np.eye(len(labels))[[labels.index(example.label) for example in examples]]
        fingerprints, vectors = [example.fingerprint for example in examples], [example.vector for example in examples]
        scores = np.array([[(example.scores or {}).get(label, np.nan) for label in labels] for example in examples])
        scored = np.isfinite(scores[wanted > 0])
        chances = wanted.copy()  # Without its scores, an example is no sign that the model misses its kind.
        chances[scored] = softmax(np.nan_to_num(scores[scored], nan=-np.inf), axis=1)
        self._resemblance = resemblance = Resemblance(fingerprints, vectors, wanted, chances)
        fitted = _fit_blend(scores[scored], resemblance.held_out[scored], wanted[scored], by_people)
        self._model_weight, self._evidence_weights = float(fitted[0]), fitted[1:3]
        self._biases = fitted[-len(labels) :]
        self._by_vector = self._evidence_weights[0] * resemblance.by_vector

    def chances(self, fingerprints: Sequence[bytes], vectors: Vector, scores: Floats) -> Floats:
        """Return each text's chance of each label. A leaning and the lesson give the same, in two steps."""
        logits = self._model_weight * scores + self._logits(fingerprints)
        if self._by_vector.size:
            logits += (vectors - self._resemblance.centre) @ self._by_vector
        return np.asarray(softmax(logits, axis=1))

    def _logits(self, fingerprints: Sequence[bytes]) -> Floats:
        return self._resemblance.by_words(fingerprints) @ self._evidence_weights + self._biases

    def leanings(self, fingerprints: Sequence[bytes]) -> list[Values]:
        shared = {"model_weight": self._model_weight, "awaits_vector": True}
        rows = self._logits(fingerprints).tolist()
        return [shared | {"logits": dict(zip(self._labels, row, strict=True))} for row in rows]

    def lesson(self) -> Lesson:
        lesson = {}
        for label, weights in zip(self._labels, self._by_vector.T, strict=True):
            if (slope := float(np.linalg.norm(weights))) > 1e-6:
                direction = encode_vector(weights)
                lesson[label] = (direction, slope, -slope * float(decode_vector(direction) @ self._resemblance.centre))
        return lesson


def _fit_blend(scores: Floats, evidence: Floats, wanted: Floats, by_people: bool) -> Floats:
    """Return the weights and then the biases. `scores` are by example and label, and NaN where unknown."""
    known = np.isfinite(scores)
    scores = np.where(known, scores, -np.inf)
    scores = (scores - scores.max(axis=1, keepdims=True)).clip(_LEAST_SCORE)
    features = np.dstack([scores, evidence])
    # Among few labels, what the resemblance gives to one it takes from the others, so it counts more than once.
    scale = (1 - 1 / wanted.shape[1]) ** 2
    priors = [_SCORES_PRIOR, (scale * _RESEMBLANCE_PRIOR[0], scale * _RESEMBLANCE_PRIOR[1]), _FORM_PRIOR]
    if not by_people:
        return _fit(features, priors, np.where(known, 0, -1e9), wanted)[0]
    # Unreviewed labels are left out of the softmax, as a lack of reviews says nothing against them.
    counts = wanted.sum(axis=0)
    offsets = np.where(known & (counts > 0), np.log(counts + 1), -1e9)
    fair, fair_loss = _fit(features, priors, offsets, wanted)
    shunned = np.dstack([features, -1.0 * (scores == 0)])
    picked, picked_loss = _fit(shunned, [*priors, _PICKING_PRIOR], offsets, wanted)
    return picked if picked_loss + _PICKING_LOG_ODDS < fair_loss else fair


def _fit(
    features: Floats, priors: Sequence[tuple[float, float]], offsets: Floats, wanted: Floats
) -> tuple[Floats, float]:
    """Return the likeliest weights, none negative, followed by the biases; and their loss."""
    kinds, labels = len(priors), features.shape[1]
    means, deviations = np.array([*priors, *[(0.0, _BIAS_DEVIATION)] * labels]).T

    def loss(steps: Floats) -> tuple[float, Floats]:
        values = means + steps * deviations
        logs = log_softmax(features @ values[:kinds] + values[kinds:] + offsets, axis=1)
        excess = np.exp(logs) - wanted
        slopes = np.concatenate([np.tensordot(excess, features, 2), excess.sum(axis=0)])
        return steps @ steps / 2 - (logs * wanted).sum(), steps + slopes * deviations

    bounds = [*((-mean / deviation, None) for mean, deviation in priors), *[(None, None)] * labels]
    result = minimize(loss, np.zeros(len(means)), jac=True, method="L-BFGS-B", bounds=bounds)
    return means + result.x * deviations, float(result.fun)
