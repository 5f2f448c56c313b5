"""Gemma 3 1B, whose weights are not to be had in tests, by its shape."""

from dataclasses import replace

import gguf
import numpy as np
import pytest

from jobs.settings import Settings
from tests.support.gemma_model import WINDOW, write_gemma
from tests.support.inference import divergence, load, next_logits
from worker.answers.template import frame_for
from worker.engine import loading
from worker.engine.shape import read_shape
from worker.kernels.choice import choose
from worker.models.catalogue import CATALOGUE
from worker.models.hub import pick_files

GEMMA = CATALOGUE["gemma-3-1b"]


@pytest.fixture(scope="module")
def gemma(tmp_path_factory):
    """Five layers with a window and one without."""
    return write_gemma(tmp_path_factory.mktemp("gemma") / "gemma.gguf", layers=6, vocabulary=1024)


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_instructions", set)  # the same on a CPU with AMX
    return Settings(home=tmp_path, model_dir=tmp_path / "models")


def test_the_file_that_our_kernels_cover_is_the_one_downloaded():
    files = [f"gemma-3-1b-it-{kind}.gguf" for kind in ("Q4_K_M", "Q8_0", "f16")]
    assert pick_files(GEMMA, files) == ["gemma-3-1b-it-Q8_0.gguf"]


@pytest.mark.slow
def test_the_catalogue_has_the_shape_that_llama_cpp_finds(tmp_path):
    file = write_gemma(tmp_path / "whole.gguf")
    shape = read_shape(file)
    file.unlink()  # a gigabyte
    assert shape == GEMMA.shape


@pytest.mark.slow
@pytest.mark.skipif(not choose("auto").in_use, reason=choose("auto").reason)
def test_our_kernels_take_every_matrix_and_agree_with_llama_cpp_past_the_window(settings, gemma):
    tokens = np.random.default_rng(0).integers(6, 1024, WINDOW + 90).tolist()
    texts = [tokens[:1], tokens[:9], tokens[:40], tokens]
    matrices = {tensor.name for tensor in gguf.GGUFReader(gemma).tensors if len(tensor.shape) == 2}
    with load(settings, gemma) as ours, load(replace(settings, kernels="off"), gemma) as theirs:
        assert matrices == set(ours.packed.tensors)
        logits, reference = next_logits(ours, texts, threads=2), next_logits(theirs, texts)
    assert divergence(logits, reference).max() < divergence(logits[::-1], reference).min() / 200


@pytest.mark.slow
def test_the_system_text_opens_the_users_turn_after_a_single_bos(settings, gemma):
    with load(replace(settings, kernels="off"), gemma) as model:
        frame, markup = frame_for(model, "Be brief."), model.vocabulary.markup
        assert frame.before == markup("<bos><start_of_turn>user\nBe brief.\n\n")
        assert frame.before.count(model.vocabulary.bos) == 1
        assert frame.after == markup("<end_of_turn>\n<start_of_turn>model\n")
