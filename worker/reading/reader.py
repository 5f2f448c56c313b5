"""Turns a text that fits the context into a request for the engine.

A prompt is the prefix that all documents share, then the document, then one question. The questions
branch off the same reading, and no answer depends on another question being asked.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from jobs.store.records import Cost
from jobs.task import PART_SENTENCES, PART_TOKENS, Task
from worker.engine.engine import Engine
from worker.engine.model import Model, ModelError
from worker.engine.request import Feed, Request
from worker.engine.runner import Runner
from worker.engine.scheduler import Limits
from worker.reading import prompts
from worker.reading.classify import Scoring
from worker.reading.labelling import Asked, Labelling
from worker.reading.prompts import Subject
from worker.reading.summarize import Summary, token_limit
from worker.reading.template import frame_for

# For the ETA only: a summary's usual length, and what a decoded token costs in prompt tokens.
_TOKENS_PER_SENTENCE = 35
_DECODE_COST = 3
_SMALLEST_PART_TOKENS = 128
_LANGUAGE_TOKENS = 48  # kept free for a language's name and its word for a summary


@dataclass(frozen=True)
class Brief:
    """The summary to write."""

    sentences: int
    subject: Subject = Subject.DOCUMENT
    language: str = ""
    is_final: bool = True  # or it is input to another


@dataclass(frozen=True)
class Reading:
    request: Request
    asked: Asked | None
    summary: Summary | None
    text_tokens: int
    cached_tokens: int
    expected_work: int
    started_at: float = field(default_factory=time.monotonic)

    @property
    def progress(self) -> float:
        done = self.request.prompt_tokens + _DECODE_COST * self.request.decoded_tokens
        return min(0.98, done / self.expected_work)

    def cost(self) -> Cost:
        """To be taken as the request finishes."""
        request, summary, now = self.request, self.summary, time.monotonic()
        return Cost(
            prompt_tokens=request.prompt_tokens,
            cached_tokens=self.cached_tokens,
            output_tokens=len(summary.tokens) if summary else 0,
            prefill_seconds=request.prefill_seconds,
            decode_seconds=request.decode_seconds,
            first_token_seconds=((summary and summary.first_token_at) or now) - self.started_at,
            last_token_seconds=now - self.started_at,
        )


class Reader:
    def __init__(self, model: Model, task: Task, limits: Limits) -> None:
        self.vocabulary = vocabulary = model.vocabulary
        self._instructions = task.instructions
        self._sequences = limits.sequences
        frame = frame_for(model, prompts.SYSTEM)
        self.prefix = frame.before + vocabulary.plain(prompts.BEFORE_DOCUMENT)
        self._after_question = frame.after
        self._after_document = vocabulary.plain(prompts.AFTER_DOCUMENT)
        self.labelling = Labelling(task, vocabulary.plain, self._question) if task.labels else None

        context_tokens = min(limits.context_tokens, model.trained_context_tokens)
        questions: list[Scoring | Summary] = [*self.labelling.ask().scorings] if self.labelling else []
        if task.sentences:
            briefs = (Brief(max(task.sentences, PART_SENTENCES), subject, task.language) for subject in Subject)
            questions.append(max(map(self._summary, briefs), key=lambda summary: summary.most_tokens))
        #: The longest text that fits beside the questions.
        self.room_tokens = context_tokens - len(self.prefix) - len(self._after_document) - self._reserved(questions)
        self.room_tokens -= _LANGUAGE_TOKENS
        #: The longest that is read in one step.
        self.part_tokens = min(PART_TOKENS, self.room_tokens)
        if self.part_tokens < _SMALLEST_PART_TOKENS:
            is_ours = context_tokens < model.trained_context_tokens
            raise ModelError(
                f"The labels, instructions and summary leave no room for a document in a context of {context_tokens:,} "
                f"tokens. Ask for less, or {'raise NIGHTMILL_CONTEXT_TOKENS' if is_ours else 'change --model'}."
            )

    def start(self, runner: Runner) -> Engine:
        """Do what all documents share: compute the prefix, and score the labels on an empty document."""
        engine = Engine(runner, self.prefix)
        if self.labelling:
            blank = self.read("", None, labelled=True, checked=False)
            engine.scheduler.add(blank.request)
            while not engine.scheduler.idle:
                engine.turn()
            assert blank.asked
            self.labelling.note_blank(blank.asked)
        return engine

    def read(self, text: str, brief: Brief | None, labelled: bool, checked: bool = True) -> Reading:
        asked = self.labelling.ask(checked) if self.labelling and labelled else None
        summary = self._summary(brief) if brief else None
        # The labels go first, on copies that are soon given back; the summary keeps the sequence.
        questions: list[Scoring | Summary] = [*(asked.scorings if asked else ()), *filter(None, [summary])]
        feeds = [question.feed for question in questions]
        tokens = self.vocabulary.plain(text)
        body = tokens + self._after_document
        forks = max(feed.forks + (feed is not feeds[-1]) for feed in feeds)
        writing = _DECODE_COST * _TOKENS_PER_SENTENCE * brief.sentences if brief else 0
        return Reading(
            Request(Feed(body, feeds, forks), len(body) + self._reserved(questions)),
            asked,
            summary,
            text_tokens=len(tokens),
            cached_tokens=len(questions) * (len(self.prefix) + len(body)) - len(body),
            expected_work=len(body) + sum(len(feed.tokens) for feed in feeds) + writing,
        )

    def _summary(self, brief: Brief) -> Summary:
        question = self._question(prompts.summarize(brief.sentences, brief.subject, brief.language, self._instructions))
        limit = token_limit(brief.sentences)
        # Summaries of parts must come out much shorter than the parts, or combining them would never end.
        return Summary(
            self.vocabulary, question, brief.sentences, limit if brief.is_final else min(limit, self.part_tokens // 4)
        )

    def _question(self, words: tuple[str, str]) -> list[int]:
        return self.vocabulary.plain(words[0]) + self._after_question + self.vocabulary.plain(words[1])

    def _reserved(self, questions: Sequence[Scoring | Summary]) -> int:
        """Only as many branches as there are sequences can be in the context at once."""
        return sum(sorted((question.most_tokens for question in questions), reverse=True)[: self._sequences])
