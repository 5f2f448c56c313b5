"""Opening the database, and migrating it first if it is behind."""

import os
import socket
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, func, inspect, select

from jobs.errors import NightmillError
from jobs.settings import Settings
from jobs.store.database import REVISION, Database, clock, refuse_newer
from jobs.store.queries import LOST_AFTER, is_alive
from jobs.store.states import JobState, WorkerState
from jobs.store.submission import TOUCH_SECONDS
from jobs.store.tables import jobs, workers

_MIGRATION_LOCK = 0x4E494748544D
# Some workers of this revision and before look at the revision only as they start.
_LAST_UNGUARDED = "0005"


def open_database(settings: Settings) -> Database:
    settings.make_home()
    database = Database(settings)
    if database.file:
        _make_private(database.file)
    with database.read() as connection:
        current = _revision(connection)
    if current != REVISION:
        migrate(database)
    return database


def _make_private(file: Path) -> None:
    """Keep SQLite's files to their owner, as they may lie outside the home, or in a home that others share."""
    with suppress(OSError):  # it exists, or SQLite will say what is wrong
        os.close(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    for ending in ("", "-wal", "-shm"):
        with suppress(OSError):
            part = Path(os.path.realpath(file) + ending)
            if part.is_file() and (mode := part.stat().st_mode) & 0o004:  # sharing with only a group is deliberate
                part.chmod(mode & 0o700)


def migrate(database: Database, revision: str = REVISION) -> None:
    """Upgrade the tables. If several processes start at once, one migrates, and the rest wait and find it done."""
    # These are imported before the transaction, which may not stand idle.
    from alembic import command
    from alembic.config import Config
    from filelock import FileLock

    if file := database.file:
        # Changing the journal mode does not wait for SQLite's own locks.
        with FileLock(file.with_name(f".{file.name}.lock")), database.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with database.write_any_revision() as connection:
        if not database.is_sqlite:
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        refuse_newer(found := _revision(connection))
        if "" < found < revision:
            if not database.is_sqlite:
                # Waits for the writes under way, and makes later ones wait and then find the new revision.
                connection.exec_driver_sql("LOCK TABLE alembic_version")
            if found <= _LAST_UNGUARDED:
                _refuse_old_workers(connection)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "jobs.migrations:.")
        command.upgrade(config, revision)


def check_revision(database: Database) -> None:
    with database.read() as connection:
        refuse_newer(_revision(connection))


def _refuse_old_workers(connection: Connection) -> None:
    """One on this host that is frozen, or has been cut off from the database, is silent and may yet write."""
    host, now = socket.gethostname(), clock(connection)
    every = select(*workers.c["id", "host", "pid", "started_at"], is_alive(now).label("is_heard"))
    listed = connection.execute(every.where(workers.c.state != WorkerState.STOPPED).order_by(workers.c.id))
    alive = [one for one in listed if one.is_heard or (one.host == host and _is_running(one))]
    if alive:
        names = ", ".join(f"worker {one.id} (process {one.pid} on {one.host})" for one in alive)
        raise NightmillError(
            f"The database cannot be upgraded while an older worker runs. Stop {names}, and try again. "
            f"One that was killed counts for {LOST_AFTER.seconds} s."
        )
    # An older `run` becomes a worker once it has read its files.
    is_fresh = jobs.c.touched_at > now - timedelta(seconds=2 * TOUCH_SECONDS)
    if job_id := connection.scalar(select(jobs.c.id).where(jobs.c.state == JobState.SUBMITTING, is_fresh).limit(1)):
        raise NightmillError(f"The database cannot be upgraded while an older Nightmill is submitting job {job_id}.")


def _is_running(worker: Any) -> bool:
    """A process that is younger than the worker has only inherited its number."""
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(worker.pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= worker.started_at.timestamp()
    return False


def _revision(connection: Connection) -> str:
    if not inspect(connection).has_table("alembic_version"):
        return ""
    return str(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() or "")
