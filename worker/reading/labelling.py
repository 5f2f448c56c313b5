"""All that a job asks about its labels, and how the answers become a verdict."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from jobs.store.records import PartAnswer
from jobs.task import Task
from worker.reading import prompts
from worker.reading.classify import LabelTree, Scoring, choose_label, label_chances

Scores = dict[str, float]
# Log odds of yes. A small model leans to no, and a large one is seldom anywhere near either limit.
_FITS = math.log(1 / 2)
_FITS_NOT_AT_ALL = math.log(1 / 6)
# A label holds for a long document if it holds for this much of it.
_SHARE_THAT_COUNTS = 0.2


@dataclass(frozen=True)
class Asked:
    """One text's questions: which label is best, and for each label whether it fits."""

    choice: Scoring
    checks: dict[str, Scoring]

    @property
    def scorings(self) -> list[Scoring]:
        return [self.choice, *self.checks.values()]

    def fits(self) -> Scores:
        """Log odds of yes."""
        answers = {label: check.raw_scores() for label, check in self.checks.items()}
        return {label: scores[prompts.YES] - scores[prompts.NO] for label, scores in answers.items()}


@dataclass(frozen=True)
class Verdict:
    label: str | None = None
    confidence: float | None = None
    labels: list[str] | None = None
    label_doubt: str | None = None


class Labelling:
    def __init__(
        self, task: Task, tokenize: Callable[[str], list[int]], frame: Callable[[tuple[str, str]], list[int]]
    ) -> None:
        self._multi_label = task.multi_label
        self._tree = LabelTree(task.labels, tokenize)
        self._yes_or_no = LabelTree((prompts.YES, prompts.NO), tokenize)
        self._question = frame(prompts.classify(task.described_labels))
        checked = task.described_labels.items() if task.checks_labels else ()
        self._checks = {label: frame(prompts.check_label(label, description)) for label, description in checked}
        self._blank_scores = dict.fromkeys(task.labels, 0.0)

    def ask(self, checked: bool = True) -> Asked:
        checks = {label: Scoring(self._yes_or_no, question) for label, question in self._checks.items() if checked}
        return Asked(Scoring(self._tree, self._question), checks)

    def note_blank(self, asked: Asked) -> None:
        """The answers about an empty document."""
        self._blank_scores = asked.choice.raw_scores()

    def chances(self, scores: Scores) -> Scores:
        return label_chances(scores, self._blank_scores)

    def verdict(self, scores: Scores, fits: Scores) -> Verdict:
        label, confidence = choose_label(scores, self._blank_scores)
        others = sorted((one for one in fits if one != label and fits[one] > _FITS), key=lambda one: -fits[one])
        # Made to choose among labels that are all wrong, a model can still be sure of its choice.
        doubt = "It may fit none of the labels." if fits and fits[label] < _FITS_NOT_AT_ALL else None
        return Verdict(label, confidence, [label, *others] if self._multi_label else None, doubt)


def pool(parts: Sequence[PartAnswer]) -> tuple[Scores, Scores]:
    """A long document's scores and fits, from those of its parts, each weighed by its length."""
    total = sum(part.share for part in parts)
    scored = [(part.share / total, part.scores or {}) for part in parts]
    checked = [(part.share / total, part.fits or {}) for part in parts]
    return (
        {label: math.log(sum(weight * math.exp(scores[label]) for weight, scores in scored)) for label in scored[0][1]},
        {label: _best_share(checked, label) for label in checked[0][1]},
    )


def _best_share(checked: Sequence[tuple[float, Mapping[str, float]]], label: str) -> float:
    reached = 0.0
    for weight, fits in sorted(checked, key=lambda part: -part[1][label]):
        reached += weight
        if reached >= _SHARE_THAT_COUNTS:
            return fits[label]
    raise ValueError("the weights do not add up to 1")
