"""An asker for each kind of answer in `jobs/answers`. `worker/answers/reader.py` lists them."""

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
    """It fails the step, with its message."""


class Branch:
    """One question after a document, and the model's answer as it comes."""

    feed: Feed
    most_tokens: int  # that it can add to the context
    copies_tokens: Sequence[int] = ()  # and that each copy of its sequence can add
    tokens: Sequence[int] = ()  # those written
    expected_tokens = 0  # how many it will write; only the ETA depends on it
    first_token_at: float | None = None


@dataclass(frozen=True)
class Asked:
    branches: Sequence[Branch]
    answer: Callable[[], Values]  # once they have ended


class Asker(ABC, Generic[Q]):
    """One job's question, for one model. `frame` makes tokens of a question and the opening of its answer."""

    def __init__(self, question: Q, vocabulary: Vocabulary, frame: Callable[[tuple[str, str]], list[int]]) -> None:
        self.question, self.vocabulary, self.frame = question, vocabulary, frame

    @abstractmethod
    def longest(self) -> Sequence[Branch]:
        """The most that it asks of any text, to keep room for."""

    @abstractmethod
    def ask(self, question: Q, step: StepInput, part_tokens: int) -> Asked:
        """`question` is the job's, or for a skim a lighter one. `part_tokens` is the most that one step reads."""

    @abstractmethod
    def combine(self, parts: Sequence[Values]) -> Values:
        """What a long document's parts tell of the whole, with no more reading."""

    def calibration(self) -> Mapping[str, Asked]:
        """By text, what to ask before any document, to learn the model's leanings."""
        return {}
