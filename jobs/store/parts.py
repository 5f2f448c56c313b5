"""The ledger's part for documents that take many steps: long texts and scans.

A `read` or `combine` step either answers or unfolds into a step for each part or page. When the last of
those ends, one step follows them, and it may unfold in its turn. All of it runs in the ledger's transactions.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from jobs.store.records import Claim, Material, Outcome, PartAnswer
from jobs.store.states import AttemptState, Kind, State
from jobs.store.tables import attempts, documents, pages, parts, scan_notes, steps, texts
from jobs.task import OCR_PAGE_WEIGHT, Task

_MOST_GIVEN_UP = 2
_MOST_PAGES_NAMED = 10


def of_documents(ids: Sequence[int]) -> ColumnElement[bool]:
    return parts.c.step_id.in_(select(steps.c.id).where(steps.c.document_id.in_(ids)))


def whole_text(connection: Connection, digest: str, text: str) -> Material:
    """A scan's text is empty until all its pages are read."""
    if text:
        return Material(text)
    unread = select(pages.c.number).where(pages.c.text_digest == digest, pages.c.content.is_(None))
    if numbers := tuple(connection.scalars(unread.order_by(pages.c.number))):
        return Material(unread_pages=numbers)
    return Material(_stored_text(connection, digest))  # another job may have read the last page this instant


def material(connection: Connection, kind: Kind, step_id: int, document_id: int, digest: str, task: Task) -> Material:
    """What a step that is not a `read` works on."""
    if kind is Kind.COMBINE:
        return _to_combine(connection, document_id, digest, task)
    part = connection.execute(select(parts).where(parts.c.step_id == step_id)).one()
    if kind is Kind.PART:
        return Material(part.content, part.level, part.number)
    page = select(pages.c.picture).where(pages.c.text_digest == digest, pages.c.number == part.number)
    return Material(number=part.number, picture=connection.scalar(page))


def _to_combine(connection: Connection, document_id: int, digest: str, task: Task) -> Material:
    own = select(*parts.c["level", "share", "answer"]).where(of_documents([document_id]))
    done = [
        (row.level, PartAnswer(share=row.share, **row.answer))
        for row in connection.execute(own.order_by(parts.c.number))
    ]
    firsts = tuple(answer for level, answer in done if level == 0)
    if (task.sentences and any(answer.summary is None for _, answer in done)) or (
        task.labels and not all(answer.scores for answer in firsts)
    ):
        # The parts left out an answer that another job had, and that job has since been deleted.
        return Material(_stored_text(connection, digest))
    top = max(level for level, _ in done)
    text = "\n\n".join(answer.summary for level, answer in done if level == top and answer.summary)
    return Material(text, top + 1, parts=firsts)


def _stored_text(connection: Connection, digest: str) -> str:
    text: str = connection.execute(select(texts.c.content).where(texts.c.digest == digest)).scalar_one()
    return text


def unfold(connection: Connection, claim: Claim, document_id: int, outcome: Outcome) -> None:
    """Queue a step for each of the outcome's parts, or for each page that needs OCR. They take over the weight."""
    level = claim.material.level
    if level == 0:
        discard(connection, [document_id])
    if outcome.parts:
        kind, weight = Kind.PART, claim.weight // len(outcome.parts)
        rows: list[dict[str, Any]] = [
            {"number": number, "content": text, "share": share} for number, (text, share) in enumerate(outcome.parts, 1)
        ]
    else:
        kind, weight = Kind.OCR, OCR_PAGE_WEIGHT
        rows = [{"number": number} for number in claim.material.unread_pages]
    connection.execute(update(steps).where(steps.c.id == claim.step_id).values(weight=0))
    ids = _queue(connection, claim, document_id, kind, [weight] * len(rows))
    connection.execute(
        insert(parts), [row | {"step_id": id_, "level": level} for id_, row in zip(ids, rows, strict=True)]
    )


def _queue(connection: Connection, after: Claim, document_id: int, kind: Kind, weights: list[int]) -> list[int]:
    step = connection.execute(select(*steps.c["job_id", "rank"]).where(steps.c.id == after.step_id)).one()._asdict()
    step |= {"document_id": document_id, "kind": kind, "state": State.QUEUED, "alone": False}
    new = insert(steps).returning(steps.c.id, sort_by_parameter_order=True)
    return list(connection.scalars(new, [step | {"weight": weight} for weight in weights]))


def save(connection: Connection, claim: Claim, outcome: Outcome) -> None:
    """Keep what a part's or a page's step found."""
    if claim.kind is Kind.PART:
        answer = {name: getattr(outcome, name) for name in PartAnswer.__annotations__ if name != "share"}
        connection.execute(update(parts).where(parts.c.step_id == claim.step_id).values(content=None, answer=answer))
    elif outcome.page_text is not None:
        _save_page(connection, claim.text_digest, claim.material.number, outcome.page_text)


def _save_page(connection: Connection, digest: str, number: int, text: str) -> None:
    # Locked, so that of two steps that end together the second sees both pages.
    connection.execute(select(texts.c.digest).where(texts.c.digest == digest).with_for_update(key_share=True))
    own = pages.c.text_digest == digest
    page = update(pages).where(own, pages.c.number == number, pages.c.content.is_(None))
    if not connection.execute(page.values(content=text, picture=None)).rowcount:
        return
    if connection.scalar(select(pages.c.number).where(own, pages.c.content.is_(None)).limit(1)) is None:
        read = connection.execute(select(*pages.c["number", "content"]).where(own).order_by(pages.c.number)).all()
        whole = "\n\n".join(page.content for page in read if page.content)
        connection.execute(update(texts).where(texts.c.digest == digest).values(content=whole))
        if whole and (empty := [str(page.number) for page in read if not page.content]):
            more = f" and {len(empty) - _MOST_PAGES_NAMED} more" if len(empty) > _MOST_PAGES_NAMED else ""
            note = f"OCR read nothing on page {', '.join(empty[:_MOST_PAGES_NAMED])}{more}."
            connection.execute(insert(scan_notes).values(text_digest=digest, note=note))
        connection.execute(delete(pages).where(own))


def standing(connection: Connection, document_id: int) -> tuple[State, str | None]:
    """The state that a document's steps add up to, and the error if it is `failed`.

    A failure waits for the other parts to end, so that a retry has only the failed ones to do.
    """
    connection.execute(select(documents.c.id).where(documents.c.id == document_id).with_for_update(key_share=True))
    states = set(connection.scalars(select(steps.c.state).where(steps.c.document_id == document_id).distinct()))
    state = next((one for one in (State.RUNNING, State.QUEUED, State.FAILED) if one in states), State.SUCCEEDED)
    if state is not State.FAILED:
        return state, None
    first = connection.execute(
        select(steps.c.kind, steps.c.crashes, parts.c.number, attempts.c.error, attempts.c.state)
        .select_from(steps.join(parts).join(attempts, attempts.c.step_id == steps.c.id))
        .where(steps.c.document_id == document_id, steps.c.state == State.FAILED, attempts.c.number == steps.c.attempt)
        .order_by(attempts.c.error.is_(None), steps.c.crashes.desc(), steps.c.id)
        .limit(1)
    ).one()
    reason = gave_up(first.crashes, first.error) if first.state == AttemptState.CRASHED else first.error
    return state, f"{'Page' if first.kind == Kind.OCR else 'Part'} {first.number}: {reason}"


def cut_losses(connection: Connection, document_id: int, most_crashes: int) -> None:
    """Once a few of a document's steps have given up, fail the rest: each would cost as many crashes again."""
    own = select(steps.c.id).where(steps.c.document_id == document_id)
    if len(connection.scalars(own.where(steps.c.crashes >= most_crashes)).all()) >= _MOST_GIVEN_UP:
        queued = own.where(steps.c.state == State.QUEUED).with_for_update(skip_locked=True, key_share=True)
        connection.execute(update(steps).where(steps.c.id.in_(queued.correlate(None))).values(state=State.FAILED))


def gave_up(crashes: int, crash: str | None) -> str:
    return f"Gave up after {crashes} attempts alone: {crash}."


def follow_up(connection: Connection, task: Task, claim: Claim, document_id: int) -> None:
    """Queue the step that comes after the last part or page."""
    if claim.kind is Kind.OCR:
        length = select(func.length(texts.c.content)).where(texts.c.digest == claim.text_digest)
        _queue(connection, claim, document_id, Kind.READ, [task.weight(connection.execute(length).scalar_one())])
    else:
        _queue(connection, claim, document_id, Kind.COMBINE, [claim.weight // 2 if task.sentences else 0])


def discard(connection: Connection, document_ids: Sequence[int]) -> None:
    connection.execute(delete(parts).where(of_documents(document_ids)))
