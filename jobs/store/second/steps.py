"""The steps of a second pass. They are the ordinary kinds, but what they come to is a second opinion."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, Row, select, update

from jobs.store.database import batched
from jobs.store.doubts import is_doubted
from jobs.store.second import Opinion, opinions
from jobs.store.second.opinions import IS_WAITING
from jobs.store.states import OPEN, State
from jobs.store.step_types import Claim, Outcome, Shift, StepInput
from jobs.store.tables import documents, jobs
from jobs.store.workflow import BY_KIND, Effect, Step
from jobs.task import Task
from jobs.task.question import Values


def step_of(kind: str, is_second: bool) -> Step:
    return _Second(BY_KIND[kind]) if is_second else BY_KIND[kind]


class _Second(Step):
    """Its effects never reach the document, as `leases` changes only one that is open."""

    def __init__(self, ordinary: Step) -> None:
        self._ordinary = ordinary
        self.is_whole = ordinary.is_whole

    def to_ask(
        self, connection: Connection, shift: Shift, claimed: Sequence[Row[Any]], model_digest: str
    ) -> list[tuple[Task, Values]]:
        """Ask nothing if a person has settled the row since it was queued, or if the opinion has been given before."""
        theirs = documents.c.id.in_([step.document_id for step in claimed])
        in_doubt = set(connection.scalars(select(documents.c.id).where(theirs, IS_WAITING, is_doubted(shift.task))))
        digests = [step.text_digest for step in claimed]
        known = opinions.known(connection, shift.task, model_digest, digests) if shift.use_cache else {}
        nothing = replace(shift.task, questions=())

        def asked(step: Row[Any], task: Task, carried: Values) -> tuple[Task, Values]:
            if step.document_id not in in_doubt:
                return nothing, {}
            if step.text_digest in known:
                return nothing, known[step.text_digest]
            return task, {**carried, "second_key": opinions.key_of(shift.task, model_digest, step.text_digest)}

        ordinary = self._ordinary.to_ask(connection, shift, claimed, model_digest)
        return [asked(step, *each) for step, each in zip(claimed, ordinary, strict=True)]

    def input(self, connection: Connection, step: Row[Any], digest: str, task: Task) -> StepInput:
        return self._ordinary.input(connection, step, digest, task)

    def record(self, connection: Connection, task: Task, claim: Claim, outcome: Outcome, document_id: int) -> Effect:
        effect = self._ordinary.record(connection, task, claim, outcome, document_id)
        if effect.state is not State.SUCCEEDED:
            return _unanswered(connection, document_id, effect)
        for ids in _sharing(connection, document_id):
            if "second_key" in effect.answers:
                opinions.give(connection, task, ids, {claim.text_digest: effect.answers})
            else:  # A person has settled it.
                opinions.mark(connection, None, documents.c.id.in_(ids), IS_WAITING)
        if fresh := [f"{question.name}_reused" for question in claim.task.questions]:
            paid_for = update(documents).where(documents.c.id == document_id)
            connection.execute(paid_for.values(dict.fromkeys(["reused", *fresh], False)))
        return Effect(State.SUCCEEDED)

    def released(self, connection: Connection, document_id: int, state: State, error: str | None) -> Effect:
        return _unanswered(connection, document_id, self._ordinary.released(connection, document_id, state, error))


def _unanswered(connection: Connection, document_id: int, effect: Effect) -> Effect:
    if effect.state not in OPEN:
        for ids in _sharing(connection, document_id):
            opinions.mark(connection, Opinion.FAILED, documents.c.id.in_(ids), IS_WAITING, error=effect.error)
    return effect


def _sharing(connection: Connection, document_id: int) -> Iterable[Sequence[int]]:
    """Return, in batches, the ids of the document and of the copies that share its steps."""
    own = select(*documents.c["job_id", "text_digest"], jobs.c.use_cache).join_from(documents, jobs)
    row = connection.execute(own.where(documents.c.id == document_id)).one()
    copies = select(documents.c.id).where(documents.c.text_digest == row.text_digest, documents.c.job_id == row.job_id)
    return batched(sorted(connection.scalars(copies)) if row.use_cache else [document_id])
