"""Which jobs get core sets. These functions only decide; the supervisor acts."""

from collections.abc import Sequence
from dataclasses import replace

from jobs.store.queries import LiveShift, WaitingJob
from jobs.store.states import Directive

# A change of job that keeps the model costs only the emptying of the slots, so it can come sooner.
_SAME_MODEL_TURN = 0.2
_ABOVE_ANY_JOB = 10**6


def rank_chats(jobs: Sequence[WaitingJob]) -> list[WaitingJob]:
    """Return the jobs with priorities that give each chat one child ahead of all jobs, and more only if idle.

    Any shift with its model answers a chat, so a job with that model need not stop for it.
    While it is the jobs' turn, a chat gets only idle children.
    """
    ranked = {job.id: job for job in jobs}
    real = [job for job in jobs if not job.is_chat]
    due = next(iter(assign(real, 1)), None)
    chats = [job for job in jobs if job.is_chat]
    for chat in chats:
        hosting = [job for job in real if job.model == chat.model and job.live_shifts]
        hosts = sum(job.live_shifts for job in hosting)
        if chat.ready_steps and hosts == 1 and any(other.ready_steps for other in chats if other is not chat):
            ranked[hosting[0].id] = replace(hosting[0], priority=_ABOVE_ANY_JOB + 1, ready_steps=0)
        priority, wanted = -_ABOVE_ANY_JOB, max(0, chat.ready_steps - hosts - chat.live_shifts)
        if chat.has_work and not hosts and chat.live_shifts <= 1 and not chat.must_wait:
            if not due or due.model != chat.model:
                priority = _ABOVE_ANY_JOB + bool(chat.ready_steps)
                wanted = min(wanted, 1 - chat.live_shifts) if due else wanted
            elif wanted and not chat.live_shifts:
                ranked[due.id] = replace(due, priority=_ABOVE_ANY_JOB + 1, ready_steps=1)
        ranked[chat.id] = replace(chat, priority=priority, ready_steps=wanted)
    return list(ranked.values())


def assign(jobs: Sequence[WaitingJob], idle_children: int) -> list[WaitingJob]:
    """Choose a job for each idle child: by priority, then the fewest children, then the longest wait."""
    waiting = [job for job in jobs if job.ready_steps]
    chosen: list[WaitingJob] = []
    while waiting and len(chosen) < idle_children:
        job = min(waiting, key=_rank)
        chosen.append(job)
        waiting.remove(job)
        if job.ready_steps > 1:
            waiting.append(replace(job, ready_steps=job.ready_steps - 1, live_shifts=job.live_shifts + 1))
    return chosen


def make_way(
    jobs: Sequence[WaitingJob], shifts: Sequence[LiveShift], turn_seconds: float
) -> tuple[int, Directive] | None:
    """Choose the shift of a busy worker that should give its cores to a job that is due them, and how soon."""
    due = next(iter(assign(jobs, 1)), None)
    by_id = {job.id: job for job in jobs}
    serving = [(shift, by_id[shift.job_id]) for shift in shifts if shift.job_id in by_id]
    if due is None or any(shift.directive == Directive.STOP for shift in shifts):
        return None
    for shift, job in sorted(serving, key=lambda pair: (pair[1].priority, -pair[0].age_seconds)):
        if job.priority < due.priority:
            return shift.id, Directive.STOP
        lead = job.live_shifts - due.live_shifts
        turn_is_up = shift.age_seconds >= turn_seconds * (_SAME_MODEL_TURN if job.model == due.model else 1)
        if job.priority == due.priority and (lead > 1 or (lead == 1 and turn_is_up)):
            return (shift.id, Directive.DRAIN) if all(s.directive == Directive.WORK for s in shifts) else None
    return None


def _rank(job: WaitingJob) -> tuple[int, int, float, int]:
    return -job.priority, job.live_shifts, job.last_shift_at.timestamp() if job.last_shift_at else 0.0, job.id
