"""Chat through the `openai` package, a real server and real workers."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import httpx2
import openai
import psutil
import pytest
from pydantic import BaseModel, Field

from jobs.openai.chat_router import MOST_OPEN_CHATS
from jobs.queue.mailbox import open_mailbox
from tests.support.browsing import serve
from tests.support.site import Site
from tests.support.stalling import assert_all_succeed, crawl
from tests.support.waiting import until

TOKEN = "0123456789abcdef"
TINY = "qwen3moe"
ENDLESS = {"max_tokens": 10_000, "extra_body": {"ignore_eos": True}}


def connect(site):
    site.settings["token"] = TOKEN
    address = f"{serve(site, '--api')}v1"
    return openai.OpenAI(base_url=address, api_key=TOKEN, max_retries=0, timeout=120, _strict_response_validation=True)


def start_worker(site, *options):
    worker = site.start("worker", *options)
    until(lambda: site.count(f"workers WHERE pid = {worker.pid}"), "the worker to start")
    return worker


def chat(client, said="Hello", model=TINY, **options):
    return client.chat.completions.create(model=model, messages=[{"role": "user", "content": said}], **options)


def refusal(client, **options):
    with pytest.raises(openai.APIStatusError) as refused:
        chat(client, **options)
    return refused.value


def used(site):
    return (site.json("stats", "--chat") or [{"answers": 0, "output_tokens": 0, "energy_joules": 0}])[0]


def child(site):
    return psutil.Process(site.sql("SELECT pid FROM shifts WHERE ended_at IS NULL")[0][0])


@pytest.fixture
def real(tmp_path_factory, smol):
    site = Site(tmp_path_factory.mktemp("a-home-whose-path-is-too-long-for-a-socket" * 2))
    site.client = connect(site)
    start_worker(site)
    yield site
    site.close()


@pytest.mark.slow
def test_a_real_model_answers_several_turns_whole_streamed_and_in_a_schema(real):
    class Capital(BaseModel):
        city: str = Field(max_length=12)
        is_in_europe: bool

    client, secret = real.client, "73915528"
    assert "smollm2-135m" in [model.id for model in client.models.list()]
    messages = [{"role": "system", "content": f"Be helpful. Ticket: {secret}"}]
    messages.append({"role": "user", "content": "What is the capital of France?"})
    asked = {"model": "smollm2-135m", "messages": messages, "temperature": 0, "max_tokens": 40}
    whole = client.chat.completions.create(**asked)
    assert "Paris" in whole.choices[0].message.content

    *chunks, last = client.chat.completions.create(**asked, stream=True, stream_options={"include_usage": True})
    assert len(chunks) == last.usage.completion_tokens > 3 and last.usage.prompt_tokens == whole.usage.prompt_tokens
    assert "Paris" in "".join(chunk.choices[0].delta.content for chunk in chunks)
    assert [bool(chunk.choices[0].finish_reason) for chunk in chunks] == [False] * (len(chunks) - 1) + [True]

    messages += [whole.choices[0].message, {"role": "user", "content": "What is the capital of Italy?"}]
    following = client.chat.completions.create(**asked)
    assert "Rome" in following.choices[0].message.content
    assert following.usage.prompt_tokens_details.cached_tokens >= whole.usage.prompt_tokens - 1
    assert client.chat.completions.parse(**asked, response_format=Capital).choices[0].message.parsed.city

    went_on = client.completions.create(model="smollm2-135m", prompt="1, 2, 3,", temperature=0, stop=" 6", logprobs=1)
    assert (went_on.choices[0].text, went_on.choices[0].logprobs.text_offset[0]) == (" 4, 5,", 8)

    until(lambda: used(real)["answers"] == 5 and used(real)["energy_joules"], "chat's use to be recorded")
    assert "smollm2-135m" in real("stats", "--chat").stdout
    assert (real.json("status"), real.json("workers")[0]["jobs"]) == ([], [])
    assert not [file for file in real.root.rglob("*") if file.is_file() and secret.encode() in file.read_bytes()]

    too_long = refusal(client, model="smollm2-135m", said="word " * 20_000, stream=True)
    assert (too_long.status_code, too_long.code) == (400, "context_length_exceeded")


def test_refusals_come_in_openais_form_before_any_stream(site, tiny):
    client = connect(site)
    assert client.models.list().data[0].id == TINY
    no_worker = refusal(client, stream=True)
    assert (no_worker.status_code, no_worker.code, no_worker.response.headers["retry-after"]) == (
        503,
        "no_worker",
        "10",
    )
    assert "nightmill worker" in no_worker.message
    assert refusal(client, model=str(tiny["gpt-oss"])).code == "model_not_found"
    assert refusal(client, n=2).param == "n"
    assert refusal(client, said="x" * 1_000_001).status_code == 413
    assert refusal(client.with_options(api_key="wrong")).code == "invalid_api_key"
    assert refusal(client, extra_headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    with pytest.raises(openai.NotFoundError) as unknown:
        client.embeddings.create(model=TINY, input="x")
    assert unknown.value.type == "invalid_request_error"

    plain = client.with_options(base_url=f"{serve(site)}v1")
    assert refusal(plain).status_code == 404 and "--api" in refusal(plain).message


@pytest.mark.slow
def test_a_closed_window_says_when_to_come_back(site):
    opens_at = datetime.now(UTC) + timedelta(hours=3)
    client = connect(site)
    start_worker(site, "--window", f"{opens_at:%H:%M}-{opens_at + timedelta(hours=1):%H:%M} UTC")
    until(lambda: site.count("workers WHERE state = 'closed'"), "the window to close")
    closed = refusal(client, stream=True)
    assert (closed.status_code, closed.code) == (503, "window_closed")
    assert 2 * 3600 < int(closed.response.headers["retry-after"]) <= 3 * 3600


@pytest.mark.slow
def test_a_model_that_cannot_be_loaded_is_a_503_with_the_reason(site):
    site.settings["model"] = site.folder({"broken.gguf": "not a model"}) / "broken.gguf"
    client = connect(site)
    start_worker(site)
    refused = refusal(client, model="broken")
    assert (refused.status_code, refused.code) == (503, "model_unavailable") and "not a GGUF" in refused.message


@pytest.mark.slow
def test_chat_goes_ahead_of_a_job_in_its_own_child_and_is_not_charged_to_it(anywhere):
    site = anywhere
    crawl(site, 0.002)
    site.settings["context_tokens"] = 2048  # so that documents must give up their cells
    site.submit(site.folder(4), "--sentences", 1, "--labels", "a,b")
    client, done = connect(site), "documents WHERE state = 'succeeded'"
    start_worker(site)
    busy = site.busy_child()
    with chat(client, "x" * 1500, stream=True, **ENDLESS | {"max_tokens": 400}) as stream:
        next(stream)
        assert len([next(stream) for _ in range(10)]) == 10
        assert site.count(done) < 4
        assert child(site) == busy
    until(lambda: site.count("jobs WHERE state = 'chat' AND open_chats = 0"), "the chat to end")
    crawl(site, 0)
    assert_all_succeed(site)
    assert site.count("attempts") == 4 and site.count("shifts") == 1
    chatted, job = used(site), site.json("stats", "last")
    assert chatted["prompt_tokens"] > 1500 and chatted["energy_joules"] > 0 and 10 < chatted["output_tokens"] < 400
    assert max(row["prompt_tokens"] for row in site.rows().values()) < 1500
    assert (
        chatted["energy_joules"] + job["energy_joules"] <= site.sql("SELECT sum(joules) FROM readings")[0][0] * 1.0001
    )
    site("delete", "last")
    assert used(site) == chatted


@pytest.mark.slow
def test_chat_takes_the_cores_from_a_job_on_another_model_which_loses_nothing(site, tiny):
    crawl(site, 0.004)
    site.submit(site.folder(4), "--sentences", 3, "--model", tiny["gpt-oss"], "--priority", 1000)
    client = connect(site)
    start_worker(site)
    site.busy_child()
    with chat(client, stream=True, **ENDLESS) as stream:
        next(stream)
        assert "answering chat" in site.reason()
    until(lambda: site.count("jobs WHERE state = 'chat' AND open_chats = 0"), "the chat to end")
    crawl(site, 0)
    with site.database.write() as connection:  # the chat has paused for long
        connection.exec_driver_sql("UPDATE jobs SET touched_at = '2020-01-01 00:00:00' WHERE state = 'chat'")
    assert_all_succeed(site)
    assert not site.count("attempts WHERE state = 'crashed'")


@pytest.mark.slow
def test_a_job_finishes_under_ceaseless_chat(site):
    client, over = connect(site), threading.Event()
    start_worker(site)

    def keep_chatting():
        while not over.is_set():
            with chat(client, stream=True, **ENDLESS) as stream:
                any(over.is_set() for _ in stream)

    with ThreadPoolExecutor(3) as threads:
        clients = [threads.submit(keep_chatting) for _ in range(3)]
        try:
            until(lambda: used(site)["output_tokens"], "chat to be answered")
            site.submit(site.folder(6), "--labels", "a,b")
            assert_all_succeed(site)
        finally:
            over.set()
    assert [chatter.exception() for chatter in clients] == [None] * 3


@pytest.mark.slow
def test_a_stream_goes_on_unchanged_when_its_shift_ends_or_its_child_is_killed(anywhere):
    site = anywhere
    crawl(site, 0)
    client = connect(site)
    # Between two tokens, so that no draw is close enough for rounding to tip it.
    asked = {"max_tokens": 600, "seed": 3, "temperature": 2, "logit_bias": {65: 100, 66: 100}, "logprobs": True}
    start_worker(site)
    expected = chat(client, **asked).choices[0].logprobs.content
    crawl(site, 0.002)
    with chat(client, stream=True, **asked) as stream:
        chunks = [next(stream)]
        child(site).kill()
        until(lambda: site.count("shifts WHERE model_file IS NOT NULL") == 2, "another child to take it")
        site.submit(site.folder(1))  # its shift takes the place of chat's own
        until(lambda: site.count("shifts WHERE model_file IS NOT NULL") >= 3, "the job to begin")
        crawl(site, 0)
        chunks += stream
    found = [entry for chunk in chunks for entry in chunk.choices[0].logprobs.content]
    assert [one.token for one in found] == [one.token for one in expected] and len({one.token for one in found}) == 2
    assert [one.logprob for one in found] == pytest.approx([one.logprob for one in expected], abs=0.03)
    assert_all_succeed(site)


@pytest.mark.slow
def test_a_full_queue_gets_429_and_clients_that_hang_up_free_their_places(site):
    crawl(site, 0.002)
    site.settings["slots"] = 1
    client = connect(site)
    start_worker(site)
    address = urlsplit(str(client.base_url))
    body = json.dumps({"model": TINY, "prompt": "x", "max_tokens": 10_000, "ignore_eos": True})
    head = f"POST /v1/completions HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {len(body)}"
    callers = [socket.create_connection((address.hostname, address.port)) for _ in range(MOST_OPEN_CHATS)]
    for caller in callers:
        caller.sendall(f"{head}\r\n\r\n{body}".encode())
    until(lambda: site.count(f"jobs WHERE open_chats = {MOST_OPEN_CHATS}"), "the queue to fill")
    full = refusal(client, stream=True)
    assert (full.status_code, full.code) == (429, "queue_full") and full.response.headers["retry-after"]
    for caller in callers:
        caller.close()
    until(lambda: site.count("jobs WHERE open_chats = 0"), "the queue to empty")
    with ThreadPoolExecutor(3) as threads:  # each would wait for hours behind those
        assert all(threads.map(lambda _: chat(client, max_tokens=2).usage.completion_tokens, range(3)))
    until(lambda: used(site)["answers"] == 3, "chat's use to be recorded")
    metrics = httpx2.get(f"http://{address.netloc}/metrics", headers={"Authorization": f"Bearer {TOKEN}"})
    assert "nightmill_chat_tokens_total" in metrics.text
    assert "Traceback" not in site.server.output.read_text()


@pytest.mark.slow
def test_a_stream_outlives_a_restart_of_redis_and_ends_in_an_error_when_the_worker_goes(fleet, redis_server):
    crawl(fleet, 0.001)
    client, worker = connect(fleet), start_worker(fleet)
    with chat(client, stream=True, **ENDLESS | {"max_tokens": 150}) as stream:
        next(stream)
        redis_server.stop()
        redis_server.start()
        crawl(fleet, 0)
        assert len(list(stream)) == 149
    crawl(fleet, 0.001)
    with pytest.raises(openai.APIError, match="No worker is running"), chat(client, stream=True, **ENDLESS) as stream:
        next(stream)
        worker.terminate()
        list(stream)


@pytest.mark.slow
def test_a_chat_that_its_shift_never_looked_at_goes_to_the_next_and_a_stopping_server_says_so(site):
    crawl(site, 0.002)
    site.submit(site.folder(4), "--summarize")
    client = connect(site)
    start_worker(site)
    with chat(client, stream=True, **ENDLESS) as stream, ThreadPoolExecutor(1) as thread:
        next(stream)
        crawl(site, 1)
        until(lambda: (site.home / "crawling").read_text() == "1.0", "a batch to begin that outlasts its shift")
        late = thread.submit(chat, client, max_tokens=2)
        until(lambda: site.count("jobs WHERE open_chats = 2"), "the server to pass it on")
        crawl(site, 0.002)
        site("pause", "last")
        assert late.result().usage.completion_tokens

        with socket.create_connection((client.base_url.host, client.base_url.port)) as caller:
            head = f"POST /v1/completions HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 99"
            caller.sendall(f"{head}\r\n\r\n{{".encode())  # and hangs up in the middle of its body
        client.models.list()
        site.server.terminate()
        with pytest.raises(openai.APIError, match="The server is stopping"):
            list(stream)
    site.server.wait()
    assert "Traceback" not in site.server.output.read_text() and not site.count("jobs WHERE open_chats > 0")


def test_a_mailbox_delivers_large_messages_in_order_and_knows_when_nobody_listens(anywhere):
    settings, received = anywhere.parsed_settings(), []
    settings.make_home()
    one, other = open_mailbox(settings, "one", print), open_mailbox(settings, "other", received.append)
    sent = [{"text": "정\n" * size} for size in (1, 300_000, 2)]
    assert all(one.send("other", message) for message in sent)
    until(lambda: len(received) == 3, "the messages")
    assert received == [message | {"from": "one"} for message in sent]
    other.close()
    until(lambda: not one.send("other", {}), "the sender to notice")
    one.close()
