"""Output files are private, and never take the place of something that Nightmill reads."""

import os
import re
import shutil
import stat

import pytest

import nightmill
from jobs.errors import UsageError
from jobs.files import replacing
from jobs.results.outputs import open_output

NOBODY = 65534


def mode_of(file):
    return stat.S_IMODE(file.stat().st_mode)


def refusal(site, file):
    before = file.read_bytes()
    with pytest.raises(UsageError, match="would overwrite") as refused, open_output(site.database, file):
        pass
    assert file.read_bytes() == before
    return str(refused.value)


@pytest.fixture
def python_api(site, monkeypatch):
    for name, value in site.environment().items():
        monkeypatch.setenv(name, value)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def test_every_kind_of_new_output_is_private(site, python_api):
    site.submit(site.folder(1), "--labels", "a,b")
    for name in ("out.csv", "out.xlsx"):
        site("results", 1, "--output", name)
    site("report", 1, "--output", "out.html")
    nightmill.get_job(1).save(site.root / "out.jsonl")
    assert [mode_of(file) for file in site.root.glob("out.*")] == [0o600] * 4


def test_a_draft_is_private_while_it_is_written(tmp_path):
    with replacing(tmp_path / "night.csv"):
        assert [mode_of(draft) for draft in tmp_path.iterdir()] == [0o600]


def test_a_replaced_file_keeps_its_mode_and_group(tmp_path):
    (file := tmp_path / "night.csv").touch()
    group = NOBODY if os.geteuid() == 0 else os.getgroups()[-1]
    os.chown(file, -1, group)
    file.chmod(0o640)
    with replacing(file) as out:
        out.write("tonight")
    assert (mode_of(file), file.stat().st_gid) == (0o640, group)


def test_a_group_that_cannot_be_kept_passes_its_rights_to_no_other(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    (file := tmp_path / "night.csv").touch()
    group = NOBODY if os.geteuid() == 0 else os.getgroups()[-1]
    os.chown(file, -1, group)
    file.chmod(0o660)
    monkeypatch.setattr(os, "fchown", refuse)
    with replacing(file):
        pass
    assert mode_of(file) == (0o660 if file.stat().st_gid == group else 0o600)


def test_no_interface_replaces_a_document_of_an_earlier_job(site, python_api):
    document = site.folder({"a.txt": "Mine."}, "in") / "a.txt"
    site.submit(document.parent)
    site.submit(other := site.folder(1))
    for command in (("results", 2), ("report", 2), ("run", other)):
        assert "one of the documents" in site.refusal(*command, "--output", "in/a.txt", code=2)
    with pytest.raises(nightmill.UsageError, match="one of the documents"):
        nightmill.get_job(2).save(document)
    assert (document.read_text(), site.count("jobs")) == ("Mine.", 2)


def test_a_source_is_known_under_any_name(anywhere):
    root = anywhere.root
    folder = anywhere.folder({"a.txt": "Mine.", "table.csv": "text\nA row.\n", "film.mp4": "Skipped."})
    away = anywhere.folder({"linked.txt": "Mine too."}, "away")
    (folder / "link.txt").symlink_to(away / "linked.txt")
    archive = shutil.make_archive(root / "mail", "zip", away)
    anywhere.submit(folder, archive, "--rows", "text")
    (folder / "since.txt").write_text("It came after the submit.")
    (root / "soft.csv").symlink_to(folder / "a.txt")
    (root / "hard.csv").hardlink_to(folder / "a.txt")
    (root / "alias").symlink_to(folder)
    names = ["soft.csv", "hard.csv", "alias/a.txt", "away/../folder/a.txt", "away/linked.txt", "mail.zip"]
    for name in (*names, "folder/table.csv", "folder/film.mp4", "folder/since.txt"):
        assert "one of the documents" in refusal(anywhere, root / name)


def test_the_database_a_model_and_the_files_of_labels_and_fields_are_not_replaced(site):
    files = {"labels.txt": "lease: Of land\nloan\n", "fields": 'total = "money"\n'}
    kept = site.folder(files, "kept")
    shutil.copy(site.settings["model"], kept / "model.bin")
    site.submit(site.folder(1), "--labels-file", kept / "labels.txt", "--fields-file", kept / "fields")
    for name, words in {"labels.txt": "labels", "fields": "fields", "model.bin": "a model"}.items():
        assert words in refusal(site, kept / name).partition(", which")[2]
    for name in ("nightmill.db", "nightmill.db-wal"):
        assert "the database" in site.refusal("results", 1, "--output", site.home / name, code=2)


def test_run_refuses_its_own_labels_file_before_it_queues_a_job(site):
    (site.root / "labels.txt").write_text("lease\nloan\n")
    options = ("--labels-file", "labels.txt", "--output", "labels.txt")
    assert "would overwrite" in site.refusal("run", site.folder(1), *options, code=2)
    assert site.count("jobs") == 0


@pytest.mark.parametrize("name", ["out.csv", "out.txt", "out.jsonl", "out.xlsx"])
def test_last_nights_export_is_replaced(site, name):
    site.do(site.folder(3), "--labels", "a,b")
    site("results", 1, "--output", name)
    inode = (site.root / name).stat().st_ino
    site("results", 1, "--output", name)
    assert (site.root / name).stat().st_ino != inode


def test_only_open_output_writes_a_file_that_the_user_names(site):
    sources = [file for package in ("jobs", "nightmill") for file in (site.checkout / package).rglob("*.py")]
    callers = {file.name for file in sources if re.search(r"import .*\breplacing\b", file.read_text())}
    assert callers == {"outputs.py", "labels_file.py"}  # The second only ever makes a new file.
