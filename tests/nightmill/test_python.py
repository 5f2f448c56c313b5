"""`import nightmill`, as a program uses it."""

import inspect
import json
import logging
import math
import os
import pickle
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from unittest import mock

import psutil
import pytest
import typer

import nightmill
from jobs.cli.app import app
from jobs.process_hooks import diverted
from tests.support.site import EXAMPLES
from tests.support.waiting import until

_OTHERWISE = {"field": "fields", "json": None, "dry_run": None}  # `Job.status` and `nightmill.dry_run`
BILL = "Total due: EUR 1,240.50 by 15 March 2027.\r\n\r\n\r\nThank you.  "


@pytest.fixture
def here(site, monkeypatch):
    """The site, for calls in this process."""
    monkeypatch.chdir(site.root)
    with mock.patch.dict(os.environ, site.environment(), clear=True):
        yield site


def start_script(site, code):
    """With no `__main__` guard."""
    (site.root / "script.py").write_text(code)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = subprocess.Popen([sys.executable, "script.py"], env=site.environment(), cwd=site.root, **pipes)
    site.processes.append(process)
    return process


@pytest.mark.parametrize("command, function", [("run", "run"), ("submit", "submit"), ("submit", "dry_run")])
def test_every_option_of_the_command_is_an_argument(command, function):
    options = {_OTHERWISE.get(one.name, one.name) for one in typer.main.get_command(app).commands[command].params}
    assert set(inspect.signature(getattr(nightmill, function)).parameters) == options - {None} | {"texts"}


@pytest.mark.parametrize(
    "flags, arguments",
    [
        (
            "--labels a,b --multi-label --min-confidence 0.8 --sentences 3 --instructions Dates --language ko "
            "--summary-style written --field due:date --field size:low,high --date-order dmy --max-input-tokens 99 "
            "--priority -3 --order shortest --no-cache --at 2099-01-31T22:00Z --include *.txt --exclude b.*",
            {
                "labels": ("a", "b"),
                "multi_label": True,
                "min_confidence": 0.8,
                "sentences": 3,
                "instructions": "Dates",
                "language": "ko",
                "summary_style": "written",
                "fields": {"due": "date", "size": ["low", "high"]},
                "date_order": "dmy",
                "max_input_tokens": 99,
                "priority": -3,
                "order": "shortest",
                "no_cache": True,
                "at": datetime(2099, 1, 31, 22, tzinfo=UTC),
                "include": "*.txt",
                "exclude": ["b.*"],
            },
        ),
        (
            "--labels-file labels.txt --agreement 0.9 --modified-since 7d",
            {"labels": {"a, or b": "The first", "c": None}, "agreement": 0.9, "modified_since": timedelta(days=7)},
        ),
        (
            "--labels-file labels.txt --fields-file fields.toml --field who --rows body --id-column key --summarize",
            {
                "labels_file": Path("labels.txt"),
                "fields_file": "fields.toml",
                "fields": [{"name": "who"}],
                "rows": "body",
                "id_column": "key",
                "summarize": True,
            },
        ),
    ],
)
def test_arguments_make_the_job_that_the_flags_make(here, flags, arguments):
    folder = here.folder({"a.txt": "One", "b.txt": "Two", "old.txt": "Three", "t.csv": "key,body\nk1,Four\nk2,Five\n"})
    os.utime(folder / "old.txt", (0, 0))
    Path("labels.txt").write_text("a, or b: The first\nc\n")
    Path("fields.toml").write_text('total = "money"\n')
    here.submit(folder, *flags.split())
    assert nightmill.submit("folder", **arguments).id == 2
    jobs = here.sql("SELECT source, model, sentences, labels, options, priority, not_before, use_cache FROM jobs")
    rows = "SELECT path, documents.state, rank FROM documents LEFT JOIN steps ON document_id = documents.id"
    typed, called = (here.sql(f"{rows} WHERE documents.job_id = {job} ORDER BY path") for job in (1, 2))
    assert jobs[0] == jobs[1] and typed == called


def test_a_text_is_stored_reused_and_corrected_as_a_file_is(here):
    asked = {"labels": ["bill", "note"], "fields": ["total:money", "due:date", "response:yes-no"]}
    of_files = nightmill.submit([here.folder({"bill.txt": BILL})], **asked)
    here.work()
    texts = {"../scan.pdf": BILL, "folder/bill.txt": "folder/bill.txt", 7: " ", "half": "A \ud83d pair"}
    assert nightmill.dry_run(texts=texts, **asked).reused_documents == 1
    job = nightmill.submit(texts=texts, **asked)
    rows = job.results()
    assert [(row["path"], row["state"]) for row in rows] == [
        ("../scan.pdf", "succeeded"),
        ("folder/bill.txt", "queued"),
        ("7", "skipped"),
        ("half", "queued"),
    ]
    assert rows[3]["note"] and here.count("texts WHERE content = 'folder/bill.txt'") == 1

    right = {"total": 1.234, "due": date(2027, 3, 16), "response": False}
    assert len(job.correct("../scan.pdf", label="note", fields=right)) == 4
    [row] = nightmill.get_job(of_files.id).results(label="note")
    assert list(row)[:8] == [
        "path",
        "label",
        "confidence",
        "total",
        "total_currency",
        "due",
        "field_response",
        "review",
    ]
    assert (row["total"], row["due"], row["field_response"], row["answered_by"]) == (*right.values(), "person")
    assert row.keys() >= here.rows(1)["bill.txt"].keys()
    job.correct("../scan.pdf", undo=True)
    assert of_files.results()[0]["answered_by"] == "full_read"

    here("forget", job.status().source)
    assert job.results(state="skipped")[0]["error"] == "Forgotten."


def test_lists_of_texts_are_no_nights_of_each_other(here):
    os.environ["NIGHTMILL_KEEP_NIGHTS"] = "1"
    first = nightmill.submit(texts=["One", "Two"])
    first.cancel()
    second = nightmill.submit(texts=(text for text in ["Three"]))
    assert [(row["path"], row["change"]) for row in second.results()] == [("0", "new")]
    assert len(first.results()) == 2 and not here.count("gone")


def test_a_job_is_steered_and_says_why_it_waits(here, hook, monkeypatch):
    job = nightmill.submit(texts=["One"], notify=hook.url)
    with pytest.raises(nightmill.WaitTimeout, match=r"still queued .* No worker is running") as late:
        job.wait(timeout=0)
    assert isinstance(late.value, TimeoutError) and pickle.loads(pickle.dumps(late.value)).job.id == job.id
    monkeypatch.setattr("nightmill._job._PATIENCE_SECONDS", 0)
    with pytest.raises(nightmill.Stalled, match="No worker is running"):
        job.wait()
    assert job.pause().state == "paused"
    with pytest.raises(nightmill.Stalled, match="Paused"):
        job.wait()
    assert job.resume().state == "queued"
    assert job.cancel().state == job.cancel().state == job.wait(math.inf).status().state == "cancelled"
    assert until(hook.titles, "the message") and not [line for line in job.notes if "send" in line]
    with pytest.raises(nightmill.NightmillError, match="already cancelled"):
        job.resume()
    here("delete", job.id)
    for call in (job.status, job.results, job.stats, job.cancel, job.wait):
        with pytest.raises(nightmill.NightmillError, match="There is no job"):
            call()


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"texts": None}, "either `paths`"),
        ({"paths": "."}, "either `paths`"),
        ({"texts": None, "paths": "The pump runs. " * 500}, "use `texts=`"),
        ({"texts": None, "paths": ""}, "is empty"),
        ({"texts": None, "paths": []}, "is empty"),
        ({"texts": None, "paths": {"a": "text"}}, "use `texts=`"),
        ({"texts": "One text"}, "a list of texts"),
        ({"texts": []}, "is empty"),
        ({"texts": ["One", math.nan]}, "`texts[1]` is float"),
        ({"texts": [Path("a.txt")]}, "use `paths`"),
        ({"texts": {1: "One", "1": "Two"}}, "the name '1'"),
        ({"texts": {"a\0": "One"}}, "control characters"),
        ({"lables": ["a", "b"]}, "Did you mean `labels`?"),
        ({"labels": [1, 2]}, "`labels` must be str | Sequence[str]"),
        ({"labels": []}, "`labels` needs at least two"),
        ({"labels": ["a", "A"]}, "duplicate"),
        ({"labels": ["a", "b"], "labels_file": "x"}, "`labels` or `labels_file`, not both"),
        ({"multi_label": True}, "`multi_label` and `min_confidence` need `labels`"),
        ({"labels": "a,b", "min_confidence": math.inf}, "`min_confidence` must be from 0 to 1"),
        ({"fields": {"total": "cash"}}, "The types are"),
        ({"fields": {"total": {"kind": "money"}}}, "has the key 'kind'"),
        ({"sentences": 1.5}, "`sentences` must be int."),
        ({"priority": 10**30}, "`priority` must be from"),
        ({"new_only": True}, "for files in a folder"),
        ({"order": "newest"}, "`order` cannot be newest"),
        ({"rows": "body"}, "`rows` reads tables from files"),
        ({"cores": 4}, "`cores` must be"),
        ({"output": "nowhere/out.csv"}, "`output` needs a file"),
    ],
)
def test_bad_arguments_are_refused_by_their_python_names(here, arguments, message):
    with pytest.raises(nightmill.UsageError, match=re.escape(message)) as refusal:
        nightmill.run(**{"texts": ["One"]} | arguments)
    assert "--" not in str(refusal.value) and not here.home.exists()


def test_a_database_that_cannot_be_used_raises_our_own_error(here):
    here.home.mkdir()
    (here.home / "nightmill.db").write_text("This is no database. " * 100)
    with pytest.raises(nightmill.NightmillError, match="is damaged"):
        nightmill.get_job()


def test_importing_loads_no_library_and_a_namesake_is_named(site):
    (site.root / "worker.py").write_text("raise SystemExit('it was imported')")
    code = "import sys, nightmill\nprint({'jobs', 'sqlalchemy', 'pydantic'} & set(sys.modules))\nnightmill.run"
    out, errors = start_script(site, code).communicate()
    assert out == "set()\n" and errors.endswith("worker.py hides Nightmill's own package `worker`. Rename it.\n")


def test_overlapping_diversions_leave_a_logger_as_it_was():
    logger = logging.getLogger("overlapping")
    first, second = (diverted(logger.name, logging.NullHandler(), logging.INFO) for _ in range(2))
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert not logger.propagate
    second.__exit__(None, None, None)
    assert (logger.propagate, logger.level, logger.handlers) == (True, logging.NOTSET, [])


_QUIET_RUN = """
import asyncio, json, logging, os, signal, nightmill

def state():
    loggers = map(logging.getLogger, ("", "worker", "jobs", "urllib3"))
    logs = [(one.level, one.propagate) for one in loggers], [*logging.root.handlers], logging.raiseExceptions
    return logs, list(map(signal.getsignal, signal.valid_signals())), dict(os.environ), os.sched_getaffinity(0)

async def main():
    before = state()
    job = nightmill.run(texts=["The pump runs.", "The valve leaks."], labels=["pump", "valve"], output="out.txt")
    assert state() == before
    print(json.dumps([job.status().state, job.stats().prompt_tokens, [row["label"] for row in job.results()]]))

logging.basicConfig()
asyncio.run(main())
"""


@pytest.mark.slow
def test_run_in_an_event_loop_prints_nothing_and_leaves_the_process_as_it_was(site):
    out, errors = start_script(site, _QUIET_RUN).communicate()
    assert not errors
    rows = site.check_books()
    labels = [row["label"] for row in rows.values()]
    assert json.loads(out) == ["finished", site.json("stats", 1)["prompt_tokens"], labels]
    assert (site.root / "out.txt").read_text() == site("results", 1).stdout
    assert "Job 1 finished." in (site.home / "worker.log").read_text()


@pytest.mark.slow
def test_an_interrupt_hands_the_work_back_and_a_thread_goes_on_with_it(here):
    here.inject_faults()
    here.home.mkdir()
    (here.home / "stall").touch()
    script = start_script(here, "import nightmill\nnightmill.run(texts=['STALL'], labels='a,b')")
    child = here.busy_child()
    script.send_signal(signal.SIGINT)
    assert script.communicate()[1].endswith("To go on: nightmill.get_job(1).work()\n")
    assert here.sql("SELECT state, crashes FROM steps") == [("queued", 0)] and not here.json("workers")
    until(lambda: not child.is_running() or child.status() == "zombie", "the child to end")
    job = nightmill.get_job()
    job.pause()
    with pytest.raises(nightmill.Stalled, match="Paused"):
        job.work()
    job.resume()
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(job.work).result().status().documents["succeeded"] == 1


def readers():
    return [child for child in psutil.Process().children() if "jobs.intake.pool" in child.cmdline()]


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("call", ["submit", "run", "dry_run"])
def test_an_exception_during_a_submit_leaves_no_process_while_it_is_held(here, call, error):
    def show(_progress, what, *_):
        if what == "Reading files":
            assert readers()
            raise error

    with mock.patch("jobs.actions.Progress.show", show), pytest.raises(error) as held:
        getattr(nightmill, call)(here.folder(3))
    assert held.tb and not readers()


def test_get_job_does_not_take_the_previous_job_for_an_interrupted_submit(here):
    previous = nightmill.submit(here.folder(1))
    with mock.patch("jobs.actions.Progress.show", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        nightmill.run(here.folder(3))
    with pytest.raises(nightmill.NightmillError, match=r"made no job.*get_job\(1\)"):
        nightmill.get_job()
    assert nightmill.get_job(previous.id).id == previous.id
    assert here.submit(here.folder(3)) == nightmill.get_job().id


@pytest.mark.slow
def test_wait_returns_when_a_worker_has_done_the_job(anywhere):
    with mock.patch.dict(os.environ, anywhere.environment(), clear=True):
        table = anywhere.folder({"t.csv": "key,body\nk1,One\nk2,Two\n"}) / "t.csv"
        job = nightmill.submit(table, rows="body", labels="a,b")
    anywhere.start("worker", "--until-idle")
    assert [(row["key"], row["state"]) for row in job.wait(300).results(with_columns=True)] == [
        ("k1", "succeeded"),
        ("k2", "succeeded"),
    ]


@pytest.mark.slow
def test_the_examples_of_the_manual_run(here):
    """Its outputs are those of the default model, and DataFrames need pandas, so neither is checked."""
    (here.root / "examples").symlink_to(EXAMPLES)
    here.start("worker")
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (here.checkout / "docs/guide/python.md").read_text(), re.DOTALL):
        exec("\n".join(line for line in code.splitlines() if "pandas" not in line), names)
    assert [job["state"] for job in here.json("status")] == ["finished"] * 3
