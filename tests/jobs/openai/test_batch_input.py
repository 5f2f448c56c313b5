"""Reading a batch's input, as people save it."""

import io
import json

import pytest

from jobs.actions.served_models import served_model
from jobs.completions import CHAT, TEXT
from jobs.openai import batch_input
from jobs.openai.batch_input import BatchReader, Fault
from jobs.settings import Settings
from tests.support.batch_files import MODEL, jsonl, request

LINES = [request("é-1", "One\u2028line\x85still, 계약 😀"), request("2", "A NUL\0 and a\nbreak")]
SAVED = jsonl(*LINES).decode()


def read(content, **told):
    settings = Settings(model=f"/models/{MODEL}.gguf")
    reader = BatchReader(lambda _, name: name == "mine" or served_model(settings, name), **told)
    return list(reader.read(io.BufferedReader(io.BytesIO(content))))


def faults(content, **told):
    return [(item.line, item.code, item.param) for item in read(content, **told) if isinstance(item, Fault)]


@pytest.mark.parametrize(
    "content",
    [
        SAVED.encode("utf-8-sig"),
        SAVED.replace("\n", "\r\n").encode("utf-16"),
        SAVED.encode("utf-16-be"),
        SAVED.replace("\n", "\r").encode(),
        SAVED.replace("\n", "\n \t\n\n").encode(),
        SAVED.rstrip().encode(),
        b"".join(jsonl(line).decode().encode("utf-8-sig") for line in LINES),
    ],
    ids=["bom", "powershell", "big-endian", "cr", "blank", "no-last-newline", "joined"],
)
def test_a_file_gives_the_same_requests_however_it_was_saved(content):
    requests = [(item.custom_id, json.loads(item.body)) for item in read(content)]
    assert requests == [(line["custom_id"], line["body"]) for line in LINES]


def test_every_bad_line_is_reported_under_the_number_that_an_editor_shows():
    cases = [
        ('{"custom_id": ', "invalid_json_line", None),
        ("[]", "invalid_json_line", None),
        ('{"custom_id": "\\ud83d"}', "invalid_json_line", None),
        (request("long", "x" * 2_500_000), "request_too_large", None),
        (request("good"), "duplicate_custom_id", "custom_id"),
        (request(7), "invalid_value", "custom_id"),
        (request("a\0"), "invalid_value", "custom_id"),
        ({"custom_id": "b"}, "missing_required_parameter", "method"),
        (request("c") | {"method": "GET"}, "invalid_method", "method"),
        (request("d") | {"url": TEXT}, "invalid_url", "url"),
        (request("e") | {"url": []}, "invalid_url", "url"),
        (request("f") | {"body": "Hello"}, "invalid_value", "body"),
        (request("g") | {"headers": {}}, "unsupported_parameter", "headers"),
        (request("h", model="granite-1b"), "mismatched_model", "body.model"),
        (request("i", stream=True), "unsupported_parameter", "body.stream"),
        (request("j", n=2), "unsupported_parameter", "body.n"),
    ]
    content = jsonl(request("good"), "", *(case[0] for case in cases), request("also good"))
    assert faults(content) == [(number, code, param) for number, (_, code, param) in enumerate(cases, 3)]


def test_bytes_that_are_not_text_are_refused_and_never_replaced():
    assert faults(jsonl(request("1"), request("2", "café")).decode().encode("cp1252")) == [
        (2, "invalid_json_line", None)
    ]
    assert faults(SAVED.encode("utf-16")[:-1])[-1][1] == "invalid_json_line"


def test_a_model_that_is_not_served_is_reported_once_and_can_be_replaced():
    content = jsonl(*(request(name, model="gpt-4o-mini") for name in "abc"))
    assert faults(content) == [(1, "model_not_found", "body.model")]
    assert faults(jsonl(request("a", model=f"/models/{MODEL}.gguf"))) == [(1, "model_not_found", "body.model")]
    assert [json.loads(item.body)["model"] for item in read(content, replace_model="mine")] == ["mine"] * 3


def test_a_file_needs_one_request_for_its_endpoint_and_may_not_have_too_many(monkeypatch):
    assert faults(b"") == faults(b"\xef\xbb\xbf\r\n") == [(None, "empty_file", None)]
    assert faults(jsonl(request("a")), endpoint=TEXT) == [(1, "invalid_url", "url")]
    monkeypatch.setattr(batch_input, "MOST_REQUESTS", 2)
    assert faults(jsonl(request("a"), "", request("b")), endpoint=CHAT) == []
    assert faults(jsonl(*map(request, "abcd"))) == [(3, "too_many_tasks", None)]
