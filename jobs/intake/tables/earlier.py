"""Leaving out, for `--new-only`, the rows of a table that earlier jobs have."""

from collections.abc import Iterable, Iterator

from sqlalchemy import Connection, select

from jobs.intake.tables.scratch import scratch_database
from jobs.store.database import Database
from jobs.store.states import HALF_JOB, OPEN, State
from jobs.store.submission import LeftOut, NewDocument, NewJob
from jobs.store.tables import documents, jobs
from jobs.task import Task


def only_new(
    database: Database, job: NewJob, file: str, rows: Iterable[NewDocument]
) -> Iterator[NewDocument | LeftOut]:
    """No index finds a member of a file, so the file's history is gone through once and looked up on disk."""
    with scratch_database("done (member, outcome, id, PRIMARY KEY (member, outcome, id)) WITHOUT ROWID") as done:
        with database.read() as connection:
            done.executemany("INSERT INTO done VALUES (?, ?, ?)", _done(connection, job, file))
        for row in rows:
            key = (row.member, row.text_digest or row.error)
            (earlier,) = done.execute("SELECT max(id) FROM done WHERE member = ? AND outcome = ?", key).fetchone()
            yield LeftOut(document_id=earlier) if earlier else row


def _done(connection: Connection, job: NewJob, file: str) -> Iterator[tuple[str, str, int]]:
    """Each member, its text's digest or why it has none, and its id. Jobs count as in `history.seen_by_same_task`."""
    alike = select(jobs).where(jobs.c.state.not_in(HALF_JOB), jobs.c.model == job.model)
    tasks = {other.id: Task.of_job(other) for other in connection.execute(alike)}
    ids = {id_ for id_, task in tasks.items() if job.task.is_covered_by(task)}
    laxer = {id_ for id_ in ids if 0 < tasks[id_].agreement < (job.task.agreement or 1)}
    of_file = select(*documents.c["id", "job_id", "member", "state", "shortcut", "text_digest", "error"])
    for row in connection.execute(of_file.where(documents.c.file == file).execution_options(yield_per=500)):
        is_guess = row.job_id in laxer and (row.shortcut or row.state in OPEN)
        if row.job_id in ids and row.state != State.CANCELLED and not is_guess:
            yield row.member, row.text_digest or row.error or "", row.id
