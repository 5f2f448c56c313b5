"""Claiming steps, and recording their outcomes. What a step means for its document is left to `workflow`.

Each change finds its row in the state that it may leave, and locks it. Rows are locked in the order job,
shift, step, attempt, text, document. These statements run for every document, so they are built once.
"""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, Row, Select, bindparam, func, select, update

from jobs.store import corrections
from jobs.store.database import Database, clock, insert_rows
from jobs.store.search.answers import with_searched
from jobs.store.second.steps import step_of
from jobs.store.states import MAX_CRASHES, OPEN, AttemptState, Directive, State, StepKind, gave_up
from jobs.store.step_types import Claim, Outcome, Shift
from jobs.store.tables import attempts, documents, shifts, steps
from jobs.store.workflow import BY_KIND
from jobs.task.question import Values

Ended = tuple[Claim, Outcome]


class ClaimLost(Exception):
    """The step was rescued or cancelled, so this result comes too late."""


MAY_CLAIM = (
    select(shifts.c.id)
    .where(shifts.c.id == bindparam("shift"), shifts.c.ended_at.is_(None), shifts.c.directive == Directive.WORK)
    .with_for_update(key_share=True)
)
_DIGEST = select(documents.c.text_digest).where(documents.c.id == steps.c.document_id).scalar_subquery()
_NEXT_STEPS: Select[Any] = (
    select(*steps.c["id", "document_id", "weight", "alone", "kind"], (steps.c.attempt + 1).label("attempt"))
    .add_columns(_DIGEST.label("text_digest"))
    .where(steps.c.job_id == bindparam("job"), steps.c.state == State.QUEUED, steps.c.alone == bindparam("solo"))
    .order_by(steps.c.rank, steps.c.document_id, steps.c.id)
    .limit(bindparam("most"))
    .with_for_update(skip_locked=True, key_share=True)
)
_THESE_STEPS = steps.c.id.in_(bindparam("steps"))
_START_STEPS = update(steps).where(_THESE_STEPS).values(state=State.RUNNING, attempt=steps.c.attempt + 1)
_CHANGE_STEPS = update(steps).where(_THESE_STEPS)
# A list for IN could not be used in a statement that is run with many rows.
_IS_OPEN = (documents.c.state == State.QUEUED) | (documents.c.state == State.RUNNING)
_THESE_DOCUMENTS = documents.c.id.in_(bindparam("documents"))
_START_DOCUMENTS = update(documents).where(_THESE_DOCUMENTS, _IS_OPEN).values(state=State.RUNNING)
_CHANGE_DOCUMENT = update(documents).where(documents.c.id == bindparam("document"), _IS_OPEN)
_END_ATTEMPT = update(attempts).where(attempts.c.id == bindparam("id_"), attempts.c.state == AttemptState.RUNNING)
_OVERLAID = corrections.overlaid(_THESE_DOCUMENTS)


def _has_copies() -> ColumnElement[bool]:
    """Match the steps whose text is that of another document in the same job too."""
    first, copy = documents.alias(), documents.alias()
    # They are counted, as for EXISTS the planner may scan the table in the hope of an early match.
    alike = select(func.count()).where(copy.c.text_digest == first.c.text_digest, copy.c.job_id == first.c.job_id)
    return select(alike.scalar_subquery()).where(first.c.id == steps.c.document_id).scalar_subquery() > 1


_STEPS = select(*steps.c["id", "document_id", "state", "attempt", "alone", "crashes", "kind"]).where(_THESE_STEPS)
_STEPS = _STEPS.add_columns(steps.c.is_second, _has_copies().label("has_copies"))
_LOCK_STEPS = _STEPS.with_for_update(key_share=True)
_LOCK_FREE_STEPS = _STEPS.with_for_update(key_share=True, skip_locked=True)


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
_OVERLAID_COPIES = corrections.overlaid(_is_copy())


def claim(
    database: Database, shift: Shift, model_digest: str, holding: bool, most_steps: int = 1, most_weight: float = 0
) -> list[Claim]:
    """Claim the job's next step, and as many after it as stay within both limits.

    A shift that is `holding` others gets none that must run alone.
    """
    with database.write(is_frequent=True) as connection:
        if not connection.scalar(MAY_CLAIM, {"shift": shift.id}):
            return []
        for alone in (False,) if holding else (True, False):
            wanted = {"job": shift.job_id, "solo": alone, "most": 1 if alone else most_steps}
            if queued := connection.execute(_NEXT_STEPS, wanted).all():
                return _start(connection, shift, model_digest, _within(queued, most_weight))
        return []


def _within(queued: Sequence[Row[Any]], most_weight: float) -> Sequence[Row[Any]]:
    """Return the first step, and those after it that may be claimed with it."""
    first, weight = queued[0], queued[0].weight
    for count, step in enumerate(queued[1:], 1):
        weight += step.weight
        if weight > most_weight or step.kind != first.kind or not BY_KIND[step.kind].is_whole:
            return queued[:count]
    return queued


def _start(connection: Connection, shift: Shift, model_digest: str, chosen: Sequence[Row[Any]]) -> list[Claim]:
    connection.execute(_START_STEPS, {"steps": [step.id for step in chosen]})
    connection.execute(_START_DOCUMENTS, {"documents": [step.document_id for step in chosen]})
    begun = {"shift_id": shift.id, "state": AttemptState.RUNNING, "started_at": clock(connection)}
    ids = insert_rows(connection, attempts, [begun | {"step_id": step.id, "number": step.attempt} for step in chosen])
    kind = step_of(chosen[0].kind, shift.is_second)
    asked = kind.to_ask(connection, shift, chosen, model_digest)
    inputs = kind.inputs(connection, chosen, [task for task, _ in asked])
    claims = []
    for attempt_id, step, (task, carried), given in zip(ids, chosen, asked, inputs, strict=True):
        held = (attempt_id, step.attempt, step.id, step.document_id, step.weight, step.alone, StepKind(step.kind))
        claims.append(Claim(*held, task, step.text_digest, given, carried))
    return claims


def finish(database: Database, shift: Shift, claim: Claim, outcome: Outcome) -> State:
    """Record the step's one result and its cost. Return the state that this leaves its document in."""
    with database.write(is_frequent=True) as connection:
        if states := _record(connection, shift, [(claim, outcome)], _LOCK_STEPS):
            return states[claim.attempt_id]
        raise ClaimLost


def finish_together(database: Database, shift: Shift, ended: Sequence[Ended]) -> dict[int, State]:
    """Record several results in one transaction, and return their documents' states by attempt id.

    Waiting for one row while holding others could deadlock, so `finish` is left the steps that are locked,
    and those that share their document with other steps.
    """
    together = [(claim, outcome) for claim, outcome in ended if BY_KIND[claim.kind].is_whole]
    if len(together) < 2:
        return {}
    with database.write(is_frequent=True) as connection:
        return _record(connection, shift, together, _LOCK_FREE_STEPS)


def _record(connection: Connection, shift: Shift, ended: Sequence[Ended], lock: Executable) -> dict[int, State]:
    held = _held(connection, lock, [(claim.step_id, claim.attempt) for claim, _ in ended])
    # Attempts are locked in the order of their ids, as when their energy is settled.
    in_order = sorted(ended, key=lambda pair: pair[0].attempt_id)
    ended = [(claim, outcome) for claim, outcome in in_order if (claim.step_id, claim.attempt) in held]
    if not ended:
        return {}
    now = clock(connection)
    after = {claim.step_id: BY_KIND[claim.kind].state_after(outcome) for claim, outcome in ended}
    for state in set(after.values()):
        connection.execute(_CHANGE_STEPS, {"steps": [id_ for id_ in after if after[id_] is state], "state": state})
    recorded = {"state": AttemptState.RECORDED, "ended_at": now}
    endings = [{"id_": claim.attempt_id, "error": outcome.error} | vars(outcome.cost) for claim, outcome in ended]
    connection.execute(_END_ATTEMPT, [recorded | ending for ending in endings])
    reused = dict.fromkeys(["reused", *(f"{question.name}_reused" for question in shift.task.questions)], True)
    states, changes = {}, []
    for claim, outcome in ended:
        step = held[claim.step_id, claim.attempt]
        change = step_of(claim.kind, shift.is_second).record(connection, shift.task, claim, outcome, step.document_id)
        values = {**change.answers, "document": step.document_id, "state": change.state, "error": change.error}
        changes.append((values, (reused if change.answers else {}) if shift.use_cache and step.has_copies else None))
        states[claim.attempt_id] = change.state
    _change_documents(connection, changes, now)
    return states


def _held(
    connection: Connection, lock: Executable, claimed: Sequence[tuple[int, int]]
) -> dict[tuple[int, int], Row[Any]]:
    """Lock these steps, and return those that are running, by their id and the number of their attempt."""
    locked = connection.execute(lock, {"steps": [step_id for step_id, _ in claimed]})
    return {(step.id, step.attempt): step for step in locked if step.state == State.RUNNING}


def change_document(connection: Connection, values: Values, for_copies: Values | None, now: datetime) -> None:
    """Update a document, and its copies if it has ended. `for_copies` is None if none shares its steps."""
    _change_documents(connection, [(values, for_copies)], now)


def _change_documents(connection: Connection, changes: Sequence[tuple[Values, Values | None]], now: datetime) -> None:
    rows = [with_searched(values) | {"finished_at": None if values["state"] in OPEN else now} for values, _ in changes]
    for _, alike in groupby(rows, frozenset):  # One statement sets the same columns in all its rows.
        connection.execute(_CHANGE_DOCUMENT, list(alike))
    without_copies = []
    for row, (_, for_copies) in zip(rows, changes, strict=True):
        if for_copies is None:
            without_copies += [row["document"]] if row["state"] == State.SUCCEEDED else []
        elif row["state"] not in OPEN:
            connection.execute(_CHANGE_COPIES, {**row, **for_copies})
            corrections.refresh(connection, _OVERLAID_COPIES, {"document": row["document"]})
    if without_copies:
        corrections.refresh(connection, _OVERLAID, {"documents": without_copies})


def release_all(connection: Connection, shift_id: int, crash: str | None, use_cache: bool, now: datetime) -> None:
    """Requeue whatever a shift holds: at no cost, unless it ended in a `crash`."""
    held = select(attempts).where(attempts.c.shift_id == shift_id, attempts.c.state == AttemptState.RUNNING)
    ending = {"state": AttemptState.CRASHED if crash else AttemptState.RETURNED, "error": crash, "ended_at": now}
    for attempt in connection.execute(held.order_by(attempts.c.step_id)).all():
        claimed = attempt.step_id, attempt.number
        step = _held(connection, _LOCK_STEPS, [claimed]).get(claimed)
        connection.execute(_END_ATTEMPT, ending | {"id_": attempt.id})
        if step is None:
            continue
        # Among several steps in flight nobody knows which one crashed, so only a crash alone counts.
        crashes = step.crashes + bool(crash and step.alone)
        error = gave_up(crashes, crash) if crashes >= MAX_CRASHES else None
        state = State.FAILED if error else State.QUEUED
        kind = step_of(step.kind, step.is_second)
        step_state = kind.state_after(Outcome(error=error)) if error else state
        alone = step.alone or bool(crash)
        connection.execute(_CHANGE_STEPS, {"steps": [step.id], "state": step_state, "alone": alone, "crashes": crashes})
        change = kind.released(connection, step.document_id, state, error)
        values = {"document": step.document_id, "state": change.state, "error": change.error}
        change_document(connection, values, {} if use_cache else None, now)
