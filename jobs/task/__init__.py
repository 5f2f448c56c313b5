"""What a job does to each of its documents: its questions, and how much of the text is read for them."""

import re
from dataclasses import dataclass, field, replace
from dataclasses import fields as dataclass_fields
from functools import cached_property
from typing import Any, Self, TypeVar

from jobs.errors import UsageError
from jobs.task.fields import Fields
from jobs.task.label import Label
from jobs.task.options import TaskOptions, declarations
from jobs.task.question import AnswerKind, Question, SheetColumn, Values
from jobs.task.reply import Reply
from jobs.task.summary import Summary
from jobs.typed import parse_share

KINDS: tuple[type[AnswerKind], ...] = (Label, Summary, Fields, Reply)
#: A longer text is read in parts: attention slows with length, and small models lose the middle.
#: At 6,500 tokens, the default model reads less than half as fast.
PART_TOKENS = 2048
#: The words by which the page that hands files in knows that a task is too large for the context.
NO_ROOM = "leave no room for a document"
FEWEST_INPUT_TOKENS = 16
DEFAULT_OCR_LANGUAGE = "eng"
DEFAULT_AGREEMENT, LOWEST_AGREEMENT = 0.95, 0.5
#: The chance, at most, that a job with `--fast` falls short of its agreement.
FAST_RISK = 0.05
# Only estimates of time use these.
BYTES_PER_TOKEN = 4
BYTES_PER_PAGE = 2000
OCR_PAGE_WEIGHT = 1500

Q = TypeVar("Q", bound=AnswerKind)


@dataclass(frozen=True)
class Task:
    questions: tuple[AnswerKind, ...] = ()  # in the order of KINDS
    max_input_tokens: int = 0  # 0: all of the text
    ocr_language: str = ""  # "": no OCR
    agreement: float = 0.0  # 0: no `--fast`
    #: The task options in use that have no field of their own, here or in a question.
    extra_options: Values = field(default_factory=dict)
    #: Nobody asked for OCR or against it. A submit that finds Tesseract fills in the language, and no worker needs it.
    is_ocr_optional: bool = field(default=False, compare=False)
    second_opinion: str = ""  # the model that answers the doubtful rows again, if any
    #: The SHA-256 of that model, if it was on the machine that submitted. It finds opinions without a worker.
    second_digest: str = field(default="", compare=False)

    @classmethod
    def parse(cls, options: TaskOptions) -> Self:
        """Check the options and make their task. Their label and field files must have been read already."""
        asked = tuple(filter(None, (kind.parse(options) for kind in KINDS if issubclass(kind, Question))))
        questions = asked or (Summary.parse({"summarize": True}),)
        tokens = options.get("max_input_tokens")
        if tokens is not None and tokens < FEWEST_INPUT_TOKENS:
            raise UsageError.naming("{max_input_tokens} must be {} or more, not {}.", FEWEST_INPUT_TOKENS, tokens)
        language, is_ocr_optional = parse_ocr(options)
        extra = {name: options.get(name) for name in _EXTRA_OPTIONS if options.get(name, False) is not False}
        if options.get("second_opinion") == "":
            raise UsageError.naming("{second_opinion} is empty. Give a model, such as qwen3-30b-a3b.")
        agreement, second_opinion = _parse_agreement(options, questions), str(options.get("second_opinion") or "")
        return cls(questions, tokens or 0, language, agreement, extra, is_ocr_optional, second_opinion)

    @classmethod
    def of(cls, **stored: Any) -> Self:
        """Make a task from its own options and those of every kind of answer, side by side as a job stores them."""
        left: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()
        }
        asked = [
            kind(**{item.name: left.pop(item.name) for item in dataclass_fields(kind) if item.name in left})
            for kind in KINDS
        ]
        reading = {name: left.pop(name) for name in (*_READING_OPTIONS, *_FOUND_AT_SUBMIT) if name in left}
        reading["extra_options"] = {name: left.pop(name) for name in _EXTRA_OPTIONS if name in left}
        return cls(tuple(filter(None, asked)), **reading)

    @classmethod
    def of_job(cls, job: Any) -> Self:
        """Make the task of a row of the jobs table, or of a status."""
        return cls.of(sentences=job.sentences, labels=job.labels, **job.options or {})

    def columns(self) -> dict[str, Any]:
        """Return the task as columns of the jobs table, where two of the options have columns of their own."""
        options = {name: value for kind in KINDS for name, value in vars(self.question(kind)).items()}
        options |= {name: getattr(self, name) for name in _READING_OPTIONS} | dict(self.extra_options)
        if self.is_ocr_optional and self.ocr_language:
            options["is_ocr_optional"] = True
        if self.second_opinion:
            options["second_digest"] = self.second_digest
        else:
            del options["second_opinion"]
        return {"sentences": options.pop("sentences"), "labels": options.pop("labels"), "options": options}

    def question(self, kind: type[Q]) -> Q:
        """Return the task's question of this kind, or an empty one, which is false, if it is not asked."""
        return next((question for question in self.questions if isinstance(question, kind)), None) or kind()

    @cached_property
    def correctable(self) -> dict[str, Question]:
        """Return the answers that a person can correct, by name, each with its question."""
        asked = [question for question in self.questions if isinstance(question, Question)]
        return {name: question for question in asked for name in question.correctable()}

    @property
    def sheet_columns(self) -> list[SheetColumn]:
        return [column for question in self.questions for column in question.sheet_columns()]

    @property
    def writes(self) -> bool:
        return any(question.writes for question in self.questions)

    @property
    def embeds(self) -> bool:
        return any(question.embeds for question in self.questions)

    @property
    def rereads(self) -> bool:
        return any(question.rereads for question in self.questions)

    @property
    def reuse_keys(self) -> dict[str, list[Any]]:
        """Return, for each kind of answer that is asked, everything in the task that the answer depends on."""
        shared = [self.max_input_tokens, *self.extra_options.items()]
        own = {question.name: question.reuse_key() for question in self.questions}
        return {
            question.name: [*own[question.name], *(own[name] for name in question.depends_on), *shared]
            for question in self.questions
        }

    def is_covered_by(self, earlier: Self) -> bool:
        """Tell whether an earlier job asked the same, and no upgrade has outdated its answers since."""
        if self.second_opinion not in ("", earlier.second_opinion):
            return False
        return earlier.reuse_keys == self.reuse_keys and all(
            old >= new
            for asked, asking in zip(earlier.questions, self.questions, strict=True)
            for old, new in zip(asked.versions, asking.versions, strict=True)
        )

    def less(self, known: Values) -> Self:
        """Return the task without the questions that have a known answer."""
        return replace(
            self, questions=tuple(question for question in self.questions if f"{question.name}_key" not in known)
        )

    def weight(self, text_bytes: int) -> int:
        """Return roughly what a document costs, in bytes of input. Only estimates of time depend on it."""
        text_bytes = min(text_bytes, self.max_input_tokens * BYTES_PER_TOKEN or text_bytes)
        parts = max(1, -(-text_bytes // (PART_TOKENS * BYTES_PER_TOKEN)))
        return text_bytes + sum(question.weight(parts) for question in self.questions)


_READING_OPTIONS = [item.name for item in dataclass_fields(Task) if item.name in declarations(TaskOptions)]
_FOUND_AT_SUBMIT = ("is_ocr_optional", "second_digest")
_HELD_IN_FIELDS = {*_READING_OPTIONS, *(item.name for kind in KINDS for item in dataclass_fields(kind))}
_EXTRA_OPTIONS = [
    name for name, option in declarations(TaskOptions).items() if option.flag.stored and name not in _HELD_IN_FIELDS
]


def _parse_agreement(options: TaskOptions, questions: tuple[Question, ...]) -> float:
    """Return the agreement that `--fast` must reach, or 0 without it. Naming an agreement implies `--fast`."""
    agreement = options.get("agreement")
    if agreement is None and not options.get("fast"):
        return 0.0
    if not any(isinstance(question, Label) for question in questions):
        raise UsageError.naming("{fast} needs {labels|labels_file}.")
    for question in questions:
        if obstacle := question.needs_whole_text():
            raise UsageError.naming(obstacle + " needs the whole of each document, so it cannot go with {fast}.")
    return DEFAULT_AGREEMENT if agreement is None else parse_share(agreement, "{agreement}", LOWEST_AGREEMENT)


def parse_ocr(options: TaskOptions) -> tuple[str, bool]:
    """Return the OCR languages that were asked for, and whether the options leave it open if scans are read."""
    language = parse_ocr_language(options.get("ocr", False), options.get("ocr_language"))
    is_off = options.get("no_ocr", False) or options.get("ocr") is False
    if language and options.get("no_ocr"):
        raise UsageError.naming("{no_ocr} turns OCR off, so it cannot go with {ocr|ocr_language}.")
    return language, not (language or is_off)


def parse_ocr_language(ocr: bool, typed: str | None) -> str:
    """Return Tesseract's languages, or "" for no OCR. Naming a language implies OCR."""
    if typed is None:
        return DEFAULT_OCR_LANGUAGE if ocr else ""
    names = re.findall(r"\w[\w/-]*", typed)
    if not names or not re.fullmatch(r"[\w/+, -]{1,200}", typed, re.ASCII):
        raise UsageError.naming("{ocr_language} takes Tesseract's names, such as eng or kor+eng, not {!r}.", typed[:40])
    return "+".join(names)
