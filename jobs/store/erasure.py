"""Erasing deleted rows from the database's files, where they would otherwise linger until their space is reused."""

import time

from sqlalchemy import Column, Connection, LargeBinary, MetaData, Table, Text, exists, select
from sqlalchemy.exc import DBAPIError

from jobs.store.database import Database
from jobs.store.search import text_index
from jobs.store.tables import metadata

_PATIENCE_SECONDS = 5
# These hold only figures about machines and work. Workers write to them all the time, so they are never locked.
_WITHOUT_CONTENT = (
    "workers",
    "shifts",
    "steps",
    "meters",
    "readings",
    "usage",
    "timeline",
    "chats",
    "benches",
    "refusals",
)
_TEXT_INDEX = Table(text_index.NAME, MetaData(), Column("text_digest", Text))
_OLDER_READERS = """SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND age(backend_xmin) > age(%s::text::xid)"""


def erase(database: Database) -> bool:
    """Erase all that has been deleted. Return False if another program's open transaction keeps some of it.

    PostgreSQL can only do that by rewriting whole tables, which holds up their other users. So this is for a person's
    `forget` or `delete`, and routine clean-ups call `Database.scrub`.
    """
    if database.is_sqlite:
        return database.scrub()
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        is_erased = _wait_for_older_readers(connection)
        for table in (*metadata.sorted_tables, _TEXT_INDEX):
            if table.name not in _WITHOUT_CONTENT:
                is_erased &= _rewrite(database, connection, table)
        # The planner's statistics quote sample values. A role that does not own the database gets only a warning.
        connection.exec_driver_sql("VACUUM (FULL, SKIP_LOCKED) pg_statistic")
    return is_erased


def _wait_for_older_readers(connection: Connection) -> bool:
    """Wait for snapshots from before the deletion, as a rewrite keeps the rows they see. Return whether they ended."""
    now = connection.exec_driver_sql("SELECT mod(txid_current(), 4294967296)").scalar_one()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while connection.exec_driver_sql(_OLDER_READERS, (now,)).scalar_one():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def _rewrite(database: Database, connection: Connection, table: Table) -> bool:
    """Rewrite a table and renew its statistics. It never queues for the lock, as workers would queue behind it."""
    file_number = f"SELECT pg_relation_filenode('{table.name}')"
    before = connection.exec_driver_sql(file_number).scalar_one()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE, SKIP_LOCKED) {table.name}")
        if connection.exec_driver_sql(file_number).scalar_one() != before:
            return bool(connection.scalar(select(exists(table.select())))) or _drop_statistics(database, table)
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)


def _drop_statistics(database: Database, table: Table) -> bool:
    """Drop an empty table's statistics, which ANALYZE leaves in place, by declaring its columns' types again."""
    quoted = (column for column in table.c if isinstance(column.type, Text | LargeBinary))
    changes = ", ".join(
        f'ALTER "{column.name}" TYPE {column.type.compile(database.engine.dialect)}' for column in quoted
    )
    try:
        with database.write() as connection:
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_PATIENCE_SECONDS}s'")
            if changes:
                connection.exec_driver_sql(f"ALTER TABLE {table.name} {changes}")
    except DBAPIError:
        return False
    return True
