"""Claiming a step, and recording its one outcome. What a step means for its document is left to `workflow`.

Each change finds its row in the state that it may leave, and locks it. Rows are locked in the order job,
shift, step, attempt, text, document. These statements run for every document, so they are built once.
"""

from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, bindparam, select, update

from jobs.store import corrections
from jobs.store.database import Database, clock, insert_row
from jobs.store.states import MAX_CRASHES, OPEN, AttemptState, Directive, State, StepKind, gave_up
from jobs.store.step_types import Claim, Outcome, Shift
from jobs.store.tables import attempts, documents, shifts, steps
from jobs.store.workflow import BY_KIND


class ClaimLost(Exception):
    """The step was rescued or cancelled, so this result comes too late."""


MAY_CLAIM = (
    select(shifts.c.id)
    .where(shifts.c.id == bindparam("shift"), shifts.c.ended_at.is_(None), shifts.c.directive == Directive.WORK)
    .with_for_update(key_share=True)
)
_NEXT_STEP: Select[Any] = (
    select(*steps.c["id", "document_id", "weight", "alone", "kind"], (steps.c.attempt + 1).label("attempt"))
    .where(steps.c.job_id == bindparam("job"), steps.c.state == State.QUEUED, steps.c.alone == bindparam("solo"))
    .order_by(steps.c.rank, steps.c.document_id, steps.c.id)
    .limit(1)
    .with_for_update(skip_locked=True, key_share=True)
)
_CHANGE_STEP = update(steps).where(steps.c.id == bindparam("step"))
_HELD = (steps.c.id == bindparam("step"), steps.c.state == State.RUNNING, steps.c.attempt == bindparam("number"))
_HELD_STEP = select(steps).where(*_HELD).with_for_update(key_share=True)
_DIGEST = select(documents.c.text_digest).where(documents.c.id == bindparam("document"))
_END_ATTEMPT = update(attempts).where(attempts.c.id == bindparam("id_"), attempts.c.state == AttemptState.RUNNING)
_CHANGE_DOCUMENT = update(documents).where(documents.c.id == bindparam("document"), documents.c.state.in_(OPEN))


def _is_copy() -> ColumnElement[bool]:
    """Match the documents with the same text in the same job. Such copies have no step, and share its outcome."""
    first = documents.alias()
    original = select(first.c.job_id, first.c.text_digest).where(first.c.id == bindparam("document"))
    digest, job_id = (
        original.with_only_columns(column).scalar_subquery() for column in first.c["text_digest", "job_id"]
    )
    return (documents.c.text_digest == digest) & (documents.c.job_id == job_id)


# The `+ ""` keeps the planner from scanning the job's queue by state.
_CHANGE_COPIES = update(documents).where(_is_copy(), (documents.c.state + "") == State.QUEUED.value)
_OVERLAID = corrections.overlaid(documents.c.id == bindparam("document"))
_OVERLAID_COPIES = corrections.overlaid(_is_copy())


def claim(database: Database, shift: Shift, model_digest: str, holding: bool) -> Claim | None:
    """Claim the job's next step. A shift that is `holding` others gets none that must run alone."""
    with database.write() as connection:
        if not connection.scalar(MAY_CLAIM, {"shift": shift.id}):
            return None
        for alone in (False,) if holding else (True, False):
            if step := connection.execute(_NEXT_STEP, {"job": shift.job_id, "solo": alone}).first():
                break
        else:
            return None
        connection.execute(_CHANGE_STEP, {"step": step.id, "state": State.RUNNING, "attempt": step.attempt})
        connection.execute(_CHANGE_DOCUMENT, {"document": step.document_id, "state": State.RUNNING})
        attempt = {"step_id": step.id, "shift_id": shift.id, "number": step.attempt, "state": AttemptState.RUNNING}
        attempt_id = insert_row(connection, attempts, **attempt, started_at=clock(connection))
        kind = BY_KIND[step.kind]
        digest = connection.execute(_DIGEST, {"document": step.document_id}).scalar_one()
        task, carried = kind.to_ask(connection, shift, step, model_digest, digest)
        held = (attempt_id, step.attempt, step.id, step.document_id, step.weight, step.alone, StepKind(step.kind))
        return Claim(*held, task, digest, kind.input(connection, step, digest, task), carried)


def finish(database: Database, shift: Shift, claim: Claim, outcome: Outcome) -> State:
    """Record the step's one result and its cost. Return the state that this leaves its document in."""
    kind = BY_KIND[claim.kind]
    with database.write() as connection:
        now = clock(connection)
        step = connection.execute(_HELD_STEP, {"step": claim.step_id, "number": claim.attempt}).first()
        if step is None:
            raise ClaimLost
        connection.execute(_CHANGE_STEP, {"step": step.id, "state": kind.state_after(outcome)})
        ending = {"id_": claim.attempt_id, "state": AttemptState.RECORDED, "error": outcome.error, "ended_at": now}
        connection.execute(_END_ATTEMPT, ending | vars(outcome.cost))
        change = kind.record(connection, shift.task, claim, outcome, step.document_id)
        values = {**change.answers, "document": step.document_id, "state": change.state, "error": change.error}
        reused = dict.fromkeys(["reused", *(f"{question.name}_reused" for question in shift.task.questions)], True)
        change_document(connection, values, (reused if change.answers else {}) if shift.use_cache else None, now)
        return change.state


def change_document(
    connection: Connection, values: dict[str, Any], for_copies: dict[str, Any] | None, now: datetime
) -> None:
    """Update a document, and its copies if it has ended. `for_copies` is None if they have steps of their own."""
    ended = values["state"] not in OPEN
    values = values | {"finished_at": now if ended else None}
    connection.execute(_CHANGE_DOCUMENT, values)
    if ended and for_copies is not None:
        connection.execute(_CHANGE_COPIES, values | for_copies)
    if values["state"] == State.SUCCEEDED:
        which = _OVERLAID if for_copies is None else _OVERLAID_COPIES
        corrections.refresh(connection, which, {"document": values["document"]})


def release_all(connection: Connection, shift_id: int, crash: str | None, use_cache: bool, now: datetime) -> None:
    """Requeue whatever a shift holds: at no cost, unless it ended in a `crash`."""
    held = select(attempts).where(attempts.c.shift_id == shift_id, attempts.c.state == AttemptState.RUNNING)
    ending = {"state": AttemptState.CRASHED if crash else AttemptState.RETURNED, "error": crash, "ended_at": now}
    for attempt in connection.execute(held.order_by(attempts.c.step_id)).all():
        step = connection.execute(_HELD_STEP, {"step": attempt.step_id, "number": attempt.number}).first()
        connection.execute(_END_ATTEMPT, ending | {"id_": attempt.id})
        if step is None:
            continue
        # Among several steps in flight nobody knows which one crashed, so only a crash alone counts.
        crashes = step.crashes + bool(crash and step.alone)
        error = gave_up(crashes, crash) if crashes >= MAX_CRASHES else None
        state = State.FAILED if error else State.QUEUED
        kind = BY_KIND[step.kind]
        step_state = kind.state_after(Outcome(error=error)) if error else state
        alone = step.alone or bool(crash)
        connection.execute(_CHANGE_STEP, {"step": step.id, "state": step_state, "alone": alone, "crashes": crashes})
        change = kind.released(connection, step.document_id, state, error)
        values = {"document": step.document_id, "state": change.state, "error": change.error}
        change_document(connection, values, {} if use_cache else None, now)
