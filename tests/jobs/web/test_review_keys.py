"""The keys and the history of an open row, after the mouse has been used."""

import pytest
from playwright.sync_api import expect

from tests.support import browsing
from tests.support.browsing import serve, visit
from tests.support.nights import INBOX_TASK, made_up_rows, paper, store_night
from tests.support.waiting import until

INBOX = [paper("sure.pdf", 0.99), paper("middling.pdf", 0.6), paper("least.pdf", 0.4), paper("nearly.pdf", 0.65)]


@pytest.fixture(scope="module")
def browser():
    yield from browsing.launch("chromium")


def expect_open(page, path):
    expect(page.locator("#opened-path")).to_have_text(path)


def test_keys_work_after_a_click_or_a_choice_and_back_leaves_a_closed_row_closed(site, browser):
    store_night(site.database, INBOX, INBOX_TASK)
    with visit(browser, serve(site, "--edit") + "jobs/1") as page:
        press = page.keyboard.press
        page.focus("#state")
        page.select_option("#state", "review")
        press("n")
        expect_open(page, "least.pdf")
        press("Shift+L")  # as its hint shows it
        expect(page.get_by_label("lease")).to_be_focused()
        press("2")
        page.click("#field-1 + p .link")
        press("Enter")
        expect(page.locator("#told")).to_contain_text("Saved least.pdf")
        press("n")
        expect_open(page, "nearly.pdf")
        page.click("#row-close")
        expect(page.locator("#opened")).to_be_hidden()
        until(lambda: not page.evaluate("isUnwinding"), "the history to be unwound")
        for search in ("?state=review", ""):
            page.evaluate("new Promise(done => { addEventListener('popstate', () => done()); history.back(); })")
            assert page.evaluate("location.search") == search
            expect(page.locator("#opened")).to_be_hidden()


def test_j_goes_through_the_rows_to_review_after_opening_the_first(site, browser):
    store_night(site.database, INBOX, INBOX_TASK)
    with visit(browser, serve(site) + "jobs/1") as page:
        page.click("text=open the first")
        expect_open(page, "least.pdf")
        page.keyboard.press("j")
        expect_open(page, "middling.pdf")


def test_j_goes_on_from_a_row_that_is_far_down_the_list(site, browser):
    made_up = list(made_up_rows(3500))
    store_night(site.database, made_up)
    with visit(browser, serve(site) + "jobs/1?row=3400") as page:
        expect_open(page, made_up[3399]["path"])
        page.keyboard.press("j")
        expect_open(page, made_up[3400]["path"])
        page.keyboard.press("Escape")
        expect(page.locator("#found")).to_contain_text("3,401–3,500")
