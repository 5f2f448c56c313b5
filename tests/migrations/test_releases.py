"""What a release stored opens whole."""

import json
import lzma
import os
import shutil
import sqlite3
from collections import defaultdict
from contextlib import closing

import openai
import psycopg
import pytest
from sqlalchemy import select

from jobs.store.database import Database
from jobs.store.search import has_words
from jobs.store.tables import documents
from jobs.task.fields import Fields
from tests.migrations.releases import FOLDER, HOOK, RELEASES, shown, use_model
from tests.support.batch_files import records
from tests.support.browsing import serve
from tests.support.waiting import until

_ANSWER = ("path", "state", "label", "confidence", "labels", "summary", "part_summaries", "review", "finished_at")


@pytest.fixture(params=["sqlite", "postgresql"])
def stored(request, site, tiny, hook, release):
    """Put the release's database in place, and return what the release showed of it."""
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
    for job in kept["shown"]["jobs"]:
        upgrade_options(job["status"])
    return kept["shown"]


def upgrade_options(status):
    """Change a release's status as the changelog says that its options have changed."""
    options = status["options"]
    if options.pop("doubt_below", 0) or not status["labels"]:
        options["min_confidence"] = None


def assert_kept(then, now, where=""):
    """Assert that `now` differs from `then` only by added keys."""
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
    with site.database.write() as connection:
        # A record that was made in mid-try counts as unanswered, and a message gets only three such tries.
        connection.exec_driver_sql("UPDATE notices SET tries = 1")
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


@pytest.mark.parametrize("release", ["d89fa56"])
def test_stored_jobs_get_their_kinds(site, stored):
    kinds = dict(site.sql("SELECT id, kind FROM jobs WHERE kind <> 'folder'"))
    assert kinds == {10: "batch", 11: "batch", 12: "chat"}
    assert site.sql("SELECT id FROM jobs WHERE state = 'chat'") == [(12,)]


@pytest.mark.parametrize("release", RELEASES)
def test_stored_texts_and_answers_can_be_searched(site, stored):
    site("migrate")
    wanted = defaultdict(set)
    for row_id, content in site.sql("SELECT id, content FROM documents JOIN texts ON digest = text_digest"):
        for word in content.split()[-1:]:
            wanted[word, True].add(row_id)
    for row in (row for job in stored["jobs"] for row in job["rows"]):
        for answer in filter(None, (row.get("fields") or {}).values()):
            wanted[Fields.shown_answer(answer), False].add(row["id"])
    assert wanted
    with site.database.read() as connection:
        for search, ids in wanted.items():
            assert ids <= set(connection.scalars(select(documents.c.id).where(has_words(connection, *search)))), search


def before_the_upgrade(site, statement):
    with closing(Database(site.parsed_settings())) as database, database.write_any_revision() as connection:
        connection.exec_driver_sql(statement)


@pytest.mark.parametrize("release", ["d89fa56"])
def test_a_stored_sample_stays_one(site, stored):
    before_the_upgrade(site, "UPDATE jobs SET is_sample = true WHERE id = 2")
    assert site.json("status", 2)["kind"] == "sample"


@pytest.mark.parametrize("release", ["d89fa56"])
def test_a_stored_row_that_was_partly_read_is_marked(site, stored):
    note = "Its hidden sheets were not read."
    before_the_upgrade(site, f"UPDATE documents SET note = '{note}' WHERE job_id = 9 AND path LIKE '%%T-1'")
    assert [note in (row["review"] or "") for row in site.rows(9).values()] == [True, False]


@pytest.mark.parametrize("release", ["d89fa56"])
def test_outdated_sums_are_redone_within_the_same_series_of_nights(site, stored):
    asked = ["--labels", "bill,note", "--summarize", "--field", "total:money", "--field", "due:date", "--new-only"]
    site.settings["keep_nights"] = 2
    night = site.submit("inbox", *asked)
    assert [(row["state"], row["change"]) for row in site.rows(night).values()] == [("queued", "unchanged")] * 6
    assert site.sql("SELECT id FROM jobs WHERE source LIKE '%%inbox' AND state <> 'retired' ORDER BY id") == [
        (6,),
        (night,),
    ]
    assert not site.rows(site.submit("inbox", *asked))


@pytest.mark.parametrize("release", ["c27c239"])
def test_the_first_releases_jobs_get_the_values_that_it_implied(site, stored):
    options = site.json("status", 4)["options"]
    assert (options["summary_style"], options["min_confidence"]) == ("written", 0)
    assert {row["change"] for row in site.rows(1).values()} == {"new"}
    assert site.json("bench", "--history")[0]["kernels"] is None
