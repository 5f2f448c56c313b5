"""What a job's page opens with, and the questions that it answers, in Chromium."""

import csv
import json
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from openpyxl import load_workbook
from playwright.sync_api import expect
from sqlalchemy import insert, select

from jobs.store.tables import documents, left_out
from tests.support import browsing
from tests.support.bills import BILLS_TASK, bill, day, made_up_bills
from tests.support.browsing import serve, visit
from tests.support.nights import SCRIPT, store_night
from tests.support.site import Site

# No date is within a day of a period's edge, so midnight may pass during a test.
BILLS = [
    bill("late.pdf", "Reed & Sons", 100.1, due=-70, text="The boiler was mended."),
    bill("far.pdf", "REED & SONS", 918.44, due=100, change="new"),
    bill("soon.pdf", SCRIPT, 2500.5, "EUR", due=3, paid=True, label="reminder", confidence=0.5, label_doubt="Odd."),
    bill("won.pdf", "한빛상사", 50_000, "KRW", due=80),
    bill("hello.pdf", label="letter"),
]
PHONE = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}


@pytest.fixture(scope="module")
def browser():
    yield from browsing.launch("chromium")


@pytest.fixture(scope="module")
def bills(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("bills"))
    store_night(site.database, BILLS, BILLS_TASK)
    site("correct", 1, "late.pdf", "--field", "amount=GBP 1200.10")
    yield {"report": report(site), "live": serve(site) + "jobs/1"}
    site.close()


@pytest.fixture(params=["report", "live"])
def address(request, bills):
    return bills[request.param]


def report(site, *options):
    site("report", "last", "--output", "night.html", *options)
    return (site.root / "night.html").as_uri()


def expect_rows(page, *names):
    expect(page.locator("#rows .path")).to_have_text([f"{name}.pdf" for name in names])


def test_the_page_opens_with_what_the_documents_say_and_each_leads_to_its_rows(browser, address):
    with visit(browser, address) as page:
        expect(page.locator("#dates .path")).to_have_text(["soon.pdf", "won.pdf", "far.pdf"])
        expect(page.locator("#dates li").first).to_contain_text(f"reminder · {SCRIPT} · EUR 2,500.50")
        expect(page.locator("#sums li b")).to_have_text(["EUR 2,500.50", "GBP 2,118.54", "KRW 50,000"])
        expect(page.locator("#cost")).to_contain_text("price-per-kwh" if "file:" in address else "PRICE_PER_KWH")
        for part in ("#q", "#dates h3 >> nth=0", "#sums h3"):
            expect(page.locator(part)).to_be_in_viewport()
        tops = [page.locator(part).bounding_box()["y"] for part in ("#dates", "#new", "#review", "#work", "#results")]
        assert tops == sorted(tops)
        leads = {
            "#dates >> text=Next 7 days": ["soon"],
            "#dates >> text=Past >> nth=0": ["late"],
            "#dates >> text=No date": ["hello"],
            "#sums >> text=2 files": ["late", "far"],
            "#sums .part a >> nth=0": ["soon"],
            "#since >> text=1 new": ["far"],
            ".bars >> text=letter": ["hello"],
        }
        for link, names in leads.items():
            page.click(link)
            expect_rows(page, *names)
            expect(page.locator("#rows li").first).to_be_in_viewport()
            page.go_back()
        assert page.locator("img, main script").count() == 0


def test_fields_are_filtered_and_sorted_by_their_types(browser, address):
    with visit(browser, address) as page:
        page.select_option("#order", "due, latest first")
        expect_rows(page, "far", "won", "soon", "late", "hello")
        page.select_option("#order", "amount, smallest first")
        expect_rows(page, "soon", "far", "late", "won", "hello")
        page.click("#by-field summary")
        page.get_by_label("due from").fill(day(10))
        expect_rows(page, "far", "won")
        page.get_by_label("due: when").select_option("Past")
        expect_rows(page, "late")
        expect(page.get_by_label("due from")).to_have_value("")
        page.click("#clear")
        page.get_by_label("paid", exact=True).last.select_option("yes")
        expect_rows(page, "soon")
        page.click("#clear")
        expect(page.locator("[data-currency] option")).to_have_count(4)
        page.get_by_label("amount from").fill("1000")
        expect(page.locator("#found")).to_have_text("1 file: amount in GBP, amount from 1000")
        page.get_by_label("sender contains").fill("reed")
        expect(page.locator("#found")).to_contain_text("sender contains reed")
        page.reload()
        expect_rows(page, "late")
        page.click("#by-field summary")
        expect(page.get_by_label("amount: currency")).to_have_value("amount_currency=GBP")
        for box in ("amount from", "sender contains"):
            page.get_by_label(box).fill("")
        page.get_by_label("amount: currency").select_option("")
        expect(page.locator("#found")).to_have_text("5 files")
        expect(page.locator("#overview")).to_be_hidden()


def test_how_much_by_supplier_is_answered_by_keyboard_on_a_phone(browser, address):
    with visit(browser, address, **PHONE) as page:
        page.locator("#sums >> text=By sender").press("Enter")
        lines = page.locator("#totals tbody tr:visible")
        expect(lines.locator("td:last-child")).to_have_text(["EUR 2,500.50", "GBP 2,118.54", "KRW 50,000"])
        expect(page.locator("#to-rows")).to_be_focused()
        page.locator("#by-field summary").press("Enter")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        lines.nth(1).locator("a").press("Enter")
        expect_rows(page, "late", "far")


def test_a_shared_search_opens_on_its_rows_and_finds_shown_and_corrected_values(browser, address):
    with visit(browser, f"{address}?q=GBP+918.44", **PHONE) as page:
        expect_rows(page, "far")
        expect(page.locator("#rows .path")).to_be_in_viewport()
        for words, name in {"KRW": "won", "1,200.10": "late", day(3): "soon", "50000": "won"}.items():
            page.fill("#q", words)
            expect(page.locator("#found")).to_have_text(f"1 file: “{words}”")
            expect_rows(page, name)


def test_an_empty_list_says_why(browser, address):
    with visit(browser, f"{address}?q=nowhere", expected_errors="422") as page:
        expect(page.locator("#why")).to_contain_text("does not hold the documents" if "file:" in address else "OCR")
        page.goto(f"{address}?where=due<soonish")
        expect(page.locator("#refused")).to_contain_text("soonish")
        page.click("#clear")
        expect(page.locator("#found")).to_have_text("5 files")
        expect(page.locator("#refused")).to_be_hidden()


def test_totals_and_downloads_are_of_the_rows_as_filtered(browser, bills, tmp_path):
    with visit(browser, f"{bills['live']}?{urlencode({'where': f'due>={day(10)}', 'order': '-due'})}") as page:
        page.select_option("#by", "label")
        expect(page.locator(".overall b")).to_have_text(["GBP 918.44", "KRW 50,000"])
        assert dict(parse_qsl(urlsplit(page.url).query))["by"] == "label"
        for title, name in {"Excel": "a.xlsx", "CSV": "a.csv", "JSON Lines": "a.jsonl"}.items():
            with page.expect_download() as download:
                page.get_by_role("link", name=title).click()
            download.value.save_as(tmp_path / name)
    texts = {kind: (tmp_path / f"a.{kind}").read_text("utf-8-sig").splitlines() for kind in ("csv", "jsonl")}
    assert [row["path"] for row in csv.DictReader(texts["csv"])] == ["far.pdf", "won.pdf"]
    assert [json.loads(line)["path"] for line in texts["jsonl"]] == ["far.pdf", "won.pdf"]
    assert load_workbook(tmp_path / "a.xlsx")["Answers"].max_row == 3


def test_the_whole_folder_is_shown_after_a_night_of_only_new_files(site, browser):
    store_night(site.database, BILLS, BILLS_TASK)
    store_night(site.database, [bill("new.pdf", "Reed & Sons", 1, due=20, change="new")], BILLS_TASK)
    with site.database.write() as connection:
        earlier = connection.execute(select(*documents.c["id", "path"]).where(documents.c.job_id == 1))
        kept = [{"job_id": 2, "document_id": id_, "path": path, "change": "unchanged"} for id_, path in earlier]
        connection.execute(insert(left_out), kept)

    def expect_whole(page):
        expect(page.locator(".lead")).to_have_text("6 succeeded.")
        expect(page.locator("#sums li b").nth(1)).to_have_text("GBP 1,019.54")
        expect(page.locator("#since")).to_contain_text("1 new, 5 unchanged.")
        page.click("#dates >> text=From today on")
        expect_rows(page, "soon", "new", "won", "far")
        page.click("#rows >> text=soon.pdf")
        expect(page.locator("#answers")).to_contain_text("EUR 2,500.50")

    with visit(browser, report(site, "--present")) as page:
        expect_whole(page)
    with visit(browser, serve(site, "--no-text") + "jobs/2?q=boiler") as page:
        page.click("#look-further")
        expect(page.locator("#scope")).to_contain_text("from every night")
        expect(page.locator("#why")).to_contain_text("--no-text")
        page.click("#to-summary")
        expect_whole(page)


def test_a_report_without_evidence_holds_no_value_of_a_field(site):
    store_night(site.database, BILLS, BILLS_TASK)
    report(site, "--no-evidence")
    text = (site.root / "night.html").read_text()
    assert not [value for value in ("Reed", "한빛", "918.44", "KRW", day(80)) if value in text]


def test_a_printout_has_every_row_or_says_what_it_lacks(site, browser):
    # The events stand in for the dialog, as laying out thousands of rows on paper takes long.
    store_night(site.database, [{"path": f"{n}.pdf", "label": "lease" if n < 2010 else "loan"} for n in range(5050)])
    with visit(browser, report(site) + "?label=lease") as page:
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator("#rows li").count() == 2010
        expect(page.locator("#unprinted")).to_be_empty()
        page.goto(page.url.partition("?")[0] + "?page=51")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.emulate_media(media="print")
        expect(page.locator("#unprinted:visible")).to_contain_text("only 5,001–5,050 of 5,050 files")


def test_the_print_button_fetches_every_row(site, browser):
    store_night(site.database, made_up_bills(1010), BILLS_TASK)
    with visit(browser, serve(site) + "jobs/1?show=rows") as page:
        expect(page.locator("#rows li")).to_have_count(100)
        page.evaluate("() => { window.print = () => (window.printed = byId('rows').children.length) }")
        page.click("#print")
        expect(page.locator("#found")).to_have_text("1,010 files")
        assert page.evaluate("printed") == 1010
