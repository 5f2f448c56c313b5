"""Submitting uploads and steering jobs, over real HTTP."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx2 as httpx
import pytest

from jobs.web.submitting import MOST_FILES
from tests.support import sample_files, tiny_embedding
from tests.support.browsing import serve
from tests.support.site import Site
from tests.support.waiting import until

TOKEN = "0123456789abcdef"
NOTE = [("a.txt", b"The pump runs.")]


def client(site, *options):
    return httpx.Client(base_url=serve(site, *options), trust_env=False, timeout=300)


def post(web, files=NOTE, headers=None, **options):
    parts = [("files", file) for file in files]
    return web.post("api/jobs", files=parts, data={"options": json.dumps(options)}, headers=headers)


@pytest.fixture(scope="module")
def served(tmp_path_factory, tiny, tiny_model_dir):
    """One server for the tests that do not mind each other's jobs."""
    with closing(Site(tmp_path_factory.mktemp("served"), model=tiny["qwen3moe"], model_dir=tiny_model_dir)) as site:
        (site.root / "tmp").mkdir()
        site.variables["TMPDIR"] = str(site.root / "tmp")
        with client(site, "--api") as web:
            site.variables.clear()
            yield site, web


@pytest.mark.skipif(not shutil.which("tesseract"), reason="apt-get install tesseract-ocr")
@pytest.mark.parametrize(("options", "queued"), [({}, 1), ({"no_ocr": True}, 0), ({"ocr": False}, 0)])
def test_an_uploaded_scan_is_read_unless_ocr_is_turned_off(served, options, queued):
    answer = post(served[1], [("a.png", sample_files.picture("Rent"))], dry_run=True, **options)
    assert answer.json()["documents"]["queued"] == queued


def test_uploads_of_any_format_become_the_rows_that_a_folder_would(served):
    site, web = served
    files = {
        "scan.pdf": sample_files.pdf(["The lease of the mill ends in May."]),
        "box.zip": sample_files.archive({"in.txt": "The valve leaks."}),
        "mail.mbox": b"From a@example.org Mon Jan  4 10:00:00 2027\nSubject: Rent\n\nIt is due.\n",
        "회의.txt": "예산이 늘었다. 회의는 내일 열린다.".encode("cp949"),
        "broken.docx": b"PK",
        "empty.txt": b"",
        "song.mp3": b"la" * 1_000_000,
    }
    fields = {"total": {"type": "money", "description": "To pay"}}
    answer = post(web, files.items(), labels={"lease, rent": "Of land", "other": None}, fields=fields, priority=5)
    assert answer.status_code == 201, answer.text
    status = answer.json()
    assert answer.headers["location"] == f"/api/jobs/{status['id']}"
    assert (status["priority"], status["labels"]) == (5, ["lease, rent", "other"])
    assert status["options"]["descriptions"] == ["Of land", ""]
    assert status["options"]["fields"] == [{"name": "total"} | fields["total"]]
    rows = "SELECT path, state, error, text_digest, page_starts FROM documents WHERE job_id = :job ORDER BY path"
    assert site.sql(rows, job=status["id"]) == site.sql(rows, job=site.submit(site.folder(files)))
    assert status["documents"]["queued"] == 4
    assert not list((site.root / "tmp").iterdir())


def test_names_are_mere_names_and_uploads_are_no_nights_of_each_other(served):
    site, web = served
    private = site.folder({"private.txt": "Not for callers"}, "own") / "private.txt"
    names = ["a.txt", "a.txt", "../../a.txt", str(private), "sub/b.txt"]
    post(web, [("a.txt", b"Before"), ("gone.txt", b"Gone")])
    job = post(web, [(name, f"Text {number}".encode()) for number, name in enumerate(names)]).json()["id"]
    rows = web.get(f"api/jobs/{job}/results").json()
    assert [row["path"] for row in rows] == ["a.txt", "a (2).txt", "a (3).txt", str(private)[1:], "sub/b.txt"]
    texts = [web.get(f"api/jobs/{job}/results/{row['id']}/text").json()["text"] for row in rows]
    assert texts == [f"Text {number}" for number in range(5)]
    assert {row["change"] for row in rows} == {"new"} and web.get(f"api/jobs/{job}/gone").json() == []


def test_a_table_is_read_by_rows_and_a_dry_run_stores_nothing(served):
    site, web = served
    table, before = [("t.csv", b"key,body\nk1,One\nk2,Two\n")], site.count("jobs")
    dry = post(web, table, rows="body", dry_run=True)
    assert (dry.status_code, dry.json()["documents"]["queued"], site.count("jobs")) == (200, 2, before)
    options = json.dumps({"rows": ["body"], "id_column": "key", "model": "qwen3moe"}).encode()
    job = web.post("api/jobs", files=[("files", table[0]), ("options", ("task.json", options))]).json()
    assert [row["path"] for row in web.get(f"api/jobs/{job['id']}/results").json()] == ["t.csv/k1", "t.csv/k2"]


@pytest.mark.parametrize(
    "options, message",
    [
        *(({name: "x"}, f"no option '{name}'") for name in ("labels_file", "fields_file", "notify", "paths", "output")),
        ({"new_only": True}, "no option 'new_only'"),
        ({"model": "/srv/model.gguf"}, "There is no model"),
        ({"model": "owner/repository:file.gguf"}, "There is no model"),
        ({"labels": {"a": 1, "b": 2}}, "`labels` must be"),
        ({"labels": ["a", "\ud800"]}, "label"),
        ({"fast": True}, "`fast` needs `labels`."),
        ({"fields": [[]]}, "`fields` must be"),
        ({"at": "soon"}, "`at` takes"),
        ({"rows": "body"}, "no table"),
        ({"exclude": "*"}, "Nothing to read in the uploads"),
    ],
)
def test_bad_options_are_refused_and_leave_no_job(served, options, message):
    site, web = served
    before, answer = site.count("jobs"), post(web, **options)
    assert (answer.status_code, site.count("jobs")) == (422, before)
    assert message in answer.json()["detail"]


def test_a_bad_form_is_refused(served):
    site, web = served
    note, before = {"files": NOTE[0]}, site.count("jobs")
    part = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.txt"\r\n\r\nText\r\n'

    def raw(body):
        return {"content": body, "headers": {"Content-Type": "multipart/form-data; boundary=b"}}

    for code, message, request in (
        (415, "multipart/form-data", {"json": {"labels": ["a", "b"]}}),
        (422, "There are no files", {"files": {"options": (None, "{}")}}),
        (422, "reads no path", {"files": {"files": (None, "inbox")}}),
        (422, "no part 'labels'", {"files": note, "data": {"labels": "a,b"}}),
        (422, "no parameters", {"files": note, "params": {"labels": "a,b"}}),
        (422, "not valid JSON", {"files": note, "data": {"options": "labels=a,b"}}),
        (422, "not valid JSON", {"files": note, "data": {"options": "[" * 100_000}}),
        (422, "twice", {"files": note, "data": {"options": '{"fast": true, "fast": false}'}}),
        (422, "a JSON object", {"files": note, "data": {"options": "[]"}}),
        (400, "maximum size", {"files": note, "data": {"options": " " * 1_000_001}}),
        (400, "last boundary", raw(part * 2)),
        (400, "cannot be read", raw(b"Text")),
        (413, "at most 10,000 files", raw(part * (MOST_FILES + 2) + b"--b--\r\n")),
    ):
        answer = web.post("api/jobs", **request)
        assert (answer.status_code, message in answer.json()["detail"]) == (code, True), answer.text
    assert site.count("jobs") == before and "Traceback" not in site.server.output.read_text()


def test_too_large_a_body_is_refused_before_it_is_sent(served):
    with closing(HTTPConnection(urlsplit(str(served[1].base_url)).netloc, timeout=300)) as connection:
        connection.request("POST", "/api/jobs", headers={"Content-Length": str(10**9)})
        assert connection.getresponse().status == 413


def test_a_job_is_paused_resumed_and_cancelled(served, hook):
    site, web = served
    job = site.submit(site.folder(1, "steered"), "--notify", hook.url)
    for command, state in (("pause", "paused"), ("pause", "paused"), ("resume", "queued"), ("cancel", "cancelled")):
        assert web.post(f"api/jobs/{job}/{command}").json()["state"] == state
    assert web.post("api/jobs/last/cancel").json() == site.json("status", job)
    assert "cancelled" in until(hook.titles, "the message")[0]
    assert (web.post(f"api/jobs/{job}/resume").status_code, web.post("api/jobs/999/pause").status_code) == (409, 404)


def test_the_server_answers_while_an_upload_is_being_stored(served):
    site, web = served
    with ThreadPoolExecutor(1) as thread:
        with site.database.write():  # holds up the submit
            uploading = thread.submit(post, web)
            for _ in range(20):
                assert web.get("api/workers").status_code == 200
            assert not uploading.done()
        assert uploading.result().status_code == 201


def test_the_routes_are_described(served):
    page = served[1].get("docs").text
    assert all(f"POST /api/jobs{route}<" in page for route in ("", "/{job}/pause")) and "multi_label" in page


@pytest.mark.slow
def test_only_those_who_may_use_the_api_make_or_steer_jobs(site):
    site.submit(site.folder(1))

    def codes(web, **headers):
        steered = (web.post(f"api/jobs/1/{command}", headers=headers) for command in ("pause", "resume", "cancel"))
        return {answer.status_code for answer in (post(web, headers=headers), *steered)}

    with client(site, "--edit") as web:
        assert codes(web) == {405}
    with client(site, "--api", "--token", TOKEN) as web:
        key = {"Authorization": f"Bearer {TOKEN}"}
        assert codes(web) == codes(web, Authorization="Bearer wrong") == {401}
        assert codes(web, **key, Origin="https://example.org") == {403}
        assert codes(web, **key, **{"Sec-Fetch-Site": "cross-site"}) == {403}
        assert site.sql("SELECT state FROM jobs") == [("queued",)]
        assert codes(web, **key) == {200, 201}


@pytest.mark.slow
def test_a_worker_answers_an_upload_and_no_request_starts_a_download(anywhere):
    anywhere.settings["model_dir"] = anywhere.root / "models"
    embedding_folder = tiny_embedding.install(anywhere.root / "models").parent
    with client(anywhere, "--api") as web:
        post(web, labels=["pump", "valve"], summarize=True)
        anywhere.work()
        assert anywhere.check_books()["a.txt"]["label"] in ("pump", "valve")
        again = post(web, [("b.txt", NOTE[0][1])], labels=["pump", "valve"]).json()
        assert (again["state"], again["reused_documents"]) == ("finished", 1)
        assert "nightmill models pull gpt-oss-120b" in post(web, model="gpt-oss-120b").text
    assert list((anywhere.root / "models").iterdir()) == [embedding_folder]
