"""`--learn`: giving each document of a new job what people's labels of other documents say of it."""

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
    """The model is asked as ever. The two are put together when it has answered, in `Label.learned`."""
    with database.read() as connection:
        if not (question := Task.of_job(job_row(connection, job_id)).question(Label)).learn:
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
    learner = Learner(question.labels, [Example(*one) for one in reviewed.values()], list(sample.values()))
    own = update(documents).where(documents.c.job_id == job_id, documents.c.text_digest == bindparam("digest"))
    for batch in batched(unseen, _BATCH):
        found = {digest: sample[digest] for digest in batch if digest in sample}
        found |= _fingerprints(database, [digest for digest in batch if digest not in sample])
        leanings = zip(found, learner.leanings(list(found.values())), strict=True)
        if rows := [{"digest": digest, "leaning": vars(leaning)} for digest, leaning in leanings if leaning]:
            with database.write() as connection:
                connection.execute(own, rows)
                chosen = (documents.c.job_id == job_id, documents.c.text_digest.in_(batch))
                overlay.refresh(connection, overlay.overlaid(*chosen))
    say(f"Learned from {counted(len(reviewed), 'reviewed document')}.")


def _reviewed(connection: Connection, question: Label) -> dict[str, tuple[bytes, str, dict[str, float] | None]]:
    """By text, of the newest: its fingerprint, its label and the model's scores."""
    found: dict[str, tuple[bytes, str, dict[str, float] | None]] = {}
    labels = select(corrections).where(corrections.c.name == Label.name, overlay.IN_FORCE)
    newest_first = labels.order_by(corrections.c.id.desc())
    for row in connection.execute(newest_first.execution_options(yield_per=_BATCH)):
        if len(found) < MOST_EXAMPLES and question.name_for(Correction(row.name, row.asked, row.answer)):
            scores = {label: score for name, score in (row.scores or {}).items() for label in question.spelled([name])}
            found.setdefault(row.text_digest, (row.fingerprint, question.spelled(row.answer)[0], scores or None))
    return found


def _fingerprints(database: Database, digests: Sequence[str]) -> dict[str, bytes]:
    from jobs.review.fingerprints import fingerprint

    found: dict[str, bytes] = {}
    for batch in batched(digests, _BATCH):
        with database.read() as connection:
            some = select(texts).where(texts.c.digest.in_(batch)).order_by(texts.c.digest)
            found |= {
                row.digest: fingerprint(row.content) for row in connection.execute(some.execution_options(yield_per=4))
            }
    return found
