"""Meters, and the settling of their readings into shares."""

import shutil
import time
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.cli.views import describe_energy
from jobs.reporting.stats import covered_seconds
from jobs.settings import Settings
from jobs.store import energy, ledger, shifts
from jobs.store.records import Reading, Report
from tests.records import ANSWER, new_job, new_shift, rows, stats, take
from tests.waiting import until
from worker.host.power import Sampler
from worker.host.topology import read_machine

ZONES = {
    "intel-rapl:0": "package-0",
    "intel-rapl:0:0": "core",
    "intel-rapl:0:1": "dram",
    "intel-rapl:1": "psys",
    "intel-rapl-mmio:0": "package-0",
}


def set_counters(folder, microjoules):
    for zone, name in ZONES.items():
        (folder / zone).mkdir(parents=True, exist_ok=True)
        for file, value in {"name": name, "max_energy_range_uj": 10**9, "energy_uj": microjoules}.items():
            (folder / zone / "new").write_text(f"{value}\n")
            (folder / zone / "new").rename(folder / zone / file)


def test_rapl_adds_packages_and_dram_once_and_survives_a_wrap(tmp_path):
    set_counters(tmp_path, 10**9 - 1000)
    sampler = Sampler(Settings(powercap_dir=tmp_path), read_machine())
    set_counters(tmp_path, 500)
    reading = sampler.sample()
    assert (reading.source, reading.joules) == ("rapl", pytest.approx(2 * 1500e-6))


@pytest.mark.parametrize("fault", [lambda folder: None, lambda folder: shutil.rmtree(folder / "intel-rapl:0:1")])
def test_a_counter_that_stands_still_or_vanishes_gives_an_estimate(tmp_path, fault):
    set_counters(tmp_path, 500)
    sampler = Sampler(Settings(powercap_dir=tmp_path, idle_watts=40, busy_watts=40), read_machine())
    fault(tmp_path)
    reading = sampler.sample()
    assert (reading.source, reading.joules) == ("estimate", pytest.approx(40 * (reading.until - reading.since)))


def test_a_job_on_a_machine_with_rapl_says_that_it_was_measured(site):
    counters = site.settings["powercap_dir"] = site.root / "powercap"
    set_counters(counters, 1)
    assert site.json("doctor")["energy_source"] == "rapl"
    started, run = time.monotonic(), site.start("run", site.folder(20))

    def tick():
        set_counters(counters, round((time.monotonic() - started) * 5e6))
        return run.poll() is not None

    until(tick, "the job")
    assert "measured by RAPL" in run.output.read_text()
    assert all("rapl" in row["energy_source"] and row["energy_joules"] > 0 for row in site.check_books().values())
    assert site.json("stats", "last")["energy_joules"] <= 10 * (time.monotonic() - started)


def test_jobs_on_one_host_share_the_meter_by_their_cpu_time(database):
    first, second = new_job(database, 1), new_job(database, 1)
    both = [new_shift(database, job_id) for job_id in (first, second)]
    one, other = (take(database, shift) for shift in both)
    # Two workers read the same meter, and other programs used 2 of the 10 CPU seconds.
    energy.add_reading(database, "host", Reading(0, 5, 50, 5, "rapl"))
    energy.add_reading(database, "host", Reading(0, 10, 100, 10, "rapl"))
    shifts.heartbeat(database, both[0].id, Report(0, 10, {one.attempt_id: 4, None: 1}))
    energy.settle(database, "host")
    assert stats(database, first).energy_joules == 0  # the second child has yet to say what it used
    shifts.heartbeat(database, both[1].id, Report(0, 10, {other.attempt_id: 3}))
    ledger.finish(database, both[0], one, ANSWER)
    for shift in both:
        shifts.end(database, shift.id)
    assert shifts.finish_jobs(database) == []
    energy.settle(database, "host")
    energy.settle(database, "host")
    assert shifts.finish_jobs(database) == [first]
    assert rows(database, first)[0]["energy_joules"] == pytest.approx(40)
    figures = [(job.energy_joules, job.overhead_joules) for job in (stats(database, first), stats(database, second))]
    assert figures == [pytest.approx((50, 10)), pytest.approx((30, 30))]  # work handed back is overhead


def test_a_job_finishes_though_the_host_that_did_it_never_settled(database):
    job_id = new_job(database, 1)
    shift = new_shift(database, job_id, host="gone")
    ledger.finish(database, shift, take(database, shift), ANSWER)
    shifts.heartbeat(database, shift.id, Report(0, 10, {None: 1}))
    shifts.end(database, shift.id)
    energy.settle_abandoned(database, lease_seconds=3600)
    assert shifts.finish_jobs(database) == []
    energy.settle_abandoned(database, lease_seconds=0)
    assert shifts.finish_jobs(database) == [job_id]


AMOUNTS = st.floats(0, 100)


@given(st.lists(st.tuples(AMOUNTS, AMOUNTS, AMOUNTS), max_size=10), AMOUNTS, AMOUNTS)
def test_shares_never_add_up_to_more_than_the_meter_read(spans, joules, host_cpu_seconds):
    uses = [energy.Use(1, None, since, since + seconds, used) for since, seconds, used in spans]
    shares = energy.share_out(Reading(40, 60, joules, host_cpu_seconds, "rapl"), uses)
    assert all(share >= 0 for share in shares)
    assert sum(shares) <= joules + 1e-9


def test_every_figure_says_where_it_came_from():
    assert describe_energy(7200, "estimate") == "2.0 Wh (estimated)"
    assert describe_energy(36, "rapl") == "0.010 Wh (measured by RAPL)"
    assert describe_energy(7200, energy.join_sources("rapl", None, "estimate")).endswith("RAPL, part estimated)")


def test_wall_time_leaves_out_the_day_and_counts_overlaps_once():
    spans = [(0, 10), (2, 4), (5, 12), (100, 103)]
    assert covered_seconds([datetime.fromtimestamp(at, UTC) for at in span] for span in spans) == 15
