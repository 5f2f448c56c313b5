"""The requests that LangChain, LiteLLM and DocETL sent in `benchmarks/clients.py`, answered by a model."""

import json
from pathlib import Path

import numpy as np
import pytest

from jobs.completions import EMBEDDINGS, ApiError
from jobs.completions.embeddings import parse_embedding_ask
from jobs.completions.requests import parse_asks
from worker.chat.completer import Completer
from worker.engine.model import Model

SENT = list(map(json.loads, Path(__file__).with_name("client_requests.jsonl").read_text().splitlines()))


def test_every_chat_and_completion_begins(tiny):
    with Model.load(tiny["qwen3moe"]) as model:
        for sent in (sent for sent in SENT if sent["url"] != EMBEDDINGS):
            for ask in parse_asks(sent["url"], sent["body"]):
                completion = Completer(model, 8192).complete(ask)
                completion.request.first.then(np.zeros(model.vocabulary.size, np.float32))
                assert completion.pieces and not completion.error
                assert bool(ask.calling) == bool(
                    sent["body"].get("tools") and sent["body"].get("tool_choice") != "none"
                )


def test_embeddings_of_text_are_taken_and_those_of_token_ids_get_the_remedy():
    bodies = [sent["body"] for sent in SENT if sent["url"] == EMBEDDINGS]
    [of_ids] = [body for body in bodies if isinstance(body["input"][0], list)]
    with pytest.raises(ApiError, match="check_embedding_ctx_length=False"):
        parse_embedding_ask(of_ids)
    assert [parse_embedding_ask(body).input for body in bodies if body is not of_ids]
