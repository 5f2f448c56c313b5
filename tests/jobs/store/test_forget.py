"""What `forget` and `delete` take, and what they spare."""

import io
import subprocess

import psycopg

from jobs.completions import CHAT
from jobs.openai import batches, files
from jobs.store import removal
from jobs.store.tables import file_chunks
from tests.support.records import count, new_job

LABELS = ("--labels", "x,y")


def stored_bytes(site):
    """Another process reads them: closing the database's file here would drop this process's locks on it."""
    return subprocess.check_output(["cat", *(file for file in site.home.rglob("*") if file.is_file())])


def other_label(site, path):
    return "x" if site.rows()[path]["label"] == "y" else "y"


def test_forgetting_a_new_name_takes_the_file_under_its_old_names(site):
    folder = site.folder({"quagga.txt": "Zebra draft", "other.txt": "Other"})
    site.do(folder, *LABELS, "--new-only")
    (folder / "quagga.txt").write_text("Zebra salary")
    site.do(folder, *LABELS, "--new-only")
    for old, new in (("quagga.txt", "okapi.txt"), ("okapi.txt", "tapir.txt")):
        (folder / old).rename(folder / new)
        site.do(folder, *LABELS, "--new-only")
    said = site("forget", folder / "tapir.txt").stderr
    assert "2 other names" in said and "still stored" not in said
    assert [word for word in (b"Zebra", b"quagga", b"okapi", b"tapir") if word in stored_bytes(site)] == []
    assert site.rows(1)["other.txt"]["state"] == "succeeded"


def test_forgetting_an_old_name_takes_the_file_that_it_became(site):
    folder = site.folder({"old.txt": "Zebra salary"})
    site.do(folder, *LABELS)
    (folder / "old.txt").rename(folder / "new.txt")
    site.do(folder, *LABELS)
    site("forget", folder / "old.txt")
    assert site.count("texts") == 0


def test_a_name_that_is_used_again_keeps_its_other_documents(site):
    folder = site.folder({"scan.txt": "Zebra salary"})
    site.do(folder, *LABELS)
    (folder / "scan.txt").rename(folder / "filed.txt")
    (folder / "scan.txt").write_text("The next letter")
    site.do(folder, *LABELS)
    site("forget", folder / "filed.txt")
    assert site.sql("SELECT content FROM texts") == [("The next letter",)]


def test_forgetting_a_copy_spares_the_correction_of_its_twin(site):
    folder = site.folder({"a.txt": "Same"})
    site.do(folder, *LABELS)
    label = other_label(site, "a.txt")
    site("correct", 1, "a.txt", "--label", label)
    (folder / "copy.txt").write_text("Same")
    site.do(folder, *LABELS)
    (folder / "copy.txt").unlink()
    assert "a.txt" in site("forget", folder / "copy.txt").stderr
    assert [site.rows()["a.txt"][key] for key in ("label", "answered_by")] == [label, "person"]
    site("forget", folder / "a.txt")
    assert site.count("corrections") == 0


def test_a_twins_correction_is_spared_after_its_jobs_are_deleted(site):
    folder = site.folder({"a.txt": "Same", "copy.txt": "Same"})
    site.do(folder, *LABELS)
    site("correct", 1, "a.txt", "--confirm")
    site("delete", 1)
    site("forget", folder / "copy.txt")
    assert b"copy.txt" not in stored_bytes(site)
    site.do(folder, *LABELS)
    assert site.rows()["a.txt"]["answered_by"] == "person"


def test_the_names_of_unread_gone_and_single_files_are_taken(site):
    folder = site.folder({"hr/quagga.pdf": "%PDF", "hr/okapi.txt": "Zebra", "hr/tapir.txt": "Pay", "b.txt": "Other"})
    site.do(folder, *LABELS)
    (folder / "hr/okapi.txt").unlink()
    site.do(folder, *LABELS, "--new-only")
    site.do(folder / "hr/tapir.txt", *LABELS)
    site.do(folder / "hr/tapir.txt", folder / "b.txt", *LABELS)
    site("forget", folder / "hr")
    assert [word for word in (b"quagga", b"okapi", b"tapir") if word in stored_bytes(site)] == []
    assert site.check_books(1)["b.txt"]["state"] == "succeeded"


def test_deleting_a_batch_removes_its_upload_once_no_other_batch_has_it(database):
    name = files.FILES.api_id(files.upload(database, "in.jsonl", io.BytesIO(b"Zebra")))
    job_ids = []
    for _ in range(2):
        batches.create(database, name, CHAT)
        claimed = batches.claim(database, 30)
        job_ids.append(new_job(database, 1))
        with database.write() as connection:
            batches.link_job(claimed, "model", connection, job_ids[-1])
    removal.delete_job(database, job_ids[0])
    assert count(database, file_chunks) == 1
    removal.delete_job(database, job_ids[1])
    assert count(database, file_chunks) == 0


def test_an_ordinary_role_erases_text_and_names_from_postgresqls_data_files(site, postgres):
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
        admin.execute("CREATE ROLE clerk LOGIN PASSWORD 'ordinary'")
        admin.execute("CREATE DATABASE erased OWNER clerk")
        (number,) = admin.execute("SELECT oid FROM pg_database WHERE datname = 'erased'").fetchone()
    site.settings["database_url"] = f"postgresql://clerk:ordinary@127.0.0.1:{postgres.port}/erased"

    def left_of(*words):
        with psycopg.connect(postgres.url("erased"), autocommit=True) as admin:
            admin.execute("CHECKPOINT")
        data = b"".join(file.read_bytes() for file in (postgres.folder / f"data/base/{number}").iterdir())
        return [word for word in words if word.encode() in data]

    folder = site.folder({"quagga.txt": "Zebra salary", "okapi.txt": "Lemur lease", "c.txt": "Other"})
    site.do(folder, *LABELS)
    with psycopg.connect(site.settings["database_url"], autocommit=True) as clerk:
        clerk.execute("ANALYZE texts, documents, text_index")
    assert left_of("Zebra", "zebra", "quagga") == ["Zebra", "zebra", "quagga"]
    assert "Another program" not in site("forget", folder / "quagga.txt").stderr
    assert left_of("Zebra", "zebra", "quagga", "Lemur") == ["Lemur"]
    assert "Another program" not in site("delete", 1).stderr
    assert left_of("Lemur", "lemur", "okapi") == []
