"""Opening the database, and migrating it first if it is behind."""

import os
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, func, inspect, select

from jobs.settings import Settings
from jobs.store.database import REVISION, Database, refuse_newer

_MIGRATION_LOCK = 0x4E494748544D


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
            if part.is_file() and part.stat().st_mode & 0o004:  # sharing with only a group is deliberate
                part.chmod(part.stat().st_mode & 0o700)


def migrate(database: Database, revision: str = REVISION) -> None:
    """Upgrade the tables. If several processes start at once, one migrates, and the rest wait and find it done."""
    # These are imported before the transaction, which may not stand idle.
    from alembic import command
    from alembic.config import Config
    from filelock import FileLock

    if database.file:
        # Changing the journal mode does not wait for SQLite's own locks.
        with FileLock(database.file.with_name(f".{database.file.name}.lock")), database.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with database.write_any_revision() as connection:
        if not database.is_sqlite:
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        stored = _revision(connection)
        refuse_newer(stored)
        if "" < stored < revision and not database.is_sqlite:
            # This waits for the writes under way, and makes later ones wait and then find the new revision.
            connection.exec_driver_sql("LOCK TABLE alembic_version")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "jobs.migrations:.")
        command.upgrade(config, revision)


def check_revision(database: Database) -> None:
    with database.read() as connection:
        refuse_newer(_revision(connection))


def _revision(connection: Connection) -> str:
    if not inspect(connection).has_table("alembic_version"):
        return ""
    return str(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() or "")
