"""Turns a text that fits the context into a request for the engine.

A prompt is the prefix that all documents share, then the document, then one question. The questions
branch off the same reading, and no answer depends on another question being asked.
"""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from heapq import nlargest
from typing import Any

from jobs.store.step_types import Cost
from jobs.task import NO_ROOM, PART_TOKENS, Task
from jobs.task.fields import Fields
from jobs.task.label import Label
from jobs.task.question import AnswerKind
from jobs.task.summary import Summary
from jobs.task.vectors import Vector
from worker.answers import Asked, Asker, Branch, Tools, prompts, together
from worker.answers.fields import FieldsAsker
from worker.answers.label import LabelAsker
from worker.answers.summary import SummaryAsker
from worker.answers.template import frame_for
from worker.engine.embedder import Embedder
from worker.engine.model import Model, ModelError
from worker.engine.request import Feed, Request, Wait
from worker.engine.runner import Engine, Runner
from worker.models.sizing import MAX_FORKS, Limits
from worker.spans.mail import new_text

ASKERS: dict[type[AnswerKind], type[Asker[Any]]] = {Label: LabelAsker, Summary: SummaryAsker, Fields: FieldsAsker}
_DECODE_COST = 3  # what a written token costs in prompt tokens; only the ETA depends on it
_NEARLY_DONE = 0.98
_SMALLEST_PART_TOKENS = 128
_SPARE_TOKENS = 48  # for words of a question that depend on the text, such as its language's name


@dataclass(frozen=True)
class Reading:
    request: Request
    branches: Sequence[Branch]  # grows with each round
    text_tokens: int
    prefix_tokens: int
    is_excerpt: bool  # it is short, and comes at the end of its step
    started_at: float = field(default_factory=time.monotonic)

    @property
    def progress(self) -> float:
        if self.is_excerpt:
            return _NEARLY_DONE
        asked = sum(len(branch.feed.tokens) + _DECODE_COST * branch.expected_tokens for branch in self.branches)
        done = self.request.prompt_tokens + _DECODE_COST * self.request.decoded_tokens
        return min(_NEARLY_DONE, done / (len(self.request.first.tokens) + asked))

    def cost(self) -> Cost:
        """Return what the request has cost. Call it as the request finishes, as it reads the clock."""
        request, now = self.request, time.monotonic()
        body_tokens = len(request.first.tokens)
        return Cost(
            prompt_tokens=request.prompt_tokens,
            cached_tokens=len(self.branches) * (self.prefix_tokens + body_tokens) - body_tokens,
            output_tokens=sum(len(branch.tokens) for branch in self.branches),
            prefill_seconds=request.prefill_seconds,
            decode_seconds=request.decode_seconds,
            first_token_seconds=min(branch.first_token_at or now for branch in self.branches) - self.started_at,
            last_token_seconds=now - self.started_at,
        )


class _Rounds:
    """Puts one text's branches in order. What is only scored goes first, on copies that are soon given back.

    What is written goes last and keeps the sequence.
    """

    def __init__(self, follow_ups: Iterator[Sequence[Branch]] | None) -> None:
        self._follow_ups = follow_ups
        self.branches: list[Branch] = []

    def feeds(self, due: Sequence[Branch]) -> list[Feed]:
        self.branches += due
        scored = [branch.feed for branch in due if not branch.expected_tokens]
        follow_ups = self._follow_ups
        if scored and follow_ups:
            return [*scored, Wait(resume=lambda: self.feeds(next(follow_ups, ())))]
        writing = sorted(self.branches, key=lambda branch: branch.expected_tokens)
        return scored + [branch.feed for branch in writing if branch.expected_tokens]


class Reader:
    def __init__(self, model: Model, task: Task, limits: Limits, embedder: Embedder | None = None) -> None:
        """Prepare the questions. Without an `embedder`, those that need one can be measured but not asked."""
        self.embedder = embedder
        self.vocabulary = vocabulary = model.vocabulary
        self._sequences = limits.document_sequences
        frame = frame_for(model, prompts.SYSTEM)
        self.prefix = frame.before + vocabulary.plain(prompts.BEFORE_DOCUMENT)
        self._after_document = vocabulary.plain(prompts.AFTER_DOCUMENT)
        tools = Tools(vocabulary, partial(frame.question, vocabulary), self.embed)
        self.askers = {question.name: ASKERS[type(question)](question, tools) for question in task.questions}

        context_tokens = min(limits.context_tokens, model.trained_context_tokens)
        reserved = self._reserved([branch for asker in self.askers.values() for branch in asker.longest()])
        #: The longest text that fits beside the questions.
        self.room_tokens = context_tokens - len(self.prefix) - len(self._after_document) - reserved - _SPARE_TOKENS
        #: The longest text that is read in one step.
        self.part_tokens = min(PART_TOKENS, self.room_tokens)
        if self.part_tokens < _SMALLEST_PART_TOKENS:
            is_ours = context_tokens < model.trained_context_tokens
            raise ModelError(
                f"The labels, fields, instructions and summary {NO_ROOM} in a context of "
                f"{context_tokens:,} tokens. Ask for less, or "
                f"{'raise NIGHTMILL_CONTEXT_TOKENS' if is_ours else 'change the model'}."
            )

    def start(self, runner: Runner) -> Engine:
        """Do what all documents share: compute the prefix, and calibrate the askers."""
        engine = Engine(runner, self.prefix)
        pairs = [pair for asker in self.askers.values() for pair in asker.calibration()]
        waiting = deque(pairs)
        while waiting or not engine.scheduler.idle:
            while waiting and engine.scheduler.wants_request:
                text, asked = waiting.popleft()
                engine.scheduler.add(self.read(text, [asked]).request)
            engine.turn()
        for _, asked in pairs:
            asked.answer()
        return engine

    def read(self, text: str, asked: Sequence[Asked], is_excerpt: bool = False) -> Reading:
        whole = together(asked, dict)
        rounds = _Rounds(whole.follow_ups)
        feeds = rounds.feeds(whole.branches)
        tokens = self.vocabulary.plain(text.strip())
        body = tokens + self._after_document
        forks = MAX_FORKS if whole.follow_ups else max(feed.forks + (feed is not feeds[-1]) for feed in feeds)
        reserved = self._reserved(whole.room_for)
        request = Request(Feed(body, feeds, forks), len(body) + reserved)
        return Reading(request, rounds.branches, len(tokens), len(self.prefix), is_excerpt)

    @property
    def embedding_seconds(self) -> float:
        """Return the time that the embedding model has taken so far."""
        return self.embedder.seconds if self.embedder else 0.0

    def embed(self, text: str) -> Vector:
        """Return a text's vector. That of a mail is of its new words, so that a reply is not taken for its history."""
        assert self.embedder
        return self.embedder.embed(new_text(text).strip())

    def _reserved(self, branches: Sequence[Branch]) -> int:
        """Return the tokens to reserve. Only as many branches as there are sequences are in the context at once."""
        originals = (branch.most_tokens for branch in branches)
        copies = (size for branch in branches for size in branch.copies_tokens)
        return sum(nlargest(self._sequences, originals)) + sum(nlargest(self._sequences, copies))
