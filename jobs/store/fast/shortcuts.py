"""The guesses of a job with `--fast`, and the view of its texts that a planner works from."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, Select, delete, exists, func, select, update

from jobs.store.fast import Entry, Guess, Shortcut
from jobs.store.states import HELD, StepKind
from jobs.store.step_types import Shift
from jobs.store.tables import documents, fast_jobs, guesses, pages, steps, texts


def discard(connection: Connection, document_ids: Sequence[int] | Select[int]) -> None:
    connection.execute(delete(guesses).where(guesses.c.document_id.in_(document_ids)))


def settle(connection: Connection, job_id: int) -> None:
    """Mark the job as having no further round, and drop its guesses."""
    unsettled = update(fast_jobs).where(fast_jobs.c.job_id == job_id, ~fast_jobs.c.is_settled)
    if connection.execute(unsettled.values(is_settled=True, planner_shift_id=None)).rowcount:
        discard(connection, select(documents.c.id).where(documents.c.job_id == job_id))


def survey(connection: Connection, shift: Shift) -> list[Entry]:
    """Return an entry for each text that is held or ended without a shortcut."""
    of_job = documents.c.job_id == shift.job_id
    its_steps = select(steps.c.document_id).where(steps.c.job_id == shift.job_id)
    held = set(connection.scalars(its_steps.where(steps.c.state == HELD)))
    skimmed = set(connection.scalars(its_steps.where(steps.c.kind == StepKind.SKIM)))
    by_text: dict[object, Entry] = {}
    by_document: dict[int, Entry] = {}
    is_scan = exists().where(pages.c.text_digest == documents.c.text_digest).label("is_scan")
    for row in connection.execute(
        select(*documents.c["id", "text_digest", "text_bytes", "label", "vector", "reused"], is_scan)
        .add_columns(*documents.c["by_person", "model_answers"])
        .where(of_job, documents.c.text_digest.is_not(None), documents.c.shortcut.is_(None))
        .order_by(documents.c.id)
        .execution_options(yield_per=500)
    ):
        key = row.text_digest if shift.use_cache else row.id
        if entry := by_text.get(key):
            entry.rows += 1
        else:
            label = row.model_answers["label"] if row.by_person else row.label  # A person's label is no full read's.
            entry = by_text[key] = Entry(row.id, row.text_bytes, 1, False, row.is_scan, row.reused, label, row.vector)
        if row.id in held:
            entry.document_id, entry.vector = row.id, row.vector
            entry.is_held, entry.is_skimmed = True, row.id in skimmed
        by_document[row.id] = entry
    for row in connection.execute(select(guesses).join_from(guesses, documents).where(of_job)):
        if entry := by_document.get(row.document_id):
            entry.guess = Guess(row.label, row.certainty, Shortcut(row.shortcut), row.drawn_rows)
    return list(by_text.values())


def starts(connection: Connection, document_ids: Sequence[int], characters: int) -> Mapping[int, str]:
    """Return the start of each document's text, by id. One that has been forgotten meanwhile is left out."""
    start = func.substr(texts.c.content, 1, characters)
    chosen = select(documents.c.id, start).join_from(documents, texts).where(documents.c.id.in_(document_ids))
    return dict(connection.execute(chosen).all())
