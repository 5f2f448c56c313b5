"""`--learn`: stores for each document of a new job how people's labels of other documents adjust its scores."""

import random
from collections.abc import Callable, Sequence

from sqlalchemy import Connection, bindparam, select, update

from jobs.store import corrections as overlay
from jobs.store.database import Database, batched
from jobs.store.queries import job_row
from jobs.store.tables import corrections, documents, texts
from jobs.task import Task
from jobs.task.label import Label
from jobs.task.question import Correction
from jobs.units import counted

MOST_EXAMPLES = 5000
_MOST_UNLABELLED = 5000
_BATCH = 200


def learn(say: Callable[[str], None], database: Database, job_id: int) -> None:
    """Store each document's adjustment. `Label.learned` applies it once the model has answered as usual."""
    with database.read() as connection:
        question = Task.of_job(job_row(connection, job_id)).question(Label)
        if not question.learn:
            return
        with_text = (documents.c.job_id == job_id, documents.c.text_digest.is_not(None))
        digests = sorted(connection.scalars(select(documents.c.text_digest).where(*with_text).distinct()))
        reviewed = _reviewed(connection, question)
    if not reviewed:
        say("There is nothing to learn from yet. Correct or confirm some labels with `nightmill correct`.")
        return
    from jobs.review.learner import Example, Learner

    unseen = [digest for digest in digests if digest not in reviewed]
    sample = _fingerprints(database, random.Random(0).sample(unseen, min(len(unseen), _MOST_UNLABELLED)))
    learner = Learner(question.labels, [Example(*review) for review in reviewed.values()], list(sample.values()))
    statement = update(documents).where(documents.c.job_id == job_id, documents.c.text_digest == bindparam("digest"))
    for batch in batched(unseen, _BATCH):
        by_digest = {digest: sample[digest] for digest in batch if digest in sample}
        by_digest |= _fingerprints(database, [digest for digest in batch if digest not in sample])
        leanings = zip(by_digest, learner.leanings(list(by_digest.values())), strict=True)
        rows = [{"digest": digest, "leaning": vars(leaning)} for digest, leaning in leanings if leaning]
        if rows:
            with database.write() as connection:
                connection.execute(statement, rows)
                chosen = (documents.c.job_id == job_id, documents.c.text_digest.in_(batch))
                overlay.refresh(connection, overlay.overlaid(*chosen))
    say(f"Learned from {counted(len(reviewed), 'reviewed document')}.")


def _reviewed(connection: Connection, question: Label) -> dict[str, tuple[bytes, str, dict[str, float] | None]]:
    """Return the fingerprint, label and model's scores of the most recently reviewed texts, by digest."""
    reviewed: dict[str, tuple[bytes, str, dict[str, float] | None]] = {}
    labels = select(corrections).where(corrections.c.name == Label.name, overlay.IN_FORCE)
    newest_first = labels.order_by(corrections.c.id.desc())
    for row in connection.execute(newest_first.execution_options(yield_per=_BATCH)):
        if len(reviewed) < MOST_EXAMPLES and question.name_for(Correction(row.name, row.asked, row.answer)):
            scores = {label: score for name, score in (row.scores or {}).items() for label in question.spelled([name])}
            reviewed.setdefault(row.text_digest, (row.fingerprint, question.spelled(row.answer)[0], scores or None))
    return reviewed


def _fingerprints(database: Database, digests: Sequence[str]) -> dict[str, bytes]:
    from jobs.review.fingerprints import fingerprint

    by_digest: dict[str, bytes] = {}
    for batch in batched(digests, _BATCH):
        query = select(texts).where(texts.c.digest.in_(batch)).order_by(texts.c.digest).execution_options(yield_per=4)
        with database.read() as connection:
            by_digest |= {row.digest: fingerprint(row.content) for row in connection.execute(query)}
    return by_digest
