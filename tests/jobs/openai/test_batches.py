"""`/v1/files` and `/v1/batches` through OpenAI's own client, and `nightmill batch`."""

import csv
import io
import json
from contextlib import ExitStack, closing
from types import SimpleNamespace

import httpx2 as httpx
import openai
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion

from jobs.completions import CHAT, TEXT
from jobs.openai import batches
from tests.support import servers
from tests.support.batch_files import MODEL, answer, jsonl, records, request
from tests.support.browsing import launch, serve, visit
from tests.support.site import Site
from tests.support.waiting import until

TOKEN = "0123456789abcdef"
FILENAME = "견적; 1.jsonl"
METADATA = {"nightmill_priority": "-5", "team": "법무\0"}
ODD_ID = "=1\u2028<b>"


def connect(site):
    return openai.OpenAI(
        base_url=f"{serve(site, '--api', '--token', TOKEN)}v1",
        api_key=TOKEN,
        max_retries=0,
        http_client=httpx.Client(trust_env=False, timeout=120),
        _strict_response_validation=True,
    )


def upload(client, *lines, name="in.jsonl"):
    return client.files.create(file=(name, jsonl(*lines)), purpose="batch")


def create(client, file, **options):
    return client.batches.create(input_file_id=file.id, **{"endpoint": CHAT, "completion_window": "24h"} | options)


def reached(client, batch, status):
    return until(lambda: (now := client.batches.retrieve(batch.id)).status == status and now, f"a batch to be {status}")


def refusal(call, *arguments, **options):
    with pytest.raises(openai.APIStatusError) as caught:
        call(*arguments, **options)
    return caught.value.status_code, caught.value.param


def stored_bytes(site):
    return b"".join(file.read_bytes() for file in site.home.glob("nightmill.db*"))


def three_requests(word):
    return [request(ODD_ID, word), request("2", "Refuse: Never."), request("3", f"{word} again")]


@pytest.fixture(scope="module", params=["site", "fleet"])
def served(request, tmp_path_factory, tiny):
    """Yield a site on each of the two set-ups, with a server and its `client`."""
    with ExitStack() as stack:
        settings = {"model": tiny[MODEL]}
        if request.param == "fleet":
            if not servers.Redis.program:
                pytest.skip(f"Redis is not installed; {servers.HOW_TO_INSTALL}")
            settings["database_url"] = request.getfixturevalue("postgres").new_database()
            settings["broker_url"] = stack.enter_context(closing(servers.Redis())).url
        site = stack.enter_context(closing(Site(tmp_path_factory.mktemp("served"), **settings)))
        site.client = connect(site)
        yield site


@pytest.fixture(scope="module")
def histories(served):
    """Cancel two batches after two of their three requests, and return what the client saw of each on the way."""
    client = served.client
    files = [upload(client, *three_requests(word), name=FILENAME) for word in ("Mombasa", "Zanzibar")]
    histories = [SimpleNamespace(file=file, created=create(client, file, metadata=METADATA)) for file in files]
    for history in histories:
        history.queued = reached(client, history.created, "in_progress")
        answer(served.database, history.queued.job_id, most=2)
    assert client.files.delete(files[1].id).deleted  # A job no longer needs its input file.
    for history in histories:
        history.cancelling = client.batches.cancel(history.created.id)
    for history in histories:
        history.cancelled = reached(client, history.created, "cancelled")
    return histories


@pytest.fixture
def history(histories):
    """Return the history of the batch that no test changes."""
    return histories[0]


def test_an_upload_keeps_its_name_and_size(history):
    size = len(jsonl(*three_requests("Mombasa")))
    assert (history.file.filename, history.file.bytes, history.file.purpose) == (FILENAME, size, "batch")


def test_a_new_batch_is_validating_and_keeps_its_metadata(history):
    batch = history.created
    assert (batch.status, batch.metadata, batch.request_counts.total) == ("validating", METADATA, 0)


def test_a_batch_becomes_a_job_with_its_model_priority_and_source(served, history):
    batch = history.queued
    status = served.json("status", batch.job_id)
    assert (batch.model, status["priority"], status["source"]) == (MODEL, -5, f"{batch.id} ({FILENAME})")


def test_a_cancelled_batch_passes_through_its_statuses_in_order(history):
    batch = history.cancelled
    assert history.cancelling.status in ("cancelling", "cancelled")
    assert batch.created_at <= batch.in_progress_at <= batch.cancelling_at <= batch.cancelled_at


def test_a_cancelled_batch_counts_its_requests_and_tokens(history):
    batch = history.cancelled
    assert batch.request_counts.model_dump() == {"total": 3, "completed": 1, "failed": 2}
    assert (batch.usage.input_tokens, batch.usage.input_tokens_details.cached_tokens) == (10, 4)


def test_the_output_file_has_what_was_answered_before_the_cancel(served, history):
    (output,) = records(served.client.files.content(history.cancelled.output_file_id).text).values()
    assert output["custom_id"] == ODD_ID
    assert ChatCompletion.model_validate(output["response"]["body"]).choices[0].message.content == "Heard: Mombasa"


def test_the_error_file_has_the_refused_and_the_cancelled_requests(served, history):
    errors = records(served.client.files.content(history.cancelled.error_file_id).text)
    assert errors["2"]["response"]["body"]["error"]["message"] == "Never."
    assert errors["3"]["error"]["code"] == "batch_cancelled"


def test_the_files_of_a_batch_are_listed_as_its_output(served, history):
    batch = history.cancelled
    listed = served.client.files.list(purpose="batch_output", order="asc")
    assert [file.id for file in listed if batch.id in file.filename] == [batch.output_file_id, batch.error_file_id]


def test_the_output_of_a_batch_is_refused_as_input(served, history):
    output = served.client.files.retrieve(history.cancelled.output_file_id)
    assert refusal(create, served.client, output) == (400, "input_file_id")


def test_deleting_the_files_of_a_batch_erases_its_text_and_leaves_the_batch(served, histories):
    client = served.client
    batch = histories[1].cancelled
    for file_id in (batch.output_file_id, batch.error_file_id):
        assert client.files.delete(file_id).deleted
        assert refusal(client.files.content, file_id) == (404, "file_id")
    assert (served.count("texts"), served.count("file_chunks")) == (3, 1)  # These are the other batch's.
    assert b"Zanzibar" not in stored_bytes(served)
    assert client.batches.retrieve(batch.id) == batch


@pytest.mark.slow
def test_lists_are_paged_and_what_is_wrong_or_lacking_is_refused(anywhere):
    client = connect(anywhere)
    lines = [request(str(number), "é" * 300_000) for number in range(4)]
    large = upload(client, *lines, "{", lines[0])
    assert client.files.content(large.id).content == jsonl(*lines, "{", lines[0])
    uploads = [large, *(upload(client) for _ in range(4))]
    made = [create(client, file) for file in uploads]
    failed = [reached(client, batch, "failed") for batch in made]
    assert [[(item.line, item.code) for item in batch.errors.data] for batch in failed[:2]] == [
        [(5, "invalid_json_line"), (6, "duplicate_custom_id")],
        [(None, "empty_file")],
    ]
    assert all(batch.failed_at and not batch.in_progress_at for batch in failed)
    assert list(client.batches.list(limit=2)) == failed[::-1]
    assert (
        list(client.files.list(limit=2, order="asc")) == uploads == [client.files.retrieve(item.id) for item in uploads]
    )
    assert list(client.files.list(purpose="vision")) == []

    expiry, send = {"anchor": "created_at", "seconds": 3600}, client.files.create
    assert refusal(send, file=b"{}", purpose="batch", expires_after=expiry) == (400, "expires_after")
    assert refusal(send, file=b"{}", purpose="vision") == (400, "purpose")
    for wrong in (
        {"output_expires_after": expiry},
        {"endpoint": "/v1/moderations"},
        {"completion_window": "1h"},
        {"metadata": {"pages": 3}},
    ):
        assert refusal(create, client, large, **wrong) == (400, *wrong)
    assert refusal(create, client, large, metadata={"nightmill_priority": "high"})[0] == 400
    assert refusal(client.batches.cancel, made[0].id) == (409, "batch_id")
    assert refusal(client.batches.list, limit=101)[0] == refusal(client.files.list, extra_query={"kind": 1})[0] == 400
    assert refusal(client.batches.list, after="1") == (404, "after")
    assert refusal(client.batches.retrieve, f"batch_{1:020}") == (404, "batch_id")

    assert [client.files.delete(file.id).id for file in client.files.list(limit=2)] == [
        item.id for item in uploads[::-1]
    ]
    assert refusal(create, client, large) == (404, "input_file_id")


@pytest.mark.slow
def test_a_server_takes_up_what_a_killed_one_left_and_a_worker_answers_it(site):
    site.settings["lease_seconds"] = 5
    body = {"model": MODEL, "prompt": "The pump", "max_tokens": 3, "ignore_eos": True}
    file = upload(connect(site), *(request(name) | {"url": TEXT, "body": body} for name in "ab"))
    site.server.kill()
    site.server.wait()
    batches.create(site.database, file.id, TEXT)
    batches.claim(site.database, 5)
    client = connect(site)
    batch = reached(client, client.batches.list().data[0], "in_progress")
    site.work()
    batch = reached(client, batch, "completed")
    assert batch.in_progress_at <= batch.finalizing_at <= batch.completed_at
    bodies = [item["response"]["body"] for item in records(client.files.content(batch.output_file_id).text).values()]
    assert [Completion.model_validate(item).usage.completion_tokens for item in bodies] == [3, 3]
    assert batch.usage.output_tokens == site.json("stats", batch.job_id)["output_tokens"] == 6
    site.check_books(batch.job_id)


def write(site, *lines):
    (file := site.root / "in.jsonl").write_bytes(jsonl(*lines))
    return file


def test_the_command_reports_every_bad_line_before_any_work_and_spares_its_input(site):
    file = write(site, request("a", model="gpt-4o-mini"), "", "{", request("a"))
    done = site("batch", file, "--output", "out.jsonl", code=1)
    assert [line.partition(":")[0] for line in done.stderr.splitlines()[:-1]] == ["Line 1", "Line 3", "Line 4"]
    assert "--model" in done.stderr and not (site.root / "out.jsonl").exists() and not site.count("jobs")
    assert "needs a file" in site.refusal("batch", file, "--output", ".", code=2)
    (site.root / "link.jsonl").hardlink_to(file)
    for option in ("--output", "--errors"):
        assert "has the requests" in site.refusal("batch", file, option, "link.jsonl", code=2)


@pytest.mark.slow
def test_a_queued_batch_shows_as_a_job_is_no_night_and_gives_its_files_later(site):
    site.settings["keep_nights"] = 1
    file = write(site, request("=a", "One\nTwo"), request("b", "Refuse: Never."))
    for job_id in (1, 2):
        assert site("batch", file, "--queue").stdout == f"{job_id}\n"
        answer(site.database, job_id)
    assert site.count("jobs WHERE compared_with IS NULL AND state = 'finished'") == 2
    site("batch", "--job", 1, "--output", "out.jsonl", code=3)
    written = [list(records((site.root / name).read_text())) for name in ("out.jsonl", "out.errors.jsonl")]
    assert written == [["=a"], ["b"]]
    assert "has the requests" in site.refusal("batch", "--job", 1, "--output", file, code=2)

    assert "2 of 2 requests" in site("status", 1).stdout
    assert site("results", 1).stdout == "=a\n    Heard: One\n    Two\nb  failed\n    Never.\n"
    row = next(csv.DictReader(io.StringIO(site("results", 1, "--format", "csv").stdout)))
    assert (row["path"], row["reply"]) == ("'=a", "Heard: One\nTwo")
    assert "is a batch" in site.refusal("correct", 1, "=a", "--confirm", code=1)
    assert "is a batch" in site.refusal("organize", 1, "sorted", code=1)
    site("forget", file)
    assert b"Heard" not in stored_bytes(site) and not site.count("texts")


@pytest.fixture
def browser():
    yield from launch("chromium")


def test_a_report_shows_and_searches_the_replies_as_text(site, browser):
    site("batch", write(site, request("<i>a", "<b>Pump</b>"), request("b", "Valve")), "--queue")
    answer(site.database, 1)
    site("report", 1, "--output", "report.html")
    with visit(browser, f"{(site.root / 'report.html').as_uri()}?q=pump") as page:
        assert page.locator("#rows .reply").all_inner_texts() == ["Heard: <b>Pump</b>"]
        assert page.locator("#found").inner_text().startswith("1 request")


@pytest.mark.slow
def test_the_command_answers_with_a_real_model_and_goes_on_after_a_pause(site, smol):
    site.settings["context_tokens"] = 2048
    asked = {"model": "gpt-4o-mini", "temperature": 0, "max_tokens": 12}
    lines = [request(item, f"What is the capital of {item}?", **asked) for item in ("France", "Japan")]
    file = write(site, *lines, request("long", "pump " * 20_000, **asked))
    site("batch", file, "--model", smol, "--queue")
    site("pause", 1)
    assert "batch --job 1" in site("batch", "--job", 1, "--output", "out.jsonl", code=1).stderr
    site("resume", 1)
    assert site.json("batch", "--job", 1, "--output", "out.jsonl", code=3)["documents"]["succeeded"] == 2
    france, japan = (item["response"]["body"] for item in records((site.root / "out.jsonl").read_text()).values())
    assert "Paris" in france["choices"][0]["message"]["content"] and "Tokyo" in json.dumps(japan)
    assert france["model"] == smol.stem
    error = records((site.root / "out.errors.jsonl").read_text())["long"]["response"]["body"]["error"]
    assert error["code"] == "context_length_exceeded"
