"""What earlier jobs made of the same files."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from jobs.store.queries import VISIBLE
from jobs.store.records import NewJob
from jobs.store.states import State
from jobs.store.tables import documents, jobs


@dataclass(frozen=True)
class Earlier:
    state: str
    signature: str | None
    text_digest: str | None
    characters: int


_EARLIER = select(*documents.c["file", "state", "signature", "text_digest", "characters"])


def last_seen(connection: Connection, files: Collection[str]) -> dict[str, Earlier]:
    newest = select(func.max(documents.c.id)).where(documents.c.file.in_(files)).group_by(documents.c.file)
    found = _EARLIER.join(jobs).where(documents.c.id.in_(newest.correlate(None)), VISIBLE)
    return {file: Earlier(*rest) for file, *rest in connection.execute(found)}


def seen_by_same_task(connection: Connection, job: NewJob, files: Collection[str]) -> dict[str, list[Earlier]]:
    """Each file's rows, cancelled ones aside, in jobs that asked the same of the same model."""
    alike = select(jobs).where(VISIBLE, jobs.c.model == job.model, jobs.c.sentences == job.task.sentences)
    ids = {other.id for other in connection.execute(alike) if set(other.labels) == set(job.task.labels)}
    found: dict[str, list[Earlier]] = {}
    # The jobs are picked out here: in SQL, the planner would walk their documents and not these files'.
    for file, *rest, job_id in connection.execute(
        _EARLIER.add_columns(documents.c.job_id).where(documents.c.file.in_(files))
    ):
        if job_id in ids and (earlier := Earlier(*rest)).state != State.CANCELLED:
            found.setdefault(file, []).append(earlier)
    return found
