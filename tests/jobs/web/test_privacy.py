"""What another user of the machine can learn: from the server, from `ps` and from the home."""

import os
import re
import shutil
import stat
from contextlib import contextmanager
from datetime import UTC, datetime

import httpx2 as httpx
import psutil
import pytest
from sqlalchemy import insert

from jobs.store.tables import chats
from jobs.web.auth import OPEN_PATHS, Access
from jobs.web.server import make_app
from tests.support.browsing import serve
from tests.support.nights import INBOX_TASK, paper, store_night

TOKEN = "0123456789abcdef"
NOBODY = 65534
PARTS = ("outcome", "overview", "totals", "currencies")
PAGES = ("/", "/jobs/1", *(f"/jobs/1/{part}" for part in PARTS), "/docs", "/openapi.json")  # not in the schema


def needs_root(test):
    return pytest.mark.may_skip(pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")(test))


@contextmanager
def as_nobody(address):
    """Yield a client whose connections belong to the user `nobody`."""
    with httpx.Client(base_url=address, trust_env=False, timeout=60) as web:
        web.get("metrics", headers={"Connection": "close"})  # `nobody` may be unable to read what this imports
        os.seteuid(NOBODY)
        try:
            yield web
        finally:
            os.seteuid(0)


def every_route(site):
    app = make_app(site.parsed_settings(), site.database, Access(edit=True, api=True))
    paths = app.openapi()["paths"]
    routes = [(method, re.sub(r"{\w+}", "1", path)) for path in paths for method in paths[path]]
    assert {("get", "/v1/files/1/content"), ("get", "/v1/batches"), ("get", "/api/jobs/1/results")} <= set(routes)
    return [*routes, *(("get", page) for page in PAGES), ("get", "/a-route-of-the-future")]


@needs_root
def test_another_user_is_refused_on_every_route_that_is_not_declared_open(site):
    store_night(site.database, [paper("a.pdf", 0.4)], INBOX_TASK)
    routes = every_route(site)
    with as_nobody(serve(site, "--edit", "--api")) as web:
        responses = [(path, web.request(method, path)) for method, path in routes]
        page = web.get("jobs/1", headers={"Accept": "text/html"})
    for path, response in [*responses, ("/jobs/1", page)]:
        if path in ("/metrics", "/health", "/docs", "/openapi.json"):
            assert response.status_code == 200, path
        else:
            assert (response.status_code, "NIGHTMILL_TOKEN" in response.text) == (403, True), path


@needs_root
def test_the_token_lets_another_user_in_and_nothing_else_does(site):
    store_night(site.database, [paper("a.pdf", 0.4)], INBOX_TASK)
    site.settings["token"], routes = TOKEN, every_route(site)
    with as_nobody(serve(site, "--edit", "--api")) as web:
        assert {web.request(method, path).status_code for method, path in routes} == {401}
        assert web.get("api/jobs/1/results", auth=("", TOKEN)).json()[0]["path"] == "a.pdf"


def test_the_open_routes_hold_no_name_label_text_or_error(site):
    (model := site.root / "zebrafish-models" / "tiny.gguf").parent.mkdir()
    shutil.copy(site.settings["model"], model)
    site.settings["model"] = model
    folder = site.folder({"zebrafish.txt": "Jane Zebrafish earns well.", "zebrafish.pdf": b"%PDF-1.7"}, "zebrafish")
    site.do(folder, "--summarize", "--labels", "zebrafish,other")
    with site.database.write() as connection:
        connection.execute(insert(chats), [{"id": 99, "model": str(model), "started_at": datetime.now(UTC)}])
    with httpx.Client(base_url=serve(site, "--api"), trust_env=False, timeout=60) as web:
        error = site.rows()["zebrafish.pdf"]["error"]
        bodies = {path: web.get(path).raise_for_status().text for path in OPEN_PATHS}
    assert "nightmill_chat_tokens_total{" in bodies["/metrics"]
    for path, body in bodies.items():
        assert not [secret for secret in ("zebrafish", str(site.root), error) if secret.lower() in body.lower()], path


@pytest.mark.parametrize("option", [("--token", TOKEN), (f"--token={TOKEN}",)])
def test_a_running_server_does_not_show_its_token_in_ps(site, option):
    with httpx.Client(base_url=serve(site, *option), trust_env=False, timeout=60) as web:
        assert (web.get("api/jobs").status_code, web.get("api/jobs", auth=("", TOKEN)).status_code) == (401, 200)
    assert TOKEN not in " ".join(psutil.Process(site.server.pid).cmdline())


def test_a_home_that_others_could_enter_is_closed(site):
    site.home.mkdir()
    site.home.chmod(0o755)
    site("status")
    assert stat.S_IMODE(site.home.stat().st_mode) == 0o700


def test_the_database_is_private_even_in_a_home_that_stays_shared(site):
    site.home.mkdir()
    site.home.chmod(0o1777)
    store_night(site.database, [paper("a.pdf", 0.4)], INBOX_TASK)
    files = list(site.home.glob(f"{site.database.file.name}*"))
    assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600] * 3
    for file in files:
        file.chmod(0o644)  # as earlier releases made them
    site("status")
    assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600] * 3
