"""What is different in a job's folder since the night before."""

from sqlalchemy import Connection, func, select

from jobs.store.nights import Change, series
from jobs.store.tables import documents, gone

NEWS = (Change.NEW, Change.CHANGED, Change.MOVED)


def gone_paths(connection: Connection, job_id: int) -> list[str]:
    return list(connection.scalars(select(gone.c.path).where(gone.c.job_id == job_id).order_by(gone.c.id)))


def count_changes(connection: Connection, job_id: int) -> dict[str, int]:
    """Of the new, changed, moved and gone, in that order. Empty on a folder's first night."""
    if series(connection, job_id)[0].id == job_id:
        return {}
    by_change = select(documents.c.change, func.count()).where(documents.c.job_id == job_id)
    counts = dict(connection.execute(by_change.group_by(documents.c.change)).all())
    vanished = connection.execute(select(func.count()).where(gone.c.job_id == job_id)).scalar_one()
    return {change.value: counts.get(change, 0) for change in NEWS} | {"gone": vanished}


def describe_changes(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "no change"
