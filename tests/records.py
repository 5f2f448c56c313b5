"""Short ways to put jobs, workers and shifts into a real database."""

from jobs.reporting.results import result_rows
from jobs.reporting.stats import job_stats
from jobs.reporting.status import job_status
from jobs.store import ledger, roster, submission
from jobs.store.records import Cost, NewDocument, Outcome
from jobs.store.states import State
from jobs.task import Task

ANSWER = Outcome(summary="Done.", cost=Cost(100, 10, 20, 2.0, 1.0))


def new_job(database, count=3, model="model"):
    found = [NewDocument(f"{number}.txt", State.QUEUED, f"text {number}") for number in range(count)]
    return submission.submit(database, "/folder", model, Task(2), found)


def new_shift(database, job_id, host="host", at=0.0):
    shift = ledger.begin_shift(database, job_id, roster.enrol(database, host, 1, [[0]]), 2, "0", at)
    ledger.note_loaded(database, shift, "model.gguf")
    return shift


def rows(database, job_id):
    with database.read() as connection:
        return list(result_rows(connection, job_id))


def status(database, job_id):
    with database.read() as connection:
        return job_status(connection, job_id)


def stats(database, job_id):
    with database.read() as connection:
        return job_stats(connection, job_id)
