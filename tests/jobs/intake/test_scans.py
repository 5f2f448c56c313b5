"""Scans, from submit to the worker's OCR."""

import random
import shutil

import pytest
from PIL import Image, ImageFilter

from jobs.intake.changes import Selection, documents_for
from jobs.intake.walk import walk
from jobs.store import submission
from jobs.store.states import State
from jobs.store.submission import NewDocument, NewJob
from tests.support import invoices, sample_files
from tests.support.records import new_task
from tests.support.sample_texts import PAGES

pytestmark = pytest.mark.skipif(not shutil.which("tesseract"), reason="apt-get install tesseract-ocr")


def test_only_the_pages_without_text_are_read_at_night_and_only_once(anywhere):
    site = anywhere
    mixed, scan = sample_files.pdf(PAGES, scanned={1}), sample_files.pdf(PAGES[::-1], scanned={0, 1, 2})
    folder = site.folder(
        {"mixed.pdf": mixed, "scan.pdf": scan, "twin.pdf": scan, "blank.png": sample_files.picture("")}
    )
    without = site.rows(site.submit(folder, "--no-ocr"))
    assert "1 of 3 pages" in without["mixed.pdf"]["note"] and "--ocr" in without["scan.pdf"]["error"]
    site("delete", "last")

    assert "OCR reads 4 files" in site("submit", folder).stderr
    assert site.count("pages WHERE picture IS NOT NULL") == 5
    site.work()
    rows = site.check_books()
    assert [row["state"] for row in rows.values()] == ["skipped", "succeeded", "succeeded", "succeeded"]
    assert rows["blank.png"]["error"] == "OCR found no text in it."
    assert rows["scan.pdf"]["ocr_seconds"] > 0 and rows["twin.pdf"]["reused"] and not rows["mixed.pdf"]["note"]
    assert {text for (text,) in site.sql("SELECT content FROM texts")} == {"", *map("\n\n".join, (PAGES, PAGES[::-1]))}
    assert (site.count("steps WHERE kind = 'ocr'"), site.count("pages")) == (5, 0)
    assert site.count("attempts WHERE ocr_seconds > 0 AND energy_joules > 0") == 5

    (folder / "scan.pdf").touch()
    site.do(folder, "--ocr", "--labels", "a,b")
    assert site.rows()["scan.pdf"]["label"] and site.count("steps WHERE kind = 'ocr'") == 5


@pytest.mark.slow
def test_a_worker_without_tesseract_says_so_once_and_burns_no_attempt(site):
    site.submit(site.folder({"a.png": sample_files.picture(PAGES[0])}), "--ocr")
    site.variables["PATH"] = str(site.root)
    site("worker", "--until-idle")
    status = site.json("status", "last")
    assert (status["state"], site.count("attempts")) == ("paused", 0) and "tesseract-ocr" in status["error"]
    site("delete", "last")
    assert site.count("pages") == 0


@pytest.mark.slow
def test_a_worker_without_tesseract_fails_only_the_scans_of_a_job_that_did_not_ask_for_ocr(site):
    site.submit(site.folder({"a.png": sample_files.picture(PAGES[0]), "b.txt": "Hello"}))
    site.variables["PATH"] = str(site.root)
    site("worker", "--until-idle")
    rows = site.rows()
    assert "no Tesseract" in rows["a.png"]["error"] and rows["b.txt"]["state"] == "succeeded"
    del site.variables["PATH"]
    site("retry", "last")
    site.work()
    assert site.rows()["a.png"]["state"] == "succeeded"


def test_turning_ocr_on_has_only_the_files_with_scans_extracted_again(site):
    folder = site.folder({"a.txt": "Hello", "b.pdf": sample_files.pdf(PAGES[:2], {1})})
    site.submit(folder, "--no-ocr")
    job = NewJob(new_task(2, ocr_language="eng"))
    [plain], [mixed] = map(list, documents_for(site.database, job, walk([folder]), Selection()))
    assert plain.text_digest and plain.text is None and mixed.pages


def test_without_tesseract_only_a_job_that_asks_for_ocr_is_refused(site):
    folder = site.folder({"a.png": sample_files.picture(PAGES[0]), "b.txt": "Hello"})
    site.variables["PATH"] = str(site.root)
    assert "tesseract-ocr" in site.refusal("submit", folder, "--ocr", code=1)
    rows = site.rows(site.submit(folder))
    assert (rows["a.png"]["state"], rows["b.txt"]["state"]) == ("failed", "queued")
    assert site.json("status", "last")["options"]["ocr_language"] == ""


def test_the_night_after_tesseract_came_reads_the_scans_alone_and_stays_in_the_series(site):
    files = {"a.txt": "Hello", "mixed.pdf": sample_files.pdf(PAGES[:2], {1}), "scan.png": sample_files.picture("Rent")}
    folder = site.folder(files)
    site.do(folder, "--new-only", "--no-ocr")
    site.do(folder, "--new-only")
    rows = site.rows()
    assert {path: row["state"] for path, row in rows.items()} == {"mixed.pdf": "succeeded", "scan.png": "succeeded"}
    assert "new" not in {row["change"] for row in rows.values()}
    assert "nothing new" in site("submit", folder, "--new-only").stderr


def test_a_photo_without_text_is_skipped_and_goes_through_ocr_once(site):
    grain = Image.frombytes("L", (200, 150), random.Random(1).randbytes(30_000)).resize((1200, 900))
    folder = site.folder({"leaves.jpg": sample_files.saved(grain.filter(ImageFilter.SHARPEN), "JPEG")})
    for _ in range(2):
        site.do(folder)
        assert site.rows()["leaves.jpg"]["state"] == "skipped"
    assert site.count("steps WHERE kind = 'ocr'") == 1


def test_an_invoice_in_a_scan_keeps_its_lines_before_what_ocr_reads(site):
    scan = invoices.in_pdf(sample_files.pdf(PAGES[:2], scanned={0}), {"factur-x.xml": invoices.cii()})
    file = site.folder({"a.pdf": scan}) / "a.pdf"
    site.do(file)
    whole = "\n\n".join((invoices.TEXT, *PAGES[:2]))
    assert site.sql("SELECT content FROM texts") == [(whole,)] and list(site.rows()) == ["a.pdf"]
    assert site("extract", file).stdout == whole + "\n"


def test_extract_reads_a_scan_with_ocr(site):
    file = site.folder({"scan.pdf": sample_files.pdf(PAGES[:2], scanned={0, 1})}) / "scan.pdf"
    assert "--ocr" in site.refusal("extract", file, "--no-ocr", code=1)
    assert "cannot go with" in site.refusal("extract", file, "--no-ocr", "--ocr", code=2)
    assert site("extract", file).stdout == site("extract", file, "--ocr").stdout
    assert site("extract", file).stdout == "\n\n".join(PAGES[:2]) + "\n"
    assert "tesseract-ocr-xyz" in site.refusal("submit", file, "--ocr-language", "xyz", code=1)


def test_a_damaged_page_costs_only_itself_and_is_named(site):
    pages = (PAGES[0], b"%PDF-damaged", "", sample_files.picture(PAGES[1]))
    scan = NewDocument("a.pdf", "/a.pdf", State.QUEUED, text_digest="scan", pages=pages)
    submission.submit(site.database, NewJob(new_task(1, ocr_language="eng"), model=str(site.settings["model"])), [scan])
    site.work()
    row = site.check_books()["a.pdf"]
    assert row["state"] == "succeeded" and row["note"].startswith("OCR read nothing on page 2.")
    assert site.sql("SELECT content FROM texts") == [("\n\n".join(PAGES[:2]),)]
