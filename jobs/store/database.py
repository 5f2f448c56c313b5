"""Connections, transactions and the clock, on SQLite and PostgreSQL alike."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import URL, Connection, Insert, Table, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError

from jobs.errors import NightmillError
from jobs.settings import Settings


class Database:
    def __init__(self, url: URL) -> None:
        self.url = url
        self.is_sqlite = url.get_backend_name() == "sqlite"
        # Parameters are hidden because an error message would otherwise quote documents.
        options: dict[str, Any] = {"hide_parameters": True}
        if self.is_sqlite:
            self.engine = create_engine(url, connect_args={"timeout": 30, "isolation_level": None}, **options)
            event.listen(self.engine, "connect", _prepare_sqlite)
        else:
            self.engine = create_engine(url, pool_pre_ping=True, connect_args=_POSTGRESQL_OPTIONS, **options)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One snapshot, so that figures read together agree."""
        with self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            if self.is_sqlite:
                # A reader that later tries to write is refused at once; one that locks first can wait.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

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


def database_url(settings: Settings) -> URL:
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
    now: datetime = connection.execute(select(func.clock_timestamp())).scalar_one()
    return now.astimezone(UTC)


def insert_missing(connection: Connection, table: Table) -> Insert:
    """An INSERT that leaves alone the rows that are there already."""
    from sqlalchemy.dialects import postgresql, sqlite

    if connection.dialect.name == "sqlite":
        return sqlite.insert(table).on_conflict_do_nothing()
    return postgresql.insert(table).on_conflict_do_nothing()
