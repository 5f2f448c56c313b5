"""What passes between the store and its callers."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from jobs.store.states import Directive, State
from jobs.task import Task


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
    characters: int = 0
    text: str | None = field(default=None, repr=False)  # None if it is stored already


@dataclass(frozen=True)
class Shift:
    id: int
    job_id: int
    model: str
    task: Task
    use_cache: bool


@dataclass(frozen=True)
class Claim:
    attempt_id: int
    attempt: int
    step_id: int
    document_id: int
    weight: int
    alone: bool  # it was in flight at a crash, so nothing may run beside it
    task: Task  # the job's, less what is answered already
    text: str = field(repr=False)
    carried: dict[str, Any] = field(repr=False)  # those answers, and the keys to store with the new ones


@dataclass(frozen=True)
class Cost:
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    prefill_seconds: float = 0.0
    decode_seconds: float = 0.0


@dataclass(frozen=True)
class Outcome:
    label: str | None = None
    confidence: float | None = None
    scores: dict[str, float] | None = None
    summary: str | None = None
    error: str | None = None
    cost: Cost = Cost()


@dataclass(frozen=True)
class Refusal:
    """Why a worker cannot use a job's model."""

    reason: str
    passing: bool = False  # worth another try in a few minutes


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


@dataclass(frozen=True)
class Reading:
    """A stretch of one host's power meter."""

    since: float
    until: float
    joules: float
    cpu_seconds: float  # used by every process on the host
    source: str


@dataclass(frozen=True)
class WaitingJob:
    id: int
    model: str
    priority: int
    has_open_steps: bool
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
