"""The jobs on one folder with one task, night after night: what each saw, and what changed in between."""

from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, update

from jobs.batching import batched
from jobs.store.database import Database
from jobs.store.queries import VISIBLE, job_row
from jobs.store.states import JobState
from jobs.store.tables import documents, gone, jobs, left_out
from jobs.task import Task

_BATCH = 500


class Change(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    MOVED = "moved"
    UNCHANGED = "unchanged"


def series(connection: Connection, job_id: int) -> list[Row[Any]]:
    """This job and the others on its folder with its task, oldest first. A sample or a batch is no night."""
    job = job_row(connection, job_id)
    if (task := Task.of_job(job)).is_batch or job.is_sample:
        return [job]
    on_folder = select(jobs).where(jobs.c.source == job.source, ~jobs.c.is_sample)
    others = connection.execute(on_folder.where(VISIBLE | (jobs.c.id == job_id)).order_by(jobs.c.id))
    return [one for one in others if task.is_covered_by(own := Task.of_job(one)) or own.is_covered_by(task)]


def newest(connection: Connection, job_id: int) -> int:
    nights = series(connection, job_id)
    return int(([one for one in nights if one.state != JobState.CANCELLED] or nights)[-1].id)


def seen_by(job_id: int) -> ColumnElement[bool]:
    """A row for each file that the job saw: its own, or the earlier one for which `--new-only` left the file out."""
    own = documents.alias()
    earlier = select(left_out.c.document_id).where(left_out.c.job_id == job_id)
    return documents.c.id.in_(select(own.c.id).where(own.c.job_id == job_id).union_all(earlier))


def as_seen_by(job_id: int, name: str) -> ColumnElement[str]:
    """The `path` or the `change` of one of those rows."""
    # Not a plain comparison of the job, which would lead the planner to go through all its files for each.
    own = (left_out.c.document_id == documents.c.id, left_out.c.job_id + 0 == job_id)
    return func.coalesce(select(left_out.c[name]).where(*own).limit(1).scalar_subquery(), documents.c[name]).label(name)


def compare(database: Database, job_id: int) -> None:
    """Give each row of a job that is being submitted its `change`, and note the files that have gone."""
    with database.read() as connection:
        nights = [one.id for one in series(connection, job_id) if one.id < job_id and one.state != JobState.CANCELLED]
        if not nights:
            return
        changes, vanished = _differences(connection, nights[-1], job_id)
    with database.write() as connection:
        connection.execute(update(jobs).where(jobs.c.id == job_id).values(compared_with=nights[-1]))
    for change, ids in changes.items():
        for batch in batched(ids, _BATCH):
            with database.write() as connection:
                own = (documents.c.id.in_(batch), documents.c.job_id + 0 == job_id)
                connection.execute(update(documents).where(*own).values(change=change))
                earlier = (left_out.c.document_id.in_(batch), left_out.c.job_id + 0 == job_id)
                connection.execute(update(left_out).where(*earlier).values(change=change))
    for paths in batched(vanished, _BATCH):
        with database.write() as connection:
            connection.execute(insert(gone), [{"job_id": job_id, "path": path} for path in paths])
    for older in nights[-3:-1]:  # last night's are kept, in case this job is cancelled or deleted
        with database.write() as connection:
            connection.execute(delete(left_out).where(left_out.c.job_id == older))


def _differences(connection: Connection, before_id: int, job_id: int) -> tuple[dict[Change, list[int]], list[str]]:
    """The ids of the rows by their change, and the paths that have gone."""
    before = {row.path: _marks(row) for row in _rows(connection, before_id)}
    changes, arrivals = defaultdict[Change, list[int]](list), []
    for row in _rows(connection, job_id):
        then, now = before.pop(row.path, None), _marks(row)
        if then is None:
            arrivals.append((row.id, now[0]))
        else:
            is_same = then[0] == now[0] if then[0] and now[0] else then[1] == now[1]
            changes[Change.UNCHANGED if is_same else Change.CHANGED].append(row.id)
    left = defaultdict[int | None, list[str]](list)
    for path, (text, _) in before.items():
        left[text].append(path)
    for document_id, text in arrivals:
        has_moved = text and left.get(text) and left[text].pop()
        changes[Change.MOVED if has_moved else Change.NEW].append(document_id)
    return changes, sorted(path for paths in left.values() for path in paths)


def _rows(connection: Connection, job_id: int) -> Iterable[Row[*tuple[Any, ...]]]:
    wanted = select(*documents.c["id", "text_digest", "signature"], as_seen_by(job_id, "path")).where(seen_by(job_id))
    return connection.execute(wanted.order_by(documents.c.id).execution_options(yield_per=_BATCH))


def _marks(row: Row[*tuple[Any, ...]]) -> tuple[int | None, int]:
    """Its text, if it has one, and its size and time. Hashes, as those of a whole folder are held in memory."""
    return row.text_digest and hash(row.text_digest), hash((row.signature or "").split(":", 2)[-1])
