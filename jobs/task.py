"""What a job does to each of its documents."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

DEFAULT_SENTENCES = 2
#: A longer text is read in parts: attention slows with length, and small models lose the middle.
PART_TOKENS = 2048
PART_SENTENCES = 3
DEFAULT_AGREEMENT = 0.95
#: The chance, at most, that a job with `--fast` falls short of its agreement.
FAST_RISK = 0.05
# Only estimates of time use these.
BYTES_PER_TOKEN = 4
BYTES_PER_PAGE = 2000
OCR_PAGE_WEIGHT = 1500
_SENTENCE_WEIGHT = 450


@dataclass(frozen=True)
class Task:
    sentences: int = 0  # 0: no summary
    labels: tuple[str, ...] = ()
    descriptions: tuple[str, ...] = ()  # of the labels, in their order; empty if none has one
    multi_label: bool = False
    min_confidence: float = 0.0
    instructions: str = ""
    language: str = ""  # of the summaries; "" is each document's own
    max_input_tokens: int = 0  # 0: all of the text
    ocr_language: str = ""  # "": no OCR
    agreement: float = 0.0  # 0: no `--fast`

    @classmethod
    def of_job(cls, job: Any) -> Self:
        """From a row of the jobs table."""
        options = job.options or {}
        return cls(
            job.sentences, tuple(job.labels), **options | {"descriptions": tuple(options.get("descriptions", ()))}
        )

    def columns(self) -> dict[str, Any]:
        """For a row of the jobs table."""
        options = asdict(self)
        return {"sentences": options.pop("sentences"), "labels": options.pop("labels"), "options": options}

    @property
    def described_labels(self) -> dict[str, str]:
        return dict(zip(self.labels, self.descriptions or [""] * len(self.labels), strict=True))

    @property
    def questions(self) -> dict[str, list[Any]]:
        """For each kind of answer that is wanted, everything in the task that the answer depends on."""
        asked: dict[str, list[Any]] = {}
        if self.sentences:
            asked["summary"] = [self.sentences, self.instructions, self.language, self.max_input_tokens]
        if self.labels:
            labels = sorted(self.described_labels.items())
            asked["label"] = [labels, self.multi_label, self.checks_labels, self.max_input_tokens]
        return asked

    @property
    def checks_labels(self) -> bool:
        """Whether the model is also asked of each label, on its own, if it fits."""
        return self.multi_label or self.min_confidence > 0

    def without(self, summary: bool, label: bool) -> Self:
        task = replace(self, sentences=0) if summary else self
        return replace(task, labels=(), descriptions=()) if label else task

    def skim(self, tokens: int) -> Self:
        """Only the choice of label, from only the start of the text."""
        return replace(self, max_input_tokens=tokens, min_confidence=0.0)

    def weight(self, text_bytes: int) -> int:
        """Roughly what a document costs, in bytes of input. Only estimates of time depend on it."""
        text_bytes = min(text_bytes, self.max_input_tokens * BYTES_PER_TOKEN or text_bytes)
        parts = -(-text_bytes // (PART_TOKENS * BYTES_PER_TOKEN))
        listed = len("".join(self.labels + self.descriptions).encode()) + 12 * len(self.labels)
        labelling = 100 + listed + (listed + 100 * len(self.labels)) * self.checks_labels if self.labels else 0
        sentences = self.sentences + (parts * PART_SENTENCES if self.sentences and parts > 1 else 0)
        return text_bytes + max(1, parts) * labelling + _SENTENCE_WEIGHT * sentences
