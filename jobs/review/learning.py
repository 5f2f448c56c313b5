"""Stores for a new job how people's labels of other documents adjust its scores. `corrections.refresh` applies that."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, Row, bindparam, insert, select, update

from jobs.learning import MOST_EXAMPLES
from jobs.store import corrections as overlay
from jobs.store.database import Database, batched
from jobs.store.queries import job_row
from jobs.store.tables import corrections, documents, lessons, texts
from jobs.task import Task
from jobs.task.label import Label
from jobs.task.question import Correction
from jobs.units import counted

_BATCH = 200


def learn(say: Callable[[str], None], database: Database, job_id: int) -> None:
    """Store the job's lesson, and a leaning for each of its documents that nobody has reviewed."""
    with database.read() as connection:
        question = Task.of_job(job_row(connection, job_id)).question(Label)
        reviewed = _reviewed(connection, question) if question.learn else {}
        if not reviewed:
            return
        with_text = (documents.c.job_id == job_id, documents.c.text_digest.is_not(None))
        digests = set(connection.scalars(select(documents.c.text_digest).where(*with_text)))
    if digests <= reviewed.keys():
        return
    # NumPy and SciPy are slow to import, which a job with nothing to learn is spared.
    from jobs.learning.fingerprints import fingerprint
    from jobs.learning.learner import Example, Learner
    from jobs.task.vectors import decode_vector

    def example(row: Row[Any]) -> Example:
        label = question.spelled(row.answer)[0]
        if not row.vector:  # Its scores are from before there were vectors, and on another scale.
            return Example(label, row.fingerprint)
        scores = {label: score for name, score in (row.scores or {}).items() for label in question.spelled([name])}
        return Example(label, row.fingerprint, decode_vector(row.vector), scores)

    learner = Learner(question.labels, list(map(example, reviewed.values())))
    with database.write() as connection:
        connection.execute(insert(lessons).values(job_id=job_id, lesson=learner.lesson()))
    # PostgreSQL has no statistics of a new job, and without the `+ 0` would go through all its rows for each text.
    of_job = documents.c.job_id + 0 == job_id
    statement = update(documents).where(of_job, documents.c.text_digest == bindparam("digest"))
    for batch in batched(sorted(digests - reviewed.keys()), _BATCH):
        query = select(texts).where(texts.c.digest.in_(batch)).execution_options(yield_per=4)
        with database.read() as connection:
            by_digest = {row.digest: fingerprint(row.content) for row in connection.execute(query)}
        leanings = zip(by_digest, learner.leanings(list(by_digest.values())), strict=True)
        if rows := [{"digest": digest, "leaning": leaning} for digest, leaning in leanings]:
            with database.write() as connection:
                connection.execute(statement, rows)
                chosen = (of_job, documents.c.text_digest.in_(batch))
                overlay.refresh(connection, overlay.overlaid(*chosen))
    say(f"Learned from {counted(len(reviewed), 'reviewed document')}.")


def _reviewed(connection: Connection, question: Label) -> dict[str, Row[Any]]:
    """Return the newest correction of each of the most recently reviewed texts, by digest."""
    reviewed: dict[str, Row[Any]] = {}
    labels = select(corrections).where(corrections.c.name == Label.name, overlay.IN_FORCE)
    newest_first = labels.order_by(corrections.c.id.desc())
    for row in connection.execute(newest_first.execution_options(yield_per=_BATCH)):
        if len(reviewed) < MOST_EXAMPLES and question.name_for(Correction(row.name, row.asked, row.answer)):
            reviewed.setdefault(row.text_digest, row)
    return reviewed
