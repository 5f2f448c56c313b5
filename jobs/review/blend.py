"""How far to trust the model's scores and each kind of other evidence, judged on the reviewed documents.

It is a logistic regression whose prior is the model as it stands. People do not review at random, so two of their
habits are fitted too, and then dropped: favouring some labels, and picking out the model's errors. A third, picking
doubtful rows, needs no remedy, as the regression is conditional on the scores.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

Floats = NDArray[np.float64]

# Means and standard deviations of the weights: of the scores, of the words and of the topics.
_WEIGHT_PRIORS = ((1.0, 0.25), (8.0, 4.0), (2.0, 2.0))
_BIAS_DEVIATION = 1.0
_PICKING_DEVIATION = 5.0
_PICKING_LOG_ODDS = 2.0  # how much better it must explain the examples, to be believed
_LEAST_SCORE = -30.0  # below the best; a label that the model gave up on has -690


@dataclass(frozen=True)
class Blend:
    model_weight: float
    evidence_weights: Floats
    biases: Floats  # by label
    errors_were_picked: bool


def fit_blend(scores: Floats, evidence: Floats, truths: NDArray[np.intp]) -> Blend:
    """`scores` are by example and label, with NaN where unknown. `evidence` has a third index, for its kind."""
    counts = np.bincount(truths, minlength=scores.shape[1])
    # That nobody has reviewed a label says nothing against it, so it is no rival here.
    rivals = ~np.isnan(scores) & (counts > 0)
    offsets = np.where(rivals, np.log(counts + 1.0), -1e9)
    scores = np.nan_to_num(scores - np.nanmax(scores, axis=1, keepdims=True), nan=_LEAST_SCORE).clip(_LEAST_SCORE)
    features = np.dstack([scores, evidence])
    priors = [*_WEIGHT_PRIORS[: features.shape[2]]]
    fair, fair_loss = _fit(features, priors, offsets, truths)
    shunned = np.dstack([features, -1.0 * (scores == 0)])
    picked, picked_loss = _fit(shunned, [*priors, (0.0, _PICKING_DEVIATION)], offsets, truths)
    best = picked if picked_loss + _PICKING_LOG_ODDS < fair_loss else fair
    return Blend(float(best[0]), best[1 : len(priors)], best[-len(counts) :], best is picked)


def _fit(
    features: Floats, priors: list[tuple[float, float]], offsets: Floats, truths: NDArray[np.intp]
) -> tuple[Floats, float]:
    """The likeliest weights, none negative, and then the biases; with their loss."""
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
    found = minimize(loss, np.zeros(len(means)), jac=True, method="L-BFGS-B", bounds=bounds)
    return means + found.x * deviations, float(found.fun)
