"""The ledger's part that knows which workers there are."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import insert, update

from jobs.store.database import Database, clock
from jobs.store.states import WorkerState
from jobs.store.tables import workers


def enrol(
    database: Database,
    host: str,
    pid: int,
    only_model: str | None = None,
    only_job_id: int | None = None,
    window: str | None = None,
    cpus: Sequence[int] = (),
) -> int:
    with database.write() as connection:
        now = clock(connection)
        worker_id: int = connection.execute(
            insert(workers)
            .values(host=host, pid=pid, only_model=only_model, only_job_id=only_job_id, night_window=window)
            .values(state=WorkerState.RUNNING, cpus=cpus, core_sets=[], started_at=now, heartbeat_at=now)
            .returning(workers.c.id)
        ).scalar_one()
        return worker_id


def check_in(
    database: Database,
    worker_id: int,
    state: WorkerState,
    core_sets: Sequence[Sequence[int]] = (),
    opens_at: datetime | None = None,
    trouble: str | None = None,
) -> None:
    with database.write() as connection:
        connection.execute(
            update(workers)
            .where(workers.c.id == worker_id)
            .values(state=state, core_sets=core_sets, opens_at=opens_at, trouble=trouble)
            .values(heartbeat_at=clock(connection))
        )
