"""Connections, transactions and the clock, on SQLite and PostgreSQL alike."""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from typing import Any, TypeVar, cast

from sqlalchemy import URL, Connection, Insert, Table, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError

from jobs.errors import NightmillError, first_line
from jobs.settings import Settings

log = logging.getLogger(__name__)
T = TypeVar("T")


# The newest migration, repeated here because importing Alembic would slow every command.
REVISION = "0006"


class SchemaChanged(NightmillError):
    def __init__(self, found: str) -> None:
        super().__init__(
            f"The database is at revision {found}, newer than this program's {REVISION}. Upgrade Nightmill."
        )


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = url = _database_url(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        # Parameters are hidden because an error message would otherwise quote documents.
        options: dict[str, Any] = {"hide_parameters": True}
        if self.is_sqlite:
            self.engine = create_engine(url, connect_args={"timeout": 30, "isolation_level": None}, **options)
            event.listen(self.engine, "connect", _prepare_sqlite)
        else:
            self.engine = create_engine(url, connect_args=_POSTGRESQL_OPTIONS, **options)
            event.listen(self.engine, "connect", partial(_prepare_postgresql, settings.lease_seconds))

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One snapshot, so that figures read together agree."""
        with self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
                # A reader holds no row locks, and may wait for as long as a pager does.
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Never into a newer schema. Once it has read the revision, it holds off a migration until it ends."""
        with self.write_any_revision() as connection:
            refuse_newer(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one())
            yield connection

    @contextmanager
    def write_any_revision(self) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            if self.is_sqlite:
                # A reader that later tries to write is refused at once; one that locks first can wait.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def scrub(self) -> bool:
        """Deleted text lingers in SQLite's write-ahead log until it is emptied. False if a reader prevents that."""
        if not self.is_sqlite:
            return True
        with closing(sqlite3.connect(self.url.database or "", timeout=5)) as connection:
            busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not busy

    def close(self) -> None:
        self.engine.dispose()


_POSTGRESQL_OPTIONS = {
    "connect_timeout": 10,
    "client_encoding": "utf8",
    # Notice a server that vanished in half a minute, not in the kernel's two hours.
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")


def _prepare_postgresql(lease_seconds: float, connection: Any, _record: object) -> None:
    """A process frozen inside a transaction must not keep its row locks for longer than its claims."""
    connection.execute(f"SET idle_in_transaction_session_timeout = {round(1000 * lease_seconds)}")
    connection.commit()


def refuse_newer(found: str) -> None:
    if found > REVISION:
        raise SchemaChanged(found)


def is_outage(error: DBAPIError) -> bool:
    """Could the same transaction succeed later? Deadlocks, lost connections and full disks are of this kind."""
    return error.connection_invalidated or isinstance(error, OperationalError | InterfaceError)


def explain(error: DBAPIError) -> str:
    """The driver's first line: SQLAlchemy adds the statement, and later lines can quote rows."""
    return first_line(error.orig or error).rstrip(".")


def _database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.home / "nightmill.db"))
    try:
        url = make_url(settings.database_url)
    except (ArgumentError, ValueError):
        url = URL.create("")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite", database=str(settings.home / url.database))
    raise NightmillError("NIGHTMILL_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME.")


def clock(connection: Connection) -> datetime:
    """The database's time: hosts' clocks may disagree by more than a lease."""
    if connection.dialect.name == "sqlite":
        return datetime.now(UTC)
    now: datetime = connection.exec_driver_sql("SELECT clock_timestamp()").scalar_one()
    return now.astimezone(UTC)


def insert_missing(connection: Connection, table: Table) -> Insert:
    """An INSERT that leaves alone the rows that are there already."""
    dialect = import_module(f"sqlalchemy.dialects.{connection.dialect.name}")
    return cast(Insert, dialect.insert(table).on_conflict_do_nothing())


def retry_through_outage(transaction: Callable[[], T], on_wait: Callable[[], object] = lambda: None) -> T:
    """It never gives up, so no finished work is lost. A child that waits here is killed when its worker stops."""
    complained = False
    while True:
        try:
            return transaction()
        except DBAPIError as error:
            if not is_outage(error):
                raise
            if not complained:
                log.warning("Waiting for the database: %s", explain(error))
            complained = True
        on_wait()
        time.sleep(0.5)
