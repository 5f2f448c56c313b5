"""Connections, transactions and the clock, on SQLite and PostgreSQL alike."""

import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote, urlencode

from sqlalchemy import URL, Connection, Insert, Row, Table, create_engine, event, insert

from jobs.errors import NightmillError
from jobs.settings import Settings
from jobs.store.failures import leave_standby, name_the_cause

# Working through a long list a piece at a time.


T = TypeVar("T")


def batched(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Python 3.11 has no `itertools.batched`."""
    return (items[start : start + size] for start in range(0, len(items), size))


# Where the database is, from NIGHTMILL_DATABASE_URL.


_SQLITE = re.compile(r"sqlite(\+\w+)?:///(?P<file>(?!:memory:)[^?]+)(\?.*)?")
_POSTGRESQL = re.compile(
    r"postgres(ql)?(\+\w+)?://((?P<user>[^:/?]*)(:(?P<password>[^@/]*))?@)?"
    r"(?P<hosts>[^/?]*)(/(?P<dbname>[^?]*))?(\?(?P<query>.*))?"
)
_HOST = re.compile(r"\[?(?P<host>(?<=\[)[^\]]+|[^:]*|.*:.*:.*?)\]?(:(?P<port>\d*))??")
_BAD_URL = "NIGHTMILL_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME."
_NETWORK_FILESYSTEMS = ("nfs", "cifs", "smb", "ceph", "lustre", "gpfs", "beegfs", "afs", "9p", "sshfs", "gluster")


def sqlite_file(settings: Settings) -> Path | None:
    """None for PostgreSQL."""
    if settings.database_url is None:
        return settings.home / "nightmill.db"
    found = _SQLITE.fullmatch(settings.database_url)
    return settings.home / unquote(found["file"]) if found else None


def postgresql_parameters(url: str) -> dict[str, str]:
    """By libpq's names. It takes libpq's URLs, and SQLAlchemy's, which may name a driver and repeat `host=`."""
    if not (found := _POSTGRESQL.fullmatch(url)):
        raise NightmillError(_BAD_URL)
    parameters = {name: unquote(found[name]) for name in ("user", "password", "dbname") if found[name]}
    pairs = [pair.partition("=") for pair in (found["query"] or "").split("&") if pair]
    hosts = ",".join(unquote(value) for name, _, value in pairs if name == "host") or unquote(found["hosts"])
    parameters |= _hosts(unquote(found["hosts"])) | _hosts(hosts)
    for name, _, value in pairs:
        if name != "host":
            parameters[name] = unquote(value.replace("+", " ") if name == "options" else value)
    if "," in hosts:
        parameters.setdefault("target_session_attrs", "read-write")
    return parameters


def _hosts(typed: str) -> dict[str, str]:
    """Each is a name, an address or a socket's folder, with a port or without."""
    found = [_HOST.fullmatch(one) for one in typed.split(",")]
    if not all(found):
        raise NightmillError(_BAD_URL)
    lists = {name: ",".join(one[name] or "" for one in found if one) for name in ("host", "port")}
    return {name: value for name, value in lists.items() if value.strip(",")}


def libpq_url(settings: Settings) -> str:
    """For PostgreSQL's own programs, which want every odd character escaped."""
    if file := sqlite_file(settings):
        raise NightmillError(f"The database is not PostgreSQL, but the SQLite file {file}.")
    return f"postgresql://?{urlencode(postgresql_parameters(settings.database_url or ''), quote_via=quote)}"


def network_disk_warning(settings: Settings) -> str | None:
    """SQLite's write-ahead log relies on memory that all its users share, and on locks that work."""
    import psutil

    if (file := sqlite_file(settings)) is None:
        return None
    above = [mount for mount in psutil.disk_partitions(all=True) if file.resolve().is_relative_to(mount.mountpoint)]
    # Of two at one place, such as the automounter and what it has mounted, the later one is on top.
    kind = max(reversed(above), key=lambda mount: len(mount.mountpoint)).fstype if above else ""
    if not kind.removeprefix("fuse.").startswith(_NETWORK_FILESYSTEMS):
        return None
    return (
        f"Warning: {file} is on a network disk ({kind.upper()}), where SQLite can be corrupted. "
        "Set NIGHTMILL_HOME to a local folder, or use PostgreSQL."
    )


# The newest migration, repeated here because importing Alembic would slow every command.
REVISION = "0010"


class SchemaChanged(NightmillError):
    def __init__(self, found: str) -> None:
        super().__init__(
            f"The database is at revision {found}, newer than this program's {REVISION}. Upgrade Nightmill."
        )


class Database:
    def __init__(self, settings: Settings) -> None:
        self.file = sqlite_file(settings)
        self.is_sqlite = self.file is not None
        self._lease_seconds = settings.lease_seconds
        # Parameters are hidden because an error message would otherwise quote documents.
        engine = partial(create_engine, hide_parameters=True)
        if self.file:
            url = URL.create("sqlite", database=str(self.file))
            self.engine = engine(url, connect_args={"timeout": 30, "isolation_level": None})
            event.listen(self.engine, "connect", _prepare_sqlite)
            event.listen(self.engine, "handle_error", partial(name_the_cause, self.file))
        else:
            parameters = _POSTGRESQL_DEFAULTS | postgresql_parameters(settings.database_url or "") | _POSTGRESQL_NEEDS
            self.engine = engine("postgresql+psycopg://", connect_args=parameters)
            event.listen(self.engine, "handle_error", leave_standby)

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
            else:
                # A process frozen in here must not keep its row locks for longer than its claims.
                milliseconds = round(1000 * self._lease_seconds)
                connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = {milliseconds}")
            yield connection

    def scrub(self) -> bool:
        """Deleted text lingers in SQLite's write-ahead log until it is emptied. False if a reader prevents that."""
        if not self.file:
            return True
        with self.engine.connect() as connection:
            connection.detach()  # so that no later transaction gets its short patience
            connection.exec_driver_sql("PRAGMA busy_timeout = 5000")
            busy, *_ = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()
        return not busy

    def close(self) -> None:
        self.engine.dispose()


_POSTGRESQL_DEFAULTS = {
    "connect_timeout": 10,
    # Notice a server that vanished in half a minute, not in the kernel's two hours.
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# Behind PgBouncer each transaction may get another session, so nothing is prepared or set beyond one.
_POSTGRESQL_NEEDS = {"client_encoding": "utf8", "prepare_threshold": None}


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")


def refuse_newer(found: str) -> None:
    if found > REVISION:
        raise SchemaChanged(found)


def clock(connection: Connection) -> datetime:
    """The database's time: hosts' clocks may disagree by more than a lease."""
    if connection.dialect.name == "sqlite":
        return datetime.now(UTC)
    now: datetime = connection.exec_driver_sql("SELECT clock_timestamp()").scalar_one()
    return now.astimezone(UTC)


def insert_rows(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> Sequence[int]:
    """Their ids, in order. SQLite has no RETURNING before 3.35, but its one writer is given consecutive ids."""
    if connection.dialect.name != "sqlite":
        return connection.scalars(insert(table).returning(table.c.id, sort_by_parameter_order=True), rows).all()
    connection.execute(insert(table), rows)
    last = connection.exec_driver_sql("SELECT last_insert_rowid()").scalar_one()
    return range(last - len(rows) + 1, last + 1)


def insert_row(connection: Connection, table: Table, **values: Any) -> int:
    """Its id."""
    return int(cast(Row[int], connection.execute(insert(table), values).inserted_primary_key)[0])


def insert_missing(connection: Connection, table: Table) -> Insert:
    """An INSERT that leaves alone the rows that are there already."""
    dialect = import_module(f"sqlalchemy.dialects.{connection.dialect.name}")
    return cast(Insert, dialect.insert(table).on_conflict_do_nothing())
