"""The report and the live pages, in Chromium."""

import unicodedata
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect
from sqlalchemy import insert

from jobs.errors import UsageError
from jobs.results.filters import find_folder
from jobs.stats.timeline import job_activity
from jobs.store.tables import readings, timeline
from tests.support import browsing
from tests.support.browsing import serve, visit
from tests.support.nights import PICTURE, SCRIPT, made_up_rows, store_night
from tests.support.records import new_job, new_shift, new_task

LABELS = ("lease", "계약", PICTURE)
ROWS = [
    {"path": f"{SCRIPT}.txt", "label": PICTURE, "confidence": 0.9, "summary": SCRIPT, "label_doubt": PICTURE},
    {
        "path": unicodedata.normalize("NFD", "서울/임대차.hwp"),
        "label": "계약",
        "confidence": 0.8,
        "summary": "보증금을 돌려준다.",
    },
    {
        "path": "2026/a.txt",
        "label": "lease",
        "confidence": 0.99,
        "summary": "The CAFÉ pays rent.",
        "labels": ["lease", "계약"],
    },
    {"path": "2026/gnp.\u202etxt", "state": "failed", "error": PICTURE},
    {
        "path": "2026-secret/b.txt",
        "label": "lease",
        "confidence": 0.7,
        "summary": "A merger in İzmir, on the Straße to ΚΟΣΜΟΣ.",
    },
    {"path": "c.bin", "state": "skipped", "error": "It has no text."},
]
TASK = new_task(2, LABELS, multi_label=True)


@pytest.fixture(scope="module")
def browser():
    yield from browsing.launch("chromium")


def report(site, *options):
    site("report", "last", "--output", "night.html", *options)
    return (site.root / "night.html").as_uri()


@pytest.fixture(params=["report", "live"])
def address(request, site):
    """Of the last job's page, once there is a job."""
    return lambda: report(site) if request.param == "report" else serve(site) + "jobs/last"


def paths(page):
    return page.locator("#rows .path")


def test_hostile_text_stays_text(site, browser, address):
    store_night(site.database, ROWS, TASK, source=f"/in/{SCRIPT}")
    with visit(browser, address()) as page:
        expect(paths(page).first).to_have_text(f"{SCRIPT}.txt")
        expect(page.locator("#rows .label").first).to_have_text(PICTURE)
        expect(page.locator("#review li")).to_contain_text(SCRIPT)
        expect(page.locator("#review .label")).to_have_text(PICTURE)
        expect(page.locator("#failed li")).to_contain_text(PICTURE)
        for part in ("#failed", "#rows"):
            expect(page.locator(part)).to_contain_text("gnp.\\u202etxt")
        page.locator(".bars a", has_text="onerror").click()
        expect(paths(page)).to_have_text([f"{SCRIPT}.txt"])
        assert page.locator("img, main script").count() == 0
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_fields_and_evidence_are_shown_as_text_and_searched(site, browser, address):
    place = {"start": 5, "end": 9, "page": None, "confidence": 0.9}
    fields = {SCRIPT: {"value": PICTURE, "text": PICTURE, **place}, "due": None}
    fields["total"] = {"value": 1234.5, "currency": "EUR", "text": "1.234,50 €", **place}
    sentences = [
        {"text": "It is.", "quoted": quoted, "evidence": [{"text": SCRIPT, "start": 5, "end": 9}]}
        for quoted in (False, True)
    ]
    row = {
        "path": "a.pdf",
        "summary": "It is.",
        "summary_sentences": sentences,
        "fields": fields,
        "page_starts": [0, 3],
    }
    kinds = zip(fields, ("text", "date", "money"), strict=True)
    task = new_task(2, fields=[{"name": name, "type": kind, "description": ""} for name, kind in kinds])
    store_night(site.database, [row, {"path": "b.txt", "summary": "Other."}], task)
    with visit(browser, address()) as page:
        expect(page.locator(".fields dt")).to_have_text(list(fields))
        expect(page.locator(".fields dd")).to_have_text(
            [f"{PICTURE} page 2", "not found", "EUR 1,234.50 “1.234,50 €”, page 2"]
        )
        expect(page.locator("#rows")).to_contain_text("Partly quoted from page 2.")
        page.click("#rows summary")
        expect(page.locator("blockquote p").first).to_have_text(SCRIPT)
        assert page.locator("img, main script").count() == 0
        page.fill("#q", "234,50")
        expect(paths(page)).to_have_text(["a.pdf"])


def test_search_and_filters(site, browser, address):
    store_night(site.database, ROWS, TASK)
    with visit(browser, address()) as page:
        expect(page.locator("#found")).to_have_text("6 files")
        searches = {
            "임대": 1,
            "보증금": 1,
            unicodedata.normalize("NFD", "돌려 서울"): 1,
            "rent café": 2,
            "ＭＥＲＧＥＲ": 4,
            "izmir STRASSE ΚΟΣ": 4,
        }
        for words, number in searches.items():
            page.fill("#q", words)
            expect(page.locator("#found")).to_have_text(f"1 file: “{words}”")
            expect(paths(page)).to_have_text([ROWS[number]["path"]])
        page.fill("#q", "%")
        expect(page.locator("#found")).to_have_text("No files: “%”")
        page.fill("#q", "")
        page.select_option("#label", "계약")
        expect(paths(page)).to_have_text([ROWS[1]["path"], "2026/a.txt"])
        page.select_option("#label", "")
        for state, path in {"review": ROWS[0]["path"], "skipped": "c.bin"}.items():
            page.select_option("#state", state)
            expect(paths(page)).to_have_text([path])


def test_a_large_job_is_paged(site, browser, address):
    store_night(site.database, made_up_rows(1250))
    with visit(browser, address()) as page:
        page.click("#next")
        expect(page.locator("#found")).to_have_text("101–200 of 1,250 files")
        expect(paths(page).first).to_contain_text("paper-000100")
        page.click("#to-summary")
        page.click("#failed a")
        expect(paths(page)).to_have_count(12)
        page.go_back()
        page.click("#review .more a")
        expect(page.locator("#found")).to_have_text("32 files: to review")
        expect(page.locator("#work .tiles")).to_contain_text("≈ 27.5 Wh")  # 1,238 times 80 J
        expect(page.locator("#work .tiles")).to_contain_text("estimated")
        assert page.locator("rect.watts").count() == page.locator("rect.tokens_per_second").count() >= 48


def test_a_printed_report_has_the_rows_past_the_first_page(site, browser):
    store_night(site.database, made_up_rows(150))
    with visit(browser, report(site)) as page:
        from pypdfium2 import PdfDocument

        text = "".join(sheet.get_textpage().get_text_range() for sheet in PdfDocument(page.pdf()))
        assert "paper-000148" in text
        assert "Previous" not in text
        expect(paths(page)).to_have_count(100)


def test_a_report_of_one_folder_holds_nothing_of_the_others(site, browser):
    store_night(site.database, ROWS, TASK, source=str(site.root / "in"))
    for typed in ("2026", "./2026/", "in/2026", site.root / "in/2026"):
        report(site, "--path", typed)
        page = (site.root / "night.html").read_text()
        assert "2026/a.txt" in page
        assert not [word for word in ("secret", "merger", "보증금", "c.bin", str(site.root)) if word in page]
    with visit(browser, report(site, "--path", "서울", "--price-per-kwh", "45000")) as page:
        expect(page.locator(".lead")).to_have_text("1 succeeded.")
        expect(page.locator("#work .tiles")).to_contain_text("0.022 Wh")
        expect(page.locator("#work .tiles")).to_contain_text("$1.00")
        expect(paths(page)).to_have_count(1)
    assert "nothing under '202'" in site.refusal("report", "last", "--path", "202", code=1)


def test_a_folder_is_found_from_where_the_user_stands(site, monkeypatch):
    folder = site.folder({"leases/old.txt": "Old.", "2026/leases/new.txt": "New."})
    site.submit(folder)
    with site.database.read() as connection:
        for place, typed, found in (("2026/leases", ".", "2026/leases"), ("", ".", ""), ("", "leases", "leases")):
            monkeypatch.chdir(folder / place)
            assert find_folder(connection, 1, typed) == found
        monkeypatch.chdir(folder / "2026")
        with pytest.raises(UsageError, match="could mean"):
            find_folder(connection, 1, "./leases/")


def test_a_report_replaces_no_document(site):
    folder = site.folder({"page.html": "<p>Mine.</p>"})
    (folder / "link.html").symlink_to(site.folder({"away.html": "<p>Mine too.</p>"}, "away") / "away.html")
    site.submit(folder)
    site("report", "last", "--output", folder / "night.html")
    site.submit(folder, "--exclude", "page.html")
    site("report", "last", "--output", folder / "night.html")
    for name in ("page.html", "link.html"):
        assert "one of the documents" in site.refusal("report", "last", "--output", folder / name, code=2)
    assert "folder that exists" in site.refusal("report", "last", "--output", "nowhere/night.html", code=2)
    site("report", "last")
    assert "No worker is running" in (site.root / "nightmill-job-2.html").read_text()


def test_the_live_pages_follow_a_job_from_nothing_to_its_end(site, browser, smol):
    address = serve(site)
    with visit(browser, address, expected_errors="ERR_CONNECTION_REFUSED") as page:
        expect(page.locator("#jobs")).to_contain_text("No jobs yet")
        name = "<script>alert(1)<∕script> 회의록.txt"
        folder = site.folder({name: "The striker scored twice in the cup final.", "bad.pdf": b"%PDF-1.7 no"})
        site.submit(folder, "--summarize", "--labels", "sport,finance", "--model", smol)
        expect(page.locator("#jobs")).to_contain_text("1 of 2 files")
        expect(page.locator("#jobs")).to_contain_text("No worker is running")
        with visit(browser, address + "jobs/1") as of_job:
            expect(of_job.locator("#rows .badge")).to_have_text(["queued", "new", "failed", "new"])
            of_job.fill("#q", "회의")
            site.start("worker")
            expect(page.locator("#workers")).to_contain_text("CPUs")
            expect(of_job.locator("h1")).to_contain_text("finished")
            expect(of_job.locator("#rows .label")).to_have_text([site.rows()[name]["label"]])
            expect(of_job.locator("#rows")).to_contain_text(site.rows()[name]["summary"])
            of_job.click("#to-summary")
            expect(of_job.locator("#work .tiles")).to_contain_text("Wh")
            of_job.go_back()
            expect(paths(of_job)).to_have_count(1)
            paths(of_job).click()
            expect(of_job.locator("#text mark")).to_have_text("The striker scored twice in the cup final.")
        site.server.terminate()
        expect(page.locator("#trouble")).to_contain_text("The server does not answer")


def test_the_api_page_and_a_token_work_in_a_browser(site, browser):
    store_night(site.database, ROWS, TASK)
    address, login = serve(site, "--token", "t" * 16), {"username": "", "password": "t" * 16}
    with visit(browser, address + "jobs/1", http_credentials=login) as page:
        expect(paths(page)).to_have_count(6)
        page.click("nav >> text=API")
        expect(page.locator("#ResultRow")).to_contain_text("part_summaries")
        assert page.locator("form").count() == 10


def test_the_course_adds_up_children_and_hosts_and_leaves_out_the_day(database):
    job_id, at = new_job(database), datetime(2026, 12, 1, 22, tzinfo=UTC).timestamp()
    one, other = (new_shift(database, job_id, host).id for host in ("one", "other"))
    with database.write() as connection:
        for shift_id, since, tokens in ((one, 0, 600), (other, 30, 1200), (one, 86_400, 60)):
            span = {"since": at + since, "until": at + since + 60}
            connection.execute(insert(timeline).values(shift_id=shift_id, prompt_tokens=tokens, **span))
            host = "one" if shift_id == one else "other"
            connection.execute(insert(readings).values(host=host, joules=60 * 50, source="rapl", **span))
    with database.read() as connection:
        activity = job_activity(connection, job_id)
    assert [(interval.tokens_per_second, interval.watts) for interval in activity] == [(20, 100), (20, 50), (1, 50)]
