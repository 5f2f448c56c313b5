"""The same folder, night after night."""

import json

import openpyxl
import pytest

TASK = ("--labels", "a,b")
FILES = {"same.txt": "Stays.", "edited.txt": "Before.", "moved.txt": "Travels.", "gone.txt": "Goes.", "x.bin": "?"}


def a_day_passes(site, folder):
    (folder / "gone.txt").unlink()
    (folder / "moved.txt").rename(folder / "elsewhere.txt")
    (folder / "same.txt").touch()
    site.folder({"edited.txt": "After.", "new.txt": "Arrives.", "copy.txt": "Stays."})


def changes(site, *options):
    lines = site("results", "last", "--format", "jsonl", *options).stdout.splitlines()
    return {row["path"]: row["change"] for row in map(json.loads, lines)}


@pytest.mark.parametrize("options", [(), ("--new-only",)])
def test_each_row_says_what_changed_and_one_export_has_the_whole_folder(anywhere, options):
    site, folder = anywhere, anywhere.folder(FILES)
    site.do(folder, *TASK, *options)
    assert set(changes(site).values()) == {"new"}
    a_day_passes(site, folder)
    site.submit(folder, "--labels", "other,task")
    site("cancel", "last")
    assert "2 new, 1 changed, 1 moved, 1 gone" in site("submit", folder, *TASK, *options).stderr
    site.work()
    news = {"copy.txt": "new", "edited.txt": "changed", "elsewhere.txt": "moved", "new.txt": "new"}
    assert changes(site, "--changed") == news
    assert changes(site, "--present") == news | {"same.txt": "unchanged", "x.bin": "unchanged"}
    assert changes(site, "--gone") == {"gone.txt": "gone"}
    assert site("results", "last", "--changed").stdout.endswith("gone.txt  gone\n")
    site("results", "last", "--changed", "--output", "night.xlsx")
    assert list(openpyxl.load_workbook(site.root / "night.xlsx")["Gone"].values) == [("path",), ("gone.txt",)]
    assert "no change" in site("submit", folder, *TASK, *options).stderr
    assert len(changes(site, "--present")) == 6
    assert "confirmed" in site("correct", "last", "same.txt", "--confirm").stdout


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--new-only",)])
def test_only_the_last_nights_are_kept_and_nothing_is_read_twice(anywhere, options):
    site, folder = anywhere, anywhere.folder(FILES)
    site.settings["keep_nights"] = 1
    other = site.submit(site.folder(1, "other"), *TASK)
    site.do(folder, *TASK, *options)
    for path in ("same.txt", "gone.txt"):
        site("correct", "last", path, "--confirm")
    a_day_passes(site, folder)
    assert "Deleted 1 older job" in site("submit", folder, *TASK, *options).stderr
    site.work()
    last = site.submit(folder, *TASK, *options)
    assert [(job["id"], job["state"]) for job in site.json("status")] == [(other, "finished"), (last, "finished")]
    assert site("status", "--json").stderr == ""
    lines = site("results", last, "--present", "--format", "jsonl").stdout.splitlines()
    rows = {row["path"]: row for row in map(json.loads, lines)}
    assert (len(rows), rows["same.txt"]["answered_by"], bool(rows["new.txt"]["label"])) == (6, "person", True)
    assert site.count("texts WHERE content IN ('Goes.', 'Before.')") == 0 and site.count("corrections") == 2
    site("delete", "last")
    assert (site.count("jobs"), site.count("texts")) == (1, 1)


def test_a_night_that_has_not_ended_is_never_deleted(site):
    site.settings["keep_nights"] = 1
    for _ in range(2):
        site.submit(site.folder(1), *TASK, "--new-only")
    assert [job["state"] for job in site.json("status")] == ["queued", "finished"]


def test_the_message_counts_what_changed_and_names_no_file(site, hook):
    site.settings["keep_nights"] = 1
    site.do(folder := site.folder(FILES), *TASK)
    (folder / "gone.txt").unlink()
    site.submit(folder, *TASK, "--notify", hook.url)
    assert "Since the last job: 1 gone." in hook.messages[0]["message"]


def test_new_only_hides_no_file_that_returns_to_an_earlier_state(site):
    site.settings["keep_nights"] = 3
    for text in ("First.", "Second.", "First."):
        said = site("submit", site.folder({"a.txt": text}), *TASK, "--new-only").stderr
    assert "1 changed" in said and (changes(site), changes(site, "--changed")) == ({}, {"a.txt": "changed"})


def test_a_file_that_a_job_on_a_subfolder_has_done_keeps_its_path_in_this_one(site):
    folder = site.folder({"x.txt": "Above.", "sub/x.txt": "Below."})
    site.submit(folder / "sub", *TASK)
    site.submit(folder, *TASK, "--new-only")
    assert list(changes(site, "--present")) == ["sub/x.txt", "x.txt"]
