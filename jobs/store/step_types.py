"""What passes between the store and a child that works on steps."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field

from jobs.store.states import StepKind
from jobs.task import Task
from jobs.task.question import Values


@dataclass(frozen=True)
class Shift:
    id: int
    job_id: int
    model: str
    task: Task
    use_cache: bool
    is_chat: bool = False  # its job is the hidden one of a model, and has no steps
    is_second: bool = False  # its job is in its second pass, and `model` is the second


@dataclass(frozen=True, repr=False)
class StepInput:
    text: str | None = None  # None leaves the model nothing to do
    level: int = 0  # 0 is the document's own text, 1 the summaries of its parts, and so on
    number: int = 0  # of the part or page, from 1
    offset: int = 0  # of a part of the document's own text, in the whole
    parts: Sequence[Values] = ()  # the answers of level 0, for a step that combines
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
    kind: StepKind
    task: Task  # the job's, less what is answered already
    text_digest: str
    input: StepInput
    carried: Values = field(repr=False)  # those answers, and the keys to store with the new ones


@dataclass(frozen=True)
class Cost:
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    prefill_seconds: float = 0.0
    decode_seconds: float = 0.0
    ocr_seconds: float = 0.0
    embedding_seconds: float = 0.0
    # From when the engine was given the text. A label counts as one token.
    first_token_seconds: float | None = None
    last_token_seconds: float | None = None


@dataclass(frozen=True)
class Outcome:
    answers: Values = field(default_factory=dict)
    cost: Cost = Cost()
    error: str | None = None
    skipped: bool = False  # the error is only that there was nothing to read
    #: The text is too long for one step: its parts, each with its share of the characters.
    parts: tuple[tuple[str, float], ...] = ()
    page_text: str | None = None


@dataclass(frozen=True)
class EngineWork:
    """What an engine has computed."""

    prompt_tokens: int = 0
    decoded_tokens: int = 0
    prefill_seconds: float = 0.0
    decode_seconds: float = 0.0

    def __add__(self, other: "EngineWork") -> "EngineWork":
        return EngineWork(*map(operator.add, vars(self).values(), vars(other).values()))

    def __sub__(self, other: "EngineWork") -> "EngineWork":
        return EngineWork(*map(operator.sub, vars(self).values(), vars(other).values()))
