"""Short ways to put jobs, workers and shifts into a real database."""

import hashlib

from sqlalchemy import func, select

from jobs.reporting.results import result_rows
from jobs.reporting.stats import job_stats
from jobs.reporting.status import job_status
from jobs.store import ledger, roster, shifts, submission
from jobs.store.records import Cost, NewDocument, NewJob, Outcome
from jobs.store.states import State
from jobs.task import Task

ANSWER = Outcome(summary="Done.", cost=Cost(100, 10, 20, 2.0, 1.0))


DIGEST = "digest-of-the-model"


def document(name, text):
    digest = hashlib.sha256(text.encode()).hexdigest()
    return NewDocument(name, f"/folder/{name}", State.QUEUED, text_digest=digest, text_bytes=len(text), text=text)


def new_job(database, texts=3, task=None, **options):
    """`texts` is a list, or how many to make up. Nothing is reused unless `use_cache` is given."""
    texts = [f"text {number}" for number in range(texts)] if isinstance(texts, int) else texts
    job = NewJob(task or Task(2), **{"model": "model", "model_digest": DIGEST, "use_cache": False} | options)
    return submission.submit(database, job, (document(f"{number}.txt", text) for number, text in enumerate(texts)))


def new_shift(database, job_id, host="host"):
    if shift := shifts.begin(database, job_id, roster.enrol(database, host, 1), 2, "0", 0.0):
        shifts.note_loaded(database, shift.id, "model.gguf", DIGEST)
    return shift


def take(database, shift, holding=False):
    return ledger.claim(database, shift, DIGEST, holding)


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
