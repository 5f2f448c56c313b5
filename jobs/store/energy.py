"""Settling a host's meter readings into shares, by use of CPU time."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from sqlalchemy import Column, Connection, Row, bindparam, delete, func, insert, select, update

from jobs.store.chats import CHAT_USE
from jobs.store.database import Database, batched, clock, columns_of, insert_missing
from jobs.store.states import WorkerState
from jobs.store.tables import attempts, chats, meters, readings, shifts, usage, workers

ESTIMATE = "estimate"
CPU, MACHINE = "cpu", "machine"  # the scopes
_IDLE_MEMORY_SECONDS = 60
MOST_READING_SECONDS = 60


@dataclass(frozen=True)
class MeterSample:
    """A stretch of one host's power meter."""

    since: float
    until: float
    joules: float
    cpu_seconds: float  # used by every process on the host
    source: str
    scope: str = "cpu"
    idle_watts: float | None = None  # None leaves it to what the meter has read when the host was idle
    is_idle: bool = False

    @property
    def watts(self) -> float:
        return self.joules / (self.until - self.since)


@dataclass(frozen=True)
class CpuUse:
    shift_id: int
    attempt_id: int | None  # None is the shift's overhead
    since: float
    until: float
    cpu_seconds: float


def share_out(reading: MeterSample, uses: Sequence[CpuUse]) -> list[float]:
    """Return each use's joules. What other programs on the host used is charged to nobody."""
    during = []
    for use in uses:
        overlap = min(use.until, reading.until) - max(use.since, reading.since)
        during.append(use.cpu_seconds * overlap / (use.until - use.since) if overlap > 0 else 0.0)
    total = max(sum(during), reading.cpu_seconds)
    return [reading.joules * seconds / total if seconds else 0.0 for seconds in during]


def join_sources(*sources: str | None) -> str | None:
    """Join the names of sources or of scopes: `estimate+rapl` stands for a figure that is some of each."""
    return "+".join(sorted({name for source in sources if source for name in source.split("+")})) or None


def energy_origin(metered: Sequence[Any]) -> tuple[str, str]:
    """Return the joined `energy_source` and `energy_scope` of rows or figures. With none, it is an estimate."""
    source = join_sources(*(item.energy_source for item in metered))
    return source or ESTIMATE, join_sources(*(item.energy_scope for item in metered)) or CPU


def add_reading(database: Database, host: str, reading: MeterSample) -> None:
    """Store the part of a reading that no other worker on the host has stored."""
    with database.write() as connection:
        meter = _lock_meter(connection, host)
        since = max(reading.since, meter.read_until)
        if reading.until <= since:
            return
        kept = (reading.until - since) / (reading.until - reading.since)
        part = replace(reading, since=since, joules=reading.joules * kept, cpu_seconds=reading.cpu_seconds * kept)
        if part.idle_watts is None and meter.idle_source == part.source:
            part = replace(part, idle_watts=meter.idle_watts)
        connection.execute(insert(readings).values(host=host, **columns_of(readings, vars(part))))
        changes = {"read_until": reading.until} | (_idle_after(meter, part) if part.is_idle else {})
        connection.execute(update(meters).where(meters.c.host == host).values(changes))


def note_idle(database: Database, host: str, reading: MeterSample) -> None:
    """Update the host's idle power from a reading that is not to be shared out."""
    with database.write() as connection:
        idle = _idle_after(_lock_meter(connection, host), reading)
        connection.execute(update(meters).where(meters.c.host == host).values(idle))


def _idle_after(meter: Row[Any], reading: MeterSample) -> dict[str, Any]:
    """Return the meter's columns for the running mean of its idle power, with this reading added."""
    before = meter.idle_watts if meter.idle_source == reading.source else reading.watts
    weight = min(1.0, (reading.until - reading.since) / _IDLE_MEMORY_SECONDS)
    return {"idle_source": reading.source, "idle_watts": before + weight * (reading.watts - before)}


def settle(database: Database, host: str, abandoned: bool = False) -> None:
    """Share out the readings that every live shift on the host has reported past.

    On an `abandoned` host no more readings will come, so use that none covers is let go.
    """
    on_host = select(shifts.c.id).where(shifts.c.host == host)
    with database.write() as connection:
        settled_until = _lock_meter(connection, host).settled_until
        reported_until = connection.scalar(
            select(func.min(shifts.c.reported_until)).where(shifts.c.host == host, shifts.c.ended_at.is_(None))
        )
        due = connection.execute(
            select(readings)
            .where(readings.c.host == host, readings.c.until > settled_until)
            .where(readings.c.until <= (math.inf if reported_until is None else reported_until))
            .order_by(readings.c.until)
        ).all()
        stored = select(*(usage.c[name] for name in CpuUse.__annotations__)).where(usage.c.shift_id.in_(on_host))
        uses = [CpuUse(*row) for row in connection.execute(stored)]
        if len(due) > 1:
            _lock_users(connection, uses)
        for row in due:
            if _charge(connection, row, uses):
                _join_to_last(connection, row)
            else:
                connection.execute(delete(readings).where(readings.c.id == row.id))
            settled_until = row.until
        connection.execute(update(meters).where(meters.c.host == host).values(settled_until=settled_until))
        spent_until = math.inf if abandoned and reported_until is None else settled_until
        connection.execute(delete(usage).where(usage.c.shift_id.in_(on_host), usage.c.until <= spent_until))


def _lock_users(connection: Connection, uses: Sequence[CpuUse]) -> None:
    """Lock the rows of all readings in order. One reading after another could deadlock with a child that records."""
    for table, ids in ((shifts, {use.shift_id for use in uses}), (attempts, {use.attempt_id or 0 for use in uses})):
        for some in batched(sorted(ids)):
            in_order = select(table.c.id).where(table.c.id.in_(some)).order_by(table.c.id)
            connection.execute(in_order.with_for_update(key_share=True))


def _join_to_last(connection: Connection, reading: Row[Any]) -> None:
    """Merge a settled reading into the one before. It now serves only charts, which have a point a minute at most."""
    alike = (readings.c[name] == getattr(reading, name) for name in ("host", "source", "scope", "idle_watts"))
    follows = (readings.c.until == reading.since, readings.c.since >= reading.until - MOST_READING_SECONDS)
    sums = {name: readings.c[name] + getattr(reading, name) for name in ("joules", "cpu_seconds")}
    if connection.execute(update(readings).where(*alike, *follows).values(until=reading.until, **sums)).rowcount:
        connection.execute(delete(readings).where(readings.c.id == reading.id))


def settle_abandoned(database: Database, lease_seconds: float) -> None:
    """Settle the hosts whose workers have died, as their unsettled use would keep jobs from finishing."""
    with database.read() as connection:
        recently = clock(connection) - timedelta(seconds=lease_seconds)
        manned = select(workers.c.host).where(workers.c.state != WorkerState.STOPPED, workers.c.heartbeat_at > recently)
        owing = select(shifts.c.host).join_from(usage, shifts).where(shifts.c.host.not_in(manned))
        hosts = connection.scalars(owing.distinct()).all()
    for host in hosts:
        settle(database, host, abandoned=True)


def _lock_meter(connection: Connection, host: str) -> Row[Any]:
    connection.execute(insert_missing(connection, meters).values(host=host))
    return connection.execute(select(meters).where(meters.c.host == host).with_for_update()).one()


def _charge(connection: Connection, row: Row[Any], uses: Sequence[CpuUse]) -> bool:
    """Add a stored reading's joules to the attempts, chats and shifts that used it. Return whether any did."""
    reading = MeterSample(row.since, row.until, row.joules, row.cpu_seconds, row.source, row.scope, row.idle_watts)
    overheads, of_attempts, of_chat = (defaultdict[int, float](float) for _ in range(3))
    for use, joules in zip(uses, share_out(reading, uses), strict=True):
        if joules and use.attempt_id is None:
            overheads[use.shift_id] += joules
        elif joules and use.attempt_id == CHAT_USE:
            of_chat[use.shift_id] += joules
        elif joules and use.attempt_id is not None:
            of_attempts[use.attempt_id] += joules
    _add_joules(connection, shifts.c.overhead_joules, overheads, reading)
    _add_joules(connection, attempts.c.energy_joules, of_attempts, reading)
    _add_joules(connection, chats.c.energy_joules, of_chat, reading)
    return bool(overheads or of_attempts or of_chat)


def _add_joules(connection: Connection, column: Column[float], joules: dict[int, float], reading: MeterSample) -> None:
    table = column.table
    charged = select(*table.c["id", "energy_source", "energy_scope", "above_idle_joules"]).where(table.c.id.in_(joules))
    rows = []
    for row in connection.execute(charged.order_by(table.c.id)) if joules else ():
        above_idle = row.above_idle_joules if row.energy_source else 0.0
        if reading.idle_watts is None:
            above_idle = None
        elif above_idle is not None:
            above_idle += joules[row.id] * max(0.0, 1 - reading.idle_watts / reading.watts)
        source, scope = join_sources(row.energy_source, reading.source), join_sources(row.energy_scope, reading.scope)
        origin = {"energy_source": source, "energy_scope": scope}
        rows.append({"row": row.id, "joules": joules[row.id], "above_idle_joules": above_idle, **origin})
    if rows:
        change = update(table).where(table.c.id == bindparam("row")).values({column: column + bindparam("joules")})
        connection.execute(change, rows)
