"""Gathers the signals by which one of several options is chosen for a text. `scorer.py` adds them up.

The embedding is nearly free, so it ranks every option. The model then picks from a list of the nearest, and is asked
of the leader alone whether it fits. Only while that leaves doubt is it asked of the runners-up, and for a few words
of its own on the text.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jobs.task.vectors import Vector
from worker.answers import Asked, Branch, Tools, prompts, scorer
from worker.answers.label_scores import LabelTree, Scores, Scoring
from worker.answers.scorer import Signals
from worker.answers.writing import Writing

Words = tuple[str, str]  # a question, and the opening of its answer

#: Up to this many options are all listed. A small model cannot choose from more, so it then gets only the nearest.
MOST_LISTED = 12
_SHORTLISTED = 6
_MOST_CHECKED = 4
_DESCRIPTION_TOKENS = 14


@dataclass(frozen=True)
class Wording:
    """How the model is asked to pick from a list of options, and whether one option fits."""

    pick: Callable[[Mapping[str, str]], Words]
    check: Callable[[str, str], Words]


class Chooser:
    """What all of a job's texts share for one set of options, which are descriptions by name."""

    def __init__(self, options: Mapping[str, str], wording: Wording, tools: Tools, checks_all: bool = False) -> None:
        self.options, self.wording, self.tools, self.checks_all = options, wording, tools, checks_all
        self.catch_all = scorer.catch_all(list(options))
        self.named = [name for name in options if name != self.catch_all]
        self._yes_or_no = LabelTree((prompts.YES, prompts.NO), tools.vocabulary)
        self._checks = {name: tools.frame(wording.check(name, options[name])) for name in self.named}
        self._describe = tools.frame(prompts.DESCRIBE)
        self.lists_all = len(options) <= MOST_LISTED
        #: The scores of an empty text, which show how the model leans.
        self.blank_scores: Scores = {}

    @cached_property
    def _vectors(self) -> Vector:
        return np.array([self.tools.embed(prompts.to_embed(name, self.options[name])) for name in self.named])

    @cached_property
    def _whole_list(self) -> tuple[LabelTree, list[int]]:
        return self._list(list(self.options))

    def _list(self, names: Sequence[str]) -> tuple[LabelTree, list[int]]:
        words = self.wording.pick({name: self.options[name] for name in names})
        return LabelTree(names, self.tools.vocabulary), self.tools.frame(words)

    def cosines(self, vector: Vector) -> Scores:
        return dict(zip(self.named, (self._vectors @ vector).tolist(), strict=True))

    def picking(self, ranked: Sequence[str]) -> Scoring:
        """Return the question that lists all the options or, if they are many, the first of the ranked ones."""
        return Scoring(*(self._whole_list if self.lists_all else self._list(ranked[:_SHORTLISTED])))

    def checking(self, name: str) -> Scoring:
        return Scoring(self._yes_or_no, self._checks[name])

    def describing(self) -> Writing:
        return Writing(self.tools.vocabulary, self._describe, 1, _DESCRIPTION_TOKENS)

    @cached_property
    def longest(self) -> list[Branch]:
        """Return stand-ins for the most that any text's questions can add to the context."""
        wordiest = sorted(self.named, key=lambda name: -len(self._checks[name]))
        checked = wordiest if self.checks_all else wordiest[:_MOST_CHECKED]
        return [self.picking(wordiest), *map(self.checking, checked), self.describing()]

    def calibration(self) -> list[Asked]:
        if not self.lists_all:
            return []
        picking = Scoring(*self._whole_list, is_exact=True)

        def answer() -> dict[str, object]:
            self.blank_scores = picking.raw_scores()
            return {}

        return [Asked([picking], answer)]


class Choosing:
    """One text's signals being gathered."""

    def __init__(self, chooser: Chooser, text: str) -> None:
        self._chooser = chooser
        self.vector = chooser.tools.embed(text)
        self._near = chooser.cosines(self.vector)
        self._picking = chooser.picking(sorted(self._near, key=lambda name: -self._near[name]))
        self._checks: dict[str, Scoring] = {}
        self._describing: Writing | None = None

    def asked(self, answer: Callable[[Signals], Mapping[str, object]]) -> Asked:
        return Asked([self._picking], lambda: answer(self._signals()), self._follow_ups(), self._chooser.longest[1:])

    def _follow_ups(self) -> Iterator[list[Branch]]:
        yield self._check(self._chooser.named if self._chooser.checks_all else self._unchecked()[:1])
        while len(self._checks) < _MOST_CHECKED and self._is_doubtful() and (rivals := self._unchecked()):
            yield self._check(rivals[:1])
        if self._is_doubtful():
            self._describing = self._chooser.describing()
            yield [self._describing]

    def _check(self, names: Sequence[str]) -> list[Branch]:
        self._checks |= {name: self._chooser.checking(name) for name in names}
        return [self._checks[name] for name in names]

    def _unchecked(self) -> list[str]:
        scores = scorer.score(self._signals())
        return sorted((name for name in self._near if name not in self._checks), key=lambda name: -scores[name])

    def _is_doubtful(self) -> bool:
        return scorer.best(scorer.score(self._signals()))[1] < scorer.SETTLED

    def _signals(self) -> Signals:
        chooser = self._chooser
        replies = {name: check.raw_scores() for name, check in self._checks.items()}
        fits = {name: reply[prompts.YES] - reply[prompts.NO] for name, reply in replies.items()}
        words = self._describing.text if self._describing else ""
        said = chooser.cosines(chooser.tools.embed(words)) if words else {}
        return Signals(self._near, self._picking.raw_scores(), chooser.blank_scores, fits, said, chooser.catch_all)
