"""Asks which label is best, and for some jobs whether each label fits."""

import math
from collections.abc import Mapping, Sequence

from jobs.store.step_types import StepInput
from jobs.task.label import Label
from jobs.task.question import Values
from worker.answers import Asked, Asker, Branch, Framer, prompts
from worker.answers.label_scores import LabelTree, Scoring, choose_label, label_chances, pool_scores
from worker.engine.vocabulary import Vocabulary

Scores = dict[str, float]
# Log odds of yes. A small model leans to no, and a large one is seldom anywhere near either limit.
_FITS = math.log(3 / 5)
_FITS_NOT_AT_ALL = math.log(1 / 3)
# A label holds for a long document if it holds for this much of it.
_SHARE_THAT_COUNTS = 0.2


class LabelAsker(Asker[Label]):
    def __init__(self, question: Label, vocabulary: Vocabulary, frame: Framer) -> None:
        super().__init__(question, vocabulary, frame)
        self._tree = LabelTree(question.labels, vocabulary)
        self._yes_or_no = LabelTree((prompts.YES, prompts.NO), vocabulary)
        self._which = frame(prompts.classify(question.described))
        checked = question.described.items() if question.checks_each else ()
        self._checks = {label: frame(prompts.check_label(label, description)) for label, description in checked}
        self._blank_scores = dict.fromkeys(question.labels, 0.0)

    def longest(self) -> Sequence[Branch]:
        return self.ask(self.question, StepInput(), 0).branches

    def ask(self, question: Label, step: StepInput, part_tokens: int) -> Asked:
        choice = Scoring(self._tree, self._which)
        checked = self._checks if question.checks_each else {}
        checks = {label: Scoring(self._yes_or_no, tokens) for label, tokens in checked.items()}

        def answer() -> Values:
            said = {label: check.raw_scores() for label, check in checks.items()}
            fits = {label: scores[prompts.YES] - scores[prompts.NO] for label, scores in said.items()}
            return self.verdict(choice.raw_scores(), fits)

        return Asked([choice, *checks.values()], answer)

    def calibration(self) -> Mapping[str, Asked]:
        choice = Scoring(self._tree, self._which, is_exact=True)

        def answer() -> Values:
            self._blank_scores = choice.raw_scores()
            return {}

        return {"": Asked([choice], answer)}

    def combine(self, parts: Sequence[Values]) -> Values:
        return self.verdict(*pool(parts))

    def chances(self, scores: Scores) -> Scores:
        return label_chances(scores, self._blank_scores)

    def verdict(self, scores: Scores, fits: Scores) -> Values:
        """Choose the labels from their scores and from `fits`, the log odds that the model says each one fits."""
        # Asked of each label alone, a model does not lean to the first in a list.
        heard = {name: score + fits[name] for name, score in scores.items()} if self.question.multi_label else scores
        label, confidence = choose_label(heard, self._blank_scores)
        others = sorted((name for name in fits if name != label and fits[name] > _FITS), key=lambda name: -fits[name])
        # Made to choose among labels that are all wrong, a model can still be sure of its choice.
        doubt = "It may fit none of the labels." if fits and fits[label] < _FITS_NOT_AT_ALL else None
        answer = {"label": label, "confidence": confidence, "scores": scores, "fits": fits, "label_doubt": doubt}
        return answer | {"labels": [label, *others] if self.question.multi_label else None}


def pool(parts: Sequence[Values]) -> tuple[Scores, Scores]:
    """Return a long document's scores and fits, from those of its parts weighted by their lengths."""
    total = sum(part["share"] for part in parts)
    checked = [(part["share"] / total, part["fits"] or {}) for part in parts]
    return pool_scores(parts), {label: _best_share(checked, label) for label in checked[0][1]}


def _best_share(checked: Sequence[tuple[float, Mapping[str, float]]], label: str) -> float:
    reached = 0.0
    for weight, fits in sorted(checked, key=lambda part: -part[1][label]):
        reached += weight
        if reached >= _SHARE_THAT_COUNTS:
            return fits[label]
    raise ValueError("the weights do not add up to 1")
