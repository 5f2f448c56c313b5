"""Writes a summary greedily, and stops it at a sentence's end."""

import time
from collections import Counter
from collections.abc import Sequence

import numpy as np

from jobs.answers import Values
from jobs.answers.summary import PART_SENTENCES, Summary
from jobs.store.step_types import StepInput
from worker.askers import Asked, Asker, Branch, NoAnswer
from worker.engine.request import Feed, Logits
from worker.engine.vocabulary import Vocabulary
from worker.reading import language, prompts
from worker.reading.prompts import Subject
from worker.reading.sentences import looks_finished, sentence_ends
from worker.reading.tidying import before_loop, tidy

_TOKENS_PER_SENTENCE = 35
_EMPTY = "The model wrote an empty summary."


class SummaryAsker(Asker[Summary]):
    def longest(self) -> Sequence[Branch]:
        sentences = max(self.question.sentences, PART_SENTENCES)
        every = (self._writing(sentences, subject, self.question.language) for subject in Subject)
        return [max(every, key=lambda writing: writing.most_tokens)]

    def ask(self, question: Summary, step: StepInput, part_tokens: int) -> Asked:
        if not step.text and step.level:
            raise NoAnswer(_EMPTY)
        wanted = language.as_asked(question.language) if question.language else _own_language(step)
        subject = Subject.SUMMARIES if step.level else Subject.PART if step.number else Subject.DOCUMENT
        # The questions are in English, so an English text needs no word about it.
        named = "" if wanted.language == "English" and not question.language else wanted.language or "the same language"
        if step.number:
            # Summaries of parts must come out much shorter than the parts, or combining them would never end.
            writing = self._writing(PART_SENTENCES, subject, named, min(token_limit(PART_SENTENCES), part_tokens // 4))
        else:
            writing = self._writing(question.sentences, subject, named)

        def answer() -> Values:
            if not writing.text and subject is not Subject.PART:
                raise NoAnswer(_EMPTY)
            cut_short = "The summary breaks off." if writing.cut_short else None
            doubt = language.doubt_about(writing.text, wanted) or cut_short
            return {"summary": writing.text, "summary_doubt": doubt} | vars(wanted)

        return Asked([writing], answer)

    def combine(self, parts: Sequence[Values]) -> Values:
        summaries = [part["summary"] for part in parts]
        doubt = f"{summaries.count('')} of its {len(parts)} parts gave no summary."
        return {"part_summaries": summaries, "summary_doubt": doubt if "" in summaries else None}

    def _writing(self, sentences: int, subject: Subject, named: str, limit: int | None = None) -> "Writing":
        words = prompts.summarize(sentences, subject, named, self.question.instructions)
        return Writing(self.vocabulary, self.frame(words), sentences, limit)


def _own_language(step: StepInput) -> language.TargetLanguage:
    """Of a long document, the language of most of its parts: their summaries may have come out in another."""
    if not step.parts:
        return language.as_written(step.text or "")
    return Counter(language.TargetLanguage(part["language"], part["script"]) for part in step.parts).most_common(1)[0][
        0
    ]


def token_limit(sentences: int) -> int:
    """A backstop for a model that never stops. Ample, as Hangul can take three times the tokens of English."""
    return 80 + 100 * sentences


class Writing(Branch):
    """One document's summary being written."""

    def __init__(
        self, vocabulary: Vocabulary, question: Sequence[int], sentences: int, limit: int | None = None
    ) -> None:
        self._vocabulary = vocabulary
        self._sentences = sentences
        self._limit = limit or token_limit(sentences)
        self._bytes = b""
        self._begun = False
        self.text = ""
        self.cut_short = False  # inside its first sentence
        self.tokens: list[int] = []
        self.expected_tokens = _TOKENS_PER_SENTENCE * sentences
        self.feed = Feed(question, self._next)
        self.most_tokens = len(question) + self._limit

    def _next(self, logits: Logits) -> list[Feed]:
        token = self._pick(logits)
        self.tokens.append(token)
        self.first_token_at = self.first_token_at or time.monotonic()
        model_stopped = token in self._vocabulary.markers
        if not model_stopped:
            self._bytes += self._vocabulary.piece(token)
        written = tidy(self._bytes.decode(errors="ignore"))
        self._begun = bool(written)
        ends = sentence_ends(written + "\n" * model_stopped)
        if (fresh := before_loop(written, ends)) is not None:
            written, ends = written[:fresh], [end for end in ends if end <= fresh]
        if len(ends) >= self._sentences:
            written = written[: ends[self._sentences - 1]]
        elif fresh is not None or not model_stopped:
            if fresh is None and len(self.tokens) < self._limit:
                return [Feed([token], self._next, generated=True)]
            self.cut_short = not ends
            written = written[: ends[-1]] if ends else written and f"{written.rstrip()}…"
        elif ends and not looks_finished(written.rstrip()):
            written = written[: ends[-1]]
        self.text = " ".join(written.replace("\0", "").split())
        return []

    def _pick(self, logits: Logits) -> int:
        token = int(logits.argmax())
        if token in self._vocabulary.markers and not self._begun:
            # Before the first word, a marker would end the summary empty or open a block of reasoning.
            allowed = logits.copy()
            allowed[list(self._vocabulary.markers)] = -np.inf
            return int(allowed.argmax())
        return token
