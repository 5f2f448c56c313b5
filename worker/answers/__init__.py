"""Puts each kind of question in `jobs/task` to the model. `reader.py` lists the askers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

from jobs.store.step_types import StepInput
from jobs.task import Q
from jobs.task.question import Values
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
    expected_tokens = 0  # how many it will write; only the ETA depends on it
    first_token_at: float | None = None


@dataclass(frozen=True)
class Asked:
    branches: Sequence[Branch]
    answer: Callable[[], Values]  # to be called once the branches have ended


#: Turns a question and the opening words of its answer into tokens, in the model's chat template.
Framer = Callable[[tuple[str, str]], list[int]]


class Asker(ABC, Generic[Q]):
    """Asks one job's question of one model."""

    def __init__(self, question: Q, vocabulary: Vocabulary, frame: Framer) -> None:
        self.question, self.vocabulary, self.frame = question, vocabulary, frame

    @abstractmethod
    def longest(self) -> Sequence[Branch]:
        """Return the longest branches that any text can need, so that the context keeps room for them."""

    @abstractmethod
    def ask(self, question: Q, step: StepInput, part_tokens: int) -> Asked:
        """Build a step's branches. `question` is the job's, or for a skim a lighter version of it."""

    @abstractmethod
    def combine(self, parts: Sequence[Values]) -> Values:
        """Return the answers for a long document that follow from those of its parts, with no more reading."""

    def calibration(self) -> Mapping[str, Asked]:
        """Return what to ask before any document, by the text to ask it of, to measure the model's biases."""
        return {}
