"""Safetensors to GGUF without torch, for the Llama, Granite MoE and ModernBERT layouts with a BPE tokenizer."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

from jobs.errors import NightmillError
from worker.models.merges import reachable_merges

Config = dict[str, Any]
Bfloat16 = NDArray[np.uint16]  # numpy has no such type; rearranging needs only the bits

_ARCHITECTURES = {
    "LlamaForCausalLM": gguf.MODEL_ARCH.LLAMA,
    "GraniteMoeForCausalLM": gguf.MODEL_ARCH.GRANITE_MOE,
    "ModernBertModel": gguf.MODEL_ARCH.MODERN_BERT,
}


def convert(source: Path, target: Path, name: str, pre_tokenizer: str) -> None:
    """Write the checkpoint in the folder `source` as a BF16 GGUF."""
    config = json.loads((source / "config.json").read_bytes())
    architecture = _ARCHITECTURES.get(config["architectures"][0])
    if architecture is None or config.get("rope_scaling"):
        raise NightmillError(f"Cannot convert {name}: only plain Llama, Granite MoE and ModernBERT layouts are known.")
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_name(name)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_BF16)
    _add_shape(writer, config)
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    if architecture is gguf.MODEL_ARCH.MODERN_BERT:
        _add_encoder_shape(writer, config)
        _add_tokens(writer, tokenizer, config["vocab_size"], pre_tokenizer)
        _add_encoder_tokenizing(writer, tokenizer, config)
    else:
        _add_decoder_shape(writer, config)
        _add_tokens(writer, tokenizer, config["vocab_size"], pre_tokenizer)
        _add_decoder_tokenizing(writer, source)
    for tensor_name, bits in _tensors(source, config, architecture):
        # llama.cpp wants norms and the router in full precision.
        if bits.ndim == 1 or "ffn_gate_inp" in tensor_name:
            writer.add_tensor(tensor_name, (bits.astype(np.uint32) << 16).view(np.float32))
        else:
            writer.add_tensor(tensor_name, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def _add_encoder_shape(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.CLS)
    writer.add_layer_norm_eps(config["norm_eps"])
    writer.add_rope_freq_base(config["global_rope_theta"])
    writer.add_rope_freq_base_swa(config["local_rope_theta"])
    writer.add_sliding_window(config["local_attention"])
    writer.add_sliding_window_pattern(config["global_attn_every_n_layers"])
    writer.add_string(f"{writer.arch}.hidden_activation", config["hidden_activation"])


def _add_decoder_shape(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if "num_local_experts" in config:
        writer.add_expert_count(config["num_local_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_tokens(writer: gguf.GGUFWriter, tokenizer: Config, size: int, pre_tokenizer: str) -> None:
    tokens = [(f"[PAD{number}]", gguf.TokenType.UNUSED) for number in range(size)]
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number] = (text, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])


def _add_encoder_tokenizing(writer: gguf.GGUFWriter, tokenizer: Config, config: Config) -> None:
    """Add the merges and the tokens around a text. `SpecialVocab` would warn of rules that only pairs of texts need."""
    merges = reachable_merges([(left, right) for left, right in tokenizer["model"]["merges"]])
    writer.add_token_merges([" ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["cls_token_id"])
    writer.add_eos_token_id(config["sep_token_id"])
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)


def _add_decoder_tokenizing(writer: gguf.GGUFWriter, source: Path) -> None:
    """Add the merges, the special tokens and the chat template."""
    special = gguf.SpecialVocab(source, load_merges=True)
    special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)


def _tensors(source: Path, config: Config, architecture: gguf.MODEL_ARCH) -> Iterator[tuple[str, Bfloat16]]:
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for file in sorted(source.glob("*.safetensors")):
        for name, stored in SafetensorsLocal(file).tensors.items():
            if stored.dtype != "BF16":
                raise NightmillError(f"Cannot convert {name}: it is {stored.dtype}, and only BF16 is known.")
            bits = stored.mmap_bytes().view(np.uint16).reshape(stored.shape)
            if name.endswith("block_sparse_moe.input_linear.weight"):
                layer = name.split(".")[2]
                gate, up = np.split(bits, 2, axis=1)
                yield f"blk.{layer}.ffn_gate_exps.weight", gate
                yield f"blk.{layer}.ffn_up_exps.weight", up
                continue
            if name.endswith("q_proj.weight"):
                bits = _pair_rotary_rows(bits, config["num_attention_heads"])
            elif name.endswith("k_proj.weight"):
                bits = _pair_rotary_rows(bits, config["num_key_value_heads"])
            mapped = names.get_name(name, try_suffixes=(".weight",))
            if mapped is None:
                raise NightmillError(f"Cannot convert the unknown tensor {name}.")
            yield mapped, bits


def _pair_rotary_rows(bits: Bfloat16, heads: int) -> Bfloat16:
    """Interleave each head's halves: the checkpoint rotates row i with row i + half, llama.cpp with its neighbour."""
    first_half, second_half = np.split(bits.reshape(heads, -1, bits.shape[1]), 2, axis=1)
    return np.stack([first_half, second_half], axis=2).reshape(bits.shape)
