"""Short ways to put jobs, workers and shifts into a real database."""

import hashlib

from sqlalchemy import func, select

from jobs.results.row import result_rows
from jobs.stats.figures import job_stats
from jobs.stats.status import job_status
from jobs.store import leases, registry, shifts, submission
from jobs.store.states import State
from jobs.store.step_types import Cost, Outcome
from jobs.store.submission import NewDocument, NewJob
from jobs.task import Task

ANSWER = Outcome({"summary": "Done."}, Cost(100, 10, 20, 2.0, 1.0))


DIGEST = "digest-of-the-model"


def new_task(sentences=0, labels=(), descriptions=(), **options):
    options.setdefault("min_confidence", 0.0 if labels else None)
    return Task.of(sentences=sentences, labels=labels, descriptions=descriptions, **options)


def outcome_of(label=None, confidence=None, scores=None, summary=None, cost=None, **more):
    return Outcome(
        {"label": label, "confidence": confidence, "scores": scores, "summary": summary} | more, cost or Cost()
    )


def document(name, text):
    digest = hashlib.sha256(text.encode()).hexdigest()
    return NewDocument(name, f"/folder/{name}", State.QUEUED, text_digest=digest, text_bytes=len(text), text=text)


def new_job(database, texts=3, task=None, **options):
    """`texts` is a list, or how many to make up. Nothing is reused unless `use_cache` is given."""
    texts = [f"text {number}" for number in range(texts)] if isinstance(texts, int) else texts
    job = NewJob(task or new_task(2), **{"model": "model", "model_digest": DIGEST, "use_cache": False} | options)
    return submission.submit(database, job, (document(f"{number}.txt", text) for number, text in enumerate(texts)))


def new_shift(database, job_id, host="host"):
    if shift := shifts.begin(database, job_id, registry.register(database, host, 1), 2, "0", 0.0):
        shifts.note_loaded(database, shift.id, "model.gguf", DIGEST)
    return shift


def take(database, shift, holding=False):
    return next(iter(leases.claim(database, shift, DIGEST, holding)), None)


def count(database, table):
    with database.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def rows(database, job_id):
    with database.read() as connection:
        return list(result_rows(connection, job_id))


def status(database, job_id):
    with database.read() as connection:
        return job_status(connection, job_id)


def stats(database, job_id):
    with database.read() as connection:
        return job_stats(connection, job_id)
