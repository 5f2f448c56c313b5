"""Gathers the signals by which one of several options is chosen for a text. `scorer.py` adds them up.

The embedding is nearly free, so it ranks every option. If the options are few, the model also picks from a list of
them. It is then asked whether the leader fits, and only while that leaves doubt whether the runners-up do.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jobs.task.label_lists import catch_all
from jobs.task.question import Values
from jobs.task.vectors import Vector, unit
from worker.answers import Asked, Branch, Tools, prompts, scorer
from worker.answers.label_scores import LabelTree, Scoring, yes_or_no
from worker.answers.prompts import Words
from worker.answers.scorer import Signals

#: A small model's pick from a longer list is worse than no pick, and the list costs more than most texts.
MOST_LISTED = 12
_SETTLED = 0.9  # a leader that has been checked and is this likely needs no more questions
_MOST_CHECKS_FOR_DOUBT = 4


@dataclass(frozen=True)
class Wording:
    """How the options are put to the models. They are given as descriptions by name."""

    pick: Callable[[Mapping[str, str]], Words]
    check: Callable[[str, str], Words]
    embed: Callable[[str, str], Sequence[str]]


LABEL_WORDING = Wording(prompts.classify, prompts.check_label, prompts.embed_label)


def option_vectors(options: Mapping[str, str], wording: Wording, embed: Callable[[str], Vector]) -> Vector:
    """Return a row for each option: the mean of the vectors of its several wordings."""
    return np.array([unit(np.sum([embed(text) for text in wording.embed(*pair)], axis=0)) for pair in options.items()])


class Chooser:
    """What all of a job's texts share for one set of options."""

    def __init__(self, options: Mapping[str, str], wording: Wording, tools: Tools, checks_all: bool = False) -> None:
        self._wording, self._tools, self._checks_all = wording, tools, checks_all
        self.catch_all = catch_all(options)
        # Sorted, so that the order in which the options were typed changes no answer.
        self._named = {name: options[name] for name in sorted(options) if name != self.catch_all}
        self._yes_or_no = yes_or_no(tools.vocabulary)
        self._checks = {name: tools.frame(wording.check(name, self._named[name])) for name in self._named}
        self._blank_odds: dict[str, float] = {}
        self._vectors: Vector  # by `calibration`, so that no document is charged for them
        self._list: tuple[LabelTree, list[int]] | None = None
        if len(options) <= MOST_LISTED:
            self._list = LabelTree(list(options), tools.vocabulary), tools.frame(wording.pick(options))

    def longest(self) -> list[Branch]:
        """Return stand-ins for the most that a text's questions can add to the context."""
        return [Scoring(*self._list), *self._longest_checks] if self._list else [*self._longest_checks]

    @cached_property
    def _longest_checks(self) -> list[Scoring]:
        checks = sorted(self._checking(list(self._named)).values(), key=lambda check: check.most_tokens)
        return checks if self._checks_all else checks[-1:]

    def _checking(self, names: Sequence[str]) -> dict[str, Scoring]:
        return {name: Scoring(self._yes_or_no, self._checks[name]) for name in names}

    def calibration(self) -> list[tuple[str, Asked]]:
        """Return what to ask of an empty text. A model says yes more readily to some options, whatever it reads."""
        self._vectors = option_vectors(self._named, self._wording, self._tools.embed)

        def ask(name: str, check: Scoring) -> Asked:
            def answer() -> Values:
                self._blank_odds[name] = _log_odds(check)
                return {}

            return Asked([check], answer)

        # Each is a request of its own, as the context may have room for only one.
        return [("", ask(*pair)) for pair in self._checking(list(self._named)).items()]

    def ask(self, vector: Vector, answer: Callable[[Signals], Values]) -> Asked:
        """Ask of the text that has this vector, and give its signals to `answer`."""
        cosines = dict(zip(self._named, (self._vectors @ vector).tolist(), strict=True))
        picking = Scoring(*self._list) if self._list else None
        checks: dict[str, Scoring] = {}

        def signals() -> Signals:
            gains = {name: scorer.gain(_log_odds(check), self._blank_odds[name]) for name, check in checks.items()}
            return Signals(cosines, picking.raw_scores() if picking else {}, gains, self.catch_all)

        def follow_ups() -> Iterator[list[Scoring]]:
            while names := self._next_to_check(signals()):
                checks.update(self._checking(names))
                yield [checks[name] for name in names]

        rounds = follow_ups()
        return Asked([picking] if picking else next(rounds), lambda: answer(signals()), rounds, self.longest())

    def _next_to_check(self, signals: Signals) -> list[str]:
        scores = scorer.score(replace(signals, catch_all=None))
        unchecked = sorted((name for name in scores if name not in signals.gains), key=lambda name: -scores[name])
        if self._checks_all:
            return unchecked
        leader, chance = scorer.best(scores)
        if leader not in signals.gains:
            return [leader]  # This goes on for long only with a model that firmly refuses one leader after another.
        is_doubtful = chance < _SETTLED or scorer.odds_of_none(signals) > 0
        return unchecked[:1] if is_doubtful and len(signals.gains) < _MOST_CHECKS_FOR_DOUBT else []


def _log_odds(check: Scoring) -> float:
    return scorer.log_odds(check.raw_scores(), prompts.YES)
