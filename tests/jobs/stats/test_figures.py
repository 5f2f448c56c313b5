"""Statistics, cost, forecasts and `bench`."""

import os
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest

from jobs.stats.figures import Prices, Spread, per_million
from jobs.stats.forecast import WorkerRate, finish
from jobs.store import leases, registry, shifts, tables
from jobs.store.shifts import HeartbeatUpdate, TimelineRow
from jobs.store.states import WorkerState
from jobs.store.step_types import Cost, EngineWork
from jobs.units import money
from jobs.window import parse_window
from tests.support.records import ANSWER, new_job, new_shift, outcome_of, stats, status, take
from worker.diagnostics.bench_suite import thread_choices
from worker.host.placement import place
from worker.host.topology import Core, Machine

FRIDAY_NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(("rate", "expected"), [(258.0, "$0.3962"), (143.1, "$0.7143"), (29.1, "$3.513")])
def test_the_cost_of_a_million_output_tokens(rate, expected):
    assert money(per_million(Prices(per_hour=0.368).cost(0, 1000), round(1000 * rate)), "$") == expected
    assert Prices(0.30, 2.0).cost(7.2e6, 1800) == pytest.approx(1.6)


def test_token_times_follow_guidellm_and_workers_add_up_to_the_job(database):
    job_id = new_job(database, 3)
    for host, times in (("a", [(2, 6, 5), (1, 10, 10)]), ("b", [(3, 3, 0)])):
        shift = new_shift(database, job_id, host)
        for first, last, tokens in times:
            cost = Cost(100, 0, tokens, 1, 1, first_token_seconds=first, last_token_seconds=last)
            leases.finish(database, shift, take(database, shift), outcome_of(summary="Done.", cost=cost))
        shifts.end(database, shift.id)
    found = stats(database, job_id)
    assert (found.ttft_seconds, found.itl_seconds) == (Spread(2, pytest.approx(2.9)), Spread(1, 1))
    assert found.tpot_seconds.median == pytest.approx(1.1)
    assert [(one.host, one.read_documents, one.output_tokens) for one in found.workers] == [("a", 2, 15), ("b", 1, 0)]
    assert 0 < found.latency_seconds.median <= found.latency_seconds.p95
    assert 0 <= found.queue_wait_seconds <= found.document_wait_seconds.median


def test_a_slowdown_in_the_night_shows_in_the_timeline(database):
    job_id = new_job(database, 1)
    shift = new_shift(database, job_id)
    for minute in range(40):
        stretch = TimelineRow(
            60 * minute, 60 * minute + 60, EngineWork(6000 if minute < 30 else 3000, 0, 60, 0), 60 + minute
        )
        shifts.heartbeat(database, shift.id, HeartbeatUpdate(0, 0, {}, timeline_row=stretch))
    periods = stats(database, job_id).timeline
    assert [period.prefill_tokens_per_second for period in periods] == [100] * 15 + [50] * 5
    assert (periods[-1].temperature_celsius, periods[-1].decode_tokens_per_second) == (99, None)


@pytest.mark.parametrize(
    ("windows", "hours", "expected"),
    [
        ([None], 3, "Fri 15:00"),
        (["22:00-06:00 UTC"], 14, "Sun 04:00"),
        (["Mon-Fri 22:00-06:00 UTC"], 14, "Tue 04:00"),
        ([None, "22:00-06:00 UTC"], 14, "Sat 00:00"),
    ],
)
def test_the_finish_allows_for_each_workers_window(windows, hours, expected):
    rates = [WorkerRate(1.0, window and parse_window(window)) for window in windows]
    assert f"{finish(rates, FRIDAY_NOON, 3600 * hours):%a %H:%M}" == expected


def test_a_queued_job_gets_its_eta_from_history_and_waits_for_what_is_ahead(database):
    earlier = new_job(database, 1)
    assert status(database, earlier).eta_seconds is None
    shift = new_shift(database, earlier)
    claim = take(database, shift)
    leases.finish(database, shift, claim, ANSWER)
    shifts.heartbeat(database, shift.id, HeartbeatUpdate(0, 1, {}, work_done=claim.weight, work_seconds=10))
    shifts.end(database, shift.id)
    with database.write() as connection:
        connection.execute(tables.attempts.update().values(energy_joules=50, energy_source="rapl", energy_scope="cpu"))
    registry.check_in(database, 1, WorkerState.STOPPED)

    job_id = new_job(database, 6)
    alone = status(database, job_id)
    assert (alone.eta_seconds, alone.expected_energy_joules, alone.expected_energy_source) == (60, 300, "rapl")
    assert status(database, new_job(database, 2, model="another")).eta_seconds is None
    for _ in range(2):  # the second only stands by
        registry.register(database, "larger", 1, cpus=[0, 1, 2, 3])
    new_job(database, 8, priority=1)
    assert status(database, job_id).eta_seconds == (60 + 80 + 20) / 4
    later = new_job(database, 4, not_before=datetime.now(UTC) + timedelta(hours=1))
    assert status(database, later).eta_seconds == pytest.approx(3610, abs=60)
    assert status(database, new_job(database, 1, not_before=datetime(9999, 1, 1, tzinfo=UTC))).eta_seconds is None
    for worker_id in (2, 3):
        registry.check_in(database, worker_id, WorkerState.STOPPED)
    registry.register(database, "host", 1, only_job_id=job_id, cpus=[0])  # as `run` is, which takes no other job
    assert status(database, job_id).eta_seconds == 60


def test_jobs_side_by_side_share_the_machines_hours(database):
    job_ids = [new_job(database, 1) for _ in range(2)]
    for job_id, (since, until) in zip(job_ids, [(0, 60), (30, 120)], strict=True):
        span = {
            "started_at": FRIDAY_NOON + timedelta(seconds=since),
            "ended_at": FRIDAY_NOON + timedelta(seconds=until),
        }
        own = tables.shifts.update().where(tables.shifts.c.id == new_shift(database, job_id).id)
        with database.write() as connection:
            connection.execute(own.values(span))
    assert [stats(database, job_id).machine_seconds for job_id in job_ids] == [45, 75]


def test_a_dry_run_forecasts_and_stores_nothing_and_stats_compares_jobs(site, tiny):
    folder = site.folder(4)
    assert "not known" in site("submit", folder, "--dry-run").stdout
    assert (site.count("jobs"), site.count("texts")) == (0, 0)
    site.do(folder)
    site.folder(6)
    dry = site.json("submit", folder, "--dry-run")
    assert (dry["documents"]["queued"], dry["reused_documents"], site.count("jobs")) == (2, 4, 1)
    assert "It should be done about" in site("submit", folder).stderr
    real = site.json("status", "last")
    assert real["documents"] == dry["documents"]
    assert (real["eta_seconds"], real["expected_energy_joules"]) == (dry["eta_seconds"], dry["expected_energy_joules"])

    first = site.json("stats", 1, "--price-per-hour", "0,36")
    assert first["cost"] == pytest.approx(first["wall_seconds"] / 10_000)
    assert first["ttft_seconds"]["median"] <= first["latency_seconds"]["p95"] and first["timeline"][0]["watts"] > 0
    assert all(
        word in site("stats", 1, "--price-per-kwh", 0.3).stdout for word in ("TTFT", "Above idle", "Cost", "Worker")
    )
    site.submit(folder, "--model", tiny["gpt-oss"])
    assert [model["jobs"] for model in site.json("stats", "--by-model", "--since", "1d")] == [[3], [1, 2]]
    assert site.json("stats", "--since", "2999-01-01") == []


def test_the_thread_sweep_adds_siblings_last():
    machine = Machine(tuple(Core((n, n + 4), 0, 0) for n in range(4)), frozenset(range(8)), None, 0)
    assert thread_choices(machine, place(machine), None) == [[0, 1], [0, 1, 2, 3], list(range(8))]


@pytest.mark.slow
def test_bench_measures_draws_and_stores(site):
    site.settings |= {"meter": "command", "meter_command": "echo 100", "idle_watts": 60}
    options = [
        "--repetitions",
        2,
        "--streams",
        "1,8",
        "--sustain",
        0.02,
        "--price-per-hour",
        0.368,
        "--plot",
        "out.svg",
    ]
    found = site.json("bench", *options, "--output-tokens", 8)
    assert found["threads"][-1]["threads"] <= len(os.sched_getaffinity(0))
    assert all(len(row["tg128_tokens_per_second"]["samples"]) == 2 for row in found["threads"])
    assert [(row["streams"], row["requests"], row["energy_source"]) for row in found["streams"]] == [
        (1, 3, "command"),
        (8, 8, "command"),
    ]
    for row in found["streams"]:
        assert row["cost_per_million_output_tokens"] == pytest.approx(0.368e6 / 3600 / row["output_tokens_per_second"])
        assert 0 < row["ttft_seconds"]["median"] < row["latency_seconds"]["median"]
    assert found["sustained"][-1]["seconds"] >= 1.2 and "watts" in found["drift"]
    assert len(ElementTree.parse(site.root / "out.svg").findall(".//{*}polyline")) == 6
    assert site.json("bench", "--history") == [found]
    del site.settings["meter_command"]
    shown = site("bench", "--threads", 1, "--repetitions", 1, "--streams", 2, "--sustain", 0.01).stdout
    assert all(word in shown for word in ("pp512", "TTFT", "Drift", "Power is estimated"))
