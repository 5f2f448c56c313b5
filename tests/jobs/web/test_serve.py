"""The server's routes, metrics and guard, over real HTTP."""

import shutil
import subprocess

import httpx2 as httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from pydantic import TypeAdapter

from jobs.results.filters import Filter
from jobs.results.row import COLUMNS, ResultRow, result_page
from jobs.web.auth import refusal
from tests.support.browsing import serve
from tests.support.nights import made_up_rows, store_night
from tests.support.records import new_task

TOKEN = "0123456789abcdef"


def client(site, *options):
    return httpx.Client(base_url=serve(site, *options), trust_env=False, timeout=60)


def test_the_routes_give_what_the_commands_print(anywhere):
    anywhere.settings["price_per_kwh"] = 0.3
    folder = anywhere.folder({"a.txt": "The pump runs.", "b.txt": "The valve leaks.", "c.pdf": b"%PDF-1.7 no"})
    anywhere.do(folder, "--summarize", "--labels", "pump,valve")
    with client(anywhere) as web:
        assert web.get("api/jobs").json() == anywhere.json("status")
        assert web.get("api/jobs/last").json() == anywhere.json("status", 1)
        assert web.get("api/jobs/1/stats").json() == anywhere.json("stats", 1)
        assert web.get("api/workers").json() == anywhere.json("workers")
        rows = web.get("api/jobs/1/results").json()
        assert rows == list(anywhere.rows().values())
        assert all(list(TypeAdapter(ResultRow).validate_python(row)) == list(row) == list(COLUMNS) for row in rows)
        assert all(web.get(route).status_code == 200 for route in ("", "jobs/1", "jobs/1/overview", "docs", "metrics"))


def test_following_the_links_gives_every_row_once(site):
    rows = list(made_up_rows(250))
    store_night(site.database, rows)
    wanted = [row["path"] for row in rows if row.get("label") in ("계약", "loan")]
    with client(site) as web:
        found, route = [], "api/jobs/1/results?label=계약&label=LOAN&limit=7"
        while route:
            response = web.get(route)
            assert response.headers["X-Total-Count"] == str(len(wanted))
            found += [row["path"] for row in response.json()]
            route = response.links.get("next", {}).get("url")
        assert found == wanted
        past_the_end = web.get("api/jobs/1/results?offset=250")
        assert (past_the_end.json(), past_the_end.headers["X-Total-Count"]) == ([], "250")


def test_a_second_label_is_found_whatever_its_characters(database):
    labels = ("a", 'x, "a', "50%", "5_%", "é\\")
    rows = [{"path": label, "label": "first", "confidence": 0.9, "labels": ["first", label]} for label in labels]
    job_id = store_night(database, rows, new_task(0, ("first", *labels), multi_label=True))
    with database.read() as connection:
        for label in labels:
            assert [row["path"] for row in result_page(connection, job_id, Filter((label,)), 0, 9).rows] == [label]


def test_a_bad_request_is_told_why(site):
    store_night(site.database, made_up_rows(3))
    bad = {
        "api/jobs/2": (404, "no job '2'"),
        "api/jobs/" + "9" * 30: (404, "no job"),
        "api/jobs/1/results?label=x": (422, "no label 'x'"),
        "api/jobs/1/results?state=done": (422, "state takes"),
        "api/jobs/1/results?limit=1001": (422, "limit"),
        "api/jobs?offset=" + "9" * 30: (422, "offset"),
        "nothing": (404, "Not Found"),
    }
    with client(site) as web:
        for route, (code, words) in bad.items():
            response = web.get(route)
            assert (response.status_code, words in response.json()["detail"]) == (code, True), route
        assert "&lt;b&gt;" in web.get("jobs/<b>", headers={"Accept": "text/html"}).text
        assert {web.request(method, "api/jobs/1").status_code for method in ("POST", "PUT", "DELETE")} == {405}
    assert len(site.server.output.read_text().splitlines()) == 1


def test_without_a_token_only_loopback_and_its_names_will_do(site):
    assert "needs a token" in site.refusal("serve", "--host", "0.0.0.0", code=2)
    assert "16 to" in site.refusal("serve", "--token", "short", code=1)
    with client(site) as web:
        assert web.base_url.host == "127.0.0.1"
        hosts = {"localhost:9000": 200, "[::1]:80": 200, "rebound.example": 400, "127.0.0.1.example": 400}
        for route in ("", "api/jobs", "metrics", "openapi.json"):
            assert {host: web.get(route, headers={"Host": host}).status_code for host in hosts} == hosts
        assert "in use" in site.refusal("serve", "--port", web.base_url.port, code=1)


def test_an_empty_token_is_not_passed_over_in_silence(site):
    site.settings["token"] = ""
    assert "NIGHTMILL_TOKEN is empty" in site.refusal("serve", "--host", "0.0.0.0", code=2)
    with client(site):
        assert "NIGHTMILL_TOKEN is empty, so no token is asked for" in site.server.output.read_text()


def test_a_token_guards_every_route(site):
    site.settings["token"] = TOKEN
    with client(site) as web:
        for route in ("", "api/jobs", "metrics", "docs", "openapi.json"):
            assert web.get(route).status_code == web.get(route, auth=(TOKEN, "wrong")).status_code == 401
            assert web.get(route, auth=("anyone", TOKEN)).status_code == 200
            assert web.get(route, headers={"Authorization": f"Bearer {TOKEN}", "Host": "mill.example"}).is_success
    assert TOKEN not in site.server.output.read_text()


@given(st.sampled_from(["", "Basic ", "Bearer "]), st.text(st.characters(codec="latin-1")))
def test_no_other_header_passes_the_guard(scheme, text):
    assert refusal({"authorization": scheme + text, "host": "localhost"}, TOKEN)[0] == 401
    assert refusal({"host": f"{text}.example"}, None)[0] == 400


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed; apt-get install prometheus")
def test_promtool_accepts_the_metrics(site):
    with client(site) as web:
        empty = web.get("metrics").text
        store_night(site.database, [*made_up_rows(100), {"path": "last", "state": "queued"}], state="running")
        text = web.get("metrics").text
    for one in (empty, text):
        checked = subprocess.run(["promtool", "check", "metrics"], input=one, capture_output=True, text=True)
        assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(sample.name, *(sample.labels[key] for key in sorted(sample.labels))): sample.value for sample in samples}
    assert values["nightmill_jobs", "running"] == values["nightmill_job_waiting", "1"] == 1
    assert values["nightmill_job_documents", "1", "failed"] == 1
    assert values["nightmill_job_tokens_total", "1", "prompt"] == 99 * 500
    assert values["nightmill_job_energy_joules_total", "1", "cpu", "estimate"] == 99 * 80
    assert values["nightmill_job_progress_ratio", "1"] == pytest.approx(0.99)
