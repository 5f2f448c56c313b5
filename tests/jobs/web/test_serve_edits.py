"""Who may read a document's text and correct its answers, over real HTTP."""

import socket
from contextlib import contextmanager

import httpx2 as httpx
import pytest
from sqlalchemy import insert

from jobs.store.tables import gone
from jobs.web.auth import held_by_own_process, is_own
from tests.support.browsing import serve
from tests.support.nights import INBOX_TASK, paper, store_night

TOKEN = "0123456789abcdef"
INBOX = [
    paper("2026/b.pdf", 0.9, change="unchanged"),
    paper("a.pdf", 0.4, change="new"),
    {"path": "c.pdf", "state": "failed", "error": "It is damaged.", "change": "moved"},
]
ROW = "api/jobs/1/results/2"
TEXT, CORRECTION = f"{ROW}/text", f"{ROW}/correction"


@contextmanager
def client(site, *options):
    store_night(site.database, INBOX, INBOX_TASK)
    with httpx.Client(base_url=serve(site, *options), trust_env=False, timeout=60) as web:
        yield web
    about_token = ["The token is the password, with any user name."] if "--token" in options else []
    assert site.server.output.read_text().splitlines() == [f"Serving at {web.base_url}", *about_token]


def test_a_row_is_read_corrected_and_put_back(anywhere):
    with client(anywhere, "--edit") as web:
        before, text = web.get(ROW).json(), INBOX[1]["text"]
        assert before == anywhere.rows()["a.pdf"] | {"stamp": before["stamp"], "undone": []}
        whole = {"text": text, "start": 0, "total": len(text), "page_starts": INBOX[1]["page_starts"]}
        assert web.get(TEXT).json() == whole
        assert web.get(TEXT, params={"offset": 1, "limit": 4}).json() == whole | {"text": "😀 임대", "start": 1}
        assert web.get(TEXT, params={"offset": 10**9}).json() == whole | {"text": "", "start": len(text)}
        # The values are as the page's boxes hold them.
        fields = {"total": "EUR 1,234.60", "due": "2027-03-03", "signed": ""}
        saved = web.post(CORRECTION, json={"label": "loan", "fields": fields}).json()
        assert [one["after"] for one in saved["changes"]] == ["loan", "EUR 1,234.60", "2027-03-03", "not found"]
        assert saved["row"].items() > anywhere.rows()["a.pdf"].items() and saved["row"] != before
        undone = web.post(CORRECTION, json={"undo": True}).json()["row"]
        assert undone == before | {"undone": saved["row"]["by_person"]}
        assert web.post(CORRECTION, json={"redo": True}).json()["row"] == saved["row"]
        assert "POST /api/jobs/{job}/results/{id}/correction" in web.get("docs").text


def test_a_page_gets_its_display_texts_from_the_server(site):
    with client(site, "--edit") as web:
        [row] = web.get("api/jobs/1/results?display=true&q=a.pdf").json()
        assert (row["confidence_text"], row["fields"]["signed"]["shown"]) == ("40%", "yes")
        row = web.post(f"{CORRECTION}?display=true", json={"label": "loan", "fields": {"total": "360"}}).json()["row"]
        shown = [(part["confidence_text"], part["fields"]["total"]["shown"]) for part in (row, row["model_answers"])]
        assert shown == [("", "EUR 360"), ("40%", "EUR 1,234.50")]


def test_an_answer_that_changed_since_it_was_read_is_a_conflict(site):
    with client(site, "--edit") as web:
        seen = {"stamp": web.get(ROW).json()["stamp"]}
        web.post(CORRECTION, json={"label": "loan"})
        for edit in ({"confirm": True}, {"label": "lease"}, {"label": "other"}, {"undo": True}):
            response = web.post(CORRECTION, json=edit | seen)
            assert (response.status_code, "its label is now 'loan'" in response.json()["detail"]) == (409, True)
        row = web.post(CORRECTION, json={"summary": "Mine."} | seen).json()["row"]
        assert (row["label"], row["by_person"]) == ("loan", ["label", "summary"])


def test_a_bad_correction_is_told_why_and_changes_nothing(site):
    bad = {
        '{"label": "x"}': "no label 'x'",
        '{"label": "loan", "fields": {"total": "much"}}': "total takes",
        '{"fields": {"size": "1"}}': "no field 'size'",
        '{"summary": "a\\u0000"}': "control characters",
        '{"summary": "\\ud800"}': "summary",
        '{"label": "\\ud800"}': "label",
        '{"\\ud800": 1}': "",
        '{"lable": "loan"}': "lable",
        '{"confirm": "no"}': "confirm",
        '{"undo": true, "confirm": true}': "Undoing",
        "{}": "Give an answer",
        "{": "JSON",
    }
    with client(site, "--edit") as web:
        other = store_night(site.database, INBOX, INBOX_TASK)
        for body, words in bad.items():
            response = web.post(CORRECTION, content=body, headers={"Content-Type": "application/json"})
            assert (response.status_code, words in response.json()["detail"]) == (422, True), body
        rows = {"1/results/3": 422, "1/results/99": 404, f"{other}/results/2": 404, f"1/results/{'9' * 30}": 422}
        assert {row: web.post(f"api/jobs/{row}/correction", json={"confirm": True}).status_code for row in rows} == rows
        assert web.get(f"api/jobs/{other}/results/2/text").status_code == 404
        assert web.post(CORRECTION, json={"summary": "x" * 2**20}).status_code == 413
        assert web.get(CORRECTION).headers["Allow"] == "POST"
    assert site.count("corrections") == 0


def test_without_edit_nothing_is_written(site):
    with client(site) as web:
        response = web.post(CORRECTION, json={"confirm": True})
        assert (response.status_code, "serve --edit" in response.json()["detail"]) == (405, True)
        assert {method for path in web.get("openapi.json").json()["paths"].values() for method in path} == {"get"}
        assert 'id="form"' not in web.get("jobs/1").text
    assert site.count("corrections") == 0


@pytest.mark.parametrize("options", [(), ("--token", TOKEN)])
def test_another_sites_request_writes_nothing(site, options):
    with client(site, "--edit", *options) as web:
        own = str(web.base_url).rstrip("/")
        if options:
            assert web.get(TEXT).status_code == web.post(CORRECTION, json={"confirm": True}).status_code == 401
            web.auth = ("", TOKEN)  # as a browser that remembers it
        refused = [
            ({"Sec-Fetch-Site": "cross-site"}, 403),
            ({"Sec-Fetch-Site": "same-site", "Origin": own}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
            ({"Content-Type": "text/plain"}, 415),
            ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
            *([] if options else [({"Host": "rebound.example", "Sec-Fetch-Site": "same-origin"}, 400)]),
        ]
        for headers, code in refused:
            assert web.post(CORRECTION, json={"confirm": True}, headers=headers).status_code == code, headers
        asked = web.options(CORRECTION, headers={"Origin": "http://a.example", "Access-Control-Request-Method": "POST"})
        assert "Access-Control-Allow-Origin" not in asked.headers
        assert site.count("corrections") == 0
        behind_a_proxy = {"Origin": "https://mill.example", "Sec-Fetch-Site": "same-origin"}
        for headers in ({"Origin": own}, behind_a_proxy):
            assert web.post(CORRECTION, json={"confirm": True}, headers=headers).is_success


def test_no_text_withholds_it_from_everyone(site):
    with client(site, "--no-text") as web:
        assert web.get(TEXT).status_code == 403
        assert "--no-text" in web.get("jobs/1").text


def test_no_text_withholds_an_uploaded_batch_file(site):
    with client(site, "--no-text", "--api") as web:
        file = web.post("v1/files", files={"file": ("a.jsonl", b"Private.")}, data={"purpose": "batch"}).json()
        assert web.get(f"v1/files/{file['id']}").json()["bytes"] == len("Private.")
        response = web.get(f"v1/files/{file['id']}/content")
        assert response.status_code == 403 and "--no-text" in response.json()["error"]["message"]


def test_a_forgotten_document_has_no_text(site):
    folder = site.folder({"a.txt": "Private."})
    site.submit(folder)
    with httpx.Client(base_url=serve(site), trust_env=False, timeout=60) as web:
        assert web.get("api/jobs/1/results/1/text").json()["text"] == "Private."
        site("forget", folder / "a.txt")
        assert web.get("api/jobs/1/results/1/text").json()["text"] == ""


@pytest.mark.parametrize("check", [is_own, held_by_own_process])
def test_a_connection_is_ones_own_only_while_it_is_held(check):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as near:
            ends = near.getsockname(), listener.getsockname()
            assert check(*ends)
        assert not check(*ends)


@pytest.mark.slow
def test_the_routes_and_the_report_can_show_only_what_changed(site):
    def report(*options):
        site("report", 1, "--output", "night.html", *options)
        return (site.root / "night.html").read_text()

    with client(site) as web:
        with site.database.write() as connection:
            connection.execute(insert(gone), [{"job_id": 1, "path": one} for one in ("2026/old.pdf", "2026-secret")])
        for query, ids in {
            "changed=true": [2, 3],
            "order=-path": [3, 2, 1],
            "order=confidence&q=pdf": [2, 1, 3],
        }.items():
            assert [row["id"] for row in web.get(f"api/jobs/1/results?{query}").json()] == ids
        assert "no field or column 'size'" in web.get("api/jobs/1/results?order=size").json()["detail"]
        assert web.get("api/jobs/1/gone").json() == ["2026/old.pdf", "2026-secret"]
        assert "2026-secret" in web.get("jobs/1/overview").text
    changed, of_folder = report("--changed"), report("--path", "2026")
    assert ["a.pdf" in changed, "2026/old.pdf" in changed, "b.pdf" in changed] == [True, True, False]
    assert ["2026/old.pdf" in of_folder, "secret" in of_folder] == [True, False]
    for path in ("a.pdf", "2026/b.pdf"):
        site("correct", 1, path, "--summary", "Mine.", "--field", "total=900")
    assert "The rent" in report()
    assert not [words for words in ("The rent", "1.234,50", "900 €") if words in report("--no-evidence")]
