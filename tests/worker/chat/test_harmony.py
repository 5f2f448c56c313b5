"""What is peculiar to gpt-oss: markers that llama.cpp takes for text, and a template that tells the date."""

from datetime import datetime

import numpy as np
import pytest

from jobs.completions import CHAT
from jobs.completions.requests import parse_ask
from worker.chat.completer import Completer
from worker.engine.model import Model


@pytest.fixture
def model(tiny):
    with Model.without_weights(tiny["gpt-oss"]) as opened:
        yield opened


def begin(model, urgent=False, **options):
    body = {"model": "m", "messages": [{"role": "user", "content": "Hello"}], "temperature": 0} | options
    return Completer(model, 4096).complete(parse_ask(CHAT, body), urgent)


def answer(model, wanted, **options):
    """The model's second choice is always a quotation mark."""
    completion = begin(model, **options)
    feeds = [completion.request.first]
    for token in model.vocabulary.markup(wanted):
        logits = np.zeros(model.vocabulary.size, np.float32)
        logits[model.vocabulary.plain('"')], logits[token] = 10, 20
        feeds = feeds and feeds[0].then(logits)
    return "".join(piece.text for piece in completion.pieces), completion.pieces[-1].finish_reason


@pytest.mark.parametrize("marker", ["<|end|>", "<|start|>", "<|channel|>", "<|message|>", "<|return|>"])
def test_any_marker_ends_the_answer_and_is_not_shown(model, marker):
    assert answer(model, f"<think>Yes.{marker}assistant<|channel|>analysis") == ("<think>Yes.", "stop")


def test_a_marker_does_not_end_json_before_it_is_whole(model):
    schema = {"type": "object", "properties": {"a": {"type": "string"}}, "additionalProperties": False}
    kept = {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}
    assert answer(model, '{"a": "b<|end|>}', response_format=kept) == ('{"a": "b"}', "stop")


def test_a_batch_has_the_same_date_every_day_and_a_chat_has_todays(model):
    def prompt(urgent):
        return "".join(map(model.vocabulary.text, begin(model, urgent).request.first.tokens))

    years = [datetime.now().astimezone().year]
    chat = prompt(urgent=True)
    years.append(datetime.now().astimezone().year)
    assert "Date: 2026." in prompt(urgent=False) and any(f"Date: {year}." in chat for year in years)
