"""The commands from end to end, with a real broker, real children and real inference."""

import csv
import math
import os
import pty
import re
import signal
import socket
import subprocess
from contextlib import suppress

import pytest

from tests.support.site import EXAMPLES, NIGHTMILL, family
from tests.support.stalling import release, stalling_folder
from tests.support.waiting import until

CPUS = sorted(os.sched_getaffinity(0))


@pytest.mark.quick
@pytest.mark.two_cores
def test_the_main_job_on_a_real_model(anywhere, smol):
    site = anywhere
    names = ("ferry-merger.txt", "tennis-injury.txt", "bakery-expansion.txt")
    folder = site.folder({name: (EXAMPLES / name).read_text() for name in names} | {"song.mp3": b"\xff"})
    for name in ("jobs", "worker", "celeryconfig"):
        (site.root / f"{name}.py").write_text("raise SystemExit('a file of the user was imported')")
    shown = site("run", folder, "--summarize", "--labels", "business,sport", "--model", "smollm2-135m").stdout
    rows = site.check_books()
    assert rows.pop("song.mp3")["state"] == "skipped"
    assert rows["ferry-merger.txt"]["label"] == "business"
    assert "champion" in rows["tennis-injury.txt"]["summary"]
    for row in rows.values():
        assert row["summary"] in shown and row["summary"].endswith(".")
        assert row["confidence"] == pytest.approx(math.exp(row["scores"][row["label"]]))
        assert (row["host"], row["model"], row["model_file"]) == (socket.gethostname(), "smollm2-135m", smol.name)
        assert min(row[name] for name in ("prompt_tokens", "output_tokens", "decode_seconds", "energy_joules")) > 0
    assert len({row["confidence"] for row in rows.values()}) == 3
    assert re.search(r"documents an hour.*Wh \((estimated|measured).*tokens/s", shown, re.DOTALL)
    stats = site.json("stats", "last")
    assert 0 < stats["busy_seconds"] <= stats["wall_seconds"] * len(site.json("doctor")["core_sets"])
    assert site.home.stat().st_mode & 0o077 == 0
    assert "champion" not in (site.home / "worker.log").read_text()


def test_submit_worker_wait_and_results_follow_the_contract(anywhere):
    site, folder = anywhere, anywhere.folder(5)
    job = site.submit(folder, "--labels", "a,b")
    (folder / "0000.txt").unlink()  # later changes to the folder change nothing
    status = site.json("status", job)
    assert (status["id"], status["state"], status["eta_seconds"]) == (job, "queued", None)
    states = {"total": 5, "queued": 5, "running": 0, "succeeded": 0, "failed": 0, "skipped": 0, "cancelled": 0}
    assert status["documents"] == states
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", status["submitted_at"])
    assert {row["state"] for row in site.rows().values()} == {"queued"}
    site("wait", job, "--timeout", "0.1", code=4)
    site("worker", "--until-idle")
    assert site.json("wait", "last")["state"] == "finished"
    assert all(row["label"] in ("a", "b") and row["summary"] is None for row in site.check_books().values())
    assert "finished" in site("status").stdout and "Wh" in site("stats").stdout


@pytest.mark.slow
def test_a_running_worker_takes_up_jobs_for_models_it_has_not_seen(anywhere, tiny):
    worker = anywhere.start("worker")
    for model in tiny.values():
        anywhere("wait", anywhere.submit(anywhere.folder(2), "--model", model), "--timeout", 120)
        assert {row["model_file"] for row in anywhere.check_books().values()} == {model.name}
    members = family(worker)
    worker.terminate()
    assert worker.wait() == 0
    until(lambda: not any(m.is_running() and m.status() != "zombie" for m in members), "the children to end")


def test_run_and_worker_for_one_model_leave_other_jobs_alone(site, tiny):
    other = site.submit(site.folder(2), "--model", tiny["gpt-oss"])
    same = site.submit(site.folder(2))
    site("run", site.folder(2))
    assert [job["state"] for job in site.json("status")] == ["queued", "queued", "finished"]
    site("worker", "--until-idle", "--model", tiny["qwen3moe"])
    assert [site.json("status", job)["state"] for job in (other, same)] == ["queued", "finished"]


@pytest.mark.parametrize("cores", [None, str(CPUS[-1]), "/".join(map(str, {CPUS[0], CPUS[-1]}))])
@pytest.mark.two_cores
@pytest.mark.slow
def test_every_thread_of_every_child_is_pinned_to_its_core_set(site, smol, cores):
    options = ["--cores", cores] if cores else []
    core_sets = site.json("doctor", *options)["core_sets"]
    site.submit(site.folder(200), "--model", smol, "--labels", "a,b")
    site.start("worker", *options)
    children = {}
    for _ in core_sets:
        child = site.busy_child(f"pid NOT IN ({', '.join(map(str, [0, *children]))})")
        masks = [os.sched_getaffinity(thread.id) for thread in child.threads()]
        assert all(mask == masks[0] for mask in masks)
        assert len(masks) == len(masks[0]) + 2  # one for each core, the heartbeat, and the mailbox for chat
        children[child.pid] = sorted(masks[0])
    assert sorted(children.values()) == sorted(core_sets)


@pytest.mark.two_cores
def test_the_process_affinity_limits_the_layout(site):
    done = site("doctor", "--json", preexec_fn=lambda: os.sched_setaffinity(0, CPUS[-1:]))
    assert re.search(rf'"core_sets":\[\[{CPUS[-1]}\]\]', "".join(done.stdout.split()))


@pytest.mark.slow
def test_ctrl_c_keeps_what_is_finished_and_says_how_to_go_on(site, smol):
    site.settings["slots"] = 2
    run = site.start("run", stalling_folder(site, 40), "--model", smol, "--labels", "a,b", start_new_session=True)
    until(lambda: site.count("documents WHERE state = 'succeeded'"), "a first result")
    os.killpg(run.pid, signal.SIGINT)
    assert run.wait() == 130
    assert "nightmill worker --until-idle" in run.output.read_text()
    before = site.rows()
    assert {row["state"] for row in before.values()} == {"succeeded", "queued"}
    release(site)
    site("worker", "--until-idle")
    after = site.check_books()
    assert all(after[path] == row for path, row in before.items() if row["state"] == "succeeded")
    assert {row["state"] for row in after.values()} == {"succeeded"}
    assert site.count("attempts WHERE state = 'crashed'") == 0


@pytest.mark.slow
def test_closing_the_terminal_stops_a_run_and_keeps_its_work(site):
    site.inject_faults()
    site.folder({"stall": ""}, "home")
    terminal, device = pty.openpty()
    command = ["setsid", "--ctty", NIGHTMILL, "run", site.folder({"a.txt": "STALL here"})]
    with subprocess.Popen(command, env=site.environment(), stdin=device, stdout=device, stderr=device) as run:
        os.close(device)
        site.processes.append(run)
        os.set_blocking(terminal, False)

        def is_at_work():
            with suppress(BlockingIOError):
                os.read(terminal, 2**16)
            return site.busy_children()

        until(is_at_work, "a child to claim a step")
        os.close(terminal)
    assert run.returncode == 129
    assert site.sql("SELECT state FROM attempts") == [("returned",)]
    assert site.sql("SELECT state FROM workers") == [("stopped",)]


def test_labels_that_leave_no_room_for_a_document_are_refused_at_submit(site):
    site.settings["context_tokens"] = 1280
    (site.root / "labels.txt").write_text("".join(f"kind {n}: {'a long description ' * 20}\n" for n in range(12)))
    assert "context" in site.refusal("submit", site.folder(1), "--labels-file", "labels.txt", code=1)
    assert site.json("status") == []


@pytest.mark.slow
def test_a_terminal_shows_a_bar_with_an_eta(site, smol):
    terminal, device = pty.openpty()
    command = [NIGHTMILL, "run", stalling_folder(site, 300), "--model", smol, "--labels", "a,b"]
    environment = site.environment() | {"TERM": "xterm", "COLUMNS": "100", "TTY_INTERACTIVE": "1"}
    with subprocess.Popen(command, env=environment, stdout=device, stderr=device) as run:
        os.close(device)
        screen = b""
        while not re.search(r"━.*\d+%.* of 300 documents, \d[^,]* left", screen.decode(errors="ignore")):
            screen += os.read(terminal, 4096)
        run.terminate()
    os.close(terminal)
    assert run.returncode == 128 + signal.SIGTERM


def test_names_stay_text_in_a_spreadsheet_and_a_terminal(site):
    names = ["=1+1.txt", "[bold]\x1b[2J회의.txt"]
    shown = site("run", site.folder(dict.fromkeys(names, "Hello")), "--labels", "@a,-b").stdout
    assert "[bold]\\x1b[2J회의.txt" in shown and "\x1b" not in shown
    site("results", "last", "--output", "out.csv")
    with (site.root / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["path"] for row in rows] == ["'=1+1.txt", names[1]]
    assert {row["label"] for row in rows} <= {"'@a", "'-b"}
    assert list(site.rows()) == names


def test_status_imports_nothing_heavy(site):
    site("status")
    site.variables["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = {line.split("|")[-1].strip().split(".")[0] for line in site("status").stderr.splitlines()}
    assert "sqlalchemy" in imported
    assert not imported & {"worker", "llama_cpp", "celery", "numpy", "alembic", "huggingface_hub", "chardet"}
