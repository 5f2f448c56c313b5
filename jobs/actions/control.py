"""Pausing, resuming and cancelling a job, whoever asks."""

from typing import Literal

from jobs.errors import NightmillError
from jobs.stats.status import Status, read_status
from jobs.store import control
from jobs.store.database import Database
from jobs.store.states import ACTIVE_JOB, JobState

Command = Literal["pause", "resume", "cancel"]
_CHANGES_AND_AIMS = {
    "pause": (control.pause, (JobState.PAUSED,)),
    "resume": (control.resume, ACTIVE_JOB),
    "cancel": (control.cancel, (JobState.CANCELLED,)),
}


class TooLate(NightmillError):
    """The job is past the state that was asked for."""


def give(database: Database, job_id: int, command: Command) -> tuple[Status, bool]:
    """With whether it has ended the job, of which the caller must then `tell_of_end`.

    A command that finds the job as it wants it has succeeded, so a script may give it twice.
    """
    change, aims = _CHANGES_AND_AIMS[command]
    has_changed, status = change(database, job_id), read_status(database, job_id)
    if status.state not in aims:
        raise TooLate(f"Job {job_id} is already {status.state}.")
    return status, has_changed and status.ended
