"""Opening the database, and migrating it first if it is behind."""

from pathlib import Path

from sqlalchemy import Connection, func, inspect, select

from jobs.errors import NightmillError
from jobs.settings import Settings
from jobs.store.database import Database

# The newest migration, repeated here because importing Alembic would slow every command.
REVISION = "0005"
_MIGRATION_LOCK = 0x4E494748544D


def open_database(settings: Settings) -> Database:
    settings.make_home()
    database = Database(settings)
    with database.read() as connection:
        current = _revision(connection)
    if current != REVISION:
        migrate(database)
    return database


def migrate(database: Database, revision: str = REVISION) -> None:
    """Safe when several processes start at once: one migrates, and the rest wait and find it done."""
    # All imported before the transaction, which may not stand idle.
    from alembic import command
    from alembic.config import Config
    from filelock import FileLock

    if database.is_sqlite:
        # Changing the journal mode does not wait for SQLite's own locks.
        file = Path(database.url.database or "")
        with FileLock(file.with_name(f".{file.name}.lock")), database.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with database.write() as connection:
        if not database.is_sqlite:
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        _refuse_newer(_revision(connection))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "jobs.migrations:.")
        command.upgrade(config, revision)


def check_revision(database: Database) -> None:
    with database.read() as connection:
        _refuse_newer(_revision(connection))


def _refuse_newer(found: str) -> None:
    if found > REVISION:
        raise NightmillError(
            f"The database is at revision {found}, newer than this program's {REVISION}. Upgrade Nightmill."
        )


def _revision(connection: Connection) -> str:
    if not inspect(connection).has_table("alembic_version"):
        return ""
    return str(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() or "")
