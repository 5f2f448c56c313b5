"""What earlier jobs made of the same files."""

from collections.abc import Collection
from dataclasses import dataclass, fields

from sqlalchemy import Connection, func, select

from jobs.store.queries import VISIBLE
from jobs.store.records import NewJob
from jobs.store.states import State
from jobs.store.tables import documents, jobs
from jobs.task import Task


@dataclass(frozen=True)
class Earlier:
    member: str
    file_rows: int
    state: str
    error: str | None
    note: str | None
    signature: str | None
    text_digest: str | None
    text_bytes: int


_EARLIER = select(documents.c.file, *(documents.c[field.name] for field in fields(Earlier)))


def last_seen(connection: Connection, files: Collection[str]) -> dict[str, list[Earlier]]:
    """Each file's newest row, and the newest for each of its members."""
    newest = (
        select(func.max(documents.c.id)).where(documents.c.file.in_(files)).group_by(*documents.c["file", "member"])
    )
    rows = _EARLIER.join(jobs).where(documents.c.id.in_(newest.correlate(None)), VISIBLE).order_by(documents.c.id)
    found: dict[str, list[Earlier]] = {}
    for file, *rest in connection.execute(rows):
        found.setdefault(file, []).append(Earlier(*rest))
    return found


def seen_by_same_task(
    connection: Connection, job: NewJob, files: Collection[str]
) -> dict[tuple[str, str], list[Earlier]]:
    """By file and member, the rows that are not cancelled in jobs that asked the same of the same model."""
    alike = select(jobs).where(VISIBLE, jobs.c.model == job.model, jobs.c.sentences == job.task.sentences)
    ids = {other.id for other in connection.execute(alike) if Task.of_job(other).questions == job.task.questions}
    found: dict[tuple[str, str], list[Earlier]] = {}
    # The jobs are picked out here: in SQL, the planner would walk their documents and not these files'.
    for file, *rest, job_id in connection.execute(
        _EARLIER.add_columns(documents.c.job_id).where(documents.c.file.in_(files))
    ):
        if job_id in ids and (earlier := Earlier(*rest)).state != State.CANCELLED:
            found.setdefault((file, earlier.member), []).append(earlier)
    return found
