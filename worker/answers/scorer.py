"""Adds up the signals on a text's options into a probability for each. It never calls a model.

The weights are those of a logistic regression on `granite-1b`'s signals, so that a probability means what it says.
docs/measurements.md names the data. Cosines differ by little, whereas the model's signals have no bound. So a larger
model, which is surer of its answers, outweighs the embedding by itself.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from jobs.task.question import Values
from worker.answers.label_scores import Scores


@dataclass(frozen=True)
class _Weights:
    cosine: float
    pick: float
    gain: float


_WITH_LIST, _WITHOUT_LIST = _Weights(36, 0.5, 0.87), _Weights(50, 0, 1.2)
#: If no option has this gain, it is likelier than not that none fits.
_LEAST_GAIN = -0.25
_NONE_SLOPE = 1.1
_USUAL_OPTIONS = 5  # of the data that those two were fitted on
# A model that is very sure that an empty text is about nothing would make a plain "no" look like a gain.
_LOWEST_BLANK = -3.0


@dataclass(frozen=True)
class Signals:
    """What is known of one text so far, by option."""

    cosines: Scores  # of its vector with each option's, but for the catch-all
    picks: Scores = field(default_factory=dict)  # the log chance that the model picks it from the list, if there is one
    gains: Scores = field(default_factory=dict)  # see `gain`; only of the options that the model was asked of
    catch_all: str | None = None


def gain(yes_log_odds: float, blank_log_odds: float) -> float:
    """Return how much readier the model is to say that an option fits a text than that it fits an empty one."""
    return yes_log_odds - max(blank_log_odds, _LOWEST_BLANK)


def score(signals: Signals) -> Scores:
    """Return the log of each option's probability."""
    weights = _WITH_LIST if signals.picks else _WITHOUT_LIST
    # Any text on a nearby subject earns some gain. So an option that was not asked of keeps up with the worst that was.
    assumed_gain = max(0.0, min(signals.gains.values(), default=0.0))
    logits = {
        name: weights.cosine * cosine
        + weights.pick * signals.picks.get(name, 0.0)
        + weights.gain * signals.gains.get(name, assumed_gain)
        for name, cosine in signals.cosines.items()
    }
    scores = normalized(logits)
    if signals.catch_all:
        # A small model seldom picks the catch-all from the list, so only its doing so counts.
        lead = signals.picks[signals.catch_all] - max(signals.picks[name] for name in logits) if signals.picks else 0
        # The fewer the other options are, the more is left for it.
        prior = math.log(max(1.0, _USUAL_OPTIONS / len(logits)))
        return normalized(scores | {signals.catch_all: odds_of_none(signals) + prior + weights.pick * max(0.0, lead)})
    return scores


def odds_of_none(signals: Signals) -> float:
    """Return the log odds that none of the options fits, judged by those that the model was asked of."""
    return _NONE_SLOPE * (_LEAST_GAIN - max(signals.gains.values(), default=0.0))


def normalized(logits: Mapping[str, float]) -> Scores:
    """Return the log probabilities that the logits stand for."""
    total = float(np.logaddexp.reduce(list(logits.values())))
    return {name: logit - total for name, logit in logits.items()}


def log_odds(scores: Scores, option: str) -> float:
    """Return the log odds of one option against all the others."""
    return scores[option] - float(np.logaddexp.reduce([score for name, score in scores.items() if name != option]))


def best(scores: Mapping[str, float]) -> tuple[str, float]:
    """Return the likeliest option, and its probability. A tie does not go by the order in which they were typed."""
    name, log_chance = max(sorted(normalized(scores).items()), key=lambda pair: pair[1])
    return name, math.exp(log_chance)


def pool_scores(parts: Sequence[Values]) -> Scores:
    """Return a long document's scores, from those of its parts weighted by their lengths."""
    total = sum(part["share"] for part in parts)
    return {
        name: math.log(max(1e-300, sum(part["share"] / total * math.exp(part["scores"][name]) for part in parts)))
        for name in parts[0]["scores"]
    }
