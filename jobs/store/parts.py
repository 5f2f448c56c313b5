"""The parts or pages that a document's steps work on side by side, and what they add up to."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, update

from jobs.store.states import MAX_CRASHES, AttemptState, State, gave_up
from jobs.store.tables import attempts, documents, parts, steps
from jobs.task import KINDS
from jobs.task.question import Values

_MOST_GIVEN_UP = 2
_NO_ANSWER = dict.fromkeys(["read_tokens", *(key for kind in KINDS for key in kind.part_keys)])


def _of_documents(ids: Sequence[int]) -> ColumnElement[bool]:
    return parts.c.step_id.in_(select(steps.c.id).where(steps.c.document_id.in_(ids)))


def add(connection: Connection, document_id: int, level: int, by_step: Mapping[int, Values]) -> None:
    if level == 0:  # a scan's pages, or the parts of a reading that has to begin again
        discard(connection, [document_id])
    connection.execute(insert(parts), [{**row, "step_id": id_, "level": level} for id_, row in by_step.items()])


def find(connection: Connection, step_id: int) -> Row[Any]:
    return connection.execute(select(parts).where(parts.c.step_id == step_id)).one()


def offset(connection: Connection, document_id: int, part: Row[Any]) -> int:
    """Return where the part begins in the text that was split. Shares are of its characters, and leave no gap."""
    earlier = (_of_documents([document_id]), parts.c.level == part.level, parts.c.number < part.number)
    before = connection.scalar(select(func.sum(parts.c.share)).where(*earlier))
    return round(before / part.share * len(part.content)) if before else 0


def answers(connection: Connection, document_id: int) -> list[Values]:
    stored = select(*parts.c["level", "share", "answer"]).where(_of_documents([document_id])).order_by(parts.c.number)
    return [_NO_ANSWER | row.answer | {"level": row.level, "share": row.share} for row in connection.execute(stored)]


def save_answer(connection: Connection, step_id: int, answers: Values) -> None:
    answer = {name: answers.get(name) for name in _NO_ANSWER}
    connection.execute(update(parts).where(parts.c.step_id == step_id).values(content=None, answer=answer))


def overall_state(connection: Connection, document_id: int, noun: str) -> tuple[State, str | None]:
    """Return the state that a document's steps add up to, and the error if it is `failed`.

    A failure waits for the other parts to end, so that a retry has only the failed ones to do.
    """
    connection.execute(select(documents.c.id).where(documents.c.id == document_id).with_for_update(key_share=True))
    states = set(connection.scalars(select(steps.c.state).where(steps.c.document_id == document_id).distinct()))
    state = next(
        (candidate for candidate in (State.RUNNING, State.QUEUED, State.FAILED) if candidate in states), State.SUCCEEDED
    )
    if state is not State.FAILED:
        return state, None
    first = connection.execute(
        select(steps.c.crashes, parts.c.number, attempts.c.error, attempts.c.state)
        .select_from(steps.join(parts).join(attempts, attempts.c.step_id == steps.c.id))
        .where(steps.c.document_id == document_id, steps.c.state == State.FAILED, attempts.c.number == steps.c.attempt)
        .order_by(attempts.c.error.is_(None), steps.c.crashes.desc(), steps.c.id)
        .limit(1)
    ).one()
    reason = gave_up(first.crashes, first.error) if first.state == AttemptState.CRASHED else first.error
    return state, f"{noun} {first.number}: {reason}"


def cut_losses(connection: Connection, document_id: int) -> None:
    """Once a few of a document's steps have given up, fail the rest: each would cost as many crashes again."""
    step_ids = select(steps.c.id).where(steps.c.document_id == document_id)
    if len(connection.scalars(step_ids.where(steps.c.crashes >= MAX_CRASHES)).all()) >= _MOST_GIVEN_UP:
        queued = step_ids.where(steps.c.state == State.QUEUED).with_for_update(skip_locked=True, key_share=True)
        connection.execute(update(steps).where(steps.c.id.in_(queued.correlate(None))).values(state=State.FAILED))


def discard(connection: Connection, document_ids: Sequence[int]) -> None:
    connection.execute(delete(parts).where(_of_documents(document_ids)))
