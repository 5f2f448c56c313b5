"""What passes between the store and its callers."""

import operator
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from jobs.store.states import Directive, Kind, State
from jobs.task import OCR_PAGE_WEIGHT, Task


class Order(StrEnum):
    PATH = "path"
    NEWEST = "newest"
    SHORTEST = "shortest"


@dataclass(frozen=True)
class NewJob:
    task: Task
    priority: int = 0
    not_before: datetime | None = None
    order: Order = Order.PATH
    use_cache: bool = True
    source: str = ""
    model: str = ""
    model_digest: str | None = None  # None where the model is not on the machine that submits
    notify: tuple[str, ...] = field(default=(), repr=False)  # Apprise URLs


@dataclass(frozen=True)
class NewDocument:
    """A file as intake found it: with a text, or with the reason it has none."""

    path: str
    file: str  # absolute
    state: State
    signature: str = ""
    modified_seconds: int = 0
    error: str | None = None
    text_digest: str | None = None
    text_bytes: int = 0  # in UTF-8; a guess for a scan
    text: str | None = field(default=None, repr=False)  # None if it is stored already
    pages: tuple[str | bytes, ...] = field(default=(), repr=False)  # of a scan: each page's text, or its picture
    member: str = ""
    file_rows: int = 1
    note: str | None = None

    def weight(self, task: Task, share: float = 1.0) -> int:
        scanned = sum(isinstance(page, bytes) for page in self.pages)
        return task.weight(round(share * self.text_bytes)) + OCR_PAGE_WEIGHT * scanned


@dataclass(frozen=True)
class LeftOut:
    """A file that an earlier job has."""

    touched: NewDocument | None = None  # as it is now, if only its size or time tells it from that job's


@dataclass(frozen=True)
class Shift:
    id: int
    job_id: int
    model: str
    task: Task
    use_cache: bool


@dataclass(frozen=True)
class PartAnswer:
    share: float  # of the document's characters
    read_tokens: int | None = None
    summary: str | None = None
    scores: dict[str, float] | None = None
    fits: dict[str, float] | None = None
    language: str | None = None
    script: str | None = None


@dataclass(frozen=True, repr=False)
class Material:
    """What a step works on."""

    text: str = ""
    level: int = 0  # 0 is the document's own text, 1 the summaries of its parts, and so on
    number: int = 0  # of the part or page, from 1
    parts: tuple[PartAnswer, ...] = ()  # those of level 0, for a step that combines
    unread_pages: tuple[int, ...] = ()
    picture: bytes | None = None  # None if another job has read the page


@dataclass(frozen=True)
class Claim:
    attempt_id: int
    attempt: int
    step_id: int
    document_id: int
    weight: int
    alone: bool  # it was in flight at a crash, so nothing may run beside it
    kind: Kind
    task: Task  # the job's, less what is answered already
    text_digest: str
    material: Material
    carried: dict[str, Any] = field(repr=False)  # those answers, and the keys to store with the new ones


@dataclass(frozen=True)
class Cost:
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    prefill_seconds: float = 0.0
    decode_seconds: float = 0.0
    ocr_seconds: float = 0.0
    # From when the engine was given the text. A label counts as one token.
    first_token_seconds: float | None = None
    last_token_seconds: float | None = None


@dataclass(frozen=True)
class Outcome:
    label: str | None = None
    confidence: float | None = None
    scores: dict[str, float] | None = None
    summary: str | None = None
    error: str | None = None
    cost: Cost = Cost()
    labels: list[str] | None = None
    label_doubt: str | None = None
    part_summaries: list[str] | None = None
    summary_doubt: str | None = None
    read_tokens: int | None = None
    read_share: float | None = None
    skipped: bool = False  # the error is only that there was nothing to read
    #: The text is too long for one step: its parts, each with its share of the characters.
    parts: tuple[tuple[str, float], ...] = ()
    page_text: str | None = None
    # Kept of a part only, for the step that combines.
    fits: dict[str, float] | None = None
    language: str | None = None
    script: str | None = None


@dataclass(frozen=True)
class Refusal:
    """Why a worker cannot take a job: mostly, that it cannot use the model."""

    reason: str
    passing: bool = False  # worth another try in a few minutes


@dataclass(frozen=True)
class Work:
    """What an engine has computed."""

    prompt_tokens: int = 0
    decoded_tokens: int = 0
    prefill_seconds: float = 0.0
    decode_seconds: float = 0.0

    def __add__(self, other: "Work") -> "Work":
        return Work(*map(operator.add, vars(self).values(), vars(other).values()))

    def __sub__(self, other: "Work") -> "Work":
        return Work(*map(operator.sub, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Stretch:
    """A row of a shift's timeline."""

    since: float
    until: float
    work: Work
    temperature_celsius: float | None = None
    clock_mhz: float | None = None


@dataclass(frozen=True)
class Report:
    """What a child has done since its last heartbeat."""

    since: float
    until: float
    cpu_seconds: dict[int | None, float]  # by attempt id; None is overhead
    work_done: float = 0.0  # in step weights since the shift began, with parts of those in flight
    work_in_flight: float = 0.0
    work_seconds: float = 0.0
    peak_memory_bytes: int = 0
    stretch: Stretch | None = None


@dataclass(frozen=True)
class Reading:
    """A stretch of one host's power meter."""

    since: float
    until: float
    joules: float
    cpu_seconds: float  # used by every process on the host
    source: str
    scope: str = "cpu"
    idle_watts: float | None = None  # None leaves it to what the meter has read when the host was idle
    is_idle: bool = False

    @property
    def watts(self) -> float:
        return self.joules / (self.until - self.since)


@dataclass(frozen=True)
class WaitingJob:
    id: int
    model: str
    priority: int
    has_work: bool
    ready_steps: int  # those that may be claimed now, counted only as far as there could be children to take them
    live_shifts: int
    last_shift_at: datetime | None


@dataclass(frozen=True)
class LiveShift:
    id: int
    job_id: int
    worker_id: int
    pid: int
    directive: Directive
    age_seconds: float
    silent_seconds: float
