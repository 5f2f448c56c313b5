"""The values of the `state`, `kind` and `directive` columns. docs/architecture.md has the diagram."""

from enum import StrEnum


class JobState(StrEnum):
    SUBMITTING = "submitting"  # hidden from every command and worker
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    FINISHED = "finished"
    CANCELLED = "cancelled"
    DELETING = "deleting"  # hidden too
    RETIRED = "retired"  # deleted for its age, but for the rows that later nights rely on
    CHAT = "chat"  # hidden: it stands for the chats with a model


class State(StrEnum):
    """The state of a document or a step."""

    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"


class StepKind(StrEnum):
    """`workflow.py` has what each does. A new kind needs a migration, which stops the workers that do not know it."""

    READ = "read"  # a document's text, whole
    PART = "part"
    COMBINE = "combine"  # the parts' answers
    OCR = "ocr"  # one page
    SKIM = "skim"  # the start of a text, for a guess at its label


class AttemptState(StrEnum):
    RUNNING = "running"
    RECORDED = "recorded"  # its outcome, good or bad, is the step's
    RETURNED = "returned"  # handed back, at no cost to the step
    CRASHED = "crashed"
    RETRIED = "retried"  # it had recorded a failure


class WorkerState(StrEnum):
    RUNNING = "running"
    CLOSED = "closed"  # outside its window
    STOPPING = "stopping"
    STOPPED = "stopped"


class Directive(StrEnum):
    """The order that a shift gets in reply to its heartbeat."""

    WORK = "work"
    DRAIN = "drain"  # finish the steps in flight and claim no more
    STOP = "stop"  # hand them back now


#: A step that crashes its child this often, with nothing beside it, is given up.
MAX_CRASHES = 3
ACTIVE_JOB = (JobState.QUEUED, JobState.RUNNING)
ENDED_JOB = (JobState.FINISHED, JobState.CANCELLED)
HALF_JOB = (JobState.SUBMITTING, JobState.DELETING)
HIDDEN_JOB = (*HALF_JOB, JobState.RETIRED, JobState.CHAT)
OPEN = (State.QUEUED, State.RUNNING)
#: The state of a `read` step that waits to hear whether `--fast` needs it. Its document is `queued`.
HELD = "held"
UNDONE = (*OPEN, HELD)
#: The `error` of a row that `forget` has emptied.
FORGOTTEN = "Forgotten."


def gave_up(crashes: int, crash: str | None) -> str:
    return f"Gave up after {crashes} attempts alone: {crash}."
