"""Which errors of the database pass and which last, and how each is put to the user."""

import logging
import re
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError, InterfaceError, OperationalError

from jobs.errors import first_line
from jobs.files import describe_fault, try_writing

log = logging.getLogger(__name__)
T = TypeVar("T")

_SQLITE_DISK = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
_SQLITE_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_NOMEM)
_SQLITE_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_ON_STANDBY = "25006"
# SQLSTATEs: connection, conflict, out of disk or memory, lock not had, shutdown or timeout, and input or output.
_POSTGRESQL_PASSING = ("08", "40", "53", "55P03", "57", "58030", _ON_STANDBY)
# A refused connection has no SQLSTATE. One from a server that speaks another language passes for an outage.
_TURNED_AWAY = re.compile(
    r"authentication failed|no password supplied|no pg_hba\.conf entry|no such (user|database)|permission denied for"
    r'|(database|role|certificate file) ".*" does not exist|certificate verify failed|does not match host name'
    r"|invalid .*(value|port number)"
)
_RESTORE = "Restore a backup, as docs/operation.md says"


def is_outage(error: DBAPIError) -> bool:
    """Tell whether the transaction could succeed later, as after a deadlock, a lost connection or a full disk."""
    if isinstance(error.orig, sqlite3.Error):
        return _sqlite_code(error.orig) in (*_SQLITE_BUSY, *_SQLITE_DISK)
    state = getattr(error.orig, "sqlstate", None)
    if state:
        return error.connection_invalidated or state.startswith(_POSTGRESQL_PASSING)
    return isinstance(error, OperationalError | InterfaceError) and not _TURNED_AWAY.search(str(error.orig))


def is_lasting(error: DBAPIError) -> bool:
    """Tell whether someone must mend the database or its URL. An error about one row is not lasting."""
    return not (is_outage(error) or isinstance(error, DataError | IntegrityError))


def explain(error: DBAPIError) -> str:
    """Return the driver's first line. SQLAlchemy adds the statement, and later lines can quote rows."""
    return first_line(error.orig or error).rstrip(".")


def cannot_use(error: DBAPIError) -> str:
    return f"Cannot use the database: {explain(error)}."


def name_the_cause(file: Path, context: ExceptionContext) -> None:
    """Reword SQLite's error, which names no file, and calls a full disk an I/O error as often as not."""
    error = context.original_exception
    code = _sqlite_code(error)
    if code in _SQLITE_DISK and (fault := try_writing(file.parent)):
        error.args = (describe_fault(fault),)
    elif code == sqlite3.SQLITE_FULL:
        error.args = (f"The disk that holds {file} is full, or that of the temporary folder is",)
    elif code == sqlite3.SQLITE_READONLY:
        error.args = (f"{file} is read-only",)
    elif code in _SQLITE_DAMAGE or str(error).startswith(("no such table", "no such column")):
        error.args = (f"{file} is damaged ({error}). {_RESTORE}",)
    elif code in _SQLITE_DISK:
        error.args = (f"{file}: {error}",)


def leave_standby(context: ExceptionContext) -> None:
    """Drop a connection to a standby: after a failover, a new one may find the host that can write."""
    if getattr(context.original_exception, "sqlstate", None) == _ON_STANDBY:
        context.is_disconnect = True


def _sqlite_code(error: BaseException) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def retry_through_outage(transaction: Callable[[], T], on_wait: Callable[[], object] = lambda: None) -> T:
    """Repeat the transaction until the outage ends. A child that waits here is killed when its worker stops."""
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
