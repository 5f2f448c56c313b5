"""The two promises: scripts written against a release keep working, and what it stored opens whole."""

import json
import lzma
import os
import shutil
import sqlite3
from contextlib import closing

import openai
import psycopg
import pytest

from tests.migrations.releases import FOLDER, HOOK, RELEASES, contract, shown, use_model
from tests.support.batch_files import records
from tests.support.browsing import serve
from tests.support.waiting import until

_ANSWER = ("path", "state", "label", "confidence", "labels", "summary", "part_summaries", "review", "finished_at")


@pytest.mark.parametrize(
    "part", [*(one for one in contract.PARTS if one != "machine"), pytest.param("machine", marks=pytest.mark.slow)]
)
def test_the_contract_of_every_release_holds(site, tiny, part):
    use_model(site, tiny["qwen3moe"])
    lines = (FOLDER / "c27c239/contract.txt").read_text().splitlines()
    promised = {line.partition(" ")[2] for line in lines if line.startswith(f"{part} ")}
    assert promised or part == "python"  # which is younger than the first release
    assert (found := set(contract.PARTS[part](site))) and not promised - found


@pytest.fixture(params=["sqlite", "postgresql"])
def stored(request, site, tiny, hook, release):
    """Puts the release's database in place, and gives what the release showed of it."""
    record = lzma.decompress((FOLDER / release / f"{request.param}.json.xz").read_bytes()).decode()
    kept = json.loads(record.replace("/srv", str(site.root)))
    for path, (content, modified) in kept.get("tree", {}).items():
        os.utime(site.folder({path: content}, ".") / path, ns=(modified, modified))
    use_model(site, tiny["qwen3moe"])
    site.home.mkdir()
    if request.param == "sqlite":
        with closing(sqlite3.connect(site.home / "nightmill.db")) as connection:
            connection.executescript(kept["dump"].replace(HOOK, hook.url) + "PRAGMA journal_mode = WAL;")
    else:
        site.settings["database_url"] = request.getfixturevalue("postgres").new_database()
        with psycopg.connect(site.settings["database_url"]) as connection:
            connection.execute(kept["dump"].replace(HOOK, hook.url))
    return kept["shown"]


def assert_kept(then, now, where=""):
    """A later release may add keys, and nothing else."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_kept(value, now[key], f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for place, value in enumerate(then):
            assert_kept(value, now[place], f"{where}[{place}]")
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), where


@pytest.mark.parametrize("release", RELEASES)
def test_what_a_release_stored_opens_whole(site, stored, hook):
    assert_kept(stored, shown(site))
    assert {job["status"]["state"] for job in stored["jobs"]} == {
        "queued",
        "running",
        "paused",
        "finished",
        "cancelled",
    }
    site("report", 1)
    assert site.count("notices") == 1
    until(lambda: site("notify") and hook.messages, "the message that was pending")
    assert hook.titles() == ["job 1 finished, with 1 failed"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("tesseract"), reason="apt-get install tesseract-ocr")
@pytest.mark.parametrize("release", RELEASES)
def test_its_unfinished_jobs_finish_and_the_others_stay_as_they_were(site, stored):
    done_before = site.sql("SELECT id, attempt FROM steps WHERE state = 'succeeded'")
    for status in (job["status"] for job in stored["jobs"]):
        if status["state"] == "paused":
            site("resume", status["id"])
    site.settings["lease_seconds"] = 3
    site("worker", "--until-idle")
    assert set(done_before) <= set(site.sql("SELECT id, attempt FROM steps WHERE state = 'succeeded'"))
    for then, now in zip(stored["jobs"], shown(site)["jobs"], strict=True):
        if then["status"]["finished_at"]:
            assert_kept(then, now)
            continue
        rows = site.check_books(then["status"]["id"])
        assert (now["status"]["state"], {row["state"] for row in rows.values()}) == ("finished", {"succeeded"})
        for row in (row for row in then["rows"] if row["state"] == "succeeded"):
            assert_kept({key: row[key] for key in _ANSWER}, rows[row["path"]])


@pytest.mark.parametrize("release", ["d89fa56"])
def test_a_stored_manifest_still_governs_its_folder(site, stored):
    night = max(job["status"]["id"] for job in stored["jobs"] if job["status"]["source"].endswith("inbox"))
    copies = sorted(site.root.glob("sorted/*/*"))
    site("organize", night, "sorted", "--sync", "--copy")
    assert len(copies) == 6 and sorted(site.root.glob("sorted/*/*")) == copies
    site("correct", night, "new.txt", "--label", "bill" if (site.root / "sorted/note/new.txt").exists() else "note")
    site("organize", night, "sorted", "--sync", "--copy")
    assert {path.name for path in set(site.root.glob("sorted/*/*")) ^ set(copies)} == {"new.txt"}


@pytest.mark.parametrize("release", ["d89fa56"])
def test_stored_corrections_apply_to_a_new_job(site, stored):
    site.do("inbox", "--labels", "bill,note", "--summarize", "--field", "total:money")
    row = site.rows()["bill-1.txt"]
    assert (row["label"], row["summary"], row["fields"]["total"]["value"]) == ("note", "Pay it.", 7.5)


@pytest.mark.parametrize("release", ["d89fa56"])
def test_stored_batches_keep_their_files(site, stored):
    with openai.OpenAI(base_url=f"{serve(site, '--api')}v1", api_key="none") as client:
        failed, completed = client.batches.list()
        assert (failed.status, completed.status) == ("failed", "completed")
        for file_id in (completed.input_file_id, completed.output_file_id):
            assert list(records(client.files.content(file_id).text)) == ["first", "second"]
