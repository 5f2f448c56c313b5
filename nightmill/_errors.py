"""The exceptions that only a program meets, and how the others are put to it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from jobs.errors import NightmillError
from jobs.files import describe_fault
from jobs.store.database import clock
from jobs.store.failures import cannot_use
from jobs.store.queries import job_row

if TYPE_CHECKING:
    from nightmill._job import Job


_OTHER_ARGUMENTS = ("at", "cores", "output", "label", "state", "sort")


class _NotEnded(NightmillError):
    def __init__(self, message: str, job: "Job") -> None:
        super().__init__(message)
        self.job = job

    def __reduce__(self) -> tuple[object, ...]:
        """A pool of processes pickles what is raised."""
        return type(self), (str(self), self.job)


class Stalled(_NotEnded):
    """The job is paused, or no worker can take it. It is `.job`, and what is done of it is kept."""


class WaitTimeout(_NotEnded, TimeoutError):
    """The time ran out before the job ended. It is `.job`, and it goes on."""


@contextmanager
def for_python() -> Iterator[None]:
    """Whatever the caller can mend is a NightmillError that names arguments, and not flags."""
    try:
        yield
    except NightmillError as error:
        from jobs.actions.job_options import with_names
        from nightmill._options import Options

        error.args = (with_names(str(error), [*Options.__annotations__, *_OTHER_ARGUMENTS]),)
        raise
    except DBAPIError as error:
        raise NightmillError(cannot_use(error)) from None
    except OSError as error:
        if error.errno is None:  # the caller's own, such as the TimeoutError of an alarm
            raise
        raise NightmillError(f"{describe_fault(error)}.") from error


# Keeping `get_job()` from taking an older job for the one that a failed submit never made.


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
