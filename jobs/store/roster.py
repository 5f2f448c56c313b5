"""The ledger's part that knows which workers there are."""

from collections.abc import Sequence

from sqlalchemy import insert, update

from jobs.store.database import Database, clock
from jobs.store.states import WorkerState
from jobs.store.tables import workers


def enrol(
    database: Database,
    host: str,
    pid: int,
    core_sets: Sequence[Sequence[int]],
    only_model: str | None = None,
    only_job_id: int | None = None,
) -> int:
    with database.write() as connection:
        now = clock(connection)
        worker_id: int = connection.execute(
            insert(workers)
            .values(host=host, pid=pid, core_sets=core_sets, only_model=only_model, only_job_id=only_job_id)
            .values(state=WorkerState.RUNNING, started_at=now, heartbeat_at=now)
            .returning(workers.c.id)
        ).scalar_one()
        return worker_id


def check_in(database: Database, worker_id: int, state: WorkerState) -> None:
    with database.write() as connection:
        connection.execute(
            update(workers).where(workers.c.id == worker_id).values(state=state, heartbeat_at=clock(connection))
        )
