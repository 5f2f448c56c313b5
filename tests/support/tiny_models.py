"""Random-weight GGUFs of any size, with the architecture and the kind of template of each model family."""

import ctypes
import math
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf.vocab import bytes_to_unicode


@dataclass(frozen=True)
class Sizes:
    width: int = 64
    heads: int = 2
    kv_heads: int = 1
    head_size: int = 32
    experts: int = 4
    experts_used: int = 2
    ffn: int = 32
    layers: int = 2  # in granitehybrid, every other one is Mamba
    window: int = 16  # only gpt-oss has one
    vocabulary: int = 0  # made up to this many tokens, if the tokenizer needs fewer
    shared_ffn: int = 0  # only granitehybrid has a shared expert
    has_tied_embeddings: bool = False
    has_qkv_biases: bool = False


TINY = Sizes()
WINDOW = TINY.window

TEMPLATES = {
    "qwen3moe": (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
        "<|im_start|>assistant\n{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
    ),
    "gpt-oss": (
        "<|start|>system<|message|>Date: {{ strftime_now('%Y') }}. Reasoning: {{ reasoning_effort }}<|end|>"
        "{% for m in messages %}{% if m.role == 'assistant' %}<|start|>assistant<|channel|>final"
        "{% else %}<|start|>{{ m.role }}{% endif %}<|message|>{{ m.content }}<|end|>{% endfor %}<|start|>assistant"
    ),
    "granitehybrid": (
        "{% for m in messages %}<|start_of_role|>{{ m.role }}<|end_of_role|>{{ m.content }}<|end_of_text|>\n"
        "{% endfor %}<|start_of_role|>assistant<|end_of_role|>"
    ),
}
FAMILIES = tuple(TEMPLATES)
CONTROL = {
    "qwen3moe": ["<|im_end|>", "<|im_start|>"],
    "gpt-oss": ["<|return|>", "<|call|>", "<|end|>", "<|start|>", "<|message|>", "<|channel|>"],
    "granitehybrid": ["<|end_of_text|>", "<|start_of_role|>", "<|end_of_role|>"],
}
USER_DEFINED = ["<think>", "</think>"]
MERGES = ["Ġ t", "h e", "Ġt he", "i n", "Ġ a"]

# Rows are whole blocks of 256, and the heads are of a size that the family really has.
_SMALL = Sizes(width=256, heads=4, kv_heads=2, head_size=64, experts=8, ffn=256)
QUANTIZED_SIZES = {
    "qwen3moe": replace(_SMALL, heads=8, kv_heads=1, head_size=128),
    "gpt-oss": replace(_SMALL, heads=8, kv_heads=1, has_qkv_biases=True),
    "granitehybrid": replace(_SMALL, kv_heads=1, heads=2, head_size=128, shared_ffn=512, has_tied_embeddings=True),
}
K_QUANTS = {
    "token_embd.*": Type.Q6_K,
    "output.*": Type.Q6_K,
    "*.attn_v.*": Type.Q6_K,
    "blk.0.ffn_down_*": Type.Q6_K,
    "*.attn_output.*": Type.Q5_K,
    "*_shexp.*": Type.Q5_K,
    "blk.1.ffn_down_*": Type.Q5_K,
    "*": Type.Q4_K,
}
MXFP4_EXPERTS = {"*_exps.*": Type.MXFP4, "*": Type.Q8_0}
_NEVER_QUANTIZED = ("norm", "ffn_gate_inp", "ssm_conv1d", "attn_sinks")
_POOL_VALUES = 2**20


def write_model(file, family, template=None, sizes=TINY, types=None, **split):
    """`types` maps patterns of tensor names to ggml types. The first match counts, and only for matrices."""
    writer = gguf.GGUFWriter(file, family, **split)
    sizes = replace(sizes, vocabulary=_vocabulary(writer, family, sizes.vocabulary))
    if template != "":
        writer.add_chat_template(template or TEMPLATES[family])
    _shape(writer, family, sizes)
    if types:
        # The engine goes by this in choosing whether to repack.
        is_mxfp4 = Type.MXFP4 in types.values()
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_MXFP4_MOE if is_mxfp4 else gguf.LlamaFileType.MOSTLY_Q4_K_M)
    tensors = [(name, shape, _type(name, types or {})) for name, shape in _tensors(family, sizes).items()]
    write_header(writer, tensors)
    random = np.random.default_rng(0)
    for name, shape, kind in tensors:
        values = _lifelike(random, name, shape, kind, sizes) if types else _plain(random, name, shape)
        writer.write_tensor_data(values)
    writer.close()
    return file


def write_header(writer, tensors):
    """Write all that comes before the data. Each tensor is its name, shape and ggml type."""
    for name, shape, kind in tensors:
        size_bytes = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
        writer.add_tensor_info(name, shape, np.dtype(np.float32), size_bytes, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()


def write_quantized(file, family):
    types = MXFP4_EXPERTS if family == "gpt-oss" else K_QUANTS
    return write_model(file, family, sizes=QUANTIZED_SIZES[family], types=types)


def _type(name, types):
    if not name.endswith(".weight") or any(part in name for part in _NEVER_QUANTIZED):
        return Type.F32
    return next((kind for pattern, kind in types.items() if fnmatchcase(name, pattern)), Type.F32)


def _plain(random, name, shape):
    values = random.normal(0, shape[-1] ** -0.5, shape)
    if "norm" in name:
        values = np.ones(shape)
    elif name.endswith("ssm_a"):
        values = np.full(shape, -0.05)  # decays slowly, so that a lost state shows
    return values.astype(np.float32)


def _lifelike(random, name, shape, kind, sizes):
    """Values with which tokens differ in their experts and their logits, and no tensor can be ignored unnoticed."""
    if name.endswith("ssm_a"):
        return _plain(random, name, shape)
    if name == "output_norm.weight" and sizes.has_tied_embeddings:
        # With weights of one sign, every token would foretell itself.
        return _normal(random, shape, kind, sizes.width**-0.5)
    if "norm" in name:
        return 1 + _normal(random, shape, kind, 0.1)
    if name.endswith(".bias"):
        return _normal(random, shape, kind, 0.05)
    # Small embeddings drown in attention's average, which is the same for all tokens and sends them to a few experts.
    is_large = name.endswith(("token_embd.weight", "attn_sinks.weight"))
    return _normal(random, shape, kind, 1 if is_large else shape[-1] ** -0.5)


def _normal(random, shape, kind, deviation):
    """Quantizing gigabytes takes many minutes, so a large tensor draws its blocks from a pool."""
    count = math.prod(shape)
    if kind == Type.F32:
        return random.normal(0, deviation, shape).astype(np.float32)
    pool = _quantize(random.normal(0, deviation, min(count, _POOL_VALUES)).astype(np.float32), kind)
    if count <= _POOL_VALUES:
        return pool
    return pool.take(random.integers(len(pool), size=count // gguf.GGML_QUANT_SIZES[kind][0]), axis=0)


def _quantize(values, kind):
    """A row of bytes for each block. The gguf package cannot make K-quants."""
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.empty((len(values) // block_values, block_bytes), np.uint8)
    library = next(Path(find_spec("llama_cpp").origin).with_name("lib").glob("libggml-base.*"))
    quantize = ctypes.CDLL(str(library)).ggml_quantize_chunk
    quantize.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3, ctypes.c_void_p]
    quantize(kind, values.ctypes.data, blocks.ctypes.data, 0, 1, len(values), None)
    return blocks


def _vocabulary(writer, family, wanted):
    plain = [*bytes_to_unicode().values(), *(merge.replace(" ", "") for merge in MERGES)]
    plain += [f"Ġw{number}" for number in range(wanted - len(plain) - len(CONTROL[family]) - len(USER_DEFINED))]
    groups = {gguf.TokenType.NORMAL: plain, gguf.TokenType.CONTROL: CONTROL[family]}
    groups[gguf.TokenType.USER_DEFINED] = USER_DEFINED
    tokens = [token for group in groups.values() for token in group]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre({"qwen3moe": "qwen2", "gpt-oss": "gpt-4o", "granitehybrid": "dbrx"}[family])
    writer.add_token_list(tokens)
    writer.add_token_types([kind for kind, group in groups.items() for _ in group])
    writer.add_token_merges(MERGES)
    writer.add_bos_token_id(len(plain))
    writer.add_eos_token_id(len(plain))
    writer.add_add_bos_token(False)
    return len(tokens)


def _shape(writer, family, sizes):
    writer.add_block_count(sizes.layers)
    writer.add_context_length(65_536)
    writer.add_embedding_length(sizes.width)
    writer.add_feed_forward_length(sizes.ffn)
    writer.add_expert_feed_forward_length(sizes.ffn)
    writer.add_expert_count(sizes.experts)
    writer.add_expert_used_count(sizes.experts_used)
    writer.add_head_count(sizes.heads)
    by_layer = [0 if _is_mamba(family, layer) else sizes.kv_heads for layer in range(sizes.layers)]
    writer.add_head_count_kv(by_layer if family == "granitehybrid" else sizes.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    if sizes.heads * sizes.head_size != sizes.width:
        writer.add_key_length(sizes.head_size)
        writer.add_value_length(sizes.head_size)
    if sizes.shared_ffn:
        writer.add_expert_shared_feed_forward_length(sizes.shared_ffn)
    if family == "gpt-oss":
        writer.add_sliding_window(sizes.window)
    if family == "granitehybrid":
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(2 * sizes.width)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(4)
        writer.add_ssm_group_count(1)
        writer.add_rope_scaling_finetuned(False)


def _is_mamba(family, layer):
    return family == "granitehybrid" and layer % 2 == 0


def _tensors(family, sizes):
    tensors = {"token_embd.weight": (sizes.vocabulary, sizes.width), "output_norm.weight": (sizes.width,)}
    if not sizes.has_tied_embeddings:
        tensors["output.weight"] = (sizes.vocabulary, sizes.width)
    for layer in range(sizes.layers):
        mixer = _mamba(sizes.width) if _is_mamba(family, layer) else _attention(family, sizes)
        tensors |= {f"blk.{layer}.{name}": shape for name, shape in (mixer | _experts(family, sizes)).items()}
    return tensors


def _attention(family, sizes):
    queries, keys = sizes.heads * sizes.head_size, sizes.kv_heads * sizes.head_size
    tensors = {
        "attn_q.weight": (queries, sizes.width),
        "attn_k.weight": (keys, sizes.width),
        "attn_v.weight": (keys, sizes.width),
        "attn_output.weight": (sizes.width, queries),
    }
    if sizes.has_qkv_biases:
        tensors |= {"attn_q.bias": (queries,), "attn_k.bias": (keys,), "attn_v.bias": (keys,)}
    if family == "qwen3moe":
        tensors |= {"attn_q_norm.weight": (sizes.head_size,), "attn_k_norm.weight": (sizes.head_size,)}
    if family == "gpt-oss":
        tensors |= {"attn_sinks.weight": (sizes.heads,), "attn_output.bias": (sizes.width,)}
    return tensors


def _experts(family, sizes):
    tensors = {
        "attn_norm.weight": (sizes.width,),
        "post_attention_norm.weight" if family == "gpt-oss" else "ffn_norm.weight": (sizes.width,),
        "ffn_gate_inp.weight": (sizes.experts, sizes.width),
        "ffn_gate_exps.weight": (sizes.experts, sizes.ffn, sizes.width),
        "ffn_up_exps.weight": (sizes.experts, sizes.ffn, sizes.width),
        "ffn_down_exps.weight": (sizes.experts, sizes.width, sizes.ffn),
    }
    if family == "gpt-oss":
        tensors |= {name.replace("weight", "bias"): shape[:-1] for name, shape in tensors.items() if "ffn" in name}
    if sizes.shared_ffn:
        tensors |= {
            "ffn_gate_shexp.weight": (sizes.shared_ffn, sizes.width),
            "ffn_up_shexp.weight": (sizes.shared_ffn, sizes.width),
            "ffn_down_shexp.weight": (sizes.width, sizes.shared_ffn),
        }
    return tensors


def _mamba(width):
    return {
        "ssm_in.weight": (4 * width + 2 * 16 + 4, width),
        "ssm_conv1d.weight": (2 * width + 2 * 16, 4),
        "ssm_conv1d.bias": (2 * width + 2 * 16,),
        "ssm_dt.bias": (4,),
        "ssm_a": (4, 1),
        "ssm_d": (4, 1),
        "ssm_norm.weight": (1, 2 * width),
        "ssm_out.weight": (width, 2 * width),
    }
