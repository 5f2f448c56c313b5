"""Chooses a document's label, or every label that fits it."""

from collections.abc import Sequence

import numpy as np

from jobs.store.step_types import StepInput
from jobs.task.label import FITS_NONE, Label
from jobs.task.question import Values
from jobs.task.vectors import Vector, decode_vector, encode_vector
from worker.answers import Asked, Asker, Branch, Tools, scorer
from worker.answers.choosing import LABEL_WORDING, Chooser
from worker.answers.label_scores import Scores

# With --multi-label, a further label fits if it has this gain, and at least this share of the best label's.
_FITTING_GAIN, _FITTING_SHARE = 1.5, 0.5
# A label holds for a long document if it holds for this much of it.
_SHARE_THAT_COUNTS = 0.2


class LabelAsker(Asker[Label]):
    def __init__(self, question: Label, tools: Tools) -> None:
        super().__init__(question, tools)
        self._chooser = Chooser(question.described, LABEL_WORDING, tools, checks_all=question.multi_label)
        self._embed = tools.embed

    def longest(self) -> Sequence[Branch]:
        return self._chooser.longest()

    def ask(self, question: Label, step: StepInput, part_tokens: int) -> Asked:
        vector = self._embed(step.text or "")

        def answer(signals: scorer.Signals) -> Values:
            return self._verdict(scorer.score(signals), signals.gains, scorer.odds_of_none(signals), vector)

        return self._chooser.ask(vector, answer)

    def calibration(self) -> Sequence[tuple[str, Asked]]:
        return self._chooser.calibration()

    def combine(self, parts: Sequence[Values]) -> Values:
        checked = parts[0]["gains"] if self.question.multi_label else ()
        gains = {label: _best_share([(part["gains"][label], part["share"]) for part in parts]) for label in checked}
        odds_of_none = -_best_share([(-part["odds_of_none"], part["share"]) for part in parts])
        vector = np.sum([part["share"] * decode_vector(part["vector"]) for part in parts], axis=0)
        return self._verdict(self._pooled(parts), gains, odds_of_none, vector)

    def _pooled(self, parts: Sequence[Values]) -> Scores:
        """Return a long document's scores. It gets the catch-all only if too little of it fits any other label."""
        scores = scorer.pool_scores(parts)
        if not (catch_all := self._chooser.catch_all):
            return scores
        named = scorer.normalized({label: score for label, score in scores.items() if label != catch_all})
        odds = -_best_share([(-scorer.log_odds(part["scores"], catch_all), part["share"]) for part in parts])
        return scorer.normalized(named | {catch_all: odds})

    def _verdict(self, scores: Scores, gains: Scores, odds_of_none: float, vector: Vector) -> Values:
        label, confidence = scorer.best(scores)
        # Made to choose among labels that are all wrong, a model can still be sure of its choice.
        is_doubtful = odds_of_none > 0 and not self._chooser.catch_all and self.question.min_confidence != 0
        return {
            "label": label,
            "labels": [label, *_also_fitting(label, gains)] if self.question.multi_label else None,
            "confidence": confidence,
            "label_doubt": FITS_NONE if is_doubtful else None,
            "scores": scores,
            "gains": gains,
            "odds_of_none": odds_of_none,
            "vector": encode_vector(vector),
        }


def _also_fitting(best: str, gains: Scores) -> list[str]:
    """Return the other labels that fit, the surest first. None goes with the catch-all."""
    if best not in gains:
        return []
    least = max(_FITTING_GAIN, _FITTING_SHARE * gains[best])
    return sorted((label for label in gains if label != best and gains[label] >= least), key=lambda name: -gains[name])


def _best_share(values_and_shares: Sequence[tuple[float, float]]) -> float:
    """Return the highest value that enough of a long document's parts reach."""
    left = _SHARE_THAT_COUNTS * sum(share for _, share in values_and_shares)
    for value, share in sorted(values_and_shares, reverse=True):
        left -= share
        if left <= 0:
            return value
    raise ValueError("a document has no parts")
