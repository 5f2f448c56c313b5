"""The messages that subscribers have yet to get. Any worker can work them out from the database, at any time.

Messages leave the machine, so they hold no text, file name, folder or label.
"""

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
from jobs.stats.phrases import describe_energy, describe_opinions, describe_outcome, describe_progress, describe_proviso
from jobs.stats.status import Status, count_documents, job_status
from jobs.store.database import clock
from jobs.store.energy import ESTIMATE, energy_origin
from jobs.store.outbox import Message, PendingNotice
from jobs.store.queries import CHAT_PAUSE, IS_CHAT, VISIBLE, able_to_serve, is_alive, job_row
from jobs.store.states import OPEN, JobState, State
from jobs.store.tables import attempts, documents, jobs, shifts, subscriptions, workers
from jobs.units import brief_money, counted, duration, local_time

_EXCEPTION = re.compile(r"(: [A-Z]\w+): .*")  # An exception's message may quote a document.
TEST = Message("info", "Nightmill: a test", "Messages about jobs will arrive here.")


@dataclass(frozen=True)
class Night:
    """One job's progress since its last digest."""

    status: Status
    figures: Figures
    succeeded: int
    failed: int
    joules: float
    machine_seconds: float
    changes: dict[str, int]


def ended(status: Status, figures: Figures, to_review: int, changes: dict[str, int], prices: Prices) -> Message:
    lines = [f"{describe_outcome(status) or 'No new files'}."]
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
        if status.second_opinions:
            lines.append(f"Second opinions so far: {describe_opinions(status.second_opinions)}.")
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
    source, scope = energy_origin(of_jobs)
    lines = [f"Energy: {describe_energy(joules, source, scope)}."]
    cost = prices.cost(joules, machine_seconds)
    if cost is not None:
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
    job_shifts = [shift for shift in live if shift.job_id == job.id]
    if job_shifts:
        loaded = [shift.id for shift in job_shifts if shift.model_file]
        if not loaded:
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
    """Yield a notice for each job that has ended since it was last reported. A retried job ends again."""
    untold = (jobs.c.finished_at.is_not(None), subscriptions.c.told_finished_at.is_distinct_from(jobs.c.finished_at))
    for subscription in connection.execute(_SUBSCRIPTIONS.where(scope, *untold)).all():
        status = job_status(connection, subscription.job_id)
        to_review = count_to_review(connection, job_row(connection, subscription.job_id))
        figures, changes = job_figures(connection, status.id, prices), count_changes(connection, status.id)
        message = ended(status, figures, to_review, changes, prices)
        told = {"told_finished_at": status.finished_at, "stuck_since": None, "told_stall": None}
        yield PendingNotice([(subscription, told)], message, status.id)


def reopenings(connection: Connection, scope: ColumnElement[bool], prices: Prices) -> Iterator[PendingNotice]:
    """Restart the digests of retried jobs, so that the next does not count nights that are long past."""
    for subscription in unfinished(connection, scope & subscriptions.c.told_finished_at.is_not(None)):
        so_far = _so_far(job_figures(connection, subscription.job_id, prices), clock(connection))
        yield PendingNotice([(subscription, so_far | {"told_finished_at": None})])


def stalls(
    connection: Connection, scope: ColumnElement[bool], settings: Settings, patient: bool
) -> Iterator[PendingNotice]:
    """Report each stalled job once, until it has been well again. While `patient`, only an error counts."""
    now = clock(connection)
    for subscription in unfinished(connection, scope):
        health = job_health(
            connection, job_row(connection, subscription.job_id), settings.lease_seconds, subscription.stuck_since
        )
        is_overdue = subscription.stuck_since and now - subscription.stuck_since >= timedelta(
            seconds=settings.stall_seconds
        )
        is_stalled = health is JobHealth.BROKEN or (health is JobHealth.STUCK and is_overdue and not patient)
        if is_stalled and subscription.told_stall != health:
            message = stalled(job_status(connection, subscription.job_id))
            yield PendingNotice([(subscription, {"told_stall": health})], message, subscription.job_id)
        elif health is JobHealth.STUCK and not subscription.stuck_since:
            yield PendingNotice([(subscription, {"stuck_since": now})])
        elif health is JobHealth.WELL and (subscription.stuck_since or subscription.told_stall):
            yield PendingNotice([(subscription, {"stuck_since": None, "told_stall": None})])


def digests(
    connection: Connection, scope: ColumnElement[bool], night: tuple[datetime, datetime], prices: Prices
) -> Iterator[PendingNotice]:
    """Yield a digest for each URL, of all its jobs that were due in the night."""
    opened, closed = night
    due = (
        jobs.c.submitted_at < closed,
        jobs.c.not_before.is_(None) | (jobs.c.not_before < closed),
        jobs.c.finished_at.is_(None) | (jobs.c.finished_at > opened),
        subscriptions.c.digest_at.is_(None) | (subscriptions.c.digest_at < closed),
    )
    now = max(closed, clock(connection))
    for _, of_url in groupby(
        connection.execute(_SUBSCRIPTIONS.where(scope, *due)).all(), lambda subscription: subscription.url
    ):
        nights = [(subscription, _night(connection, subscription, prices)) for subscription in of_url]
        changes = [(subscription, _so_far(progress.figures, now)) for subscription, progress in nights]
        is_news = any(progress.joules or progress.status.state is not JobState.PAUSED for _, progress in nights)
        yield PendingNotice(changes, digest([progress for _, progress in nights], prices) if is_news else None)


def _night(connection: Connection, subscription: Row[Any], prices: Prices) -> Night:
    since = [documents.c.finished_at > subscription.digest_at] if subscription.digest_at else []
    counts = count_documents(connection, subscription.job_id, *since).by_state
    figures = job_figures(connection, subscription.job_id, prices)
    return Night(
        job_status(connection, subscription.job_id),
        figures,
        succeeded=counts[State.SUCCEEDED],
        failed=counts[State.FAILED],
        joules=max(0.0, figures.energy_joules - subscription.digest_joules),
        machine_seconds=max(0.0, figures.machine_seconds - subscription.digest_machine_seconds),
        changes=count_changes(connection, subscription.job_id),
    )


def _so_far(figures: Figures, now: datetime) -> dict[str, Any]:
    return {"digest_at": now, "digest_joules": figures.energy_joules, "digest_machine_seconds": figures.machine_seconds}
