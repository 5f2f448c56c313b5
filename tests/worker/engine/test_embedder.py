"""The real embedding model, against its publisher's implementation."""

import base64
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jobs.settings import load_settings
from jobs.task.vectors import unit
from worker.engine import loading
from worker.engine.embedder import MOST_TOKENS
from worker.engine.model import Interrupted
from worker.kernels.choice import choose

# The file says how its vectors were made.
SAMPLES = json.loads(Path(__file__).with_name("embedding_reference.json").read_text())["samples"]
# Quantizing to Q8_0 leaves 0.9996 or more. Without the local window it is 0.994.
LEAST_COSINE = 0.999


@pytest.fixture
def load(embedding, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_instructions", set)  # the same on a CPU with AMX

    def load(kernels="auto", threads=1):
        settings = replace(load_settings(), home=tmp_path, kernels=kernels)
        return closing(loading.load_embedder(settings, embedding, threads, pytest.fail))

    return load


@pytest.mark.parametrize("kernels", ["auto", "off"])
def test_the_vectors_are_the_publishers(load, kernels):
    assert 128 < SAMPLES["beyond_the_local_window"]["tokens"] < SAMPLES["beyond_what_is_read"]["tokens"] == MOST_TOKENS
    with load(kernels) as embedder:
        for name, sample in SAMPLES.items():
            publishers = unit(np.frombuffer(base64.b64decode(sample["vector"]), "<f2").astype(np.float32))
            assert len(embedder.tokenize(sample["text"])) == sample["tokens"], name
            assert embedder.embed(sample["text"]) @ publishers > LEAST_COSINE, name


@pytest.mark.two_cores
@pytest.mark.skipif(not choose("auto").in_use, reason=choose("auto").reason)
def test_our_kernels_give_the_same_bits_for_any_number_of_threads(load):
    def vectors(threads):
        with load(threads=threads) as embedder:
            names = ("label", "korean", "beyond_the_local_window")
            return [embedder.embed(SAMPLES[name]["text"]).tobytes() for name in names]

    assert vectors(1) == vectors(2) == vectors(3)


def test_a_vector_depends_on_no_earlier_text_even_one_that_was_interrupted(load):
    short, long = SAMPLES["german"]["text"], SAMPLES["beyond_what_is_read"]["text"]
    with load() as embedder:
        alone = embedder.embed(short).tobytes()
        embedder.keep_going = lambda: False
        with pytest.raises(Interrupted):
            embedder.embed(long)
        embedder.keep_going = lambda: True
        embedder.embed(long)
        assert embedder.embed(short).tobytes() == alone
