"""How errors reach a Python program."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from jobs.errors import NightmillError, keyword_for
from jobs.files import describe_fault
from jobs.store.database import clock
from jobs.store.failures import cannot_use
from jobs.store.queries import job_row

_failed_submit_began_at = 0.0  # when this process last began a submit that raised


@contextmanager
def for_python() -> Iterator[None]:
    """Raise whatever the caller can mend as a NightmillError, which names arguments in place of flags."""
    try:
        yield
    except NightmillError as error:
        error.args = (error.spelled(keyword_for),)
        raise
    except DBAPIError as error:
        raise NightmillError(cannot_use(error)) from None
    except OSError as error:
        if error.errno is None:  # The caller raised it, as with the TimeoutError of an alarm.
            raise
        raise NightmillError(f"{describe_fault(error)}.") from error


@contextmanager
def noting_failure() -> Iterator[None]:
    """Remember when the enclosed submit began, if it raises."""
    global _failed_submit_began_at
    began_at = time.time()
    try:
        yield
    except BaseException:
        _failed_submit_began_at = began_at
        raise


def refuse_older_job(connection: Connection, job_id: int) -> None:
    """Keep `get_job()` from taking an older job for the one that a failed submit never made."""
    submitted_at = job_row(connection, job_id).submitted_at
    # Ages are compared, as the database's clock need not agree with this machine's.
    if (clock(connection) - submitted_at).total_seconds() > time.time() - _failed_submit_began_at:
        raise NightmillError(
            "The last submit was interrupted or failed, and made no job. Submit again. "
            f"For the job before it, call `get_job({job_id})`."
        )
