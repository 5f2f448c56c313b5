"""What grows with a table is kept on disk, so that memory does not."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from jobs.intake.content import Unreadable


@contextmanager
def scratch_database(table: str) -> Iterator[sqlite3.Connection]:
    """SQLite holds 2 MB of it in memory, and the rest in a file that has no name and goes with the process."""
    try:
        with closing(sqlite3.connect("")) as connection:
            connection.execute("PRAGMA temp_store = FILE")
            connection.execute(f"CREATE TABLE {table}")
            yield connection
    except sqlite3.OperationalError as error:
        raise Unreadable(
            f"A table needs temporary space ({error}). Free some, or set TMPDIR to a folder that has room."
        ) from error
