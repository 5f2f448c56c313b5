"""Keeping `get_job()` from taking an older job for the one that a failed submit never made."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from jobs.errors import NightmillError
from jobs.store.database import clock
from jobs.store.queries import job_row

_began_at = 0.0  # of this process's last submit that raised


@contextmanager
def noting_failure() -> Iterator[None]:
    """Remember when the enclosed submit began, if it raises."""
    global _began_at
    began_at = time.time()
    try:
        yield
    except BaseException:
        _began_at = began_at
        raise


def refuse_older_job(connection: Connection, job_id: int) -> None:
    """Raise if the job was submitted before the last failed submit began."""
    submitted_at = job_row(connection, job_id).submitted_at
    # Ages are compared, as the database's clock need not agree with this machine's.
    if (clock(connection) - submitted_at).total_seconds() > time.time() - _began_at:
        raise NightmillError(
            "The last submit was interrupted or failed, and made no job. Submit again. "
            f"For the job before it, call `get_job({job_id})`."
        )
