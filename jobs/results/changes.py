"""What is different in a job's folder since the night before."""

from collections import Counter

from sqlalchemy import Connection, func, select

from jobs.store.nights import Change
from jobs.store.queries import job_row
from jobs.store.tables import documents, gone, left_out

NEWS = (Change.NEW, Change.CHANGED, Change.MOVED)


def gone_paths(connection: Connection, job_id: int) -> list[str]:
    return list(connection.scalars(select(gone.c.path).where(gone.c.job_id == job_id).order_by(gone.c.id)))


def count_missing(connection: Connection, job_id: int) -> tuple[int, str | None]:
    """Return how many files the job lists though their folder or table is empty, and the first one's path."""
    missing = (
        left_out.c.job_id == job_id,
        left_out.c.change == Change.UNCHANGED,
        left_out.c.missing_since.is_not(None),
    )
    count, path = connection.execute(select(func.count(), func.min(left_out.c.path)).where(*missing)).one()
    return count, path


def count_changes(connection: Connection, job_id: int) -> dict[str, int]:
    """Count the new, changed, moved and gone files, in that order. A folder's first night has no counts."""
    if not job_row(connection, job_id).compared_with:
        return {}
    counts = Counter[str]()
    for table in (documents, left_out):
        by_change = select(table.c.change, func.count()).where(table.c.job_id == job_id).group_by(table.c.change)
        counts.update(dict(connection.execute(by_change).all()))
    vanished = connection.execute(select(func.count()).where(gone.c.job_id == job_id)).scalar_one()
    return {change.value: counts.get(change, 0) for change in NEWS} | {"gone": vanished}


def describe_changes(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "no change"
