"""The values of the `state`, `kind` and `directive` columns. docs/architecture.md has the diagram."""

from enum import StrEnum
from typing import NamedTuple


class KindRules(NamedTuple):
    """What a kind of job allows."""

    is_listed: bool  # commands and pages show it
    has_files: bool  # its rows are files, which have a `change`, and can be corrected and organized
    is_night: bool  # it read its whole folder, so nights are compared with it, and `organize --sync` can follow it


class JobKind(StrEnum):
    FOLDER = "folder"
    SAMPLE = "sample"  # some files of a folder, for `try` or `eval`
    BATCH = "batch"  # requests in OpenAI's form
    CHAT = "chat"  # no documents: it only keeps a model loaded for chat

    @property
    def rules(self) -> KindRules:
        return _RULES[self]


_RULES = {
    JobKind.FOLDER: KindRules(is_listed=True, has_files=True, is_night=True),
    JobKind.SAMPLE: KindRules(is_listed=True, has_files=True, is_night=False),
    JobKind.BATCH: KindRules(is_listed=True, has_files=False, is_night=False),
    JobKind.CHAT: KindRules(is_listed=False, has_files=False, is_night=False),
}


class JobState(StrEnum):
    SUBMITTING = "submitting"  # hidden from every command and worker
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    FINISHED = "finished"
    CANCELLED = "cancelled"
    DELETING = "deleting"  # hidden too
    RETIRED = "retired"  # deleted for its age, but for the rows that later nights rely on
    CHAT = "chat"  # the only state of a chat job, which is never queued and never ends


class State(StrEnum):
    """The state of a document or a step."""

    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"


class StepKind(StrEnum):
    """The kinds of step in `workflow.py`. A new one needs a migration, which stops workers that do not know it."""

    READ = "read"  # a document's text, whole
    PART = "part"
    COMBINE = "combine"  # the parts' answers
    OCR = "ocr"  # one page
    SKIM = "skim"  # the vector of a text's start, for a guess at its label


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
HIDDEN_JOB = (*HALF_JOB, JobState.RETIRED)
OPEN = (State.QUEUED, State.RUNNING)
#: The state of a `read` step that waits to hear whether `--fast` needs it. Its document is `queued`.
HELD = "held"
UNDONE = (*OPEN, HELD)
#: The `error` of a row that `forget` has emptied.
FORGOTTEN = "Forgotten."


def gave_up(crashes: int, crash: str | None) -> str:
    return f"Gave up after {crashes} attempts alone: {crash}."


class NotSelected(StrEnum):
    """The `error` of a row that the job's options passed over."""

    EXCLUDED = "It matches --exclude."
    NOT_INCLUDED = "It does not match --include."
    TOO_OLD = "It is older than --modified-since."
