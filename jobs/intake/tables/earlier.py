"""Leaving out, for `--new-only`, the rows of a table that earlier jobs have."""

from collections.abc import Iterable, Iterator

from jobs.intake.tables import scratch_database
from jobs.store.database import Database
from jobs.store.history import rows_of_same_task
from jobs.store.submission import LeftOut, NewDocument, NewJob
from jobs.store.tables import documents


def only_new(
    database: Database, job: NewJob, file: str, rows: Iterable[NewDocument]
) -> Iterator[NewDocument | LeftOut]:
    """No index finds a member of a file, so the file's history is gone through once and looked up on disk."""
    with scratch_database("done (member, outcome, id, doubt, PRIMARY KEY (member, outcome, id)) WITHOUT ROWID") as done:
        with database.read() as connection:
            seen = rows_of_same_task(connection, job, documents.c.file == file)
            outcomes = ((old.member, old.text_digest or old.error or "", old.id, old.reading_doubt) for _, old in seen)
            done.executemany("INSERT INTO done VALUES (?, ?, ?, ?)", outcomes)
        for row in rows:
            key = (row.member, row.text_digest or row.error)
            newest = done.execute("SELECT max(id), doubt FROM done WHERE member = ? AND outcome = ?", key)
            earlier_id, doubt = newest.fetchone()
            touched = None if (row.reading_doubt or "") in (doubt or "") else row
            yield LeftOut(touched, earlier_id, row.path) if earlier_id else row
