"""Energy, worked out a second time. Nightmill drops its raw figures once it has used them, so triggers copy them."""

from bisect import bisect_right
from collections import defaultdict
from itertools import pairwise

from tests.support.site import Site

_COPIED = {"readings": "since, until, joules, cpu_seconds", "usage": "shift_id, since, until, cpu_seconds"}


def open_ledger(site: Site) -> None:
    with site.database.write() as connection:
        run = connection.exec_driver_sql
        for table, columns in _COPIED.items():
            run(f"CREATE TABLE all_{table} AS SELECT {columns} FROM {table}")
            copy = f"INSERT INTO all_{table} VALUES (NEW.{columns.replace(', ', ', NEW.')});"
            trigger = f"CREATE TRIGGER copy_{table} AFTER INSERT ON {table} FOR EACH ROW"
            if site.database.is_sqlite:
                run(f"{trigger} BEGIN {copy} END")
            else:
                body = f"BEGIN {copy} RETURN NEW; END"
                run(f"CREATE FUNCTION copy_{table}() RETURNS trigger LANGUAGE plpgsql AS '{body}'")
                run(f"{trigger} EXECUTE FUNCTION copy_{table}()")


def overlapping_readings(site: Site) -> int:
    spans = site.sql("SELECT since, until FROM all_readings ORDER BY since")
    return sum(later.since < earlier.until - 1e-6 for earlier, later in pairwise(spans))


def joules_due(site: Site) -> float:
    """To the jobs that are left: of each reading, their share of the CPU time."""
    readings = site.sql("SELECT * FROM all_readings ORDER BY since")
    ends, left = [reading.until for reading in readings], {id_ for (id_,) in site.sql("SELECT id FROM shifts")}
    ours, theirs = defaultdict[int, float](float), defaultdict[int, float](float)
    for use in site.sql("SELECT * FROM all_usage WHERE until > since"):
        at = bisect_right(ends, use.since)
        while at < len(readings) and readings[at].since < use.until:
            overlap = min(use.until, readings[at].until) - max(use.since, readings[at].since)
            (ours if use.shift_id in left else theirs)[at] += use.cpu_seconds * overlap / (use.until - use.since)
            at += 1
    return sum(
        readings[at].joules * seconds / max(readings[at].cpu_seconds, seconds + theirs[at])
        for at, seconds in ours.items()
        if seconds
    )
