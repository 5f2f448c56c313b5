"""Embeddings, function calls and lists of prompts, through the `openai` package, a real server and real workers."""

import json
import os

import openai
import pytest
from openai.types import Completion, CreateEmbeddingResponse
from openai.types.chat import ChatCompletion

from jobs.completions import EMBEDDING_MODEL, EMBEDDINGS, TEXT
from tests.support.batch_files import MODEL, jsonl, records, request
from tests.support.browsing import serve
from tests.support.stalling import assert_all_succeed, crawl
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")  # of text completions
TOKEN = "0123456789abcdef"
PUMP = {"properties": {"is_on": {"type": "boolean"}}, "required": ["is_on"]}
FORCED = {
    "tools": [{"type": "function", "function": {"name": "set_pump", "parameters": PUMP}}],
    "tool_choice": {"type": "function", "function": {"name": "set_pump"}},
    "max_tokens": 80,
}


def connect(site):
    site.settings |= {"token": TOKEN, "cores": min(os.sched_getaffinity(0))}
    return openai.OpenAI(base_url=f"{serve(site, '--api')}v1", api_key=TOKEN, max_retries=0, timeout=120)


def start_worker(site, *options):
    worker = site.start("worker", *options)
    until(lambda: site.count(f"workers WHERE pid = {worker.pid}"), "the worker to start")


def embed(client, texts="Hello", model=EMBEDDING_MODEL, **options):
    return client.embeddings.create(model=model, input=texts, **options)


def refusal(client, *arguments, **options):
    with pytest.raises(openai.APIStatusError) as refused:
        embed(client, *arguments, **options)
    return refused.value


def line(custom_id, url, **body):
    return {"custom_id": custom_id, "method": "POST", "url": url, "body": body}


def shift_models(site):
    return [model for (model,) in site.sql("SELECT model FROM shifts JOIN jobs ON jobs.id = job_id ORDER BY shifts.id")]


def run_batch(site, *lines):
    (site.root / "in.jsonl").write_bytes(jsonl(*lines))
    job = site("batch", "in.jsonl", "--queue").stdout.strip()
    site.work()
    return {name: each["response"]["body"] for name, each in records(site("batch", "--job", job).stdout).items()}


def test_embeddings_have_the_guards_and_refusals_of_chat(site):
    client = connect(site)
    assert client.models.list().data[-1].id == client.models.retrieve(EMBEDDING_MODEL).id == EMBEDDING_MODEL
    assert refusal(client).code == "no_worker"
    assert EMBEDDING_MODEL in refusal(client, model="text-embedding-3-small").message
    assert refusal(client, "x" * 1_000_001).status_code == 413
    assert refusal(client.with_options(api_key="wrong")).code == "invalid_api_key"
    assert refusal(client, extra_headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    with pytest.raises(openai.BadRequestError, match="writes no text"):
        client.completions.create(model=EMBEDDING_MODEL, prompt="Hi")


def test_a_batch_of_embeddings_needs_no_language_model(site):
    site.settings["model"] = site.root / "missing.gguf"
    bodies = run_batch(
        site,
        line("two", EMBEDDINGS, model=EMBEDDING_MODEL, input=["a", "b" * 600]),
        line("short", EMBEDDINGS, model=EMBEDDING_MODEL, input="a", dimensions=4),
    )
    two, short = map(CreateEmbeddingResponse.model_validate, bodies.values())
    assert [len(each.embedding) for each in (*two.data, *short.data)] == [384, 384, 4]
    rows = site.check_books()
    assert rows["two"]["prompt_tokens"] == two.usage.prompt_tokens == 3 + 606
    assert rows["two"]["reply"] == "2 vectors of 384 numbers"
    assert EMBEDDING_MODEL in site("stats", "last").stdout
    assert "no embedding model" in site("batch", "in.jsonl", "--model", "granite-1b", code=1).stderr
    site("batch", "in.jsonl", "--model", EMBEDDING_MODEL, "--queue")


def test_a_batch_answers_calls_and_lists_of_prompts(site):
    called = ChatCompletion.model_validate(run_batch(site, request("call", **FORCED))["call"]).choices[0]
    arguments = called.message.tool_calls[0].function.arguments
    assert called.finish_reason == "tool_calls" and json.loads(arguments).keys() == {"is_on"}
    assert site.rows()["call"]["reply"] == f'{{"name": "set_pump", "arguments": {arguments}}}'

    options = {"model": MODEL, "temperature": 0, "max_tokens": 3, "ignore_eos": True}
    bodies = run_batch(site, line("both", TEXT, prompt=["a", "bc"], **options), line("b", TEXT, prompt="bc", **options))
    both, second = map(Completion.model_validate, bodies.values())
    assert [choice.index for choice in both.choices] == [0, 1] and both.choices[1].text == second.choices[0].text
    assert site.check_books()["both"]["output_tokens"] == both.usage.completion_tokens == 6


@pytest.mark.slow
def test_embeddings_load_no_language_model_and_never_displace_one(anywhere):
    site, secret = anywhere, "73915528"
    client = connect(site)
    start_worker(site)
    file = client.files.create(
        file=("in.jsonl", jsonl(line("a", EMBEDDINGS, model=EMBEDDING_MODEL, input="a"))), purpose="batch"
    )
    batch = client.batches.create(input_file_id=file.id, endpoint=EMBEDDINGS, completion_window="24h")
    done = until(lambda: (now := client.batches.retrieve(batch.id)).status == "completed" and now, "the batch to end")
    assert (done.usage.input_tokens, done.usage.output_tokens) == (3, 0)
    assert len(records(client.files.content(done.output_file_id).content)["a"]["response"]["body"]["data"]) == 1

    first = embed(client, [secret, "x" * 700])
    assert first.data[0].embedding == pytest.approx(
        embed(client, secret, encoding_format="float").data[0].embedding, abs=1e-6
    )
    assert set(shift_models(site)) == {EMBEDDING_MODEL}
    until(lambda: [use for use in site.json("stats", "--chat") if use["answers"] == 2], "the use to be recorded")
    assert site.json("stats", "--chat")[0]["prompt_tokens"] == first.usage.prompt_tokens + 10

    messages = [{"role": "user", "content": "Start the pump."}]
    with client.chat.completions.stream(model=MODEL, messages=messages, **FORCED) as stream:
        called = stream.get_final_completion().choices[0].message
    messages += [called, {"role": "tool", "tool_call_id": called.tool_calls[0].id, "content": "Done."}]
    shifts_before = shift_models(site)
    for _ in range(2):
        assert embed(client, secret).data[0].embedding == pytest.approx(first.data[0].embedding, abs=1e-3)
        assert client.chat.completions.create(model=MODEL, messages=messages, **FORCED).choices[0].message.tool_calls
    assert shift_models(site) == shifts_before
    assert not [file for file in site.root.rglob("*") if file.is_file() and secret.encode() in file.read_bytes()]

    options = {
        "model": MODEL,
        "prompt": ["a", "bc"],
        "temperature": 0,
        "max_tokens": 3,
        "extra_body": {"ignore_eos": True},
    }
    whole = client.completions.create(**options)
    *chunks, last = client.completions.create(**options, stream=True, stream_options={"include_usage": True})
    texts = ["".join(each.choices[0].text for each in chunks if each.choices[0].index == index) for index in (0, 1)]
    assert texts == [choice.text for choice in whole.choices]
    assert last.usage.completion_tokens == whole.usage.completion_tokens == 6


@pytest.mark.slow
def test_a_worker_without_the_embedding_model_says_so_and_goes_on_with_its_job(site, tmp_path):
    crawl(site, 0.002)
    site.submit(site.folder(2), "--sentences", 1)
    client = connect(site)
    empty = site.settings["model_dir"] = tmp_path / "no-models"
    empty.mkdir()
    start_worker(site)
    site.busy_child()
    missing = refusal(client)
    assert missing.code == "model_unavailable" and f"models pull {EMBEDDING_MODEL}" in missing.message
    crawl(site, 0)
    assert_all_succeed(site)


@pytest.mark.slow
def test_a_jobs_child_embeds_without_leaving_the_job(site):
    crawl(site, 0.002)
    site.submit(site.folder(2), "--sentences", 1)
    client = connect(site)
    start_worker(site, "--model", site.settings["model"])
    site.busy_child()
    assert len(embed(client, ["a", "b"]).data) == 2
    crawl(site, 0)
    assert_all_succeed(site)
    assert EMBEDDING_MODEL not in shift_models(site) and site.json("stats", "--chat")[0]["prompt_tokens"] == 6
