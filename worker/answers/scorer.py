"""Adds up the signals on a text's options. It never calls a model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jobs.task.question import Values
from worker.answers.label_scores import Scores

SETTLED = 0.9
_CATCH_ALLS = {"other"}


@dataclass(frozen=True)
class Signals:
    near: Scores
    picked: Scores
    blank: Scores = field(default_factory=dict)
    fits: Scores = field(default_factory=dict)
    said: Scores = field(default_factory=dict)
    catch_all: str | None = None


def catch_all(names: Sequence[str]) -> str | None:
    return next((name for name in names if name.casefold() in _CATCH_ALLS), None)


def score(signals: Signals) -> Scores:
    top = max(signals.picked.values())
    logits = {
        name: 45 * near
        + 0.4 * max(-8, signals.picked.get(name, top - 3) - top)
        + 0.7 * signals.fits.get(name, -1)
        + 15 * signals.said.get(name, 0)
        for name, near in signals.near.items()
    }
    if signals.catch_all:
        logits[signals.catch_all] = min(logits.values())
    return normalized(logits)


def chance_of_none(signals: Signals) -> float:
    return 1 / (1 + math.exp(2 + max(signals.fits.values())))


def normalized(logits: Mapping[str, float]) -> Scores:
    """Return the log probabilities that the logits stand for."""
    top = max(logits.values())
    total = top + math.log(sum(math.exp(logit - top) for logit in logits.values()))
    return {name: logit - total for name, logit in logits.items()}


def best(scores: Mapping[str, float]) -> tuple[str, float]:
    """Return the likeliest option, and its probability."""
    name, log_chance = max(normalized(scores).items(), key=lambda pair: pair[1])
    return name, math.exp(log_chance)


def pool_scores(parts: Sequence[Values]) -> Scores:
    """Return a long document's scores, from those of its parts weighted by their lengths."""
    total = sum(part["share"] for part in parts)
    return {
        name: math.log(max(1e-300, sum(part["share"] / total * math.exp(part["scores"][name]) for part in parts)))
        for name in parts[0]["scores"]
    }
