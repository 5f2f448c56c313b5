"""Whatever befalls the nights of a folder, a file that is still there keeps its answer and its correction."""

import os
import random
import shutil
import zipfile
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import select, update

from jobs.actions import SILENT
from jobs.actions.submit import queue_job
from jobs.intake.changes import Selection
from jobs.intake.content import OUT_OF_MEMORY
from jobs.intake.extract import Extraction
from jobs.intake.tables import Columns
from jobs.intake.walk import Patterns, walk
from jobs.results.changes import count_changes, gone_paths
from jobs.results.filters import Filter
from jobs.results.row import result_rows
from jobs.review.edits import Edit, correct
from jobs.store import control, leases, nights, removal
from jobs.store.queries import job_ids
from jobs.store.submission import NewJob
from jobs.store.tables import documents, jobs, left_out, texts
from tests.support import sample_files
from tests.support.records import DIGEST, count, new_shift, new_task, outcome_of, take

FUTURE = datetime(2100, 1, 1, tzinfo=UTC)
ROWS = Columns(("text",), "id")
TABLE, BROKEN_TABLE = "id,text\n1,First row.\n2,Second row.\n", 'id,text\n1,"First row.\n2,Second row.\n'


class Folder:
    """A real folder and its jobs. The test plays the worker, and notes each text that it is asked about."""

    def __init__(self, database, root):
        self.database, self.root, self.asked, self.keep = database, root / "in", [], 0
        self.write({"a.txt": "Top.", "share/b.txt": "Shared.", "share/deep/c.txt": "Deep.", "t.csv": TABLE})
        with zipfile.ZipFile(self.root / "z.zip", "w") as archive:
            archive.writestr("m.txt", "Packed.")
            archive.writestr("n.txt", "Packed too.")

    def write(self, files):
        for path, text in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(text)

    def unmount(self):
        (self.root / "share").rename(self.root.parent / "away")
        (self.root / "share").mkdir()

    def mount(self):
        """The files come back with other inode numbers."""
        shutil.copytree(self.root.parent / "away", self.root / "share", dirs_exist_ok=True)
        shutil.rmtree(self.root.parent / "away")

    def submit(self, new_only=True, **options):
        job = NewJob(new_task(0, ("model", "person")), source=str(self.root), model="model", model_digest=DIGEST)
        selection = Selection(new_only, columns=ROWS, **options)
        job_id = queue_job(self.database, job, walk([self.root]), selection, SILENT, works_here=False).id
        if self.keep:
            removal.retire_nights(self.database, job_id, self.keep)
        return job_id

    def night(self, **options):
        job_id = self.submit(**options)
        if shift := new_shift(self.database, job_id):
            asked = select(texts.c.content).join(documents)
            asked = asked.where(documents.c.job_id == job_id, documents.c.state == "queued")
            self.asked += self.read(lambda connection: connection.scalars(asked).all())
            while claim := take(self.database, shift):
                leases.finish(self.database, shift, claim, outcome_of("model", 0.9, {}))
            self.execute(update(jobs).where(jobs.c.id == job_id).values(state="finished", finished_at=FUTURE))
        return job_id

    def read(self, function, *arguments):
        with self.database.read() as connection:
            return function(connection, *arguments)

    def execute(self, statement):
        with self.database.write() as connection:
            connection.execute(statement)

    def present(self):
        """Return the rows of `results last --present` that have a label, by path."""
        with self.database.read() as connection:
            rows = result_rows(connection, nights.newest(connection, job_ids(connection)[-1]), Filter(present=True))
            return {row["path"]: row for row in rows if row["label"]}

    def texts(self):
        return self.read(lambda connection: set(connection.scalars(select(texts.c.content))))


EVERYTHING = {"a.txt", "share/b.txt", "share/deep/c.txt", "t.csv/1", "t.csv/2", "z.zip/m.txt", "z.zip/n.txt"}


@pytest.fixture
def folder(database, tmp_path, monkeypatch):
    """Files are read in this process, as starting a reader for each of so many submits is slow."""

    def extractors(ocr, columns):
        return nullcontext(
            SimpleNamespace(each=partial(map, lambda file: Extraction(ocr, columns=columns).of(Path(file))))
        )

    monkeypatch.setattr("jobs.intake.changes.Extractors", extractors)
    return Folder(database, tmp_path)


@pytest.mark.parametrize("seed", range(3))
def test_no_run_of_mishaps_costs_an_answer_or_a_correction(folder, seed):
    chance, expected, corrected = random.Random(seed), set(EVERYTHING), set()
    folder.keep = (0, 2, 3)[seed]
    folder.night()
    for step in range(14):
        is_unmounted, is_broken = chance.random() < 0.4, chance.random() < 0.4
        folder.write({"t.csv": BROKEN_TABLE if is_broken else TABLE})
        if is_unmounted:
            folder.unmount()
        action = chance.choice(["night", "night", "cancel", "cancel", "delete", "narrow", "correct"])
        if action == "cancel":
            folder.write({f"new-{step}.txt": f"Arrival {step}."})
            control.cancel(folder.database, folder.submit(new_only=chance.random() < 0.7))
        elif action == "delete":
            # The last job that holds an answer takes it along, as it should.
            spare_id = folder.submit()
            control.cancel(folder.database, spare_id)
            removal.delete_job(folder.database, spare_id)
            folder.night()
            removal.delete_job(folder.database, chance.choice(folder.read(job_ids)[:-1]))
        elif action == "narrow":
            narrowed = [{"modified_since": FUTURE}, {"patterns": Patterns(exclude=("share", "*.zip"))}]
            options = chance.choice(narrowed) | {"new_only": chance.random() < 0.5}
            for _ in range(folder.keep + 1):
                folder.night(**options)
        elif action == "correct":
            if (path := chance.choice(sorted(EVERYTHING))) in folder.present():
                correct(folder.database, folder.present()[path]["id"], Edit("person"))
                corrected.add(path)
        else:
            folder.night(new_only=chance.random() < 0.7)
        if is_unmounted:
            folder.mount()
        if action == "narrow":
            folder.write({"t.csv": TABLE})
            folder.night()
        present = folder.present()
        assert expected <= present.keys(), (step, action)
        assert {path for path, row in present.items() if row["label"] == "person"} == corrected
        assert len(folder.asked) == len(set(folder.asked)), (step, action)
        assert not any(row["change"] == "changed" for row in present.values())
        expected = set(present)


def test_the_folder_stays_whole_after_any_number_of_cancelled_jobs(folder):
    for _ in range(5):
        folder.night()
    waiting = []
    for number in range(4):
        folder.write({f"{number}.txt": f"Arrival {number}."})
        waiting.append(folder.submit())
    for job_id in waiting:
        control.cancel(folder.database, job_id)
    assert folder.present().keys() == EVERYTHING
    assert folder.read(count_changes, folder.submit()) == {"new": 4, "changed": 0, "moved": 0, "gone": 0}


def test_old_nights_drop_repeated_rows_and_get_them_back_when_later_jobs_are_deleted(folder):
    ids = [folder.night() for _ in range(8)]
    assert count(folder.database, left_out) == 3 * (len(EVERYTHING) + 1)
    for job_id in reversed(ids[2:]):
        removal.delete_job(folder.database, job_id)
        assert folder.present().keys() == EVERYTHING


def test_deleting_an_old_job_keeps_only_the_rows_that_later_nights_rely_on(folder):
    first_id = folder.night()
    (folder.root / "a.txt").unlink()
    last_id = folder.night()
    removal.delete_job(folder.database, first_id)
    assert folder.read(job_ids) == [last_id] and "Top." not in folder.texts()
    assert folder.present().keys() == EVERYTHING - {"a.txt"}
    removal.delete_job(folder.database, last_id)
    assert (folder.texts(), count(folder.database, jobs)) == (set(), 0)


@pytest.mark.parametrize("new_only", [False, True])
@pytest.mark.parametrize("mishap", ["unmounted", "broken", "blank", "too old", "excluded", "not included"])
def test_keep_nights_spares_the_answers_of_files_that_were_not_read(folder, mishap, new_only):
    folder.keep = 1
    folder.night()
    options = {
        "too old": {"modified_since": FUTURE},
        "excluded": {"patterns": Patterns(exclude=("share", "*.zip", "1"))},
        "not included": {"patterns": Patterns(include=("*.csv",))},
    }.get(mishap, {})
    folder.write({"t.csv": {"broken": BROKEN_TABLE, "blank": ""}.get(mishap, TABLE)})
    if mishap == "unmounted":
        folder.unmount()
    for _ in range(2):
        assert folder.read(gone_paths, folder.night(new_only=new_only, **options)) == []
    if mishap == "unmounted":
        folder.mount()
    folder.write({"t.csv": TABLE})
    assert folder.read(gone_paths, folder.night(new_only=new_only)) == []
    assert folder.present().keys() == EVERYTHING and len(folder.asked) == len(EVERYTHING)


@pytest.mark.parametrize("ending", ["removed", "refilled", "expired"])
def test_the_files_of_an_empty_folder_go_in_the_end(folder, ending):
    folder.keep = 1
    folder.night()
    folder.unmount()
    folder.night()
    if ending == "removed":
        (folder.root / "share").rmdir()
    elif ending == "refilled":
        folder.write({"share/other.txt": "Other."})
    else:
        long_ago = datetime.now(UTC) - timedelta(days=nights.MISSING_DAYS, hours=1)
        folder.execute(update(left_out).where(left_out.c.missing_since.is_not(None)).values(missing_since=long_ago))
    assert folder.read(gone_paths, folder.night()) == ["share/b.txt", "share/deep/c.txt"]
    assert not {"Shared.", "Deep."} & folder.texts()


def test_keep_nights_deletes_an_excluded_file_and_a_row_once_they_have_gone(folder):
    folder.keep = 1
    folder.night()
    folder.night(new_only=False, patterns=Patterns(exclude=("a.txt",)))
    (folder.root / "a.txt").unlink()
    folder.write({"t.csv": "id,text\n1,First row.\n"})
    assert folder.read(gone_paths, folder.night()) == ["a.txt", "t.csv/2"]
    assert not {"Top.", "Second row."} & folder.texts()


@pytest.mark.parametrize("options", [{"new_only": False}, {}, {"modified_since": FUTURE}])
def test_a_file_replaced_with_the_same_size_and_time_is_read_again(folder, options):
    folder.night()
    before = (folder.root / "a.txt").stat()
    folder.write({"a.txt": "Tip."})
    os.utime(folder.root / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    folder.night(**options)
    assert folder.asked[-1] == "Tip." and folder.present()["a.txt"]["change"] == "changed"


@pytest.mark.parametrize("options", [{"new_only": False}, {}, {"modified_since": FUTURE}])
def test_signatures_of_the_last_release_cost_no_answer_and_show_no_change(folder, options):
    folder.write({"x.bin": "?"})
    folder.night()
    correct(folder.database, folder.present()["a.txt"]["id"], Edit("person"))
    for row in folder.read(lambda connection: connection.execute(select(documents)).all()):
        released = ":".join(row.signature.split(":")[:4]) + (":rows" if row.cells else "")
        folder.execute(update(documents).where(documents.c.id == row.id).values(signature=released))
    changes = folder.read(count_changes, folder.night(**options))
    assert changes["changed"] == changes["gone"] == 0
    assert folder.present()["a.txt"]["label"] == "person" and len(folder.asked) == len(EVERYTHING)


def test_a_member_that_failed_is_tried_again_though_its_archive_is_unchanged(folder):
    folder.night()
    failure = {"state": "failed", "error": OUT_OF_MEMORY, "text_digest": None, "label": None, "label_key": None}
    folder.execute(update(documents).where(documents.c.member == "m.txt").values(failure))
    folder.night()
    assert "z.zip/m.txt" in folder.present()


def test_an_unchanged_file_or_archive_is_not_opened_again(folder, monkeypatch):
    folder.night()
    opened, read = [], Extraction.of
    monkeypatch.setattr(Extraction, "of", lambda self, file: opened.append(file.name) or read(self, file))
    folder.night(new_only=False)
    assert opened == ["t.csv"]


def test_a_mail_that_one_night_excluded_is_read_on_the_next(folder):
    (folder.root / "m.eml").write_bytes(sample_files.mail("Boiler", "See the report.", {"r.txt": b"It passed."}))
    folder.night()
    folder.night(new_only=False, patterns=Patterns(exclude=("m.eml",)))
    folder.night(new_only=False)
    assert "m.eml" in folder.present()
