"""A job over time: the hours that its shifts cover, and its speed and power, by host and for all hosts together."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, func, select

from jobs.store.energy import MOST_READING_SECONDS, join_sources
from jobs.store.tables import readings, shifts, timeline

_PERIOD_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 240, 480, 1440)
_MOST_PERIODS = 24
_MOST_INTERVALS = 50


@dataclass(frozen=True)
class Period:
    host: str
    started_at: datetime
    ended_at: datetime
    prompt_tokens: int
    decoded_tokens: int
    prefill_tokens_per_second: float | None  # per child
    decode_tokens_per_second: float | None
    watts: float | None  # of the host
    energy_source: str | None
    energy_scope: str | None
    temperature_celsius: float | None
    clock_mhz: float | None


def _timeline_rows(connection: Connection, job_id: int) -> Sequence[Row[Any]]:
    of_job = select(timeline, shifts.c.host).join_from(timeline, shifts).where(shifts.c.job_id == job_id)
    return connection.execute(of_job.order_by(shifts.c.host, timeline.c.since)).all()


def _period_seconds(count: Callable[[int], int], most: int) -> int:
    """Return the shortest round length of period that gives at most `most` periods."""
    lengths = [60 * minutes for minutes in _PERIOD_MINUTES]
    return next((length for length in lengths if count(length) <= most), lengths[-1])


def job_timeline(connection: Connection, job_id: int) -> list[Period]:
    """Return each host's work on the job, in a few dozen periods at most. The days between nights have none."""
    rows = _timeline_rows(connection, job_id)
    seconds = _period_seconds(lambda length: len({row.since // length for row in rows}), _MOST_PERIODS)
    periods = defaultdict(list)
    for row in rows:
        periods[row.host, row.since // seconds].append(row)
    return [_period(connection, host, inside) for (host, _), inside in periods.items()]


def _period(connection: Connection, host: str, rows: Sequence[Row[Any]]) -> Period:
    def total(name: str) -> Any:
        return sum(getattr(row, name) for row in rows)

    def known(name: str) -> list[float]:
        return [value for row in rows if (value := getattr(row, name)) is not None]

    since, until = rows[0].since, max(row.until for row in rows)
    by_source = connection.execute(
        select(
            *readings.c["source", "scope"], func.sum(readings.c.joules), func.sum(readings.c.until - readings.c.since)
        )
        .where(readings.c.host == host, readings.c.until > since, readings.c.since < until)
        .where(readings.c.until <= until + MOST_READING_SECONDS)
        .group_by(*readings.c["source", "scope"])
    ).all()
    return Period(
        host=host,
        started_at=datetime.fromtimestamp(since, UTC),
        ended_at=datetime.fromtimestamp(until, UTC),
        prompt_tokens=total("prompt_tokens"),
        decoded_tokens=total("decoded_tokens"),
        prefill_tokens_per_second=ratio(total("prompt_tokens"), total("prefill_seconds")),
        decode_tokens_per_second=ratio(total("decoded_tokens"), total("decode_seconds")),
        watts=ratio(sum(joules for *_, joules, _ in by_source), sum(seconds for *_, seconds in by_source)),
        energy_source=join_sources(*(source for source, *_ in by_source)),
        energy_scope=join_sources(*(row.scope for row in by_source)),
        temperature_celsius=max(known("temperature_celsius"), default=None),
        clock_mhz=ratio(sum(known("clock_mhz")), len(known("clock_mhz"))),
    )


def ratio(amount: float, per: float) -> float | None:
    return amount / per if per else None


def span_of(shift: Row[Any]) -> tuple[datetime, datetime]:
    return shift.started_at, shift.ended_at or shift.heartbeat_at


def covered_seconds(spans: Iterable[tuple[datetime, datetime]]) -> float:
    """Return the time during which at least one span was open, so that the days between nights do not count."""
    seconds, reached = 0.0, 0.0
    for start, end in sorted((start.timestamp(), end.timestamp()) for start, end in spans):
        seconds += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return seconds


def machine_seconds(connection: Connection, job_shifts: Sequence[Row[Any]]) -> dict[int, float]:
    """Return each shift's machine time, by id. A host's second is split evenly among the shifts open on it."""
    seconds: defaultdict[int, float] = defaultdict(float)
    for host in {shift.host for shift in job_shifts}:
        starts, ends = zip(*(span_of(shift) for shift in job_shifts if shift.host == host), strict=True)
        meanwhile = (shifts.c.ended_at >= min(starts)) | shifts.c.ended_at.is_(None), shifts.c.started_at <= max(ends)
        beside = connection.execute(select(shifts).where(shifts.c.host == host, *meanwhile))
        open_ids: set[int] = set()
        last = min(starts)
        for at, shift_id in sorted((at, shift.id) for shift in beside for at in span_of(shift)):
            for open_id in open_ids:
                seconds[open_id] += (at - last).total_seconds() / len(open_ids)
            open_ids, last = open_ids ^ {shift_id}, at
    return seconds


@dataclass(frozen=True)
class Interval:
    started_at: datetime
    seconds: int
    tokens_per_second: float  # read and written, while any child worked
    watts: float | None  # of the hosts that worked


def job_activity(connection: Connection, job_id: int) -> list[Interval]:
    """Return the job's activity over all hosts, in order. A time in which nobody worked has no interval."""
    rows = [row for row in _timeline_rows(connection, job_id) if row.until > row.since]
    seconds = _period_seconds(lambda length: len({n for row in rows for n in _numbers(row, length)}), _MOST_INTERVALS)
    inside = defaultdict(list)
    for row in rows:
        for number in _numbers(row, seconds):
            inside[number].append(row)
    return [_interval(connection, number * seconds, seconds, inside[number]) for number in sorted(inside)]


def _numbers(row: Row[Any], seconds: int) -> range:
    return range(int(row.since // seconds), math.ceil(row.until / seconds))


def _interval(connection: Connection, start: int, seconds: int, rows: Sequence[Row[Any]]) -> Interval:
    """Add up an interval. A row that crosses its edge counts for the part that is inside."""
    spans = [(max(start, row.since), min(start + seconds, row.until)) for row in rows]
    tokens = sum(
        (row.prompt_tokens + row.decoded_tokens) * (until - since) / (row.until - row.since)
        for row, (since, until) in zip(rows, spans, strict=True)
    )
    worked = covered_seconds((_instant(since), _instant(until)) for since, until in spans)
    watts = connection.scalars(
        select(func.sum(readings.c.joules) / func.sum(readings.c.until - readings.c.since))
        .where(readings.c.host.in_({row.host for row in rows}))
        .where(readings.c.until.between(min(spans)[0], start + seconds + MOST_READING_SECONDS))
        .where(readings.c.since < max(until for _, until in spans))
        .group_by(readings.c.host)
    ).all()
    return Interval(_instant(start), seconds, tokens / max(worked, 1e-6), math.fsum(watts) if watts else None)


def _instant(unix_seconds: float) -> datetime:
    return datetime.fromtimestamp(unix_seconds, UTC)
