"""What subscribers have yet to be told. It all follows from the database, so any worker can find it, at any time."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select

from jobs.notify import messages
from jobs.notify.stalls import Standing, standing
from jobs.reporting.prices import Prices
from jobs.reporting.stats import Figures, count_to_review, job_figures
from jobs.reporting.status import count_documents, job_status
from jobs.settings import Settings
from jobs.store.database import clock
from jobs.store.outbox import Telling
from jobs.store.queries import VISIBLE, job_row
from jobs.store.states import JobState, State
from jobs.store.tables import documents, jobs, subscriptions

_SUBSCRIPTIONS = select(subscriptions).join(jobs).where(VISIBLE).order_by(subscriptions.c.url, subscriptions.c.job_id)


def unfinished(connection: Connection, scope: ColumnElement[bool]) -> list[Row[Any]]:
    return list(connection.execute(_SUBSCRIPTIONS.where(scope, jobs.c.finished_at.is_(None))))


def ends(connection: Connection, scope: ColumnElement[bool], prices: Prices) -> Iterator[Telling]:
    """A job that `retry` reopens ends again."""
    untold = (jobs.c.finished_at.is_not(None), subscriptions.c.told_finished_at.is_distinct_from(jobs.c.finished_at))
    for seen in connection.execute(_SUBSCRIPTIONS.where(scope, *untold)).all():
        status, to_review = (
            job_status(connection, seen.job_id),
            count_to_review(connection, job_row(connection, seen.job_id)),
        )
        message = messages.ended(status, job_figures(connection, status.id, prices), to_review, prices)
        told = {"told_finished_at": status.finished_at, "stuck_since": None, "told_stall": None}
        yield Telling([(seen, told)], message, status.id)


def reopenings(connection: Connection, scope: ColumnElement[bool], prices: Prices) -> Iterator[Telling]:
    """After a `retry`, the next digest must not count the nights that are long past."""
    for seen in unfinished(connection, scope & subscriptions.c.told_finished_at.is_not(None)):
        so_far = _so_far(job_figures(connection, seen.job_id, prices), clock(connection))
        yield Telling([(seen, so_far | {"told_finished_at": None})])


def stalls(connection: Connection, scope: ColumnElement[bool], settings: Settings, patient: bool) -> Iterator[Telling]:
    """Once, until the job has been well again. While `patient`, only an error counts."""
    now = clock(connection)
    for seen in unfinished(connection, scope):
        found = standing(connection, job_row(connection, seen.job_id), settings.lease_seconds)
        is_overdue = seen.stuck_since and now - seen.stuck_since >= timedelta(seconds=settings.stall_seconds)
        is_stalled = found is Standing.BROKEN or (found is Standing.STUCK and is_overdue and not patient)
        if is_stalled and seen.told_stall != found:
            message = messages.stalled(job_status(connection, seen.job_id))
            yield Telling([(seen, {"told_stall": found})], message, seen.job_id)
        elif found is Standing.STUCK and not seen.stuck_since:
            yield Telling([(seen, {"stuck_since": now})])
        elif found is Standing.WELL and (seen.stuck_since or seen.told_stall):
            yield Telling([(seen, {"stuck_since": None, "told_stall": None})])


def digests(
    connection: Connection, scope: ColumnElement[bool], night: tuple[datetime, datetime], prices: Prices
) -> Iterator[Telling]:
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
        yield Telling(changes, messages.digest([one for _, one in nights], prices) if is_news else None)


def _night(connection: Connection, seen: Row[Any], prices: Prices) -> messages.Night:
    since = [documents.c.finished_at > seen.digest_at] if seen.digest_at else []
    counts, figures = count_documents(connection, seen.job_id, *since), job_figures(connection, seen.job_id, prices)
    return messages.Night(
        job_status(connection, seen.job_id),
        figures,
        succeeded=counts[State.SUCCEEDED],
        failed=counts[State.FAILED],
        joules=max(0.0, figures.energy_joules - seen.digest_joules),
        machine_seconds=max(0.0, figures.machine_seconds - seen.digest_machine_seconds),
    )


def _so_far(figures: Figures, now: datetime) -> dict[str, Any]:
    return {"digest_at": now, "digest_joules": figures.energy_joules, "digest_machine_seconds": figures.machine_seconds}
