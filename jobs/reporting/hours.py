"""The time that shifts cover, and their shares of their hosts' hours."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, select

from jobs.store.tables import shifts


def span_of(shift: Row[Any]) -> tuple[datetime, datetime]:
    return shift.started_at, shift.ended_at or shift.heartbeat_at


def covered_seconds(spans: Iterable[tuple[datetime, datetime]]) -> float:
    """The time during which at least one span was open, so that the days between nights do not count."""
    seconds, reached = 0.0, 0.0
    for start, end in sorted((start.timestamp(), end.timestamp()) for start, end in spans):
        seconds += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return seconds


def machine_seconds(connection: Connection, own: Sequence[Row[Any]]) -> dict[int, float]:
    """By shift id. Each second of a host is split evenly among the shifts of any job that were open on it."""
    seconds: defaultdict[int, float] = defaultdict(float)
    for host in {shift.host for shift in own}:
        starts, ends = zip(*(span_of(shift) for shift in own if shift.host == host), strict=True)
        meanwhile = (shifts.c.ended_at >= min(starts)) | shifts.c.ended_at.is_(None), shifts.c.started_at <= max(ends)
        beside = connection.execute(select(shifts).where(shifts.c.host == host, *meanwhile))
        open_ids: set[int] = set()
        last = min(starts)
        for at, shift_id in sorted((at, shift.id) for shift in beside for at in span_of(shift)):
            for one in open_ids:
                seconds[one] += (at - last).total_seconds() / len(open_ids)
            open_ids, last = open_ids ^ {shift_id}, at
    return seconds
