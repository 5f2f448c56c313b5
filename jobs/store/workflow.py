"""What each kind of step is given, and what follows from its outcome. It all runs in the transactions of `leases`.

A `read` or `combine` step either answers or splits into a step for each part or page. When the last of those ends,
one step follows them, and it may split in its turn.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select, update

from jobs.store import parts, scans
from jobs.store.database import insert_rows
from jobs.store.reuse import ANSWER_COLUMNS, answer_keys, known_answers
from jobs.store.states import State, StepKind
from jobs.store.step_types import Claim, Outcome, Shift, StepInput
from jobs.store.tables import steps, texts
from jobs.task import OCR_PAGE_WEIGHT, Task
from jobs.task.question import Values

_TEXTS = select(*texts.c["digest", "content"]).where(texts.c.digest.in_(bindparam("digests")))


@dataclass(frozen=True)
class Effect:
    """What a step's outcome changes in its document."""

    state: State
    error: str | None = None
    answers: Values = field(default_factory=dict)


class Step(ABC):
    #: It is given its document's whole text, and no other step of that document runs beside it.
    is_whole = False

    def to_ask(
        self, connection: Connection, shift: Shift, claimed: Sequence[Row[Any]], model_digest: str
    ) -> list[tuple[Task, Values]]:
        """Return each claim's `task` and `carried`. Another job may have answered since this one was submitted."""
        digests = [step.text_digest for step in claimed]
        known = known_answers(connection, shift.task, model_digest, digests) if shift.use_cache else {}
        answered = [(digest, known.get(digest, {})) for digest in digests]
        return [
            (shift.task.less(answers), answer_keys(shift.task, model_digest, digest) | answers)
            for digest, answers in answered
        ]

    def inputs(self, connection: Connection, claimed: Sequence[Row[Any]], tasks: Sequence[Task]) -> list[StepInput]:
        """Return each step's `input`. Whole texts are fetched in one statement."""
        digests = {"digests": [step.text_digest for step in claimed]}
        stored: dict[str, str] = dict(connection.execute(_TEXTS, digests).all()) if self.is_whole else {}
        return [
            StepInput(text)
            if (text := stored.get(step.text_digest))
            else self.input(connection, step, step.text_digest, task)
            for step, task in zip(claimed, tasks, strict=True)
        ]

    @abstractmethod
    def input(self, connection: Connection, step: Row[Any], digest: str, task: Task) -> StepInput: ...

    def state_after(self, outcome: Outcome) -> State:
        """Return the state in which the outcome leaves the step."""
        return State.SKIPPED if outcome.skipped else State.FAILED if outcome.error else State.SUCCEEDED

    @abstractmethod
    def record(self, connection: Connection, task: Task, claim: Claim, outcome: Outcome, document_id: int) -> Effect:
        """Store the outcome. `document_id` is the claim's, unless `forget` has handed the step on to a copy."""

    def released(self, connection: Connection, document_id: int, state: State, error: str | None) -> Effect:
        """Return the update for a step that was taken back with no outcome, and is now queued or given up."""
        return Effect(state, error)


class _Read(Step):
    is_whole = True

    def input(self, connection: Connection, step: Row[Any], digest: str, task: Task) -> StepInput:
        return scans.whole_text(connection, digest)

    def record(self, connection: Connection, task: Task, claim: Claim, outcome: Outcome, document_id: int) -> Effect:
        if outcome.error:
            return Effect(self.state_after(outcome), outcome.error)
        if not (claim.task.questions and (outcome.parts or claim.input.unread_pages)):
            answers = {name: outcome.answers.get(name) for name in ANSWER_COLUMNS}
            return Effect(State.SUCCEEDED, None, {**answers, **claim.carried, "reused": not claim.task.questions})
        # The new steps take over its weight.
        connection.execute(update(steps).where(steps.c.id == claim.step_id).values(weight=0))
        if outcome.parts:
            kind, weight = StepKind.PART, claim.weight // len(outcome.parts)
            rows = [{"number": n, "content": text, "share": share} for n, (text, share) in enumerate(outcome.parts, 1)]
        else:
            kind, weight, rows = StepKind.OCR, OCR_PAGE_WEIGHT, [{"number": n} for n in claim.input.unread_pages]
        ids = _queue(connection, claim, document_id, kind, [weight] * len(rows))
        parts.add(connection, document_id, claim.input.level, dict(zip(ids, rows, strict=True)))
        return Effect(State.QUEUED)


class _Combine(_Read):
    is_whole = False

    def input(self, connection: Connection, step: Row[Any], digest: str, task: Task) -> StepInput:
        done = parts.answers(connection, step.document_id)
        if not all(question.can_combine(done) for question in task.questions):
            return scans.whole_text(connection, digest)
        text = "".join(question.text_to_combine(done) for question in task.questions)
        return StepInput(text, max(part["level"] for part in done) + 1, parts=[p for p in done if p["level"] == 0])

    def record(self, connection: Connection, task: Task, claim: Claim, outcome: Outcome, document_id: int) -> Effect:
        change = super().record(connection, task, claim, outcome, document_id)
        if change.answers:
            parts.discard(connection, [document_id])
        return change


class _Piece(Step):
    """One of a document's steps that run side by side."""

    noun: str

    @abstractmethod
    def save(self, connection: Connection, claim: Claim, outcome: Outcome) -> None: ...

    @abstractmethod
    def following(self, connection: Connection, task: Task, claim: Claim) -> tuple[StepKind, int]:
        """Return the kind and weight of the step that follows the last piece."""

    def record(self, connection: Connection, task: Task, claim: Claim, outcome: Outcome, document_id: int) -> Effect:
        if not outcome.error:
            self.save(connection, claim, outcome)
        state, error = parts.overall_state(connection, document_id, self.noun)
        if state is not State.SUCCEEDED:
            return Effect(state, error)
        kind, weight = self.following(connection, task, claim)
        _queue(connection, claim, document_id, kind, [weight])
        return Effect(State.QUEUED)

    def released(self, connection: Connection, document_id: int, state: State, error: str | None) -> Effect:
        parts.cut_losses(connection, document_id)
        return Effect(*parts.overall_state(connection, document_id, self.noun))


class _Part(_Piece):
    noun = "Part"

    def input(self, connection: Connection, step: Row[Any], digest: str, task: Task) -> StepInput:
        part = parts.find(connection, step.id)
        return StepInput(part.content, part.level, part.number, parts.offset(connection, step.document_id, part))

    def save(self, connection: Connection, claim: Claim, outcome: Outcome) -> None:
        parts.save_answer(connection, claim.step_id, outcome.answers)

    def following(self, connection: Connection, task: Task, claim: Claim) -> tuple[StepKind, int]:
        return StepKind.COMBINE, sum(question.combining_weight(claim.weight) for question in task.questions)


class _Page(_Piece):
    noun = "Page"

    def input(self, connection: Connection, step: Row[Any], digest: str, task: Task) -> StepInput:
        number = parts.find(connection, step.id).number
        return StepInput(number=number, picture=scans.picture(connection, digest, number))

    def save(self, connection: Connection, claim: Claim, outcome: Outcome) -> None:
        if outcome.page_text is not None:
            scans.save_page(connection, claim.text_digest, claim.input.number, outcome.page_text)

    def following(self, connection: Connection, task: Task, claim: Claim) -> tuple[StepKind, int]:
        return StepKind.READ, task.weight(scans.text_length(connection, claim.text_digest))


class _Skim(Step):
    """Gives a document its vector. Only a full read can fail it, so whatever becomes of a skim leaves it queued."""

    is_whole = True

    def to_ask(
        self, connection: Connection, shift: Shift, claimed: Sequence[Row[Any]], model_digest: str
    ) -> list[tuple[Task, Values]]:
        return [(shift.task, {}) for _ in claimed]

    def input(self, connection: Connection, step: Row[Any], digest: str, task: Task) -> StepInput:
        return StepInput(scans.stored_text(connection, digest))

    def state_after(self, outcome: Outcome) -> State:
        return State.SUCCEEDED if outcome.answers else State.SKIPPED

    def record(self, connection: Connection, task: Task, claim: Claim, outcome: Outcome, document_id: int) -> Effect:
        return Effect(State.QUEUED, None, outcome.answers)

    def released(self, connection: Connection, document_id: int, state: State, error: str | None) -> Effect:
        return Effect(State.QUEUED)


BY_KIND: dict[str, Step] = {
    StepKind.READ: _Read(),
    StepKind.PART: _Part(),
    StepKind.COMBINE: _Combine(),
    StepKind.OCR: _Page(),
    StepKind.SKIM: _Skim(),
}


def _queue(connection: Connection, after: Claim, document_id: int, kind: StepKind, weights: list[int]) -> Sequence[int]:
    inherited = select(*steps.c["job_id", "rank", "is_second"]).where(steps.c.id == after.step_id)
    step = connection.execute(inherited).one()._asdict()
    step |= {"document_id": document_id, "kind": kind, "state": State.QUEUED, "alone": False}
    return insert_rows(connection, steps, [step | {"weight": weight} for weight in weights])
