"""Connections, transactions and the clock, on SQLite and PostgreSQL alike."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from functools import cache, partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote, urlencode

from sqlalchemy import URL, Connection, Insert, Row, Table, create_engine, event, insert

from jobs.errors import NightmillError
from jobs.settings import Settings
from jobs.store.failures import leave_standby, name_the_cause
from jobs.store.search import text_index

T = TypeVar("T")

#: The newest migration. It is repeated here because importing Alembic would slow every command.
REVISION = "0014"
#: How many rows a statement or a short transaction handles.
BATCH_ROWS = 500
_SQLITE = re.compile(r"sqlite(\+\w+)?:///(?P<file>(?!:memory:)[^?]+)(\?.*)?")
_POSTGRESQL = re.compile(
    r"postgres(ql)?(\+\w+)?://((?P<user>[^:/?]*)(:(?P<password>[^@/]*))?@)?"
    r"(?P<hosts>[^/?]*)(/(?P<dbname>[^?]*))?(\?(?P<query>.*))?"
)
_HOST = re.compile(r"\[?(?P<host>(?<=\[)[^\]]+|[^:]*|.*:.*:.*?)\]?(:(?P<port>\d*))??")
_BAD_URL = "NIGHTMILL_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME."
_NETWORK_FILESYSTEMS = ("nfs", "cifs", "smb", "ceph", "lustre", "gpfs", "beegfs", "afs", "9p", "sshfs", "gluster")
# The keepalives notice a server that vanished in half a minute, not in the kernel's two hours.
_POSTGRESQL_KEEPALIVES = {"keepalives_idle": 15, "keepalives_interval": 5, "keepalives_count": 3}
_POSTGRESQL_DEFAULTS = {"connect_timeout": 10, "tcp_user_timeout": 30_000, **_POSTGRESQL_KEEPALIVES}
# Behind PgBouncer each transaction may get another session, so nothing is set beyond one, and nothing is prepared.
_POSTGRESQL_NEEDS = {"client_encoding": "utf8", "prepare_threshold": None}
# A reader that later tries to write is refused at once; one that locks first can wait.
_BEGIN_WRITING = "BEGIN IMMEDIATE"
_STORED_REVISION = "SELECT version_num FROM alembic_version"


def batched(items: Iterable[T], size: int = BATCH_ROWS) -> Iterator[list[T]]:
    """Yield the items in lists. Python 3.11 has no `itertools.batched`."""
    waiting = iter(items)
    while batch := list(islice(waiting, size)):
        yield batch


def sqlite_file(settings: Settings) -> Path | None:
    """Return the path of the SQLite file, or None for PostgreSQL."""
    if settings.database_url is None:
        return settings.home / "nightmill.db"
    match = _SQLITE.fullmatch(settings.database_url)
    return settings.home / unquote(match["file"]) if match else None


def postgresql_parameters(url: str) -> dict[str, str]:
    """Return libpq's parameters for one of its URLs, or SQLAlchemy's, which may name a driver and repeat `host=`."""
    match = _POSTGRESQL.fullmatch(url)
    if not match:
        raise NightmillError(_BAD_URL)
    parameters = {name: unquote(match[name]) for name in ("user", "password", "dbname") if match[name]}
    pairs = [pair.partition("=") for pair in (match["query"] or "").split("&") if pair]
    hosts = ",".join(unquote(value) for name, _, value in pairs if name == "host") or unquote(match["hosts"])
    parameters |= _hosts(unquote(match["hosts"])) | _hosts(hosts)
    for name, _, value in pairs:
        if name != "host":
            parameters[name] = unquote(value.replace("+", " ") if name == "options" else value)
    if "," in hosts:
        parameters.setdefault("target_session_attrs", "read-write")
    return parameters


def _hosts(typed: str) -> dict[str, str]:
    """Split a list of names, addresses or socket folders, each perhaps with a port, into `host` and `port`."""
    matches = [_HOST.fullmatch(host) for host in typed.split(",")]
    if not all(matches):
        raise NightmillError(_BAD_URL)
    lists = {name: ",".join(match[name] or "" for match in matches if match) for name in ("host", "port")}
    return {name: value for name, value in lists.items() if value.strip(",")}


def libpq_url(settings: Settings) -> str:
    """Return the URL for PostgreSQL's own programs, which want every odd character escaped."""
    if file := sqlite_file(settings):
        raise NightmillError(f"The database is not PostgreSQL, but the SQLite file {file}.")
    return f"postgresql://?{urlencode(postgresql_parameters(settings.database_url or ''), quote_via=quote)}"


def network_disk_warning(settings: Settings) -> str | None:
    """Return a warning if the SQLite file is on a network disk: its log needs shared memory and working locks."""
    import psutil

    file = sqlite_file(settings)
    if file is None:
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


class SchemaChanged(NightmillError):
    """A newer release has migrated the database."""


class Database:
    def __init__(self, settings: Settings) -> None:
        self.file = sqlite_file(settings)
        self.is_sqlite = self.file is not None
        # A process frozen in a transaction must not keep its row locks for longer than its claims.
        milliseconds = round(1000 * settings.lease_seconds)
        self._limit_idling = f"SELECT set_config('idle_in_transaction_session_timeout', '{milliseconds}', true)"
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
        """Open a transaction on one snapshot, so that figures read together agree."""
        with self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
                # A reader holds no row locks, and may wait for as long as a pager does.
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield connection

    @contextmanager
    def write(self, is_frequent: bool = False) -> Iterator[Connection]:
        """Open a write transaction, unless the schema is newer. It holds off a migration until it ends.

        If it `is_frequent`, PostgreSQL keeps its plans, so its statements must find their rows by a key.
        """
        with self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql(_BEGIN_WRITING)
                refuse_newer(connection.exec_driver_sql(_STORED_REVISION).scalar_one())
                yield connection
                return
            opening = f"{self._limit_idling}, pg_backend_pid(), ({_STORED_REVISION})"
            _, session_pid, revision = connection.exec_driver_sql(opening).one()
            refuse_newer(revision)
            with _keeping_plans(connection, session_pid) if is_frequent else nullcontext():
                yield connection

    @contextmanager
    def write_any_revision(self) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            connection.exec_driver_sql(_BEGIN_WRITING if self.is_sqlite else self._limit_idling)
            yield connection

    def scrub(self) -> bool:
        """Clear deleted text out of SQLite's search index and its log. Return False if a reader prevents that."""
        if not self.file:
            return True
        with self.read() as connection:
            needs_purge = text_index.needs_purge(connection)
        if needs_purge:
            with self.write() as connection:
                text_index.purge(connection)
        with self.engine.connect() as connection:
            connection.detach()  # so that no later transaction gets its short patience
            connection.exec_driver_sql("PRAGMA busy_timeout = 5000")
            busy, *_ = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()
        return not busy

    def close(self) -> None:
        self.engine.dispose()


@contextmanager
def _keeping_plans(connection: Connection, session_pid: int) -> Iterator[None]:
    """Prepare statements, unless there is a pooler in between. That shows, as it gives a made-up process id."""
    driver: Any = connection.connection.driver_connection
    driver.prepare_threshold = 1 if driver.info.backend_pid == session_pid else None
    try:
        yield
    finally:
        driver.prepare_threshold = None


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")


def refuse_newer(stored: str) -> None:
    if stored > REVISION:
        newer = f"The database is at revision {stored}, newer than this program's {REVISION}."
        raise SchemaChanged(f"{newer} Upgrade Nightmill.")


def clock(connection: Connection) -> datetime:
    """Return the database's time, as hosts' clocks may disagree by more than a lease."""
    if connection.dialect.name == "sqlite":
        return datetime.now(UTC)
    now: datetime = connection.exec_driver_sql("SELECT clock_timestamp()").scalar_one()
    return now.astimezone(UTC)


def insert_rows(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> Sequence[int]:
    """Insert rows and return their ids. SQLite has no RETURNING before 3.35, but gives its writer consecutive ids."""
    is_sqlite = connection.dialect.name == "sqlite"
    inserted = connection.execute(_insertion(table, returns_ids=not is_sqlite), rows)
    if not is_sqlite:
        return inserted.scalars().all()
    last = connection.exec_driver_sql("SELECT last_insert_rowid()").scalar_one()
    return range(last - len(rows) + 1, last + 1)


@cache
def _insertion(table: Table, returns_ids: bool) -> Insert:
    return insert(table).returning(table.c.id, sort_by_parameter_order=True) if returns_ids else insert(table)


def insert_row(connection: Connection, table: Table, **values: Any) -> int:
    """Insert a row and return its id."""
    return int(cast(Row[int], connection.execute(insert(table), values).inserted_primary_key)[0])


def columns_of(table: Table, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values whose names are columns of the table."""
    return {name: value for name, value in values.items() if name in table.c}


def insert_missing(connection: Connection, table: Table) -> Insert:
    """Return an INSERT that skips the rows that exist already."""
    dialect = import_module(f"sqlalchemy.dialects.{connection.dialect.name}")
    return cast(Insert, dialect.insert(table).on_conflict_do_nothing())
