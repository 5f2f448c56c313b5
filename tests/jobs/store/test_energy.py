"""The settling of a meter's readings into shares."""

import time
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobs.stats.phrases import describe_energy
from jobs.stats.timeline import covered_seconds
from jobs.store import energy, leases, shifts, tables
from jobs.store.energy import MeterSample
from jobs.store.shifts import HeartbeatUpdate
from tests.support.meters import set_counters
from tests.support.records import ANSWER, count, new_job, new_shift, rows, stats, take
from tests.support.waiting import until


@pytest.mark.slow
def test_a_job_on_a_machine_with_rapl_says_that_it_was_measured(site):
    counters = site.settings["powercap_dir"] = site.root / "powercap"
    site.settings["meter"] = "rapl"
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
    energy.add_reading(database, "host", MeterSample(0, 5, 50, 5, "rapl"))
    energy.add_reading(database, "host", MeterSample(0, 10, 100, 10, "rapl"))
    shifts.heartbeat(database, both[0].id, HeartbeatUpdate(0, 10, {one.attempt_id: 4, None: 1}))
    energy.settle(database, "host")
    assert stats(database, first).energy_joules == 0  # the second child has yet to say what it used
    shifts.heartbeat(database, both[1].id, HeartbeatUpdate(0, 10, {other.attempt_id: 3}))
    leases.finish(database, both[0], one, ANSWER)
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
    leases.finish(database, shift, take(database, shift), ANSWER)
    shifts.heartbeat(database, shift.id, HeartbeatUpdate(0, 10, {None: 1}))
    shifts.end(database, shift.id)
    energy.settle_abandoned(database, lease_seconds=3600)
    assert shifts.finish_jobs(database) == []
    energy.settle_abandoned(database, lease_seconds=0)
    assert shifts.finish_jobs(database) == [job_id]


AMOUNTS = st.floats(0, 100)


@given(st.lists(st.tuples(AMOUNTS, AMOUNTS, AMOUNTS), max_size=10), AMOUNTS, AMOUNTS)
def test_shares_never_add_up_to_more_than_the_meter_read(spans, joules, host_cpu_seconds):
    uses = [energy.CpuUse(1, None, since, since + seconds, used) for since, seconds, used in spans]
    shares = energy.share_out(MeterSample(40, 60, joules, host_cpu_seconds, "rapl"), uses)
    assert all(share >= 0 for share in shares)
    assert sum(shares) <= joules + 1e-9


def test_every_figure_says_where_it_came_from_and_what_it_covers():
    assert describe_energy(7200, "estimate", "cpu") == "2.0 Wh (estimated; CPU only)"
    assert describe_energy(36, "ipmi", "machine") == "0.010 Wh (measured by IPMI; whole machine)"
    assert describe_energy(7200, energy.join_sources("rapl", None, "estimate"), "cpu").endswith(
        "part estimated; CPU only)"
    )


def test_the_part_above_idle_is_given_once_the_meter_has_seen_the_host_idle(database):
    def above_idle(since):
        job_id = new_job(database, 1)
        shift = new_shift(database, job_id)
        claim = take(database, shift)
        shifts.heartbeat(database, shift.id, HeartbeatUpdate(since, since + 10, {claim.attempt_id: 8, None: 2}))
        leases.finish(database, shift, claim, ANSWER)
        shifts.end(database, shift.id)
        energy.add_reading(database, "host", MeterSample(since, since + 10, 2000, 20, "ipmi", "machine"))
        energy.settle(database, "host")
        found = stats(database, job_id)
        assert (found.energy_joules, found.energy_scope) == (pytest.approx(1000), "machine")
        return found.above_idle_joules

    assert above_idle(0) is None
    energy.add_reading(database, "host", MeterSample(10, 20, 1500, 0, "ipmi", "machine", is_idle=True))
    assert above_idle(20) == pytest.approx(250)


@settings(max_examples=15)
@given(data=st.data())
def _share_among_workers_and_jobs(database, data):
    host = f"host-{count(database, tables.jobs)}"
    job_ids = [new_job(database, 3) for _ in range(2)]
    at_work = [new_shift(database, data.draw(st.sampled_from(job_ids)), host) for _ in range(3)]
    claims = [take(database, shift) for shift in at_work]
    for until_ in (10, 20):
        for shift, claim in zip(at_work, claims, strict=True):
            used = {claim.attempt_id: data.draw(AMOUNTS), None: data.draw(AMOUNTS)}
            shifts.heartbeat(database, shift.id, HeartbeatUpdate(until_ - 10, until_, used))
            # Each worker reads the same 100 W, over a stretch of its own.
            since, end = data.draw(st.integers(0, until_ - 1)), data.draw(st.integers(0, 1)) + until_ - 0.5
            energy.add_reading(
                database, host, MeterSample(since, end, 100 * (end - since), data.draw(AMOUNTS), "rapl", idle_watts=40)
            )
            energy.settle(database, host)
    found = [stats(database, job_id) for job_id in job_ids]
    assert sum(job.energy_joules for job in found) <= 100 * 20.5 + 1e-6
    assert all(job.above_idle_joules == pytest.approx(0.6 * job.energy_joules) for job in found)


def test_however_workers_and_jobs_share_a_host_they_are_charged_no_more_than_its_meter_read(database):
    _share_among_workers_and_jobs(database)


def test_wall_time_leaves_out_the_day_and_counts_overlaps_once():
    spans = [(0, 10), (2, 4), (5, 12), (100, 103)]
    assert covered_seconds([datetime.fromtimestamp(at, UTC) for at in span] for span in spans) == 15


def test_readings_that_are_shared_out_are_kept_by_the_minute_and_lose_no_joule(database):
    shift = new_shift(database, new_job(database, 1))
    for since in range(0, 180, 3):
        shifts.heartbeat(database, shift.id, HeartbeatUpdate(since, since + 3, {None: 3.0}))
        energy.add_reading(database, "host", MeterSample(since, since + 3, 300, 3.0, "rapl"))
        energy.settle(database, "host")
    with database.read() as connection:
        kept = connection.execute(tables.readings.select().order_by("since")).all()
    assert [(one.since, one.until, one.joules) for one in kept] == [(0, 60, 6000), (60, 120, 6000), (120, 180, 6000)]
    assert stats(database, shift.job_id).energy_joules == pytest.approx(18_000)
