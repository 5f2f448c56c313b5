"""The exceptions that only a program meets, and how the others are put to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlalchemy.exc import DBAPIError

from jobs.errors import NightmillError
from jobs.files import describe_fault
from jobs.store.failures import cannot_use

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
