"""What a job does to each of its documents: its questions, and how much of the text is read for them."""

import re
from dataclasses import dataclass, field, replace
from dataclasses import fields as dataclass_fields
from typing import Annotated, Any, Self, TypeVar

from jobs.errors import UsageError
from jobs.task.fields import FieldOptions, Fields
from jobs.task.label import Label, LabelOptions
from jobs.task.question import Question, Values
from jobs.task.reply import Reply
from jobs.task.summary import Summary, SummaryOptions
from jobs.typed import Flag, parse_share

KINDS: tuple[type[Question], ...] = (Label, Summary, Fields, Reply)
#: A longer text is read in parts: attention slows with length, and small models lose the middle.
PART_TOKENS = 2048
FEWEST_INPUT_TOKENS = 16
DEFAULT_AGREEMENT, LOWEST_AGREEMENT = 0.95, 0.5
#: The chance, at most, that a job with `--fast` falls short of its agreement.
FAST_RISK = 0.05
# Only estimates of time use these.
BYTES_PER_TOKEN = 4
BYTES_PER_PAGE = 2000
OCR_PAGE_WEIGHT = 1500
_READING_OPTIONS = ("max_input_tokens", "ocr_language", "agreement")

Q = TypeVar("Q", bound=Question)
Ocr = Annotated[bool, Flag("Read scans and pictures with Tesseract.")]
OcrLanguage = Annotated[
    str | None, Flag("Tesseract's names for their languages, such as kor+eng. Default: eng.", "NAMES")
]
ModelName = Annotated[
    str | None, Flag("A catalogue name, a GGUF file, or OWNER/REPOSITORY:FILE.gguf. Default: granite-1b.", "MODEL")
]


@dataclass(frozen=True)
class Task:
    questions: tuple[Question, ...] = ()  # in the order of KINDS
    max_input_tokens: int = 0  # 0: all of the text
    ocr_language: str = ""  # "": no OCR
    agreement: float = 0.0  # 0: no `--fast`
    #: Options of a later release that are in use, which is to say not empty.
    unknown: Values = field(default_factory=dict)

    @classmethod
    def of(cls, **stored: Any) -> Self:
        """From the fields of every kind of answer and its own, side by side as a job stores them."""
        left: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()
        }
        asked = [
            kind(**{one.name: left.pop(one.name) for one in dataclass_fields(kind) if one.name in left})
            for kind in KINDS
        ]
        own = {name: left.pop(name) for name in _READING_OPTIONS if name in left}
        return cls(tuple(filter(None, asked)), **own, unknown={name: value for name, value in left.items() if value})

    @classmethod
    def of_job(cls, job: Any) -> Self:
        """From a row of the jobs table, or a status."""
        return cls.of(sentences=job.sentences, labels=job.labels, **job.options or {})

    def columns(self) -> dict[str, Any]:
        """For a row of the jobs table, in which two of the options have columns of their own."""
        options = {name: value for kind in KINDS for name, value in vars(self.question(kind)).items()}
        options |= {name: getattr(self, name) for name in _READING_OPTIONS} | dict(self.unknown)
        return {"sentences": options.pop("sentences"), "labels": options.pop("labels"), "options": options}

    def question(self, kind: type[Q]) -> Q:
        """An empty one, which is false, if it is not asked."""
        return next((one for one in self.questions if isinstance(one, kind)), None) or kind()

    @property
    def is_batch(self) -> bool:
        """Its documents are requests, not the files of a folder."""
        return bool(self.question(Reply))

    @property
    def writes(self) -> bool:
        return any(question.writes for question in self.questions)

    @property
    def rereads(self) -> bool:
        return any(question.rereads for question in self.questions)

    @property
    def reuse_keys(self) -> dict[str, list[Any]]:
        """For each kind of answer that is asked, everything in the task that the answer depends on."""
        return {one.name: [*one.reuse_key(), self.max_input_tokens, *self.unknown.items()] for one in self.questions}

    def is_covered_by(self, earlier: Self) -> bool:
        """For `--new-only`: whether the same options made both, and no upgrade has outdated its sums."""
        if earlier.question(Fields).sums_version < self.question(Fields).sums_version:
            return False
        released = replace(self, questions=tuple(one.as_first_released() for one in self.questions))
        return earlier.reuse_keys in (self.reuse_keys, released.reuse_keys)

    def less(self, known: Values) -> Self:
        """Without the questions that have an answer."""
        return replace(self, questions=tuple(one for one in self.questions if f"{one.name}_key" not in known))

    def skim(self, tokens: int) -> Self:
        """For `--fast`: only the choice of label, from only the start of the text."""
        return replace(self, questions=(replace(self.question(Label), min_confidence=0.0),), max_input_tokens=tokens)

    def weight(self, text_bytes: int) -> int:
        """Roughly what a document costs, in bytes of input. Only estimates of time depend on it."""
        text_bytes = min(text_bytes, self.max_input_tokens * BYTES_PER_TOKEN or text_bytes)
        parts = max(1, -(-text_bytes // (PART_TOKENS * BYTES_PER_TOKEN)))
        return text_bytes + sum(question.weight(parts) for question in self.questions)


@dataclass(frozen=True)
class TaskOptions(FieldOptions, LabelOptions, SummaryOptions):
    """A task as a person gives it. Each field is an option of the commands that make a job."""

    fast: Annotated[bool, Flag("For labels alone: read only as much as the answer needs.")] = False
    agreement: Annotated[
        str | None, Flag("With --fast, the share of labels that must match a full read. Default: 0.95.", "P")
    ] = None
    max_input_tokens: Annotated[
        int | None, Flag("Read only the first N tokens of each document. Default: all.", "N")
    ] = None
    ocr: Ocr = False
    ocr_language: OcrLanguage = None
    model: ModelName = None

    def task(self, *given: Question) -> Task:
        """A question that is `given` stands in for the options of its kind."""
        questions = tuple(filter(None, (Task(given).question(kind) or kind.parse(self) for kind in KINDS)))
        if self.max_input_tokens is not None and self.max_input_tokens < FEWEST_INPUT_TOKENS:
            raise UsageError(f"--max-input-tokens must be {FEWEST_INPUT_TOKENS} or more, not {self.max_input_tokens}.")
        language = parse_ocr_language(self.ocr, self.ocr_language)
        task = Task(questions or (Summary.parse(SummaryOptions(summarize=True)),), self.max_input_tokens or 0, language)
        # Naming an agreement asks for `--fast` too.
        return replace(task, agreement=self._agreement(task)) if self.fast or self.agreement is not None else task

    def _agreement(self, task: Task) -> float:
        if not task.question(Label):
            raise UsageError("--fast needs --labels or --labels-file.")
        for question in task.questions:
            if needing := question.needs_whole_text():
                raise UsageError(f"{needing} needs the whole of each document, so it cannot go with --fast.")
        if self.agreement is None:
            return DEFAULT_AGREEMENT
        return parse_share(self.agreement, "--agreement", LOWEST_AGREEMENT)


def parse_ocr_language(ocr: bool, typed: str | None) -> str:
    """Naming a language asks for OCR too. "" is none."""
    if typed is None:
        return "eng" if ocr else ""
    if not re.fullmatch(r"[\w/+, -]{1,200}", typed, re.ASCII) or not (names := re.findall(r"\w[\w/-]*", typed)):
        raise UsageError(f"--ocr-language takes Tesseract's names, such as eng or kor+eng, not {typed[:40]!r}.")
    return "+".join(names)
