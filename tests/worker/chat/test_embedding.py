"""Checking a request for embeddings, and making its vectors."""

import base64
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from jobs.completions import EMBEDDING_MODEL, ApiError
from jobs.completions.embeddings import MOST_TEXTS, embeddings_body, parse_embedding_ask
from jobs.settings import load_settings
from jobs.store.chats import ChatUse
from worker.chat.embedding import Embedding
from worker.child import embedding_turns
from worker.engine.embedder import MOST_TOKENS, Embedder
from worker.engine.model import Model
from worker.engine.scheduler import HEAD_START_SECONDS
from worker.models import library
from worker.models.catalogue import EMBEDDING


def opened(path):
    return closing(Embedder(Model.load(path), 1))


@pytest.fixture
def embedder():
    with opened(library.find(EMBEDDING, load_settings().model_dir)) as embedder:
        yield embedder


def answer(embedder, texts, written=(), **options):
    ask = parse_embedding_ask({"model": EMBEDDING_MODEL, "input": texts} | options)
    embedding = Embedding(embedder, ask, written)
    while not embedding.is_done:
        embedding.advance()
    return embeddings_body(ask, embedding.pieces)


def vectors(embedder, texts, **options):
    return np.array([each["embedding"] for each in answer(embedder, texts, **options)["data"]])


def test_a_short_text_has_the_models_own_vector_in_either_encoding(embedder):
    assert EMBEDDING.name == EMBEDDING_MODEL
    own = embedder.embed("정 </s>")
    assert vectors(embedder, "정 </s>")[0] == pytest.approx(own, abs=1e-6)
    packed = answer(embedder, ["", "정 </s>"], encoding_format="base64", user="ann", dimensions=None)
    assert np.frombuffer(base64.b64decode(packed["data"][1]["embedding"]), "<f4") == pytest.approx(own, abs=1e-6)
    assert packed["usage"] == {"prompt_tokens": 2 + 10, "total_tokens": 12}
    assert vectors(embedder, "정 </s>", dimensions=8)[0] == pytest.approx(own[:8] / np.linalg.norm(own[:8]), abs=1e-6)


@pytest.mark.parametrize("length", [MOST_TOKENS - 2, MOST_TOKENS - 1, 1000])
def test_every_token_of_a_long_text_counts(embedder, length):
    windows = embedder.windows("a" * length)
    assert sum(len(window) - 2 for window in windows) == length and max(map(len, windows)) <= MOST_TOKENS
    plain, other_end = vectors(embedder, ["a" * length, "a" * (length - 1) + "z"])
    assert np.linalg.norm(plain) == pytest.approx(1) and not np.array_equal(plain, other_end)


def test_a_request_that_is_handed_on_goes_on_with_its_next_text(embedder):
    whole, resumed = answer(embedder, ["a", "bc"]), answer(embedder, ["a", "bc"], written=[3])
    assert (resumed["data"][1], resumed["usage"]) == (whole["data"][1], whole["usage"])


@pytest.mark.slow
def test_the_real_model_finds_what_only_the_end_of_a_long_text_says(embedding):
    start = "The committee met on Monday and approved the minutes of its last meeting. " * 25
    ends = ("The boiler leaks and the radiators stay cold. " * 20, "The striker scored twice in the cup final. " * 20)
    with opened(embedding) as embedder:
        found = vectors(embedder, [start + ends[0], start + ends[1], "난방 고장", "football"])
    assert (found[2:] @ found[:2].T).argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "param", "words"),
    [
        ({"input": [[9906, 1917]]}, "input", "check_embedding_ctx_length=False"),
        ({"input": [9906]}, "input", "token ids"),
        ({"input": ["a", 1]}, "input[1]", "string"),
        ({"input": []}, "input", "at least 1"),
        ({"input": ["a"] * (MOST_TEXTS + 1)}, "input", "at most 2048"),
        ({"input": None}, "input", "missing"),
        ({"dimensions": 1536}, "dimensions", "384"),
        ({"encoding_format": "int8"}, "encoding_format", "base64"),
        ({"stream": True}, "stream", "does not support"),
    ],
)
def test_what_would_give_a_wrong_vector_is_refused(options, param, words):
    with pytest.raises(ApiError, match=words) as refused:
        parse_embedding_ask({"model": EMBEDDING_MODEL, "input": "a"} | options)
    assert (refused.value.status, refused.value.param) == (400, param)


def test_ceaseless_embeddings_leave_a_job_a_third_of_the_time(monkeypatch):
    clock, heartbeat = SimpleNamespace(now=0.0), SimpleNamespace(chat=ChatUse())
    monkeypatch.setattr(embedding_turns, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def embed():
        clock.now += 0.25
        heartbeat.chat = ChatUse(engine_seconds=heartbeat.chat.engine_seconds + 0.25)

    desk = SimpleNamespace(is_embedding=True, embed=embed, receive=lambda: None)
    turns = embedding_turns.EmbeddingTurns(desk, heartbeat, has_job=True)
    for _ in range(100):
        turns.take()
        clock.now += 1
    assert turns.job_seconds == 100 and clock.now == pytest.approx(300, abs=HEAD_START_SECONDS)
