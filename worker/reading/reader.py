"""Turns documents into requests for the engine, and finished requests into outcomes.

A prompt is the prefix that all documents share, then the document, then one question. The two
questions branch off the same reading, and neither answer depends on the other question being asked.
"""

from dataclasses import dataclass

from jobs.store.records import Cost, Outcome
from jobs.task import Task
from worker.engine.engine import Engine
from worker.engine.model import Model, ModelError
from worker.engine.request import Feed, Request
from worker.engine.runner import Runner
from worker.reading import prompts
from worker.reading.classify import LabelTree, Scoring, choose_label
from worker.reading.summarize import Summary
from worker.reading.template import frame_for

# For the ETA only: a summary's usual length, and what a decoded token costs in prompt tokens.
_TOKENS_PER_SENTENCE = 35
_DECODE_COST = 3


class TooLong(Exception):
    pass


@dataclass(frozen=True)
class Reading:
    request: Request
    scoring: Scoring | None
    summary: Summary | None
    cached_tokens: int
    expected_work: int
    blank_scores: dict[str, float]

    @property
    def progress(self) -> float:
        done = self.request.prompt_tokens + _DECODE_COST * self.request.decoded_tokens
        return min(0.98, done / self.expected_work)

    def outcome(self) -> Outcome:
        request, summary = self.request, self.summary
        scores = self.scoring.raw_scores() if self.scoring else None
        label, confidence = choose_label(scores, self.blank_scores) if scores else (None, None)
        cost = Cost(
            prompt_tokens=request.prompt_tokens,
            cached_tokens=self.cached_tokens,
            output_tokens=len(summary.tokens) if summary else 0,
            prefill_seconds=request.prefill_seconds,
            decode_seconds=request.decode_seconds,
        )
        if summary and not summary.text:
            return Outcome(label, confidence, scores, error="The model wrote an empty summary.", cost=cost)
        return Outcome(label, confidence, scores, summary.text if summary else None, cost=cost)


class Reader:
    def __init__(self, model: Model, task: Task, context_tokens: int) -> None:
        self._vocabulary = vocabulary = model.vocabulary
        self._task = task
        self._pool_tokens = context_tokens
        self._trained_tokens = model.trained_context_tokens
        frame = frame_for(model, prompts.SYSTEM)
        self.prefix = frame.before + vocabulary.plain(prompts.BEFORE_DOCUMENT)
        self._after_document = vocabulary.plain(prompts.AFTER_DOCUMENT)
        self._tree = LabelTree(task.labels, vocabulary.plain) if task.labels else None
        self._label_question, self._summary_question = (
            vocabulary.plain(question) + frame.after + vocabulary.plain(opening)
            for question, opening in (prompts.classify(task.labels), prompts.summarize(task.sentences))
        )

        self._blank_scores = dict.fromkeys(task.labels, 0.0)

    def start(self, runner: Runner) -> Engine:
        """Do what all documents share: compute the prefix, and score the labels on an empty document."""
        engine = Engine(runner, self.prefix)
        if self._tree:
            blank = Scoring(self._tree, self._after_document + self._label_question)
            if blank.most_tokens > engine.scheduler.room_tokens:
                raise ModelError("The labels alone are longer than the context. Raise NIGHTMILL_CONTEXT_TOKENS.")
            engine.scheduler.add(Request(blank.feed, blank.most_tokens))
            while not engine.scheduler.idle:
                engine.turn()
            self._blank_scores = blank.raw_scores()
        return engine

    def read(self, text: str, part: Task | None = None) -> Reading:
        """`part` is what is left of the task, where one of the answers is known already."""
        task = part or self._task
        sentences = task.sentences
        scoring = Scoring(self._tree, self._label_question) if self._tree and task.labels else None
        summary = Summary(self._vocabulary, self._summary_question, sentences) if sentences else None
        # The label goes first, on a copy that is soon given back; the summary keeps the sequence.
        questions = [question for question in (scoring, summary) if question]
        question_tokens = sum(question.most_tokens for question in questions)
        body = self._tokenize(text, question_tokens)
        forks = len(questions) - 1 + questions[0].feed.forks
        request = Request(Feed(body, [question.feed for question in questions], forks), len(body) + question_tokens)
        return Reading(
            request,
            scoring,
            summary,
            cached_tokens=len(questions) * (len(self.prefix) + len(body)) - len(body),
            expected_work=len(body)
            + sum(len(question.feed.tokens) for question in questions)
            + _DECODE_COST * _TOKENS_PER_SENTENCE * sentences,
            blank_scores=self._blank_scores,
        )

    def _tokenize(self, text: str, question_tokens: int) -> list[int]:
        context_tokens = min(self._pool_tokens, self._trained_tokens)
        room = max(0, context_tokens - len(self.prefix) - len(self._after_document) - question_tokens)
        tokens = self._vocabulary.plain(text, limit=room)
        if len(tokens) > room:
            remedy = "raise NIGHTMILL_CONTEXT_TOKENS" if context_tokens < self._trained_tokens else "change --model"
            raise TooLong(
                f"Too long: its {len(text):,} characters are more than the {room:,} tokens that a context of "
                f"{context_tokens:,} leaves for a document. Split the file, or {remedy}."
            )
        return tokens + self._after_document
