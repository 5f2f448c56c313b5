"""`bench --counters`: with the real perf, and with a stand-in for what other machines' perf would say."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import psutil
import pytest

from jobs.cli.bench_tables import show_counters
from jobs.settings import Settings
from jobs.store import benches
from jobs.store.schema import open_database
from worker.diagnostics.counters import measure

STAND_IN = r"""
import json, os, select, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
script, command = json.load(open(sys.argv[0] + ".json")), sys.argv[1]
option = lambda name: sys.argv[sys.argv.index(name) + 1]
if command in script["errors"]:
    sys.exit(script["errors"][command])
if command == "list":
    sys.exit(print(script["offered"]))
if command == "report":
    sys.exit(print("  100   libggml-cpu.so\n  897   _avx512.abi3.so  \n  3   libc.so.6\n"))
if command == "stat":
    for event in set(option("-e").split(",")) - {"task-clock:u", "cycles:u", "instructions:u"}:
        assert event.endswith(":u") and event[:-2] in script["offered"], "event syntax error"
commands, answers = map(int, option("--control")[3:].split(","))
for _ in range(3 if command == "stat" else 2):
    while not select.select([commands], [], [], 0.01)[0] and not signal.sigpending():
        pass
    if signal.sigpending():
        break
    os.read(commands, 64)
    os.write(answers, b"ack\n\0")
signal.sigwait([signal.SIGINT])
open(option("-o"), "w").write("# started on Monday\n\n1.50;msec;task-clock:u;9;100.00;;\n" + script["counts"])
"""


@pytest.fixture
def perf(tmp_path, monkeypatch):
    """Put a scripted perf on PATH. A count is (event, value) or (event, value, percent of the time)."""

    def install(*counts, offered="", **errors):
        program = tmp_path / "bin" / "perf"
        program.parent.mkdir()
        program.write_text(f"#!{sys.executable} -S{STAND_IN}")
        program.chmod(0o755)
        lines = "".join(f"{value};;{name};9;{(*percent, 100)[0]:.2f};;\n" for name, value, *percent in counts)
        program.with_suffix(".json").write_text(json.dumps({"counts": lines, "offered": offered, "errors": errors}))
        monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)

    return install


@pytest.fixture
def counted(capsys):
    """Return a function that measures, and gives the JSON result and the shown text without its padding."""

    def run():
        result = asdict(measure(lambda: 512, lambda: 128))
        show_counters(result)
        return result, re.sub(" +", " ", capsys.readouterr().out)

    return run


@pytest.fixture
def has_counters():
    """Return whether the real perf gets hardware counters here. Skip the test if it cannot run at all."""
    if not shutil.which("perf"):
        pytest.skip("perf is not installed; apt-get install linux-perf")
    done = subprocess.run(["perf", "stat", "-x;", "-e", "task-clock:u,cycles:u", "true"], capture_output=True)
    if done.returncode:
        pytest.skip("perf may not run here; see kernel.perf_event_paranoid")
    return bool(re.search(rb"^[1-9]\d*;;\S*cycles", done.stderr, re.M))


def spin(step=lambda: sum(range(100_000))):
    until = time.thread_time() + 0.1
    while time.thread_time() < until:
        step()
    return 1


@pytest.mark.usefixtures("has_counters")
def test_bench_samples_with_the_real_perf_and_stores_the_result_beside_older_ones(site):
    database = open_database(Settings(home=site.home))
    benches.add(database, "host", "model", {"threads": [], "counters": None})
    database.close()
    one_cpu = min(os.sched_getaffinity(0))  # On more, a tiny model's threads mostly wait for each other.
    shown = site("bench", "--threads", "none", "--streams", "none", "--counters", "--cores", one_cpu).stdout
    older, result = (bench["counters"] for bench in site.json("bench", "--history"))
    assert older is None
    assert all(note in shown for note in result["notes"])
    for stretch in (result["reading"], result["writing"]):
        assert stretch["tokens"] >= 128
        assert any(re.match("libggml-cpu|_avx", name) and name in shown for name in stretch["library_shares"])


@pytest.mark.usefixtures("has_counters")
def test_the_real_perf_sees_new_threads_and_only_its_own_stretch():
    def hash_in_a_new_thread():
        with ThreadPoolExecutor() as pool:
            return pool.submit(spin, lambda: hashlib.pbkdf2_hmac("sha256", b"a", b"b", 5000)).result()

    result = measure(hash_in_a_new_thread, spin)
    busiest = next(iter(result.reading.library_shares))
    assert "crypto" in busiest and busiest not in result.writing.library_shares


@pytest.mark.may_skip
def test_the_real_perf_without_hardware_counters_gives_no_count_and_says_why(has_counters):
    if has_counters:
        pytest.skip("this machine has hardware counters")
    result = measure(spin, spin)
    assert (result.problem, result.reading.cycles, result.writing.cycles) == ("no_counters", None, None)
    assert "virtual PMU" in result.notes[0]


@pytest.mark.may_skip
def test_the_real_perf_counts_cycles_where_the_machine_has_counters(has_counters):
    if not has_counters:
        pytest.skip("this machine gives perf no hardware counters")
    result = measure(spin, spin)
    assert result.problem in (None, "no_vector_events")
    assert result.reading.cycles > 0 and result.writing.cycles > 0


def test_amx_cycles_and_only_the_events_that_perf_offers_are_shown(perf, counted):
    perf(
        ("cycles:u", 2000),
        ("instructions:u", 5000),
        ("exe.amx_busy:u", 800, 50),
        ("int_vec_retired.256bit:u", "<not counted>", 0),
        ("int_vec_retired.vnni_256:u", 0),
        ("fp_arith_inst_retired.512b_packed_single:u", 100),
        offered="msr/tsc/ exe.amx_busy int_vec_retired.256bit int_vec_retired.vnni_256 "
        "fp_arith_inst_retired.512b_packed_single",
    )
    result, shown = counted()
    assert (result["problem"], result["reading"]["instructions_per_cycle"]) == (None, 2.5)
    events = [(event["count"], event["counted_share"]) for event in result["writing"]["events"]]
    assert events == [(None, None), (0, 1), (800, 0.5), (100, 1)]
    assert list(result["reading"]["library_shares"].items()) == [("_avx512.abi3.so", 0.897), ("libggml-cpu.so", 0.1)]
    assert "Instructions 5,000 2.50 5,000 2.50" in shown
    assert "AMX matrix unit busy 800 0.400 800 0.400 exe.amx_busy" in shown
    assert "integer instructions not counted" in shown and "VNNI instructions none seen" in shown
    assert all(words in shown for words in ("_avx512.abi3.so 89.7%", "scaled them up", "leave out 512-bit"))


@pytest.mark.parametrize(
    ("offered", "event", "problem"),
    [
        ("sse_avx_ops_retired.sse_avx_mac", "sse_avx_ops_retired.sse_avx_mac", None),
        ("armv8_pmuv3_0/ase_spec/", "ase_spec", None),
        ("fp_arith_inst_retired.256b_packed_single", "fp_arith_inst_retired.256b_packed_single", "no_vector_events"),
    ],
)
def test_only_an_event_that_counts_integers_is_taken_as_proof(perf, counted, offered, event, problem):
    perf(("cycles:u", 10), ("instructions:u", 20), (f"{event}:u", 7), offered=offered)
    result, shown = counted()
    assert [(row["name"], row["count"]) for row in result["reading"]["events"]] == [(event, 7)]
    assert (result["problem"], "cannot show" in shown) == (problem, bool(problem))


def test_the_scaled_counts_of_a_hybrid_cpu_are_not_added_up(perf, counted):
    perf(
        ("cpu_atom/cycles/u", 700, 2),
        ("cpu_core/cycles/u", 1000, 98),
        ("cpu_core/instructions:u/", 3000),
        ("cpu_atom/instructions:u/", "<not counted>", 0),
    )
    reading = counted()[0]["reading"]
    assert (reading["cycles"], reading["instructions"]) == (1000, 3000)


@pytest.mark.parametrize("value", ["<not supported>", 0])
def test_a_machine_without_counters_shows_no_count_but_still_the_libraries(perf, counted, value):
    perf(("cycles:u", value), ("instructions:u", value), ("exe.amx_busy:u", value), offered="exe.amx_busy")
    result, shown = counted()
    assert (result["problem"], result["reading"]["cycles"], result["reading"]["events"]) == ("no_counters", None, [])
    assert "virtual PMU" in shown and "libggml-cpu.so 10.0%" in shown and "Counter" not in shown


@pytest.mark.parametrize(
    ("command", "said", "problem", "words"),
    [
        ("stat", "Error:\nperf_event_paranoid setting is 4:", "refused", "sysctl kernel.perf_event_paranoid=2"),
        ("stat", "Error:\nperf_event_paranoid setting is 2:", "refused", "Start the container with"),
        ("stat", "Error:\nNo permission to enable task-clock:u event.", "refused", "--cap-add PERFMON"),
        ("stat", "  Error: unknown option `control'\n\n Usage: perf stat", "perf_failed", "(unknown option `control')"),
        ("list", "WARNING: perf not found for kernel 6.8.0", "perf_missing", "linux-tools"),
    ],
)
def test_a_perf_that_will_not_count_gets_its_reason_and_remedy(perf, counted, command, said, problem, words):
    perf(**{command: said})
    result, shown = counted()
    assert (result["problem"], result["reading"], result["writing"]) == (problem, None, None)
    assert words in shown


@pytest.mark.parametrize("command", ["record", "report"])
def test_the_counts_are_kept_when_sampling_fails(perf, counted, command):
    perf(("cycles:u", 10), ("instructions:u", 20), **{command: "Out of locked memory"})
    result, shown = counted()
    assert (result["writing"]["cycles"], result["writing"]["library_shares"]) == (10, None)
    assert shown.count("Out of locked memory") == 1


def test_interrupted_work_leaves_no_perf_running(perf):
    def interrupted():
        raise KeyboardInterrupt

    perf()
    before = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt):
        measure(interrupted, interrupted)
    assert set(psutil.Process().children()) <= before


def test_without_perf_its_package_is_named(counted, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    result, shown = counted()
    assert (result["problem"], result["reading"]) == ("perf_missing", None)
    assert "linux-perf" in shown
