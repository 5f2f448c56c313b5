"""A job's speed and power over its nights, for all its hosts together."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, func, select

from jobs.reporting.hours import covered_seconds
from jobs.reporting.timeline import PERIOD_MINUTES, job_stretches
from jobs.store.tables import readings

_MOST_SLOTS = 50


@dataclass(frozen=True)
class Slot:
    started_at: datetime
    seconds: int
    tokens_per_second: float  # read and written, while any child worked
    watts: float | None  # of the hosts that worked


def job_course(connection: Connection, job_id: int) -> list[Slot]:
    """In order. A time in which nobody worked has no slot."""
    stretches = [one for one in job_stretches(connection, job_id) if one.until > one.since]
    for seconds in (60 * minutes for minutes in PERIOD_MINUTES):
        if len({number for one in stretches for number in _numbers(one, seconds)}) <= _MOST_SLOTS:
            break
    inside: defaultdict[int, list[Row[Any]]] = defaultdict(list)
    for stretch in stretches:
        for number in _numbers(stretch, seconds):
            inside[number].append(stretch)
    return [_slot(connection, number * seconds, seconds, inside[number]) for number in sorted(inside)]


def _numbers(stretch: Row[Any], seconds: int) -> range:
    return range(int(stretch.since // seconds), math.ceil(stretch.until / seconds))


def _slot(connection: Connection, start: int, seconds: int, stretches: Sequence[Row[Any]]) -> Slot:
    """A stretch that crosses the slot's edge counts for the part of it that is inside."""
    spans = [(max(start, one.since), min(start + seconds, one.until)) for one in stretches]
    tokens = sum(
        (one.prompt_tokens + one.decoded_tokens) * (until - since) / (one.until - one.since)
        for one, (since, until) in zip(stretches, spans, strict=True)
    )
    worked = covered_seconds((_instant(since), _instant(until)) for since, until in spans)
    watts = connection.scalars(
        select(func.sum(readings.c.joules) / func.sum(readings.c.until - readings.c.since))
        .where(readings.c.host.in_({one.host for one in stretches}))
        .where(readings.c.until.between(min(spans)[0], start + seconds + 60))
        .where(readings.c.since < max(until for _, until in spans))
        .group_by(readings.c.host)
    ).all()
    return Slot(_instant(start), seconds, tokens / max(worked, 1e-6), math.fsum(watts) if watts else None)


def _instant(unix_seconds: float) -> datetime:
    return datetime.fromtimestamp(unix_seconds, UTC)
