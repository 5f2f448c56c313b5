"""Moving a job with `--fast` from round to round.

Its `read` steps start out held. Whenever none of its steps is open, one shift claims the planning, works out
a move with no transaction open, and writes it in short ones, each guarded on that claim.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, delete, insert, select, update

from jobs.store.database import Database, batched, clock
from jobs.store.fast import Entry, Guess, Move, RoundProgress, shortcuts
from jobs.store.leases import MAY_CLAIM, ClaimLost, change_document
from jobs.store.queries import NEEDS_PLAN
from jobs.store.states import HELD, AttemptState, State, StepKind
from jobs.store.step_types import Shift
from jobs.store.tables import attempts, documents, fast_jobs, guesses, jobs, steps
from jobs.task.label import Label

_BATCH = 500
# The embedding model reads about this much of a text, and so many times faster than the language model.
_SKIMMED_BYTES, _SKIM_SPEED = 1024, 12
T = TypeVar("T")


def claim(database: Database, shift: Shift) -> tuple[RoundProgress, int] | None:
    """Claim the next plan if one is due. Return the job's progress, and how often this plan has crashed."""
    with database.write() as connection:
        _lock_job(connection, shift.job_id)
        may_claim = connection.scalar(MAY_CLAIM, {"shift": shift.id})
        hand_back(connection, shift.job_id, shift.id)  # an outage may have cut its last move short, with steps queued
        if not (may_claim and connection.scalar(select(jobs.c.id).where(jobs.c.id == shift.job_id, NEEDS_PLAN))):
            return None
        of_job = fast_jobs.c.job_id == shift.job_id
        connection.execute(update(fast_jobs).where(of_job).values(planner_shift_id=shift.id))
        row = connection.execute(select(fast_jobs).where(of_job)).one()
        return RoundProgress.of(row.progress), row.crashes


def hand_back(connection: Connection, job_id: int, shift_id: int, crashed: bool = False) -> None:
    claimed = update(fast_jobs).where(*_planned_by(job_id, shift_id))
    connection.execute(claimed.values(planner_shift_id=None, crashes=fast_jobs.c.crashes + int(crashed)))


def carry_out(database: Database, shift: Shift, move: Move, on_progress: Callable[[], None] = lambda: None) -> None:
    """Write a round's plan. Raise ClaimLost if the shift was rescued or the job cancelled."""

    def in_batches(write: Callable[[Connection, Sequence[T]], None], items: Sequence[T]) -> None:
        for batch in batched(items, _BATCH):
            with _planning(database, shift) as connection:
                write(connection, batch)
            on_progress()
            time.sleep(0.02)  # SQLite has no queue of writers

    fast_job = update(fast_jobs).where(fast_jobs.c.job_id == shift.job_id)
    if move.guesses:
        with _planning(database, shift) as connection:  # a planner that was cut short may have left guesses
            of_job = select(documents.c.id).where(documents.c.job_id == shift.job_id)
            connection.execute(delete(guesses).where(guesses.c.document_id.in_(of_job)))
    in_batches(partial(_freeze, move.guesses), list(move.guesses))
    with _planning(database, shift) as connection:
        connection.execute(fast_job.values(progress=asdict(move.progress)))
    in_batches(partial(_accept, shift, move.accepted), list(move.accepted))
    in_batches(partial(_queue_skims, shift), move.skims)
    reads = move.reads
    if move.is_last:
        with database.read() as connection:
            held = select(steps.c.document_id).where(steps.c.job_id == shift.job_id, steps.c.state == HELD)
            reads = connection.scalars(held).all()
    in_batches(_release, reads)
    with _planning(database, shift) as connection:
        if move.is_last:
            # `forget` may have handed a step on to a copy since they were listed.
            left = update(steps).where(steps.c.job_id == shift.job_id, steps.c.state == HELD)
            connection.execute(left.values(state=State.QUEUED))
            shortcuts.settle(connection, shift.job_id)
        connection.execute(fast_job.values(planner_shift_id=None, crashes=0))


def _planned_by(job_id: int, shift_id: int) -> tuple[ColumnElement[bool], ...]:
    return fast_jobs.c.job_id == job_id, fast_jobs.c.planner_shift_id == shift_id


def _lock_job(connection: Connection, job_id: int) -> None:
    connection.execute(select(jobs.c.id).where(jobs.c.id == job_id).with_for_update(key_share=True))


@contextmanager
def _planning(database: Database, shift: Shift) -> Iterator[Connection]:
    with database.write() as connection:
        _lock_job(connection, shift.job_id)
        if not connection.scalar(select(fast_jobs.c.job_id).where(*_planned_by(shift.job_id, shift.id))):
            raise ClaimLost
        yield connection


def _held_steps(connection: Connection, document_ids: Sequence[int]) -> dict[int, Row[Any]]:
    """Lock the documents' held steps and return them by document. Some may have been forgotten since the plan."""
    held = select(steps).where(steps.c.document_id.in_(document_ids), steps.c.state == HELD).order_by(steps.c.id)
    return {step.document_id: step for step in connection.execute(held.with_for_update(key_share=True))}


def _freeze(made: Mapping[int, Guess], connection: Connection, document_ids: Sequence[int]) -> None:
    held = _held_steps(connection, document_ids)
    if held:
        connection.execute(insert(guesses), [asdict(made[id_]) | {"document_id": id_} for id_ in held])


def _release(connection: Connection, document_ids: Sequence[int]) -> None:
    held = update(steps).where(steps.c.document_id.in_(document_ids), steps.c.state == HELD)
    connection.execute(held.values(state=State.QUEUED))


def _queue_skims(shift: Shift, connection: Connection, entries: Sequence[Entry]) -> None:
    held = _held_steps(connection, [entry.document_id for entry in entries])
    step = {"job_id": shift.job_id, "kind": StepKind.SKIM, "state": State.QUEUED, "alone": False}
    rows = [
        step
        | {"document_id": entry.document_id, "rank": held[entry.document_id].rank}
        | {"weight": 1 + min(entry.text_bytes, _SKIMMED_BYTES) // _SKIM_SPEED}
        for entry in entries
        if entry.document_id in held
    ]
    if rows:
        connection.execute(insert(steps), rows)


def _accept(shift: Shift, accepted: Mapping[int, Guess], connection: Connection, document_ids: Sequence[int]) -> None:
    """Make each guess its document's answer. It gets no reuse key, so no other job takes it."""
    held = _held_steps(connection, document_ids)
    if not held:
        return
    now = clock(connection)
    step_ids = [step.id for step in held.values()]
    connection.execute(update(steps).where(steps.c.id.in_(step_ids)).values(state=State.SUCCEEDED, attempt=1))
    # An attempt that cost nothing makes the document count for this shift.
    attempt = {"shift_id": shift.id, "number": 1, "state": AttemptState.RECORDED, "started_at": now, "ended_at": now}
    connection.execute(insert(attempts), [attempt | {"step_id": step_id} for step_id in step_ids])
    vectors = connection.execute(select(*documents.c["id", "vector"]).where(documents.c.id.in_(held))).all()
    for_copies = {"reused": True, f"{Label.name}_reused": True} if shift.use_cache else None
    for document_id, vector in vectors:
        guess = accepted[document_id]
        values = {"vector": vector, "read_tokens": 0, "read_share": 0.0}
        values |= {"label": guess.label, "confidence": guess.certainty, "shortcut": guess.shortcut}
        change_document(connection, values | {"document": document_id, "state": State.SUCCEEDED}, for_copies, now)
