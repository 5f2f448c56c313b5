"""What subscribers have yet to be told. It all follows from the database, so any worker can find it, at any time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, select

from jobs.results.changes import count_changes, describe_changes
from jobs.settings import Settings
from jobs.stats.figures import Figures, Prices, count_to_review, job_figures
from jobs.stats.phrases import describe_documents, describe_energy, describe_progress, describe_proviso
from jobs.stats.status import Status, count_documents, job_status
from jobs.store.database import clock
from jobs.store.energy import ESTIMATE, join_sources
from jobs.store.outbox import Message, PendingNotice
from jobs.store.queries import CHAT_PAUSE, IS_CHAT, VISIBLE, able_to_serve, is_alive, job_row
from jobs.store.states import OPEN, JobState, State
from jobs.store.tables import attempts, documents, jobs, shifts, subscriptions, workers
from jobs.units import brief_money, counted, duration, local_time

# The messages' words. They leave the machine, so they hold no text, file name, folder or label.


_EXCEPTION = re.compile(r"(: [A-Z]\w+): .*")  # whose own words may quote a document
TEST = Message("info", "Nightmill: a test", "Messages about jobs will arrive here.")


@dataclass(frozen=True)
class Night:
    """Of one job, since its last digest."""

    status: Status
    figures: Figures
    succeeded: int
    failed: int
    joules: float
    machine_seconds: float
    changes: dict[str, int]


def ended(status: Status, figures: Figures, to_review: int, changes: dict[str, int], prices: Prices) -> Message:
    lines = [f"{describe_documents(status.documents, status.reused_documents) or 'No new files'}."]
    if changes:
        lines.append(f"Since the last job: {describe_changes(changes)}.")
    if to_review:
        lines.append(f"{counted(to_review, 'answer')} to review.")
    if figures.wall_seconds:
        lines.append(f"{figures.documents_per_hour:,.0f} documents an hour, for {duration(figures.wall_seconds)}.")
        lines += _spending(figures.energy_joules, figures.machine_seconds, [figures], prices)
    lines.append(f"To read it: nightmill report {status.id}")
    failed = status.documents[State.FAILED]
    verdict = "was cancelled" if status.state is JobState.CANCELLED else "finished"
    title = f"Nightmill: job {status.id} {verdict}{f', with {failed:,} failed' if failed else ''}"
    return Message("warning" if status.exit_code else "success", title, "\n".join(lines))


def stalled(status: Status) -> Message:
    lines = (status.error, status.waiting_reason or "Its worker has stopped responding.", describe_progress(status))
    body = _EXCEPTION.sub(r"\1.", "\n".join(filter(None, lines)))
    return Message("failure", f"Nightmill: job {status.id} has stalled", f"{body}.")


def cut_off(host: str, reason: str, seconds: float) -> Message:
    body = f"It has not been able to use the database for {duration(seconds)}: {reason}. It keeps trying."
    return Message("failure", f"Nightmill: the worker on {host} has stalled", body)


def broken_down(host: str, reason: str) -> Message:
    return Message("failure", f"Nightmill: the worker on {host} has stopped", f"It cannot use the database: {reason}.")


def digest(nights: Sequence[Night], prices: Prices) -> Message:
    lines = []
    for night in nights:
        status = night.status
        if status.ended or status.state is JobState.PAUSED:
            outlook = f"It is {status.state}."
        elif status.expected_finish_at:
            outlook = f"Expected to finish {local_time(status.expected_finish_at)}{describe_proviso(status)}."
        else:
            outlook = "Its finish cannot be told yet."
        counts = f"{night.succeeded:,} done, {night.failed:,} newly failed, {_left(night):,} left"
        lines.append(f"Job {status.id}: {counts}. {outlook}")
        if night.changes:
            lines.append(f"Since the job before it: {describe_changes(night.changes)}.")
    if worked := [night.figures for night in nights if night.joules]:
        joules, seconds = sum(night.joules for night in nights), sum(night.machine_seconds for night in nights)
        lines += _spending(joules, seconds, worked, prices)
    title = f"Nightmill: {sum(night.succeeded for night in nights):,} done tonight, {sum(map(_left, nights)):,} left"
    return Message("warning" if any(night.failed for night in nights) else "info", title, "\n".join(lines))


def _left(night: Night) -> int:
    return sum(night.status.documents[state] for state in OPEN)


def _spending(joules: float, machine_seconds: float, of_jobs: Sequence[Figures], prices: Prices) -> list[str]:
    source = join_sources(*(figures.energy_source for figures in of_jobs)) or ""
    scope = join_sources(*(figures.energy_scope for figures in of_jobs)) or ""
    lines = [f"Energy: {describe_energy(joules, source, scope)}."]
    if (cost := prices.cost(joules, machine_seconds)) is not None:
        mark = " (estimated)" if ESTIMATE in source and prices.per_kwh else ""
        lines.append(f"Cost: {brief_money(cost, prices.currency)}{mark}.")
    return lines


_SUBSCRIPTIONS = select(subscriptions).join(jobs).where(VISIBLE).order_by(subscriptions.c.url, subscriptions.c.job_id)


class JobHealth(StrEnum):
    """Whether a job that has not ended is where it should be."""

    WELL = "well"  # it moves, or waits for its time, the window, its turn or the user
    LOADING = "loading"  # which may take hours, or fail again and again
    STUCK = "stuck"
    BROKEN = "broken"  # paused by an error


def job_health(connection: Connection, job: Row[Any], lease_seconds: float, stuck_since: datetime | None) -> JobHealth:
    """Judge the job by its own work. Chat keeps a shift's heart beating whether or not the job moves."""
    now = clock(connection)
    if job.state == JobState.PAUSED:
        return JobHealth.BROKEN if job.error else JobHealth.WELL
    if job.not_before and job.not_before > now:
        return JobHealth.WELL
    lease_start = now - timedelta(seconds=lease_seconds)
    beating = (shifts.c.ended_at.is_(None), shifts.c.heartbeat_at > lease_start)
    live = connection.execute(select(shifts).join(jobs).where(*beating, ~IS_CHAT)).all()
    if own := [shift for shift in live if shift.job_id == job.id]:
        if not (loaded := [shift.id for shift in own if shift.model_file]):
            return JobHealth.LOADING
        is_chatting = exists().where(IS_CHAT, jobs.c.touched_at > now - CHAT_PAUSE)
        has_moved = exists().where(attempts.c.shift_id.in_(loaded), attempts.c.ended_at > (stuck_since or lease_start))
        return JobHealth.WELL if connection.scalar(select(~is_chatting | has_moved)) else JobHealth.STUCK
    alive = is_alive(now)
    serving = select(workers).join_from(workers, jobs, able_to_serve())
    able = connection.execute(serving.where(jobs.c.id == job.id, alive)).all()
    awake = {worker.host for worker in able if not worker.opens_at}
    is_excused = any(shift.host in awake for shift in live) if awake else bool(able)
    return JobHealth.WELL if is_excused else JobHealth.STUCK


def unfinished(connection: Connection, scope: ColumnElement[bool]) -> list[Row[Any]]:
    return list(connection.execute(_SUBSCRIPTIONS.where(scope, jobs.c.finished_at.is_(None))))


def ends(connection: Connection, scope: ColumnElement[bool], prices: Prices) -> Iterator[PendingNotice]:
    """A job that `retry` reopens ends again."""
    untold = (jobs.c.finished_at.is_not(None), subscriptions.c.told_finished_at.is_distinct_from(jobs.c.finished_at))
    for seen in connection.execute(_SUBSCRIPTIONS.where(scope, *untold)).all():
        status, to_review = (
            job_status(connection, seen.job_id),
            count_to_review(connection, job_row(connection, seen.job_id)),
        )
        figures, changes = job_figures(connection, status.id, prices), count_changes(connection, status.id)
        message = ended(status, figures, to_review, changes, prices)
        told = {"told_finished_at": status.finished_at, "stuck_since": None, "told_stall": None}
        yield PendingNotice([(seen, told)], message, status.id)


def reopenings(connection: Connection, scope: ColumnElement[bool], prices: Prices) -> Iterator[PendingNotice]:
    """After a `retry`, the next digest must not count the nights that are long past."""
    for seen in unfinished(connection, scope & subscriptions.c.told_finished_at.is_not(None)):
        so_far = _so_far(job_figures(connection, seen.job_id, prices), clock(connection))
        yield PendingNotice([(seen, so_far | {"told_finished_at": None})])


def stalls(
    connection: Connection, scope: ColumnElement[bool], settings: Settings, patient: bool
) -> Iterator[PendingNotice]:
    """Once, until the job has been well again. While `patient`, only an error counts."""
    now = clock(connection)
    for seen in unfinished(connection, scope):
        found = job_health(connection, job_row(connection, seen.job_id), settings.lease_seconds, seen.stuck_since)
        is_overdue = seen.stuck_since and now - seen.stuck_since >= timedelta(seconds=settings.stall_seconds)
        is_stalled = found is JobHealth.BROKEN or (found is JobHealth.STUCK and is_overdue and not patient)
        if is_stalled and seen.told_stall != found:
            message = stalled(job_status(connection, seen.job_id))
            yield PendingNotice([(seen, {"told_stall": found})], message, seen.job_id)
        elif found is JobHealth.STUCK and not seen.stuck_since:
            yield PendingNotice([(seen, {"stuck_since": now})])
        elif found is JobHealth.WELL and (seen.stuck_since or seen.told_stall):
            yield PendingNotice([(seen, {"stuck_since": None, "told_stall": None})])


def digests(
    connection: Connection, scope: ColumnElement[bool], night: tuple[datetime, datetime], prices: Prices
) -> Iterator[PendingNotice]:
    """One for each URL, of all its jobs that were due in the night."""
    opened, closed = night
    due = (
        jobs.c.submitted_at < closed,
        jobs.c.not_before.is_(None) | (jobs.c.not_before < closed),
        jobs.c.finished_at.is_(None) | (jobs.c.finished_at > opened),
        subscriptions.c.digest_at.is_(None) | (subscriptions.c.digest_at < closed),
    )
    now = max(closed, clock(connection))
    for _, of_url in groupby(connection.execute(_SUBSCRIPTIONS.where(scope, *due)).all(), lambda seen: seen.url):
        nights = [(seen, _night(connection, seen, prices)) for seen in of_url]
        changes = [(seen, _so_far(one.figures, now)) for seen, one in nights]
        is_news = any(one.joules or one.status.state is not JobState.PAUSED for _, one in nights)
        yield PendingNotice(changes, digest([one for _, one in nights], prices) if is_news else None)


def _night(connection: Connection, seen: Row[Any], prices: Prices) -> Night:
    since = [documents.c.finished_at > seen.digest_at] if seen.digest_at else []
    counts, figures = (
        count_documents(connection, seen.job_id, *since).by_state,
        job_figures(connection, seen.job_id, prices),
    )
    return Night(
        job_status(connection, seen.job_id),
        figures,
        succeeded=counts[State.SUCCEEDED],
        failed=counts[State.FAILED],
        joules=max(0.0, figures.energy_joules - seen.digest_joules),
        machine_seconds=max(0.0, figures.machine_seconds - seen.digest_machine_seconds),
        changes=count_changes(connection, seen.job_id),
    )


def _so_far(figures: Figures, now: datetime) -> dict[str, Any]:
    return {"digest_at": now, "digest_joules": figures.energy_joules, "digest_machine_seconds": figures.machine_seconds}
