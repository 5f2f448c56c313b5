"""`status` and the jobs page with 1,000 jobs, and what a year of nights adds to the bookkeeping tables."""

import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from urllib.request import urlopen

from jobs.store import energy, leases, shifts
from jobs.store.energy import MeterSample
from jobs.store.shifts import HeartbeatUpdate, TimelineRow
from jobs.store.step_types import EngineWork
from tests.support.browsing import serve
from tests.support.records import ANSWER, new_job, new_shift, take
from tests.support.site import Site

_JOBS, _DOCUMENTS, _TRIES = 1000, 20, 7
_NIGHT_SECONDS, _READING_SECONDS = 8 * 3600, 3


def store_jobs(site: Site, queued: int) -> None:
    for number in range(_JOBS):
        job_id = new_job(site.database, [f"text {n} of job {number}" for n in range(_DOCUMENTS)])
        if number < _JOBS - queued:
            shift = new_shift(site.database, job_id)
            while claim := take(site.database, shift):
                leases.finish(site.database, shift, claim, ANSWER)
            shifts.heartbeat(site.database, shift.id, HeartbeatUpdate(0, 1, {}, work_done=1e4, work_seconds=60))
            shifts.end(site.database, shift.id)
            shifts.finish_jobs(site.database)


def median_seconds(act: Callable[[], object]) -> str:
    times = []
    for _ in range(_TRIES):
        started = time.perf_counter()
        act()
        times.append(time.perf_counter() - started)
    return f"{statistics.median(times):.2f} s"


def time_lists(site: Site, queued: int) -> None:
    store_jobs(site, queued)
    address = serve(site)
    table = median_seconds(lambda: site.start("status").wait(None))
    json = median_seconds(lambda: site.start("status", "--json").wait(None))
    print(f"| {queued:,} | {table} | {json} | {median_seconds(lambda: urlopen(address).read())} |", flush=True)


def weigh_a_night(site: Site) -> None:
    """One child that works all night, through the product's own bookkeeping."""
    shift, began = new_shift(site.database, new_job(site.database, 1)), time.time()
    for second in range(0, _NIGHT_SECONDS, _READING_SECONDS):
        since, until = began + second, began + (second + _READING_SECONDS)
        minute = TimelineRow(since, since + 60, EngineWork(50_000, 5000, 40.1, 19.9), 61.5, 3012.5)
        report = HeartbeatUpdate(since, until, {None: 2.9}, timeline_row=None if second % 60 else minute)
        shifts.heartbeat(site.database, shift.id, report)
        energy.add_reading(site.database, "host", MeterSample(since, until, 301.7, 3.1, "rapl", idle_watts=20.5))
        energy.settle(site.database, "host")
    print("| Table | Rows a year | Size, with indexes |\n|---|---|---|")
    for table in ("readings", "timeline", "usage"):
        used = "SELECT sum(pgsize - unused) FROM dbstat JOIN sqlite_master USING (name) WHERE tbl_name = :table"
        size = site.sql(used, table=table)[0][0]
        print(f"| `{table}` | {365 * site.count(table):,} | {365 * size / 1e6:.0f} MB |")


def main() -> None:
    print("| Of the jobs, queued | `status` | `status --json` | The jobs page |\n|---|---|---|---|")
    for measure in (partial(time_lists, queued=10), partial(time_lists, queued=990), weigh_a_night):
        with tempfile.TemporaryDirectory() as scratch, closing(Site(scratch)) as site:
            measure(site)


if __name__ == "__main__":
    main()
