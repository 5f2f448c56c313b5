"""Pausing, resuming and cancelling a job, whoever asks."""

from typing import Literal

from jobs.errors import NightmillError
from jobs.stats.status import Status, read_status
from jobs.store import control
from jobs.store.database import Database
from jobs.store.states import ACTIVE_JOB, JobState

Command = Literal["pause", "resume", "cancel"]
_CHANGES_AND_END_STATES = {
    "pause": (control.pause, (JobState.PAUSED,)),
    "resume": (control.resume, ACTIVE_JOB),
    "cancel": (control.cancel, (JobState.CANCELLED,)),
}


class TooLate(NightmillError):
    """The job is past the state that was asked for."""


def control_job(database: Database, job_id: int, command: Command) -> tuple[Status, bool]:
    """Apply the command. Return the status, and whether the command ended the job, which the caller must announce.

    A command that finds the job as it wants it has succeeded, so a script may give it twice.
    """
    change, end_states = _CHANGES_AND_END_STATES[command]
    has_changed = change(database, job_id)
    status = read_status(database, job_id)
    if status.state not in end_states:
        raise TooLate(f"Job {job_id} is already {status.state}.")
    return status, has_changed and status.ended
