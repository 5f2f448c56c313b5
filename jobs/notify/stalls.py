"""Whether a job that has not ended is where it should be."""

from datetime import timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, Row, select

from jobs.store.database import clock
from jobs.store.queries import able_to_serve, is_alive
from jobs.store.states import JobState
from jobs.store.tables import jobs, shifts, workers


class Standing(StrEnum):
    WELL = "well"  # it moves, or waits for its time, the window, its turn or the user
    LOADING = "loading"  # which may take hours, or fail again and again
    STUCK = "stuck"
    BROKEN = "broken"  # paused by an error


def standing(connection: Connection, job: Row[Any], lease_seconds: float) -> Standing:
    now = clock(connection)
    if job.state == JobState.PAUSED:
        return Standing.BROKEN if job.error else Standing.WELL
    if job.not_before and job.not_before > now:
        return Standing.WELL
    beating = (shifts.c.ended_at.is_(None), shifts.c.heartbeat_at > now - timedelta(seconds=lease_seconds))
    live = connection.execute(select(shifts).where(*beating)).all()
    if own := [shift for shift in live if shift.job_id == job.id]:
        return Standing.WELL if any(shift.model_file for shift in own) else Standing.LOADING
    alive = is_alive(now)
    serving = select(workers).join_from(workers, jobs, able_to_serve())
    able = connection.execute(serving.where(jobs.c.id == job.id, alive)).all()
    awake = {worker.host for worker in able if not worker.opens_at}
    is_excused = any(shift.host in awake for shift in live) if awake else bool(able)
    return Standing.WELL if is_excused else Standing.STUCK
