"""Opening, confirming and correcting rows, in Chromium and in Firefox."""

import re
import signal
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect
from sqlalchemy import insert, update

from jobs.store.tables import documents, gone
from tests.support import browsing
from tests.support.browsing import serve, visit
from tests.support.listed import listed_job
from tests.support.nights import INBOX_TASK, LABELS, LEASE, PICTURE, SCRIPT, made_up_rows, paper, store_night
from tests.support.records import new_task, rows
from tests.support.site import Site

INBOX = [
    paper("sure.pdf", 0.99, change="unchanged"),
    paper("middling.pdf", 0.6, change="new"),
    paper("least.pdf", 0.4, change="changed"),
    paper("nearly.pdf", 0.65, change="unchanged"),
    {"path": "broken.pdf", "state": "failed", "error": "It is damaged.", "change": "moved"},
]
PHONE = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
REFUSED = "ERR_CONTENT_LENGTH_MISMATCH|status of 4|ERR_CONNECTION|ERR_EMPTY"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    yield from browsing.launch(request.param)


def paths(page):
    return page.locator("#rows .path")


def expect_open(page, path):
    expect(page.locator("#opened-path")).to_have_text(path)


def query(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))


def stored(site):
    return {row["path"]: row for row in rows(site.database, 1)}


def change(site, path, **columns):
    with site.database.write() as connection:
        connection.execute(update(documents).where(documents.c.path == path).values(columns))


def test_a_row_opens_with_its_text_marked_and_its_scores(site, browser):
    long = "😀 Padding. " * 30_000 + LEASE + " More." * 10_000
    store_night(site.database, [*INBOX, paper("long.pdf", 0.9, long)], INBOX_TASK)
    with visit(browser, serve(site) + "jobs/last?row=3") as page:
        expect_open(page, "least.pdf")
        expect(page.locator("#text mark")).to_have_text(["The rent is ", "1.234,50 €", " a month."])
        expect(page.locator("#text mark.field")).to_have_attribute("data-names", "total")
        assert page.locator("#text").text_content() == INBOX[2]["text"]
        assert page.locator("img, main script, #form, #save").count() == 0
        expect(page.locator(".scores .share")).to_have_text(["60%", "40%", "0%", "0%", "0%"])
        expect(page.locator("#about")).to_contain_text("Its confidence is below 70%.")
        page.keyboard.press("j")
        expect_open(page, "nearly.pdf")
        page.keyboard.press("j")
        expect(page.locator("#text-note")).to_have_text("No text has been read from this file.")
        page.keyboard.press("j")
        expect(page.locator("#text-note")).to_have_text(f"Characters 1–20,000 of {len(long):,}.")
        page.click("#answers .link")
        expect(page.locator("#text .current")).to_have_text("1.234,50 €")
        expect(page.locator("#text .current")).to_be_in_viewport()
        start = long.index("1.234,50") - 2000
        page.click("#earlier")
        expect(page.locator("#text-note")).to_contain_text(f"Characters {start - 19_999:,}–")
        page.click("#later")
        expect(page.locator("#text-note")).to_contain_text(f"–{start + 40_000:,} of")
        assert page.locator("#text").text_content() == long[start - 20_000 : start + 40_000]
        page.keyboard.press("Escape")
        expect(page.locator("#rows a", has_text="long.pdf")).to_be_focused()
        assert query(page) == {}


def test_every_value_of_a_list_is_shown_marked_and_can_be_corrected(site, browser):
    listed_job(site.database)
    with visit(browser, serve(site, "--edit") + "jobs/1?row=1") as page:
        parties, sums = ["Reed; Sons Ltd", "Ōta & Co"], ["€900", "6 March 2027", "USD 1.2340", "9 April"]
        expect(page.locator("#text mark.field")).to_have_text(["AB 12/7", *parties, *sums, "Both have signed."])
        expect(page.locator("#rows dd").nth(1).locator("div")).to_contain_text(["EUR 900", "USD 1.234"])
        expect(page.locator("#rows dd").nth(3)).to_have_text("not found")
        expect(page.locator("#field-6")).to_have_value("yes")
        expect(page.locator("#field-1")).to_have_value("; ".join(parties))
        page.locator("#field-1 + p .link").last.click()
        expect(page.locator("#text .current")).to_have_text("Ōta & Co")
        page.fill("#field-1", "Reed; Sons Ltd; Mia Holt")
        page.keyboard.press("Enter")
        expect(page.locator("#told")).to_contain_text("Saved deed.pdf: parties from")
    assert [party["text"] for party in stored(site)["deed.pdf"]["fields"]["parties"]] == [parties[0], "Mia Holt"]


def test_the_doubtful_rows_are_reviewed_by_keyboard_alone(site, browser):
    store_night(site.database, INBOX, INBOX_TASK)
    with visit(browser, serve(site, "--edit") + "jobs/1", expected_errors=REFUSED) as page:
        told, press = page.locator("#told"), page.keyboard.press
        press("n")
        expect_open(page, "least.pdf")
        press("2")
        press("Enter")
        expect(told).to_have_text("Saved least.pdf: label from “lease” to “loan”. 2 left to review.")
        expect_open(page, "middling.pdf")
        press("n")
        expect_open(page, "nearly.pdf")
        press("Enter")
        expect(told).to_have_text("Confirmed nearly.pdf. 1 left to review.")
        expect_open(page, "middling.pdf")

        press("e")
        page.keyboard.type("junk")  # each is a key of ours, outside a box
        press("Enter")
        expect(told).to_contain_text("middling.pdf was not saved.")
        expect(page.locator("#field-1")).to_have_value("junk")
        page.fill("#field-1", "900 €")
        page.fill("#summary", SCRIPT)
        press("Control+Enter")
        expect(told).to_contain_text("It is still to review.")
        expect(page.locator("#text mark")).to_have_text(["900 €"])
        expect(page.locator(".overruled dd")).to_have_text([INBOX[1]["summary"], "EUR 1,234.50"])
        press("Escape")  # out of the box
        press("Enter")
        expect(told).to_have_text("Confirmed middling.pdf. Nothing is left to review.")
        found = stored(site)
        assert [found[path]["label"] for path in ("least.pdf", "nearly.pdf")] == ["loan", "lease"]
        assert (found["middling.pdf"]["summary"], found["middling.pdf"]["fields"]["total"]["value"]) == (SCRIPT, 900)
        assert (found["least.pdf"]["by_person"], found["sure.pdf"]["by_person"]) == (["label"], None)

        press("u")
        expect(told).to_contain_text("Undid the corrections of middling.pdf")
        expect(page.locator("#summary")).to_have_value(INBOX[1]["summary"])
        press("Escape")
        expect(page.locator("#rows .badge.person")).to_have_count(2)
        expect(page.locator("#by-person")).to_contain_text("2")


def test_typing_replaces_a_sum_and_an_undo_is_undone(site, browser):
    store_night(site.database, INBOX, INBOX_TASK)
    with visit(browser, serve(site, "--edit") + "jobs/1?row=3") as page:
        total = page.locator("#field-1")
        expect(total).to_have_value("EUR 1,234.50")
        total.click()
        page.keyboard.type("7")
        expect(total).to_have_value("7")
        page.keyboard.press("Escape")
        page.keyboard.type("e360\n")
        expect(total).to_have_value("EUR 360")
        page.keyboard.press("Escape")
        page.keyboard.press("u")
        expect(total).to_have_value("EUR 1,234.50")
        page.keyboard.press("r")
        expect(total).to_have_value("EUR 360")


def test_a_page_confirms_only_what_its_reviewer_saw(site, browser):
    store_night(site.database, INBOX, INBOX_TASK)
    with visit(browser, serve(site, "--edit") + "jobs/1?row=3", expected_errors=REFUSED) as page:
        expect_open(page, "least.pdf")
        change(site, "least.pdf", label="loan")
        page.keyboard.press("Enter")
        expect(page.locator("#told")).to_contain_text("its label is now 'loan'")
        expect(page.get_by_label("loan")).to_be_checked()
        assert site.count("corrections") == 0
        page.click("#confirm-label")
        expect_open(page, "middling.pdf")
        assert stored(site)["least.pdf"]["by_person"] == ["label"]


def test_a_second_quick_enter_does_not_confirm_the_next_row(site, browser):
    store_night(site.database, INBOX, INBOX_TASK)
    with visit(browser, serve(site, "--edit") + "jobs/1?row=3") as page:
        expect_open(page, "least.pdf")
        page.clock.install(time=0)
        page.clock.pause_at(3600)
        page.keyboard.press("Enter")
        expect(page.locator("#told")).to_contain_text("Confirmed least.pdf")
        page.keyboard.press("Enter")
        page.keyboard.press("j")
        expect_open(page, "least.pdf")
        assert [path for path, row in stored(site).items() if row["by_person"]] == ["least.pdf"]


def test_several_labels_are_chosen_on_a_phone_in_the_dark(site, browser):
    labels = (*LABELS, PICTURE, "w" * 100)
    row = {"path": f"{'x' * 200}/{SCRIPT}", "label": "loan", "labels": ["loan", "other"], "confidence": 0.5}
    store_night(site.database, [row | {"text": LEASE + "y" * 500}], new_task(0, labels, multi_label=True))
    with visit(browser, serve(site, "--edit") + "jobs/1", **PHONE) as page:
        paths(page).click()
        expect(page.locator("#text")).to_contain_text("yyy")
        overflowing = "one => one.filter(part => part.scrollWidth > part.clientWidth).length"
        assert page.locator("html, dialog, .panes, .choices").evaluate_all(overflowing) == 0
        expect(page.locator("#opened")).to_have_css("background-color", "rgb(20, 22, 27)")
        expect(page.locator("#save")).to_be_in_viewport(ratio=1)
        for label in ("other", "loan"):
            page.get_by_label(label).uncheck()
        page.click("#save")
        expect(page.locator("#told")).to_have_text("Choose at least one label.")
        for label in ("lease", "onerror", "loan"):
            page.get_by_label(label).check()
        page.click("#save")
        expect(page.locator("#told")).to_contain_text("Saved")
        assert stored(site)[row["path"]]["labels"] == ["loan", "lease", PICTURE]
        assert page.locator("img, main script").count() == 0


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """50,000 rows, live and as a report."""
    site = Site(tmp_path_factory.mktemp("large"))
    made_up = [row | {"change": "unchanged" if n % 7 else "new"} for n, row in enumerate(made_up_rows(50_000))]
    store_night(site.database, made_up)
    site("report", 1, "--output", "night.html")
    yield made_up, {"report": (site.root / "night.html").as_uri(), "live": serve(site) + "jobs/1"}
    site.close()


@pytest.mark.parametrize("kind", ["report", "live"])
def test_back_reload_and_a_link_show_the_same_of_50000_rows(large, browser, kind):
    made_up, addresses = large
    wanted = [row for row in made_up if row.get("label") == "loan" and row["change"] == "new"]
    wanted = [
        row["path"] for row in sorted(wanted, key=lambda row: row["confidence"]) if "rent" in row["summary"].lower()
    ]
    with visit(browser, f"{addresses[kind]}?label=no-such&order=-path&page=x", **PHONE) as page:
        expect(paths(page).first).to_have_text(made_up[-1]["path"])
        page.select_option("#label", "loan")
        page.select_option("#order", "confidence")
        page.check("#changed")
        page.fill("#q", "ren")
        expect(page.locator("#found")).to_contain_text("“ren”")
        page.keyboard.type("t")
        expect(page.locator("#found")).to_contain_text("“rent”")
        expect(paths(page)).to_have_text(wanted[:100])
        paths(page).last.click()
        expect_open(page, wanted[99])
        page.keyboard.press("j")
        expect_open(page, wanted[100])
        chosen = {"q": "rent", "label": "loan", "changed": "true", "order": "confidence", "page": "2"}
        assert query(page).items() > chosen.items()

        page.reload()
        expect_open(page, wanted[100])
        expect(page.locator("#found")).to_contain_text(f"101–200 of {len(wanted):,} files")
        expect(page.locator("#q")).to_have_value("rent")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.evaluate("history.back()")
        expect_open(page, wanted[99])
        page.evaluate("history.back()")
        expect(page.locator("#opened")).to_be_hidden()
        page.evaluate("history.back()")
        expect(page.locator("#q")).to_have_value("")
        expect(page.locator("#changed")).to_be_checked()


def test_live_updates_go_on_around_what_is_being_read_or_typed(site, browser):
    store_night(site.database, INBOX, INBOX_TASK, state="running")
    with visit(browser, serve(site, "--edit") + "jobs/1?state=review") as page:
        expect(paths(page)).to_have_count(3)
        select, selected = "one => getSelection().selectAllChildren(one)", "getSelection().toString()"
        page.locator("#rows li", has_text="least.pdf").locator("p").first.evaluate(select)
        change(site, "sure.pdf", confidence=0.1)
        change(site, "least.pdf", label="loan")
        expect(page.locator("#rows .label")).to_have_text(["lease", "lease", "loan", "lease"])
        assert page.evaluate(selected) == INBOX[2]["summary"]
        change(site, "least.pdf", confidence=0.9)
        expect(page.locator("#rows .left")).to_contain_text("least.pdf")
        assert page.evaluate(selected) == INBOX[2]["summary"]
        page.evaluate("getSelection().removeAllRanges()")
        expect(paths(page)).to_have_text(["sure.pdf", "middling.pdf", "nearly.pdf"])

        paths(page).first.click()
        page.fill("#summary", "Half a sen")
        change(site, "sure.pdf", label="other", summary="Another's.")
        expect(page.get_by_label("other")).to_be_checked()
        page.keyboard.type("tence.")
        expect(page.locator("#summary")).to_have_value("Half a sentence.")
        page.click("#row-after")
        expect(page.locator("#summary")).to_have_value(INBOX[1]["summary"])
        expect(page.locator("#rows li").first).to_contain_text("Your changes are not saved.")
        page.click("#row-before")
        expect(page.locator("#summary")).to_have_value("Half a sentence.")
        page.click("#discard")
        expect(page.locator("#summary")).to_have_value("Another's.")


def test_a_page_from_elsewhere_can_neither_correct_nor_read(site, browser):
    store_night(site.database, INBOX, INBOX_TASK)
    row, elsewhere = serve(site, "--edit") + "api/jobs/1/results/3", site.folder({"page.html": "<p>Hello."})
    script = """row => {
        const post = {method: "POST", body: '{"confirm": true}', headers: {"Content-Type": "application/json"}};
        const sent = [fetch(`${row}/correction`, post), fetch(`${row}/correction`, {...post, mode: "no-cors"})];
        return Promise.all([...sent, fetch(`${row}/text`)].map(one => one.then(({ok}) => ok, () => false)));
    }"""
    with visit(browser, (elsewhere / "page.html").as_uri(), expected_errors=".") as page:
        assert page.evaluate(script, row) == [False] * 3
    assert site.count("corrections") == 0


def test_a_frozen_or_ended_server_is_shown_as_lost(site, browser):
    store_night(site.database, INBOX, INBOX_TASK)
    with visit(browser, serve(site, "--edit") + "jobs/1?row=3", expected_errors=REFUSED) as page:
        trouble = page.locator("#opened .trouble")
        page.fill("#summary", "Mine.")
        site.server.send_signal(signal.SIGSTOP)
        expect(trouble).to_contain_text("The server does not answer. It was last heard at")
        site.server.send_signal(signal.SIGCONT)
        expect(trouble).to_be_hidden()
        site.server.kill()
        expect(trouble).to_be_visible()
        page.click("#save")
        expect(page.locator("#told")).to_contain_text("least.pdf may not have been saved.")
        expect(page.locator("#summary")).to_have_value("Mine.")
        expect(page.locator("#text")).to_contain_text("deposit")


def test_a_report_shows_corrections_and_changes_but_holds_no_document(site, browser):
    store_night(site.database, INBOX, INBOX_TASK)
    with site.database.write() as connection:
        connection.execute(insert(gone), [{"job_id": 1, "path": path} for path in (SCRIPT, "old.pdf")])
    site("correct", 1, "least.pdf", "--label", "loan", "--summary", "A loan.")
    site("report", 1, "--output", file := site.root / "night.html")
    assert "deposit" not in file.read_text()
    with visit(browser, file.as_uri()) as page:
        expect(page.locator("#since")).to_contain_text("1 new, 1 changed, 1 moved, 2 unchanged, 2 gone.")
        expect(page.locator("#gone li")).to_have_text([SCRIPT, "old.pdf"])
        expect(page.locator("#review .path")).to_have_text(["middling.pdf", "nearly.pdf"])
        page.click("text=Show only what changed")
        expect(paths(page)).to_have_text(["middling.pdf", "least.pdf", "broken.pdf"])
        paths(page).nth(1).click()
        expect(page.locator("#about .tags > *")).to_have_text(["loan", "by a person", "changed"])
        expect(page.locator(".overruled dd")).to_have_text(["lease (40%)", INBOX[2]["summary"]])
        expect(page.locator(".scores .share")).to_have_text(["60%", "40%"])
        page.keyboard.press("n")
        expect_open(page, "middling.pdf")
        page.goto(f"{file.as_uri()}?row=99")
        expect(page.locator("#told")).to_have_text(re.compile("no such row"))
