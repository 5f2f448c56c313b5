"""What a night can bring. Each test ends with every document recorded once and the books in balance."""

import os
import resource
import signal
import sys
from datetime import UTC, datetime

import psutil
import pytest

from jobs.queue.celery_app import make_app, send_shift
from jobs.settings import Settings
from jobs.store import queries, removal
from tests.support.servers import PASSWORD
from tests.support.site import family
from tests.support.stalling import (
    assert_all_succeed,
    blocking_folder,
    crashes,
    crawl,
    release,
    stalled_child,
    stalled_job,
)
from tests.support.tiny_models import write_model
from tests.support.waiting import is_alive, until

pytestmark = pytest.mark.slow
CPUS = sorted(os.sched_getaffinity(0))


@pytest.mark.parametrize("victim", ["child", "node"])
def test_a_killed_child_or_node_is_replaced(anywhere, victim):
    stalled_job(anywhere)
    anywhere.start("worker")
    child = stalled_child(anywhere)
    (child if victim == "child" else child.parent()).kill()
    until(lambda: not is_alive(child), "the child to end")
    release(anywhere)
    assert_all_succeed(anywhere)
    assert crashes(anywhere) >= 1


def test_the_work_of_a_killed_worker_goes_to_the_next(anywhere):
    stalled_job(anywhere)
    worker = anywhere.start("worker")
    child = stalled_child(anywhere)
    worker.kill()
    until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, "the orphan to end")
    release(anywhere)
    anywhere("worker", "--until-idle")
    assert_all_succeed(anywhere)


def test_a_child_that_hangs_is_replaced(site):
    site.inject_faults()
    site.settings |= {"lease_seconds": 3, "hang_seconds": 3}
    site("run", site.folder({"a.txt": "Fine", "b.txt": "HANG once", "c.txt": "Fine too"}))
    assert_all_succeed(site)
    assert site.count("shifts WHERE error = 'the worker process stopped responding'") == 1


def test_a_slow_document_outlasts_the_lease_the_visibility_timeout_and_a_second_message(fleet):
    job = stalled_job(fleet)
    fleet.settings["hang_seconds"] = 4
    fleet.start("worker")
    stalled_child(fleet)
    with fleet.database.read() as connection:
        app = make_app(Settings(broker_url=fleet.settings["broker_url"]), queries.fingerprint(connection))
    for _ in range(3):
        send_shift(app, job, str(fleet.settings["model"]))
    long_enough = "attempts JOIN shifts ON shifts.id = shift_id WHERE state = 'running' AND heartbeat_at > attempts.started_at + interval '13 s'"  # noqa: E501
    until(lambda: fleet.count(long_enough), "three leases to pass")
    release(fleet)
    assert_all_succeed(fleet)
    assert fleet.count("attempts") == 6


@pytest.mark.two_cores
def test_the_late_results_of_a_frozen_worker_are_refused(anywhere):
    site = anywhere
    stalled_job(site)
    site.folder({"linger": ""}, "home")  # or a long freeze would have it end its children as soon as it wakes
    frozen = site.start("worker", "--cores", CPUS[0])
    stalled_child(site)
    members = family(frozen)
    with site.database.write():  # so that none of them is frozen with SQLite's lock in its hand
        for member in members:
            member.suspend()
    release(site)
    site("worker", "--until-idle", "--cores", CPUS[-1])
    before = site.check_books()
    members[0].resume()
    until(lambda: site.json("workers")[0]["state"] == "idle", "the worker to wake")
    for member in members[1:]:
        member.resume()
    until(lambda: "Job 1: work ended" in frozen.output.read_text(), "the late shift to end")
    assert site.check_books() == before
    assert_all_succeed(site)
    assert crashes(site) >= 1


def test_redis_down_at_submit_and_restarted_empty(fleet, redis_server):
    redis_server.stop()
    first = stalled_job(fleet)
    worker = fleet.start("worker")
    until(lambda: "broker is unreachable" in fleet.reason(), "status to name the broker")
    redis_server.start()
    stalled_child(fleet)
    redis_server.stop()
    redis_server.start()
    second = fleet.submit(fleet.folder(3, "other"))
    release(fleet)
    assert_all_succeed(fleet, first)
    assert_all_succeed(fleet, second)
    assert crashes(fleet) == 0
    assert PASSWORD not in worker.output.read_text() + fleet("workers").stdout


def test_a_node_that_has_stopped_consuming_is_restarted(fleet):
    fleet.inject_faults()
    fleet.folder({"deaf": ""}, "home")
    fleet("run", fleet.folder(2))
    assert "they take no work" in (fleet.home / "worker.log").read_text()


def test_postgresql_restarted_under_a_worker_costs_no_attempt(fleet, postgres):
    stalled_job(fleet)
    worker, waiting = fleet.start("worker"), fleet.start("wait", "last")
    stalled_child(fleet)
    postgres.stop()
    try:
        release(fleet)
        until(lambda: "Waiting for the database" in worker.output.read_text(), "the child to miss the database")
        assert PASSWORD not in fleet.refusal("status", code=1)
        # Until every heartbeat is older than the lease.
        down_since = datetime.now(UTC)
        until(lambda: (datetime.now(UTC) - down_since).total_seconds() > 5, "a lease to pass")
    finally:
        postgres.start()
    fleet.database.close()
    assert waiting.wait() == 0
    assert_all_succeed(fleet)
    assert fleet.count("attempts") == 6
    assert PASSWORD not in worker.output.read_text()


def test_a_worker_that_starts_before_its_database_waits_for_it(fleet, postgres):
    fleet.submit(fleet.folder(2))
    postgres.stop()
    try:
        worker = fleet.start("worker")
        until(lambda: "Waiting for the database" in worker.output.read_text(), "the worker to miss the database")
    finally:
        postgres.start()
    assert_all_succeed(fleet)


def test_a_document_that_crashes_the_child_fails_alone_after_three_attempts(anywhere):
    site = anywhere
    site.inject_faults()
    files = {"a.txt": "One", "b.txt": "Two", "bad.txt": "CRASH now", "copy.txt": "CRASH now", "d.txt": "Three"}
    site("run", site.folder(files), code=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)))
    rows = site.check_books()
    assert [row["state"] for row in rows.values()] == ["succeeded", "succeeded", "failed", "failed", "succeeded"]
    assert "after 3 attempts" in rows["bad.txt"]["error"]
    del site.variables["PYTHONPATH"]
    assert "2 failed documents" in site("retry", "last").stderr
    site("worker", "--until-idle")
    assert_all_succeed(site)
    assert site.rows()["a.txt"] == rows["a.txt"]


@pytest.mark.parametrize(("size", "phrase"), [(9_000, "Cannot load"), (10**12, "does not fit in memory")])
def test_a_model_that_cannot_be_used_pauses_the_job_and_burns_no_attempt(site, size, phrase):
    model = write_model(site.root / "mine.gguf", "qwen3moe")
    site.submit(site.folder(3), "--model", model)
    os.truncate(model, size)
    assert site("worker", "--until-idle").stderr.count(phrase) == 1
    status = site.json("status", "last")
    assert (status["state"], status["documents"]["queued"], site.count("attempts")) == ("paused", 3, 0)
    assert phrase in status["error"] and phrase in site.refusal("wait", "last", code=1)
    write_model(model, "qwen3moe")
    site("resume", "last")
    site("worker", "--until-idle")
    assert_all_succeed(site)


def test_a_submit_killed_halfway_leaves_no_half_job_and_disturbs_no_worker(anywhere):
    site = anywhere
    job = stalled_job(site)
    site.start("worker")
    stalled_child(site)
    big = blocking_folder(site, 6000, "big")
    submit = site.start("submit", big)
    until(lambda: site.count("documents") > 1000, "the submit to get going")
    submit.kill()
    assert [status["id"] for status in site.json("status")] == [job]
    while site.count("jobs") > 1:
        removal.sweep(site.database, dead_seconds=0)
    assert site.count("texts") == 6
    (big / "block.txt").unlink()
    site("cancel", site.submit(big, "--priority", -1))
    release(site)
    assert_all_succeed(site, job)
    assert crashes(site) == 0


def test_a_full_disk_loses_nothing(site):
    """A limit on file size stands in for the disk: every write past a file's first byte fails."""

    def set_limit(processes, size):
        for process in processes:
            process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    stalled_job(site)
    worker = site.start("worker")
    stalled_child(site)
    members = family(worker)
    set_limit(members, 1)
    release(site)
    silent = "workers WHERE heartbeat_at < datetime('now', '-6 seconds')"
    until(lambda: site.count(silent), "the worker to fall silent for longer than a lease")
    assert site.count("documents WHERE state = 'succeeded'") < 6
    big = site.folder(1500, "big")
    size = (site.home / "nightmill.db-wal").stat().st_size + 100_000
    line = site("submit", big, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))
    assert "Cannot use the database" in line.stderr
    set_limit(members, psutil.RLIM_INFINITY)
    assert_all_succeed(site)
    assert (len(site.json("status")), site.count("attempts")) == (1, 6)


@pytest.mark.parametrize("order", ["cancel", "pause", "SIGTERM", "SIGTERM to all"])
def test_an_order_to_stop_cuts_a_long_prefill_short_and_costs_no_attempt(site, smol, order):
    crawl(site, 0.2)
    site.submit(site.folder({"note.txt": "The pump ran all night. " * 30}), "--model", smol)  # one call into llama.cpp
    worker = site.start("worker", "--until-idle", "--cores", CPUS[0])
    site.busy_child()
    until(lambda: site.count("usage WHERE attempt_id IS NOT NULL"), "the prefill to begin")
    if order in ("cancel", "pause"):
        site(order, "last")
    else:
        for member in family(worker)[: sys.maxsize if "all" in order else 1]:
            member.send_signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert site.sql("SELECT DISTINCT state FROM attempts") == [("returned",)]
    assert site.sql("SELECT max(work_done) FROM shifts") == [(0,)]  # that one batch never ended
    assert site.rows()["note.txt"]["state"] == ("cancelled" if order == "cancel" else "queued")
    assert "all" in order or "Job 1: work ended" in worker.output.read_text()  # by itself, not killed
