import json
from contextlib import closing
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np
import pytest

from benchmarks.conversion import tensor_digest
from jobs.errors import NightmillError
from tests.support import tiny_embedding
from worker.engine.embedder import Embedder
from worker.engine.model import Model
from worker.models.catalogue import CATALOGUE
from worker.models.convert import convert

# From llama.cpp's convert_hf_to_gguf.py --outtype bf16, by way of benchmarks/conversion.py.
UPSTREAM_TENSORS = "b34b285fa96a6f41641bce0f7fc9212e6ef52032da09a2d8769fe86a4d80ae7b"
SAMPLE = "Invoice 2031: €40 für  Zürich's 서버\n\n\tdone."
# From the publisher's own tokenizer.
UPSTREAM_TOKENS = [27017, 9628, 216, 34, 32, 35, 33, 42, 24927, 36, 32, 33808, 216, 1777, 7170, 5130, 506, 18601, 222, 246, 182, 127, 222, 1116, 197, 22744, 30]  # noqa: E501  # fmt: skip


@pytest.fixture(scope="module")
def checkpoint():
    model = CATALOGUE["smollm2-135m"]
    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    paths = [huggingface_hub.hf_hub_download(model.repository, name, revision=model.recipe.revision) for name in files]
    return Path(paths[0]).parent


@pytest.mark.slow
def test_the_llama_layout_converts_as_upstream_converts_it(checkpoint, tmp_path):
    convert(checkpoint, tmp_path / "smol.gguf", "smol", "smollm")
    assert tensor_digest(tmp_path / "smol.gguf") == UPSTREAM_TENSORS
    with Model.without_weights(tmp_path / "smol.gguf") as model:
        assert model.vocabulary.plain(SAMPLE) == UPSTREAM_TOKENS
        assert "<|im_start|>" in model.chat_template


def write_granite(folder, tensors, **changes):
    config = {"architectures": ["GraniteMoeForCausalLM"], "vocab_size": 4, "hidden_size": 8, "intermediate_size": 3}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "num_local_experts": 2}
    config |= {"num_experts_per_tok": 1, "max_position_embeddings": 64, "rope_theta": 1e4, "rms_norm_eps": 1e-6}
    config |= {
        "attention_multiplier": 0.5,
        "embedding_multiplier": 12,
        "residual_multiplier": 0.25,
        "logits_scaling": 6,
    }
    (folder / "config.json").write_text(json.dumps(config | changes))
    tokenizer = {"model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    named = {f"model.layers.0.{name}.weight": values for name, values in tensors.items()}
    (folder / "model.safetensors").write_bytes(tiny_embedding.safetensors(named))


def test_granites_fused_experts_are_split_and_its_keys_reordered(tmp_path):
    fused, keys, router = np.arange(96).reshape(2, 6, 8), np.arange(32).reshape(4, 8), np.arange(16).reshape(2, 8)
    moe = "block_sparse_moe"
    write_granite(tmp_path, {f"{moe}.input_linear": fused, "self_attn.k_proj": keys, f"{moe}.router.layer": router})
    convert(tmp_path, tmp_path / "out.gguf", "granite", "refact")
    reader = gguf.GGUFReader(tmp_path / "out.gguf")
    found = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type).tolist() for tensor in reader.tensors}
    assert found == {
        "blk.0.ffn_gate_exps.weight": fused[:, :3].tolist(),
        "blk.0.ffn_up_exps.weight": fused[:, 3:].tolist(),
        "blk.0.attn_k.weight": keys[[0, 2, 1, 3]].tolist(),
        "blk.0.ffn_gate_inp.weight": router.tolist(),
    }
    scales = ("attention.scale", "embedding_scale", "residual_scale", "logit_scale")
    assert [reader.fields[f"granitemoe.{name}"].contents() for name in scales] == [0.5, 12, 0.25, 6]


def test_modernbert_converts_without_a_warning_into_an_encoder_that_runs(tmp_path, caplog):
    file = tiny_embedding.install(tmp_path)
    assert caplog.messages == []
    fields = gguf.GGUFReader(file).fields
    names = ("attention.causal", "attention.sliding_window", "pooling_type", "hidden_activation")
    assert [fields[f"modern-bert.{name}"].contents() for name in names] == [False, 128, gguf.PoolingType.CLS, "silu"]
    assert fields["tokenizer.ggml.merges"].contents() == ["t h", "h e", "th e"]
    with closing(Embedder(Model.load(file), threads=1)) as embedder:
        start, _the, end = embedder.tokenize("the")
        assert (start, end) == (tiny_embedding.START, tiny_embedding.END)
        pump, pumps, other = map(embedder.embed, ("The pump runs.", "The pumps run.", "서버 2031"))
    assert pump.shape == (tiny_embedding.WIDTH,) and pump @ pumps > pump @ other


def test_a_layout_that_is_not_known_is_refused(tmp_path):
    write_granite(tmp_path, {}, architectures=["MambaForCausalLM"])
    with pytest.raises(NightmillError, match="only plain Llama, Granite MoE and ModernBERT"):
        convert(tmp_path, tmp_path / "out.gguf", "mamba", "refact")
