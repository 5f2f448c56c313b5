"""Extraction in processes that crash, hang and eat memory."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from jobs.intake.content import Extracted, InMemory
from jobs.intake.extract import extract
from jobs.intake.pool import Extractors
from tests.support import sample_files as make
from tests.support.waiting import is_alive, until

# Python loads this at start-up from PYTHONPATH. It makes the reader of text files misbehave as the text says.
FAULTS = """
import os, pathlib, re, sys
from jobs.intake.formats import text

def faulty(data, budget, read=text.read):
    print("A library's chatter", flush=True)
    print("A library's warning", file=sys.stderr)
    if data == b"CRASH":
        os.abort()
    if data == b"EAT":
        bytes(5 * 10**9)
    if data == b"HANG":
        pathlib.Path(__file__).with_name("hung").touch()
        re.match("(a+)+b", "a" * 99)
    return read(data, budget)

text.read = faulty
"""


@pytest.fixture
def faults(tmp_path, monkeypatch):
    (tmp_path / "faults").mkdir()
    (tmp_path / "faults" / "sitecustomize.py").write_text(FAULTS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "faults"))
    return tmp_path / "faults"


@pytest.fixture
def files(tmp_path):
    def files(*texts):
        for number, text in enumerate(texts):
            (tmp_path / f"{number}.txt").write_text(text)
        return [str(tmp_path / f"{number}.txt") for number in range(len(texts))]

    return files


def all_of(pool, names):
    return [list(items) for items in pool.each(names)]


def extractors(parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if is_alive(child) and "jobs.intake.pool" in child.cmdline()]


def test_the_pool_gives_what_extract_gives_in_order_and_can_be_used_again(tmp_path, files):
    odd = {os.fsdecode(b"caf\xe9.txt"): b"Old name", "a.zip": make.archive({"a.png": make.picture("A"), "b.txt": "B"})}
    for name, data in odd.items():
        (tmp_path / name).write_bytes(data)
    names = [*files("Long " * 10**5, *map(str, range(200))), *(str(tmp_path / name) for name in [*odd, "gone.txt"])]
    with Extractors(ocr=True) as pool:
        assert all_of(pool, []) == []
        assert not extractors()
        assert all_of(pool, names) == [extract(Path(name), ocr=True) for name in names]
        started = set(extractors())
        assert all_of(pool, names[1:3]) == [[Extracted(text="0")], [Extracted(text="1")]]
        assert set(extractors()) == started
    assert not extractors()


def test_files_are_taken_only_a_little_ahead_and_a_call_may_be_abandoned(files):
    one, other = files("One", "Other")
    taken = itertools.count()
    with Extractors(ocr=False) as pool:
        assert list(next(pool.each(one for _ in taken))) == [Extracted(text="One")]
        assert next(taken) < 100
        assert all_of(pool, [other] * 3) == [[Extracted(text="Other")]] * 3


def test_a_crash_or_lack_of_memory_fails_that_file_alone_and_in_silence(faults, files, capfd):
    with Extractors(ocr=False) as pool:
        found = [item for (item,) in pool.each(files("A", "CRASH", "B", "EAT", "C"))]
    assert [item.text or item.state for item in found] == ["A", "failed", "B", "failed", "C"]
    assert "crashed" in found[1].error
    assert "memory" in found[3].error
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_a_hang_fails_that_file_alone(faults, files):
    with Extractors(ocr=False, limit_seconds=20) as pool:
        (hung,), (after,) = all_of(pool, files("HANG", "A"))
    assert "more than 20 seconds" in hung.error
    assert after.text == "A"


def test_a_crash_on_a_member_fails_that_member_alone(faults, tmp_path):
    inner = make.archive({"b.txt": "CRASH", "c.txt": "C"})
    (tmp_path / "a.zip").write_bytes(make.archive({"a.txt": "A", "in.zip": inner, "d.txt": "CRASH"}))
    with Extractors(ocr=False) as pool:
        (items,) = all_of(pool, [str(tmp_path / "a.zip")])
    assert [item.text or item.state for item in items] == ["skipped", "A", "skipped", "failed", "C", "failed"]


def test_an_archive_s_texts_are_read_only_as_they_are_taken(faults, tmp_path):
    members = {f"{number}.txt": "word " * 10**6 for number in range(3)}
    (tmp_path / "a.zip").write_bytes(make.archive(members | {"last.txt": "HANG"}))
    with Extractors(ocr=False) as pool:
        _, first = itertools.islice(next(pool.each([str(tmp_path / "a.zip")])), 2)
    assert first.member == "0.txt"
    assert not (faults / "hung").exists()


def test_after_many_crashes_the_rest_of_an_archive_has_one_row(faults, tmp_path):
    (tmp_path / "a.zip").write_bytes(make.archive({"a.txt": "A"} | {f"{n}.txt": "CRASH" for n in range(7)}))
    with Extractors(ocr=False) as pool:
        ((_, good, *bad),) = all_of(pool, [str(tmp_path / "a.zip")])
    assert (good.text, [item.state for item in bad]) == ("A", ["failed"] * 6)
    assert bad[-1].error.startswith("From 5.txt on")


def test_no_file_is_blamed_for_a_process_that_died_while_idle(files):
    with Extractors(ocr=False) as pool:
        list(pool.each(files("A")))
        (idle,) = extractors()
        idle.kill()
        until(lambda: not is_alive(idle), "the process to die")
        assert all_of(pool, files("B")) == [[Extracted(text="B")]]


def test_nothing_is_imported_from_the_working_directory(tmp_path, files, monkeypatch):
    for name in ("jobs", "worker", "resiliparse", "pickle"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(1)")
    files("A")
    monkeypatch.chdir(tmp_path)
    with Extractors(ocr=False) as pool:
        assert all_of(pool, ["0.txt"]) == [[Extracted(text="A")]]


@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGINT)])
def test_no_process_outlives_the_caller(faults, files, send, number):
    script = (
        "import signal, sys; from jobs.intake.pool import Extractors\n"
        "signal.signal(signal.SIGINT, lambda *_: sys.exit(130))\n"
        "with Extractors(False) as pool: list(pool.each(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", script, *files("A", "HANG")]
    caller = subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True)
    until((faults / "hung").exists, "the reader to hang")
    children = extractors(caller.pid)
    send(caller.pid, number)
    assert caller.communicate()[1] == b""
    assert children
    until(lambda: not any(map(is_alive, children)), "the pool's processes to end")


def test_only_short_plain_texts_in_memory_are_read_without_a_process():
    def texts_and_processes(*files):
        before = set(psutil.Process().children())
        with Extractors(ocr=False) as extractors:
            texts = [item.text for items in extractors.each(files) for item in items]
            return texts, len(set(psutil.Process().children()) - before)

    short = [InMemory("a.txt", f"대금 {number}".encode()) for number in range(100)]
    assert texts_and_processes(*short) == ([f"대금 {number}" for number in range(100)], 0)
    for other in (InMemory("a.html", b"<p>Hi"), InMemory("a.txt", b"Caf\xe9"), InMemory("a.txt", b"long " * 9000)):
        texts, processes = texts_and_processes(short[0], other, short[1])
        assert (texts[0], bool(texts[1]), texts[2], processes) == ("대금 0", True, "대금 1", 1)
