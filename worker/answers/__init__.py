"""Puts each kind of question in `jobs/task` to the model. `reader.py` lists the askers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, zip_longest
from typing import Generic

from jobs.store.step_types import StepInput
from jobs.task import Q
from jobs.task.question import Values
from jobs.task.vectors import Vector
from worker.engine.request import Feed
from worker.engine.vocabulary import Vocabulary


class NoAnswer(Exception):
    """Raised to fail the step with this message."""


class Branch:
    """One question that follows a document in the prompt, and the model's answer as it comes."""

    feed: Feed
    most_tokens: int  # the most that it can add to the context
    copies_tokens: Sequence[int] = ()  # the most that each copy of its sequence can add
    tokens: Sequence[int] = ()  # the tokens written so far
    expected_tokens = 0  # roughly how many it will write; 0 if it is only scored
    first_token_at: float | None = None


@dataclass(frozen=True)
class Asked:
    branches: Sequence[Branch]
    answer: Callable[[], Values]  # to be called once the branches have ended
    #: Further rounds of branches. Each is drawn once the scored branches before it have ended, so it can depend on
    #: them. A branch that writes runs after the last round.
    follow_ups: Iterator[Sequence[Branch]] | None = None
    #: With `follow_ups`, stand-ins for the longest branches of any round, so that the context keeps room for them.
    room_for: Sequence[Branch] = ()
    #: Texts of its own, each with what to ask of it. They are read after the step's text, and before `answer`.
    excerpts: "Callable[[], Sequence[tuple[str, Asked]]]" = tuple


def together(asked: Sequence[Asked], answer: Callable[[], Values]) -> Asked:
    """Return several questions as one, whose rounds go side by side."""
    follow_ups = [each.follow_ups for each in asked if each.follow_ups]
    rounds = (list(chain(*branches)) for branches in zip_longest(*follow_ups, fillvalue=()))
    branches = [branch for each in asked for branch in each.branches]
    room_for = [branch for each in asked for branch in each.room_for or each.branches]
    return Asked(branches, answer, rounds if follow_ups else None, room_for)


def after(first: Asked, then: Callable[[Values], Asked], room_for: Sequence[Branch]) -> Asked:
    """Return two questions as one. The second is made from the answers to the first, whose branches are all scored."""
    second: list[Asked] = []
    answers = cache(first.answer)

    def rounds() -> Iterator[Sequence[Branch]]:
        yield from first.follow_ups or ()
        second.append(then(answers()))
        yield second[0].branches
        yield from second[0].follow_ups or ()

    def answer() -> Values:
        return {**answers(), **second[0].answer()}

    return Asked(first.branches, answer, rounds(), [*first.room_for, *room_for], lambda: second[0].excerpts())


@dataclass(frozen=True)
class Tools:
    """What an asker has of the models."""

    vocabulary: Vocabulary
    #: Turns a question and the opening words of its answer into tokens, in the model's chat template.
    frame: Callable[[tuple[str, str]], list[int]]
    embed: Callable[[str], Vector]


class Asker(ABC, Generic[Q]):
    """Asks one job's question of one model."""

    #: It is asked in the step that combines a long document's parts too.
    asks_of_parts = False

    def __init__(self, question: Q, tools: Tools) -> None:
        self.question, self.vocabulary, self.frame = question, tools.vocabulary, tools.frame

    @abstractmethod
    def longest(self) -> Sequence[Branch]:
        """Return the longest branches that any text can need, so that the context keeps room for them."""

    @abstractmethod
    def ask(self, question: Q, step: StepInput, part_tokens: int) -> Asked:
        """Build a step's branches. `question` is the job's."""

    @abstractmethod
    def combine(self, parts: Sequence[Values]) -> Values:
        """Return the answers for a long document that follow from those of its parts, with no more reading."""

    def given(self, earlier: Values, step: StepInput) -> "Asker[Q]":
        """Return the asker for a text that has these answers to the questions that this one depends on."""
        return self

    def calibration(self) -> Sequence[tuple[str, Asked]]:
        """Return what to ask before any document, each with the text to ask it of, to measure the model's biases."""
        return []
