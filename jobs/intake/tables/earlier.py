"""Leaving out, for `--new-only`, the rows of a table that earlier jobs have."""

from collections.abc import Iterable, Iterator

from sqlalchemy import Connection, select

from jobs.intake.tables.scratch import scratch_database
from jobs.store.database import Database
from jobs.store.queries import VISIBLE
from jobs.store.states import OPEN, State
from jobs.store.submission import LeftOut, NewDocument, NewJob
from jobs.store.tables import documents, jobs
from jobs.task import Task


def only_new(
    database: Database, job: NewJob, file: str, rows: Iterable[NewDocument]
) -> Iterator[NewDocument | LeftOut]:
    """No index finds a member of a file, so the file's history is gone through once and looked up on disk."""
    with scratch_database("done (member, outcome, PRIMARY KEY (member, outcome)) WITHOUT ROWID") as done:
        with database.read() as connection:
            done.executemany("INSERT OR IGNORE INTO done VALUES (?, ?)", _done(connection, job, file))
        for row in rows:
            key = (row.member, row.text_digest or row.error)
            yield (
                LeftOut()
                if done.execute("SELECT 1 FROM done WHERE member = ? AND outcome = ?", key).fetchone()
                else row
            )


def _done(connection: Connection, job: NewJob, file: str) -> Iterator[tuple[str, str]]:
    """Each member with its text's digest, or with why it has none. Jobs count as in `history.seen_by_same_task`."""
    alike = select(jobs).where(VISIBLE, jobs.c.model == job.model)
    tasks = {other.id: Task.of_job(other) for other in connection.execute(alike)}
    ids = {id_ for id_, task in tasks.items() if job.task.is_covered_by(task)}
    laxer = {id_ for id_ in ids if 0 < tasks[id_].agreement < (job.task.agreement or 1)}
    of_file = select(*documents.c["job_id", "member", "state", "shortcut", "text_digest", "error"])
    for row in connection.execute(of_file.where(documents.c.file == file).execution_options(yield_per=500)):
        is_guess = row.job_id in laxer and (row.shortcut or row.state in OPEN)
        if row.job_id in ids and row.state != State.CANCELLED and not is_guess:
            yield row.member, row.text_digest or row.error
