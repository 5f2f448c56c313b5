"""Chooses a document's label, or every label that fits it."""

import math
from collections.abc import Sequence

import numpy as np

from jobs.store.step_types import StepInput
from jobs.task.label import FITS_NONE, Label
from jobs.task.question import Values
from jobs.task.vectors import decode_vector, encode_vector
from worker.answers import Asked, Asker, Branch, Tools, prompts, scorer
from worker.answers.choosing import Chooser, Choosing, Wording
from worker.answers.label_scores import Scores

# Log odds of yes. A small model leans to no, and a large one is seldom anywhere near the limit.
_FITS = math.log(3 / 5)
# A label holds for a long document if it holds for this much of it.
_SHARE_THAT_COUNTS = 0.2


class LabelAsker(Asker[Label]):
    def __init__(self, question: Label, tools: Tools) -> None:
        super().__init__(question, tools)
        wording = Wording(prompts.classify, prompts.check_label)
        self._chooser = Chooser(question.described, wording, tools, checks_all=question.multi_label)

    def longest(self) -> Sequence[Branch]:
        return self._chooser.longest

    def ask(self, question: Label, step: StepInput, part_tokens: int) -> Asked:
        choosing = Choosing(self._chooser, step.text or "")

        def answer(signals: scorer.Signals) -> Values:
            verdict = self.verdict(scorer.score(signals), signals.fits, scorer.chance_of_none(signals))
            return {**verdict, "vector": encode_vector(choosing.vector)}

        return choosing.asked(answer)

    def calibration(self) -> Sequence[tuple[str, Asked]]:
        return [("", asked) for asked in self._chooser.calibration()]

    def combine(self, parts: Sequence[Values]) -> Values:
        checked = self._chooser.named if self.question.multi_label else ()
        fits = {label: _best_share([(part["fits"][label], part["share"]) for part in parts]) for label in checked}
        none_fits = -_best_share([(-part["none_fits"], part["share"]) for part in parts])
        vector = np.sum([part["share"] * decode_vector(part["vector"]) for part in parts], axis=0)
        return {**self.verdict(scorer.pool_scores(parts), fits, none_fits), "vector": encode_vector(vector)}

    def verdict(self, scores: Scores, fits: Scores, none_fits: float) -> Values:
        """Choose the labels. `fits` are the log odds that each fits, and `none_fits` the chance that none does."""
        label, confidence = scorer.best(scores)
        others = sorted((name for name in fits if name != label and fits[name] > _FITS), key=lambda name: -fits[name])
        # Made to choose among labels that are all wrong, a model can still be sure of its choice.
        is_doubtful = none_fits > 0.5 and not self._chooser.catch_all and self.question.min_confidence != 0
        return {
            "label": label,
            "labels": [label, *others] if self.question.multi_label else None,
            "confidence": confidence,
            "scores": scores,
            "fits": fits,
            "none_fits": none_fits,
            "label_doubt": FITS_NONE if is_doubtful else None,
        }


def _best_share(values_and_shares: Sequence[tuple[float, float]]) -> float:
    """Return the highest value that enough of a long document's parts reach."""
    left = _SHARE_THAT_COUNTS * sum(share for _, share in values_and_shares)
    for value, share in sorted(values_and_shares, reverse=True):
        left -= share
        if left <= 0:
            return value
    raise ValueError("a document has no parts")
