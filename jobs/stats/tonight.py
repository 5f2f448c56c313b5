"""Whether the work that waits fits tonight, and how much a night holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, func, select

from jobs.stats.status import Status, job_statuses
from jobs.store.database import clock
from jobs.store.queries import VISIBLE, is_alive, worked_with
from jobs.store.states import ACTIVE_JOB
from jobs.store.tables import jobs, shifts, workers
from jobs.window import Window, usable_windows

USUAL_NIGHT_SECONDS = 8 * 3600  # where no window says
_RECENT_JOBS = 10


@dataclass(frozen=True)
class Night:
    """The night under way, or else the next."""

    now: datetime
    opens_at: datetime
    closes_at: datetime
    is_awaited: bool = False  # the forecast starts now, though the worker to come will wait for the opening

    @property
    def seconds(self) -> float:
        return (self.closes_at - self.opens_at).total_seconds()

    def finish_of(self, status: Status) -> datetime | None:
        """Return when the job should finish. A time past the closing tells only that the job does not fit."""
        if status.expected_finish_at is None or not self.is_awaited:
            return status.expected_finish_at
        return status.expected_finish_at + max(
            timedelta(), self.opens_at - max(self.now, status.not_before or self.now)
        )


def next_night(connection: Connection, model: str | None, setting: str | None) -> Night | None:
    """Return the night by the windows of the workers that the forecast counts on, or else by the setting, if any."""
    now = clock(connection)
    running = connection.execute(select(workers.c.night_window, workers.c.only_model).where(is_alive(now)))
    alive = [window for window, only in running if model is None or only in (None, model)]
    last = select(workers.c.night_window).select_from(shifts.join(workers).join(jobs, jobs.c.id == shifts.c.job_id))
    last = last.where(shifts.c.work_done > 0, *([worked_with(model)] if model else []))
    if windows := usable_windows(alive or connection.scalars(last.order_by(shifts.c.id.desc()).limit(1)).all()):
        return Night(now, *_first_span(windows, now))
    if windows := usable_windows([setting]):
        return Night(now, *_first_span(windows, now), is_awaited=not alive)
    return None


def _first_span(windows: Sequence[Window], now: datetime) -> tuple[datetime, datetime]:
    """Return the next opening and closing. Windows that overlap make one night."""
    (opens, closes), *later = sorted(window.next_span(now) for window in windows)
    for start, end in later:
        if start <= closes:
            closes = max(closes, end)
    return opens, closes


def waiting_jobs(connection: Connection) -> list[Status]:
    active = select(jobs.c.id).where(jobs.c.state.in_(ACTIVE_JOB)).order_by(jobs.c.id)
    return job_statuses(connection, connection.scalars(active).all())


def telling_job(connection: Connection, model: str) -> int | None:
    """Return the longest of the model's recent jobs, as in a short one the loading hides the pace."""
    worked = select(shifts.c.job_id, func.sum(shifts.c.work_seconds).label("seconds")).join_from(shifts, jobs)
    worked = worked.where(jobs.c.model == model, VISIBLE, shifts.c.work_done > 0).group_by(shifts.c.job_id)
    recent = connection.execute(worked.order_by(shifts.c.job_id.desc()).limit(_RECENT_JOBS)).all()
    return max(recent, key=lambda job: job.seconds).job_id if recent else None
