"""Headless Chromium and Firefox, and a running `nightmill serve`."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")

expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@contextmanager
def firefox():
    """The system's own, over WebDriver BiDi. A page cannot choose its colours there, so all are in dark mode."""
    dark = {"layout.css.prefers-color-scheme.content-override": 0}
    with sync_playwright() as playwright:
        yield playwright.firefox.launch(channel="moz-firefox", executable_path=FIREFOX, firefox_user_prefs=dark)


def launch(name):
    """For a fixture to yield from."""
    program, start, package = {"chromium": (CHROMIUM, chromium, name), "firefox": (FIREFOX, firefox, "firefox-esr")}[
        name
    ]
    if not program:
        pytest.skip(f"{name} is not installed; apt-get install {package}")
    with start() as browser:
        yield browser


@contextmanager
def visit(browser, address, expected_errors=None, **options):
    """A page that must log no error, open no dialog and ask for nothing elsewhere."""
    context = browser.new_context(**options)
    page, problems = context.new_page(), []
    own = address.partition("?")[0] if address.startswith("file:") else re.match(r"http://[^/]+/", address)[0]
    page.on("console", lambda line: problems.append(line.text) if line.type in ("error", "warning") else None)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: None if request.url.startswith((own, "data:")) else problems.append(request.url))
    try:
        page.goto(address)
        yield page
        assert not [one for one in problems if not (expected_errors and re.search(expected_errors, one))], problems
    finally:
        context.close()


def serve(site, *options):
    """Its address. The process is `site.server`."""
    site.server = site.start("serve", "--port", 0, *options)
    return until(lambda: re.search(r"http://\S+/", site.server.output.read_text()), "the server to listen")[0]
