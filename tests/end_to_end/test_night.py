"""Windows, priorities and control, through the real commands."""

import json
import os
import socket
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psutil
import pytest

from jobs.settings import Settings
from jobs.store import registry, tables
from jobs.store.database import REVISION, postgresql_parameters
from tests.support import tiny_embedding
from tests.support.servers import PASSWORD, free_port
from tests.support.stalling import assert_all_succeed, crashes, release, stalled_child, stalled_job
from tests.support.waiting import until
from worker.host.core_locks import CoreLocks, holding_all
from worker.host.placement import place
from worker.host.topology import read_machine

CPUS = sorted(os.sched_getaffinity(0))


def window(opens_in_minutes, closes_in_minutes):
    ends = (datetime.now(UTC) + timedelta(minutes=minutes) for minutes in (opens_in_minutes, closes_in_minutes))
    return "-".join(f"{end:%H:%M}" for end in ends) + " UTC"


@pytest.mark.slow
def test_at_the_windows_end_work_is_handed_back_and_memory_freed_and_the_next_night_goes_on(site):
    stalled_job(site)
    site.settings["window"], site.variables["TZ"] = "22:00-06:00 UTC", "UTC"
    clock = SimpleNamespace(now=datetime.now(UTC).replace(hour=23))
    with site.worker_at(clock):
        child = stalled_child(site)
        clock.now += timedelta(hours=8)
        assert "22:00" in until(
            lambda: "window is closed until" in (reason := site.reason()) and reason, "the window to close"
        )
        until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, "the children to end")
        assert site.json("status", "last")["documents"]["running"] == 0
        assert site.json("workers")[0]["state"] == "closed"
        locks = CoreLocks(machine := read_machine(), core_sets := place(machine), site.settings["core_locks"])
        until(lambda: locks.acquire() == core_sets, "the cores to be free")
        locks.release()
        release(site)
        clock.now += timedelta(hours=16)
        assert_all_succeed(site)
    assert crashes(site) == 0


def test_a_worker_that_has_fallen_silent_is_listed_as_lost(site):
    registry.register(site.database, socket.gethostname(), 1)
    site("workers", "--check")
    with site.database.write() as connection:
        connection.execute(tables.workers.update().values(heartbeat_at=datetime.now(UTC) - timedelta(seconds=21)))
    assert site.json("workers")[0]["state"] == "lost"
    site("workers", "--check", code=1)


def test_workers_with_other_locks_do_not_wait_for_each_other(site):
    with holding_all(machine := read_machine(), place(machine), site.settings["core_locks"]):
        site.settings["core_locks"] += "-other"
        run = site.start("run", site.folder(1))
        until(lambda: run.poll() is not None, "the job to end while the first locks are held")
    assert run.returncode == 0 and [row["state"] for row in site.rows().values()] == ["succeeded"]
    assert "holds the cores" not in run.output.read_text() + (site.home / "worker.log").read_text()


@pytest.mark.slow
def test_status_says_why_nothing_moves(site, tiny):
    job = site.submit(site.folder(1))
    later = site.submit(site.folder(1), "--at", f"{datetime.now(UTC) + timedelta(hours=2):%H:%M} UTC")
    assert "No worker is running" in site.reason(job) and "No worker is running" in site("status").stdout
    site.start("worker", "--model", tiny["gpt-oss"])
    until(lambda: "No worker for the model" in site.reason(job), "the first worker")
    site.start("worker", "--window", window(120, 180))
    until(lambda: "window is closed" in site.reason(job), "the second worker")
    site.start("worker", "--window", window(-60, 60))
    assert_all_succeed(site, job)
    assert site.reason(later).startswith("Not before") and site.json("status", later)["state"] == "queued"
    assert len(site("workers", "--check").stdout.splitlines()) == 4


@pytest.mark.slow
def test_a_job_starts_when_its_time_comes(site):
    start = datetime.now(UTC) + timedelta(seconds=8)
    site.submit(site.folder(1), "--at", start.isoformat())
    site("worker", "--until-idle")
    assert datetime.fromisoformat(site.json("status", "last")["started_at"]) >= start


@pytest.mark.slow
def test_an_urgent_job_does_not_wait_behind_one_that_never_ends(anywhere):
    huge = stalled_job(anywhere)
    anywhere.start("worker", "--cores", CPUS[0])
    stalled_child(anywhere)
    assert_all_succeed(anywhere, anywhere.submit(anywhere.folder(2, "urgent"), "--priority", 1))
    release(anywhere)
    assert_all_succeed(anywhere, huge)
    assert crashes(anywhere) == 0


@pytest.mark.slow
@pytest.mark.two_cores
def test_one_urgent_document_takes_only_one_child_from_its_work(site):
    stalled_job(site, count=0)
    site.submit(site.folder({"a.txt": "STALL too"}, "second"), "--labels", "a,b")
    site.start("worker", "--cores", f"{CPUS[0]}/{CPUS[-1]}")
    until(lambda: len({child.pid for child in site.busy_children()}) == 2, "both children to be busy")
    assert_all_succeed(site, site.submit(site.folder(1, "urgent"), "--priority", 1))
    assert site.count("attempts WHERE state = 'returned'") == 1


def test_an_eta_with_no_worker_says_that_it_needs_one(site):
    site.do(site.folder(2), "--labels", "a,b")
    said = site("submit", site.folder(3, "more"), "--labels", "a,b").stderr
    dry_run = site("submit", site.folder(3, "dry"), "--labels", "a,b", "--dry-run").stdout
    for shown in (said, dry_run, site("status").stdout, site("status", "last").stdout):
        assert "if a worker starts now" in " ".join(shown.split())
    assert site.json("status", "last")["eta_needs_worker"]


@pytest.mark.slow
def test_pause_resume_cancel_and_delete(anywhere):
    site = anywhere
    job = stalled_job(site)
    watch = site.start("status", job, "--watch", "--json")
    site.start("worker")
    stalled_child(site)
    site("pause", job)
    until(lambda: site.count("shifts WHERE ended_at IS NULL") == 0, "the shift to end")
    assert "resume" in site.reason()
    until(lambda: '"state": "paused"' in watch.output.read_text(), "the watch to show the pause")
    site("resume", job)
    stalled_child(site)
    site("cancel", job)
    site("cancel", job)
    assert "already cancelled" in site.refusal("resume", job, code=1)
    assert site.json("wait", job, code=3)["state"] == "cancelled"
    assert watch.wait() == 0
    states = [json.loads(line)["state"] for line in watch.output.read_text().splitlines()]
    assert "paused" in states and states[-1] == "cancelled"
    until(lambda: site.count("usage") + site.count("shifts WHERE ended_at IS NULL") == 0, "the energy to be settled")
    assert {row["state"] for row in site.check_books().values()} == {"succeeded", "cancelled"}
    site("delete", job)
    assert [site.count(table) for table in ("jobs", "documents", "texts", "attempts")] == [0, 0, 0, 0]
    assert not [file for file in site.home.rglob("*") if file.is_file() and b"pump runs" in file.read_bytes()]


@pytest.mark.slow
def test_a_job_deleted_while_it_runs_frees_the_worker(anywhere):
    stalled_job(anywhere)
    anywhere.start("worker")
    stalled_child(anywhere)
    anywhere("delete", "last")
    assert_all_succeed(anywhere, anywhere.submit(anywhere.folder(2, "next")))
    assert "Traceback" not in (anywhere.home / "worker.log").read_text()


@pytest.mark.two_cores
@pytest.mark.slow
def test_two_workers_on_one_host_never_share_a_core(site):
    stalled_job(site, count=300)
    first = site.start("worker", "--cores", CPUS[0])
    held = stalled_child(site)
    site.folder({"0003.txt": "STALL too"}, "other")
    site.submit(site.root / "other")
    second = site.start("worker", "--cores", f"{CPUS[0]},{CPUS[-1]}")
    other = site.busy_child(f"pid <> {held.pid}")
    assert (held.cpu_affinity(), other.cpu_affinity()) == (CPUS[:1], CPUS[-1:])
    third = site.start("worker", "--cores", CPUS[0])
    until(lambda: "holds the cores" in third.output.read_text(), "the third worker to stand by")
    for worker in (third, first):
        worker.terminate()
        worker.wait()
    wider = site.busy_child(f"pid NOT IN ({held.pid}, {other.pid})")
    assert wider.cpu_affinity() == [CPUS[0], CPUS[-1]] and psutil.Process(second.pid) in wider.parents()


@pytest.mark.two_cores
@pytest.mark.slow
def test_workers_with_no_file_in_common_share_a_job(fleet, tiny):
    """The model is named as on the hub and lies in each worker's own directory. The submitter has none."""
    fleet.settings["model_dir"] = fleet.root / "no-models"
    fleet.inject_faults()
    fleet.folder(400)
    folder = fleet.folder({"0000.txt": "STALL here", "0001.txt": "STALL too"})  # one holds each worker
    fleet.submit(folder, "--model", "granite-4-tiny", "--labels", "a,b")
    folder.rename(fleet.root / "moved")
    for cpu in (CPUS[0], CPUS[-1]):
        home = fleet.folder({"models/granite-4-tiny/m.gguf": tiny["granitehybrid"].read_bytes()}, f"host-{cpu}")
        tiny_embedding.install(home / "models")
        (home / "stall").touch()
        fleet.settings |= {"home": home, "model_dir": home / "models"}
        fleet.start("worker", "--cores", cpu)
    until(lambda: len({child.pid for child in fleet.busy_children()}) == 2, "both workers to be busy")
    for cpu in (CPUS[0], CPUS[-1]):
        (fleet.root / f"host-{cpu}" / "stall").unlink()
    assert_all_succeed(fleet)
    fleet("workers", "--check")
    assert {row["cores"] for row in fleet.rows().values()} == {str(CPUS[0]), str(CPUS[-1])}


def test_processes_that_start_at_once_migrate_once_and_a_newer_database_is_refused(anywhere):
    starts = [anywhere.start("migrate") for _ in range(4)]
    assert [start.wait() for start in starts] == [0] * 4, [start.output.read_text() for start in starts]
    assert anywhere.sql("SELECT version_num FROM alembic_version") == [(REVISION,)]
    with anywhere.database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    assert "newer than this program" in anywhere.refusal("status", code=1)


@pytest.mark.parametrize("password", [PASSWORD, "p@ss/w#rd?:x", "100%sure"])
def test_a_password_as_typed_is_used_whole_and_never_shown(site, password):
    site.settings["database_url"] = f"postgresql://me:{password}@127.0.0.1:{free_port()}/nightmill"
    line = site.refusal("status", code=1)
    assert "127.0.0.1" in line and password[3:] not in line
    assert postgresql_parameters(site.parsed_settings().database_url)["password"] == password
    assert password not in repr(Settings(database_url=password))
