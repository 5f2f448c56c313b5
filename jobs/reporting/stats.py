"""A job's tokens, throughput and energy. The field names are the keys of `stats --json`."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from jobs.reporting.results import COSTS, RECORDED, needs_review
from jobs.reporting.status import count_documents, count_reused
from jobs.store.energy import ESTIMATE, join_sources
from jobs.store.states import State
from jobs.store.tables import attempts, documents, jobs, shifts, steps
from jobs.task import Task


@dataclass(frozen=True)
class Stats:
    id: int
    state: str
    model: str
    documents: dict[str, int]
    reused_documents: int
    review_documents: int
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    prefill_seconds: float
    decode_seconds: float
    ocr_seconds: float
    busy_seconds: float
    wall_seconds: float
    documents_per_hour: float
    prefill_tokens_per_second: float
    decode_tokens_per_second: float
    energy_joules: float
    overhead_joules: float
    energy_source: str
    peak_memory_bytes: int


def job_stats(connection: Connection, job_id: int) -> Stats:
    job = connection.execute(select(jobs).where(jobs.c.id == job_id)).one()
    its_shifts = connection.execute(select(shifts).where(shifts.c.job_id == job_id)).all()
    groups = connection.execute(
        select(RECORDED.label("recorded"), attempts.c.energy_source)
        .add_columns(*(func.sum(attempts.c[name]).label(name) for name in COSTS))
        .join_from(steps, attempts)
        .where(steps.c.job_id == job_id)
        .group_by("recorded", attempts.c.energy_source)
    ).all()
    cost = {name: sum(float(getattr(group, name)) for group in groups if group.recorded) for name in COSTS}
    overhead_joules = sum(shift.overhead_joules for shift in its_shifts) + sum(
        group.energy_joules for group in groups if not group.recorded
    )
    wall_seconds = covered_seconds((shift.started_at, shift.ended_at or shift.heartbeat_at) for shift in its_shifts)
    succeeded = select(func.count()).where(documents.c.job_id == job_id, documents.c.state == State.SUCCEEDED)
    counts, reused = count_documents(connection, job_id), count_reused(connection, job_id)
    return Stats(
        id=job.id,
        state=job.state,
        model=job.model,
        documents=counts,
        reused_documents=reused,
        review_documents=connection.execute(succeeded.where(needs_review(Task.of_job(job)))).scalar_one(),
        prompt_tokens=int(cost["prompt_tokens"]),
        cached_tokens=int(cost["cached_tokens"]),
        output_tokens=int(cost["output_tokens"]),
        prefill_seconds=cost["prefill_seconds"],
        decode_seconds=cost["decode_seconds"],
        ocr_seconds=cost["ocr_seconds"],
        busy_seconds=cost["prefill_seconds"] + cost["decode_seconds"] + cost["ocr_seconds"],
        wall_seconds=wall_seconds,
        documents_per_hour=_rate(3600 * (counts[State.SUCCEEDED] - reused), wall_seconds),
        prefill_tokens_per_second=_rate(cost["prompt_tokens"], cost["prefill_seconds"]),
        decode_tokens_per_second=_rate(cost["output_tokens"], cost["decode_seconds"]),
        energy_joules=cost["energy_joules"] + overhead_joules,
        overhead_joules=overhead_joules,
        energy_source=join_sources(*(row.energy_source for row in (*groups, *its_shifts))) or ESTIMATE,
        peak_memory_bytes=max((shift.peak_memory_bytes for shift in its_shifts), default=0),
    )


def covered_seconds(spans: Iterable[tuple[datetime, datetime]]) -> float:
    """The time during which at least one span was open, so that the days between nights do not count."""
    seconds, reached = 0.0, 0.0
    for start, end in sorted((start.timestamp(), end.timestamp()) for start, end in spans):
        seconds += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return seconds


def _rate(amount: float, seconds: float) -> float:
    return amount / seconds if seconds else 0.0
