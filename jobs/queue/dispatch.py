"""Which jobs get core sets. These functions only decide; the supervisor acts."""

from collections.abc import Sequence
from dataclasses import replace

from jobs.store.records import LiveShift, WaitingJob
from jobs.store.states import Directive


def assign(jobs: Sequence[WaitingJob], idle_children: int) -> list[WaitingJob]:
    """A job for each idle child: the one with the fewest children, then the one that has waited longest."""
    waiting = [job for job in jobs if job.queued_steps]
    chosen: list[WaitingJob] = []
    while waiting and len(chosen) < idle_children:
        job = min(waiting, key=_rank)
        chosen.append(job)
        waiting.remove(job)
        if job.queued_steps > 1:
            waiting.append(replace(job, queued_steps=job.queued_steps - 1, live_shifts=job.live_shifts + 1))
    return chosen


def shift_to_drain(jobs: Sequence[WaitingJob], shifts: Sequence[LiveShift], turn_seconds: float) -> int | None:
    """Of a busy worker's shifts, the one that should make way for a job that is due the cores."""
    due = assign(jobs, 1)
    if not due or any(shift.directive != Directive.WORK for shift in shifts):
        return None
    children = {job.id: job.live_shifts for job in jobs}
    for shift in sorted(shifts, key=lambda shift: -shift.age_seconds):
        lead = children.get(shift.job_id, 0) - due[0].live_shifts
        if lead > 1 or (lead == 1 and shift.age_seconds >= turn_seconds):
            return shift.id
    return None


def _rank(job: WaitingJob) -> tuple[int, float, int]:
    return job.live_shifts, job.last_shift_at.timestamp() if job.last_shift_at else 0.0, job.id
