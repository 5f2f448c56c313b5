"""Folders as people have them, from the walk to the rows."""

import os

import pytest

from jobs.intake.changes import Selection, documents_for
from jobs.intake.walk import Patterns, walk
from jobs.store.submission import NewJob
from tests.support import sample_files
from tests.support.records import new_task

KOREAN = "회의록\n\n다음 달부터 창고 임대료가 오르기 때문에 새 건물을 알아보기로 했습니다."


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        *((name, "recycle bin") for name in ("$RECYCLE.BIN", "$Recycle.Bin", "RECYCLER", "#recycle", "@Recycle")),
        *((name, "recycle bin") for name in (".Trashes", ".Trash-1000", "Network Trash Folder")),
        *((name, "thumbnails") for name in ("@eaDir", ".@__thumb", "@__thumb", ".thumbnails")),
        *((name, "snapshots") for name in ("#snapshot", "@Recently-Snapshot", "System Volume Information")),
        *((name, None) for name in ("Recycled", "recycle", "Trash", "#recycle notes", "Thumbnails")),
    ],
)
def test_what_a_drive_keeps_for_itself_is_skipped_unless_it_is_submitted(tmp_path, name, reason):
    inner = tmp_path / "share" / name / "old"
    inner.mkdir(parents=True)
    (inner / "a.txt").write_text("Deleted")
    [found] = walk([tmp_path])
    assert reason in found.skipped if reason else not found.skipped
    assert not walk([inner.parent])[0].skipped


def test_a_recycle_bin_in_an_archive_is_skipped(read):
    _, deleted = read("share.zip", sample_files.archive({"share/#recycle/a.txt": "Deleted"}))
    assert (deleted.state, deleted.error) == ("skipped", "It is in a recycle bin.")


def test_every_file_gets_a_row_with_a_reason_and_submit_gives_an_account(site):
    files = {"a.txt": "Hello", "deep/b.docx": sample_files.docx("Hi"), "c.pdf": "%PDF", "blank.txt": " \n"}
    files |= {
        ".git/d.txt": "Hidden",
        "~$b.docx": "Lock",
        "1.mp3": "x",
        "2.mp3": "y",
        os.fsdecode(b"caf\xe9.txt"): "Old",
    }
    folder = site.folder(files)
    os.mkfifo(folder / "pipe.txt")
    (folder / "loop").symlink_to(folder)
    (folder / "self.txt").symlink_to("self.txt")
    (folder / "gone.txt").symlink_to("nowhere")
    account = site("run", folder, code=3).stderr
    expected = {
        "a.txt": ("succeeded", ""),
        "deep/b.docx": ("succeeded", ""),
        "caf\\xe9.txt": ("succeeded", "not UTF-8"),
        "c.pdf": ("failed", "damaged"),
        "blank.txt": ("skipped", "no text"),
        ".git/d.txt": ("skipped", "hidden"),
        "~$b.docx": ("skipped", "lock file"),
        "1.mp3": ("skipped", "not read"),
        "2.mp3": ("skipped", "not read"),
        "pipe.txt": ("skipped", "not a regular file"),
        "loop": ("skipped", "links to folders"),
        "self.txt": ("failed", "back to itself"),
        "gone.txt": ("failed", "No such file"),
    }
    rows = site.check_books()
    assert {path: row["state"] for path, row in rows.items()} == {path: state for path, (state, _) in expected.items()}
    assert all(phrase in (rows[path]["error"] or rows[path]["note"] or "") for path, (_, phrase) in expected.items())
    assert account.splitlines()[1].split()[:2] == ["failed", "c.pdf:"]
    assert "1.mp3 and 1 more" in account


def test_a_file_that_vanishes_after_the_walk_gets_a_row(site):
    folder = site.folder({"a.txt": "Here", "b.txt": "Gone soon"})
    found = walk([folder])
    (folder / "b.txt").unlink()
    [here], [gone] = map(list, documents_for(site.database, NewJob(new_task(2)), found, Selection()))
    assert (here.text, gone.state, gone.error) == ("Here", "failed", "Cannot read it: No such file or directory.")


def test_several_paths_keep_their_files_apart_and_none_is_read_twice(site):
    one, other = site.folder({"a.txt": "1"}, "in/one"), site.folder({"a.txt": "2"}, "in/other")
    assert [found.path for found in walk([one, other, one / "a.txt"])] == ["one/a.txt", "other/a.txt"]
    assert [found.path for found in walk([one / "a.txt"])] == ["a.txt"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.pdf", ["A.PDF", "old/b.pdf", "new/old/c.pdf"]),
        ("**/*.pdf", ["A.PDF", "old/b.pdf", "new/old/c.pdf"]),
        ("old", ["old/b.pdf", "new/old/c.pdf"]),
        ("old/", ["old/b.pdf", "new/old/c.pdf"]),
        ("./old/*", ["old/b.pdf"]),
        ("[draft] d.txt", ["[draft] d.txt"]),
        ("회의*", ["회의록.txt"]),
    ],
)
def test_patterns_as_people_type_them(pattern, expected):
    paths = ["A.PDF", "old/b.pdf", "new/old/c.pdf", "[draft] d.txt", "older.txt", "회의록.txt"]
    assert [path for path in paths if not Patterns(include=(pattern,)).why_left_out(path)] == expected
    assert [path for path in paths if Patterns(exclude=(pattern,)).why_left_out(path)] == expected


def test_members_have_rows_of_their_own_night_after_night(anywhere):
    site = anywhere
    mail = sample_files.mail("Boiler", "See the report.", {"report.docx": sample_files.docx("It passed.")})
    members = {"a.txt": b"Zebra", "m.eml": mail, "bad.pdf": b"%PDF"}
    file = site.folder({"in.zip": sample_files.archive(members)}) / "in.zip"

    def states(*options):
        return {path: row["state"] for path, row in site.rows(site.submit(file, *options)).items()}

    assert states("--exclude", "*.docx")["in.zip/m.eml/report.docx"] == "skipped"
    expected = dict.fromkeys(["in.zip/a.txt", "in.zip/m.eml", "in.zip/m.eml/report.docx"], "queued")
    expected |= {"in.zip": "skipped", "in.zip/bad.pdf": "failed"}
    assert states() == expected

    file.write_bytes(sample_files.archive(members | {"b.txt": b"New"}))
    assert [path for path, state in states("--new-only").items() if state == "queued"] == ["in.zip/b.txt"]
    assert states("--new-only") == {}
    assert states() == expected | {"in.zip/b.txt": "queued"}
    site("forget", file / "a.txt")
    assert (site.count("texts WHERE content = 'Zebra'"), site.count("texts")) == (0, 3)
    site("forget", file)
    assert site.count("texts") == 0


def test_extract_prints_the_text_or_the_reason(site):
    packed = sample_files.archive({"a.txt": b"One", "b.pdf": b"%PDF"})
    folder = site.folder({"a.txt": KOREAN.encode("cp949"), "empty.txt": "", "in.zip": packed})
    assert site("extract", folder / "a.txt").stdout == KOREAN + "\n"
    assert "no text" in site.refusal("extract", folder / "empty.txt", code=1)
    assert "No such file" in site.refusal("extract", folder / "missing.txt", code=1)
    done = site("extract", folder / "in.zip")
    assert done.stdout == "==> a.txt <==\nOne\n" and "in.zip/b.pdf: " in done.stderr
