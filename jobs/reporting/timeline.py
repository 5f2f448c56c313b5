"""A job's speed, power, temperature and clock over time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import fmean
from typing import Any

from sqlalchemy import Connection, Row, func, select

from jobs.store.energy import join_sources
from jobs.store.tables import readings, shifts, timeline

PERIOD_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 240, 480, 1440)
_MOST_PERIODS = 24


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


def job_stretches(connection: Connection, job_id: int) -> Sequence[Row[Any]]:
    own = select(timeline, shifts.c.host).join_from(timeline, shifts).where(shifts.c.job_id == job_id)
    return connection.execute(own.order_by(shifts.c.host, timeline.c.since)).all()


def job_timeline(connection: Connection, job_id: int) -> list[Period]:
    """By host, in periods as short as leaves a few dozen at most. The days between nights have none."""
    stretches = job_stretches(connection, job_id)
    for minutes in PERIOD_MINUTES:
        if len({stretch.since // (60 * minutes) for stretch in stretches}) <= _MOST_PERIODS:
            break
    periods: defaultdict[tuple[str, float], list[Row[Any]]] = defaultdict(list)
    for stretch in stretches:
        periods[stretch.host, stretch.since // (60 * minutes)].append(stretch)
    return [_period(connection, host, inside) for (host, _), inside in periods.items()]


def _period(connection: Connection, host: str, stretches: Sequence[Row[Any]]) -> Period:
    def total(name: str) -> Any:
        return sum(getattr(stretch, name) for stretch in stretches)

    def known(name: str) -> list[float]:
        return [value for stretch in stretches if (value := getattr(stretch, name)) is not None]

    since, until = stretches[0].since, max(stretch.until for stretch in stretches)
    by_source = connection.execute(
        select(
            *readings.c["source", "scope"], func.sum(readings.c.joules), func.sum(readings.c.until - readings.c.since)
        )
        .where(
            readings.c.host == host, readings.c.until > since, readings.c.until <= until + 10, readings.c.since < until
        )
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
        clock_mhz=fmean(clocks) if (clocks := known("clock_mhz")) else None,
    )


def ratio(amount: float, per: float) -> float | None:
    return amount / per if per else None
