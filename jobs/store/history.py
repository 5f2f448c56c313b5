"""What earlier jobs made of the same files."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select

from jobs.store.mail_headers import MAIL_COLUMNS
from jobs.store.second import Opinion
from jobs.store.states import HALF_JOB, OPEN, State
from jobs.store.submission import NewJob
from jobs.store.tables import documents, jobs
from jobs.task import Task

#: An earlier job's row of `documents`, with the columns of `_EARLIER`.
Earlier = Row[Any]
_IS_WHOLE = jobs.c.state.not_in(HALF_JOB)
_IS_NO_ROW = documents.c.cells.is_(None)  # of a table
_EARLIER = select(
    *documents.c["id", "job_id", "file", "member", "file_rows", "signature", "state", "error", "shortcut"],
    *documents.c["text_digest", "text_bytes", "page_starts", "cells", "note", "reading_doubt", "second_opinion"],
    *documents.c[MAIL_COLUMNS],
)


def last_seen(connection: Connection, files: Collection[str]) -> dict[str, list[Earlier]]:
    """Return each file's newest row, and the newest for each of its members."""
    newest = (
        select(func.max(documents.c.id))
        .where(documents.c.file.in_(files), _IS_NO_ROW)
        .group_by(*documents.c["file", "member"])
    )
    rows = _EARLIER.join(jobs).where(documents.c.id.in_(newest.correlate(None)), _IS_WHOLE).order_by(documents.c.id)
    by_file: dict[str, list[Earlier]] = {}
    for row in connection.execute(rows):
        by_file.setdefault(row.file, []).append(row)
    return by_file


def seen_by_same_task(
    connection: Connection, job: NewJob, files: Collection[str]
) -> dict[tuple[str, str], list[Earlier]]:
    """Return the rows of `rows_of_same_task` by file and member, leaving out the rows of tables."""
    by_name: dict[tuple[str, str], list[Earlier]] = {}
    for earlier in rows_of_same_task(connection, job, documents.c.file.in_(files), _IS_NO_ROW):
        by_name.setdefault((earlier.file, earlier.member), []).append(earlier)
    return by_name


def rows_of_same_task(connection: Connection, job: NewJob, *among: ColumnElement[bool]) -> Iterator[Earlier]:
    """Yield the rows that are not cancelled in jobs that asked the same of the same model.

    A row that has or may yet get a shortcut's answer counts only for a job that asks for no more agreement.
    """
    alike = select(jobs).where(_IS_WHOLE, jobs.c.model == job.model)
    tasks = {other.id: Task.of_job(other) for other in connection.execute(alike)}
    ids = {id_ for id_, task in tasks.items() if job.task.is_covered_by(task)}
    laxer = {id_ for id_ in ids if 0 < tasks[id_].agreement < (job.task.agreement or 1)}
    # The jobs are picked out here: in SQL, the planner would walk their documents and not these files'.
    for earlier in connection.execute(_EARLIER.where(*among).execution_options(yield_per=500)):
        is_guess = earlier.job_id in laxer and (earlier.shortcut or earlier.state in OPEN)
        lacks_opinion = job.task.second_opinion and earlier.second_opinion == Opinion.CANCELLED
        if earlier.job_id in ids and earlier.state != State.CANCELLED and not (is_guess or lacks_opinion):
            yield earlier
