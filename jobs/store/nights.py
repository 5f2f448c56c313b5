"""The jobs on one folder with one task, night after night: what each saw, and what changed in between."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from enum import StrEnum
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, delete, func, insert, null, select, update

from jobs.store.database import BATCH_ROWS, Database, batched, clock
from jobs.store.queries import VISIBLE, job_row
from jobs.store.states import JobKind, JobState, NotSelected, State
from jobs.store.tables import Instant, documents, gone, jobs, left_out
from jobs.task import Task

#: How long the files of an empty folder or table count as present. Nothing tells a share that is away from a deletion.
MISSING_DAYS = 14
# The `change` of a `left_out` row that is not listed. It only keeps the answers of a file that was not read.
_SPARED = "spared"
_IS_NAMED = ~documents.c.file.startswith("/@forgotten/")
_OF_TABLE = re.compile(r":rows$|^\d+:row:")  # finds the signature of a table's row
_next = left_out.alias()


class Change(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    MOVED = "moved"
    UNCHANGED = "unchanged"


def series(connection: Connection, job_id: int) -> list[Row[Any]]:
    """Return this job and the others on its folder with its task, oldest first."""
    job = job_row(connection, job_id)
    if not JobKind(job.kind).rules.is_night:
        return [job]
    reuse_keys = Task.of_job(job).reuse_keys
    on_folder = select(jobs).where(jobs.c.source == job.source, jobs.c.kind == job.kind)
    others = connection.execute(on_folder.where(VISIBLE | (jobs.c.id == job_id)).order_by(jobs.c.id))
    return [other for other in others if Task.of_job(other).reuse_keys == reuse_keys]


def newest(connection: Connection, job_id: int) -> int:
    return int(not_cancelled(series(connection, job_id))[-1].id)


def not_cancelled(nights: list[Row[Any]]) -> list[Row[Any]]:
    """Return the nights that count. Cancelled ones do only if there is no other."""
    return [night for night in nights if night.state != JobState.CANCELLED] or nights


def seen_by(job_id: int) -> ColumnElement[bool]:
    """Match a row for each file that the job saw: its own, or an earlier one if the file was left out or unread."""
    read = documents.alias()
    earlier = select(left_out.c.document_id).where(left_out.c.job_id == job_id, left_out.c.change != _SPARED)
    return documents.c.id.in_(select(read.c.id).where(read.c.job_id == job_id).union_all(earlier)) & _IS_NAMED


def as_seen_by(job_id: int, name: str) -> ColumnElement[str]:
    """Return the `path` or `change` column as the job saw it, for rows that `seen_by` matches."""
    # The `+ 0` keeps the planner from going through all the job's files for each row.
    taken_over = select(left_out.c[name]).where(
        left_out.c.document_id == documents.c.id, left_out.c.job_id + 0 == job_id
    )
    return func.coalesce(taken_over.limit(1).scalar_subquery(), documents.c[name]).label(name)


def size_and_time(signature: str | None) -> str:
    """Return the part of a signature that stays the same across hosts, mounts and releases."""
    return ":".join((signature or "").split(":")[2:4])


def compare(database: Database, job_id: int) -> None:
    """Give each row of a job that is being submitted its `change`, and note the files that have gone.

    A file that the job could not or was not to read has not gone: the job takes over its earlier row.
    """
    with database.read() as connection:
        earlier = [night for night in series(connection, job_id) if night.id < job_id]
        if not earlier:
            return
        last_id = not_cancelled(earlier)[-1].id
        comparison = _Comparison(connection, last_id, job_id)
        for night in earlier:
            if night.id >= last_id:
                comparison.carry_over(night.id, is_listed=night.id == last_id)
    with database.write() as connection:
        connection.execute(update(jobs).where(jobs.c.id == job_id).values(compared_with=last_id))
    for change, ids in comparison.changes.items():
        for batch in batched(ids):
            with database.write() as connection:
                of_job = (documents.c.id.in_(batch), documents.c.job_id + 0 == job_id)
                connection.execute(update(documents).where(*of_job).values(change=change))
                taken_over = (left_out.c.document_id.in_(batch), left_out.c.job_id + 0 == job_id)
                connection.execute(update(left_out).where(*taken_over).values(change=change))
    vanished = [{"path": path} for path in sorted(comparison.vanished)]
    for table, rows in ((gone, vanished), (left_out, list(comparison.carried.values()))):
        for batch_rows in batched(rows):
            with database.write() as connection:
                connection.execute(insert(table).values(job_id=job_id), list(batch_rows))
    # The newest finished night is left out, as `retry` may still lead to its being cancelled.
    finished = [night.id for night in earlier if night.state == JobState.FINISHED]
    for older_id, next_id in pairwise(finished[-5:-1]):
        with database.write() as connection:
            repeated = _unchanged_in(next_id).with_only_columns(_next.c.document_id)
            older = (left_out.c.job_id == older_id, left_out.c.change == Change.UNCHANGED)
            connection.execute(delete(left_out).where(*older, left_out.c.document_id.in_(repeated)))


def hand_back(connection: Connection, job_id: int) -> None:
    """Before a job is deleted, give the night before it the `left_out` rows that `compare` dropped as repeats."""
    earlier = [night for night in series(connection, job_id) if night.id < job_id]
    if earlier:
        last_id = not_cancelled(earlier)[-1].id
        # NOT IN is quadratic on PostgreSQL once the list outgrows its memory.
        listed = set(connection.scalars(select(as_seen_by(last_id, "path")).where(seen_by(last_id))))
        lacking = [row._asdict() for row in connection.execute(_unchanged_in(job_id)) if row.path not in listed]
        if lacking:
            connection.execute(insert(left_out).values(job_id=last_id), lacking)


def _unchanged_in(job_id: int) -> Select[*tuple[Any, ...]]:
    columns = _next.c["document_id", "path", "change", "missing_since"]
    return select(*columns).where(_next.c.job_id == job_id, _next.c.change == Change.UNCHANGED)


class _Comparison:
    """A job's files beside those of the night before. Texts are held as hashes, as a whole folder is in memory."""

    def __init__(self, connection: Connection, last_id: int, job_id: int) -> None:
        self._connection = connection
        self._now = clock(connection)
        self._is_empty = cache(_is_empty)
        self.changes = defaultdict[Change, list[int]](list)
        self.vanished: list[str] = []
        self.carried: dict[int, dict[str, Any]] = {}  # rows for `left_out`, by document
        self._paths: set[str] = set()
        self._unread: set[str] = set()  # paths that failed or were not selected
        self._textless: set[str] = set()  # files that gave no text of their own, for whatever reason
        self._opened: set[str] = set()  # files that gave members
        self._arrivals = defaultdict[int | None, list[int]](list)  # the ids of the rows at new paths, by text
        before = {row.path: _change_hashes(row) for row in self._rows(last_id)}
        holders: dict[str, str] = {}
        for row in self._rows(job_id):
            self._paths.add(row.path)
            if not row.text_digest and (row.state == State.FAILED or row.error in list(NotSelected)):
                self._unread.add(row.path)
            if not row.text_digest and not row.member:
                self._textless.add(row.file)
            if row.member:
                self._opened.add(row.file)
            elif row.file_rows > 1:
                holders[row.file] = row.path
            text_hash, stat_hash = _change_hashes(row)
            if row.path in before:
                old_text, old_stat = before[row.path]
                is_same = old_text == text_hash if old_text and text_hash else old_stat == stat_hash
                self.changes[Change.UNCHANGED if is_same else Change.CHANGED].append(row.id)
            else:
                self._arrivals[text_hash].append(row.id)
                self.changes[Change.NEW].append(row.id)
        # `--new-only` keeps the row of an archive or a mail that was not selected, but not those of its members.
        self._unopened = {path for file, path in holders.items() if file not in self._opened}
        self.changes.setdefault(Change.MOVED, [])  # after NEW, which it overrides

    def carry_over(self, night_id: int, is_listed: bool) -> None:
        """Take over the night's rows whose files may still be there. A cancelled night's are only kept for reuse."""
        columns = documents.c["id", "file", "member", "text_digest", "signature"]
        read = select(*columns, documents.c.path, documents.c.change, null().cast(Instant).label("missing_since"))
        taken_over = select(*columns, *left_out.c["path", "change", "missing_since"]).join_from(left_out, documents)
        for query in (read.where(documents.c.job_id == night_id), taken_over.where(left_out.c.job_id == night_id)):
            for row in self._connection.execute(query.where(_IS_NAMED).execution_options(yield_per=BATCH_ROWS)):
                self._settle(row, is_listed and row.change != _SPARED)

    def _settle(self, row: Row[*tuple[Any, ...]], is_listed: bool) -> None:
        missing_since = None
        if row.path in self._paths:
            if row.path not in self._unread:
                return
            is_listed = False
        elif not row.member and row.file in self._opened:
            return  # a table has a row of its own only while something is wrong with it
        elif not any(path in self._unread or path in self._unopened for path in _above(row.path)):
            if is_listed and row.text_digest and (twins := self._arrivals.get(hash(row.text_digest))):
                self.changes[Change.MOVED].append(twins.pop(0))
                return
            missing_since = row.missing_since or self._now
            if self._now - missing_since > timedelta(days=MISSING_DAYS) or not self._may_return(row):
                self.vanished += [row.path] if is_listed else []
                return
        if is_listed or row.text_digest:
            change = Change.UNCHANGED if is_listed else _SPARED
            carried = {"document_id": row.id, "path": row.path, "change": change, "missing_since": missing_since}
            self.carried.setdefault(row.id, carried)

    def _may_return(self, row: Row[*tuple[Any, ...]]) -> bool:
        """Tell whether a file is missing along with all beside it, as in an unmounted share or a failed export."""
        if row.member and row.path.removesuffix(f"/{row.member}") in self._paths:
            gave_nothing = row.file in self._textless and row.file not in self._opened
            return gave_nothing and bool(_OF_TABLE.search(row.signature or ""))
        is_back = row.file not in self._opened and os.path.isfile(row.file)  # noqa: PTH113 - it never raises
        return is_back or self._is_empty(Path(row.file).parent)

    def _rows(self, job_id: int) -> Iterable[Row[*tuple[Any, ...]]]:
        columns = documents.c["id", "file", "member", "file_rows", "state", "error", "text_digest", "signature"]
        wanted = select(*columns, as_seen_by(job_id, "path")).where(seen_by(job_id))
        return self._connection.execute(wanted.order_by(documents.c.id).execution_options(yield_per=BATCH_ROWS))


def _change_hashes(row: Row[*tuple[Any, ...]]) -> tuple[int | None, int]:
    """Return the hashes of the row's text, if it has one, and of its file's size and time."""
    return row.text_digest and hash(row.text_digest), hash(size_and_time(row.signature))


def _above(path: str) -> list[str]:
    """Return the folders, archives and tables that hold the path. The job's own folder is "."."""
    return [".", *(path[:end] for end, character in enumerate(path) if character == "/")]


def _is_empty(folder: Path) -> bool:
    """Tell whether the folder, or else the nearest one above it that exists, shows nothing but hidden files."""
    try:
        with os.scandir(folder) as entries:
            return all(entry.name.startswith(".") for entry in entries)
    except (FileNotFoundError, NotADirectoryError):
        return _is_empty(folder.parent)
    except OSError:
        return True
