"""A GGUF of Gemma 3 1B's shape at Q8_0, with random weights, and a tokenizer and a template of its kind."""

import math

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf import TokenType

from tests.support.tiny_models import write_header

# As in `get_config_for_1b` of google/gemma_pytorch.
LAYERS, WIDTH, FEED_FORWARD, HEADS, HEAD_SIZE, WINDOW, VOCABULARY = 26, 1152, 6912, 4, 256, 512, 262_144
# Like Gemma's, it has no system turn, calls the assistant `model` and insists on alternating turns.
TEMPLATE = (
    "{{ bos_token }}{% set system = messages[:1] if messages[0].role == 'system' else [] %}"
    "{% for m in messages[system | length :] %}"
    "{% if m.role != loop.cycle('user', 'assistant') %}{{ raise_exception('Roles must alternate') }}{% endif %}"
    "<start_of_turn>{{ loop.cycle('user', 'model') }}\n"
    "{{ system[0].content + '\n\n' if system and loop.first else '' }}{{ m.content | trim }}<end_of_turn>\n"
    "{% endfor %}{{ '<start_of_turn>model\n' }}"
)
_CONTROL = ["<pad>", "<eos>", "<bos>", "<unk>", "<start_of_turn>", "<end_of_turn>"]
_POOL_BLOCKS = 2**15


def write_gemma(file, layers=LAYERS, vocabulary=VOCABULARY):
    writer = gguf.GGUFWriter(file, "gemma3")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_chat_template(TEMPLATE)
    _describe(writer, layers)
    _tokenizer(writer, vocabulary)
    tensors = _tensors(layers, vocabulary)
    write_header(writer, [(name, shape, Type.Q8_0 if len(shape) == 2 else Type.F32) for name, shape in tensors.items()])
    random = np.random.default_rng(0)
    # Quantizing a billion values takes minutes, so the matrices draw their blocks from a pool.
    pool = gguf.quantize(random.normal(0, WIDTH**-0.5, (_POOL_BLOCKS, 32)).astype(np.float32), Type.Q8_0)
    for name, shape in tensors.items():
        if len(shape) == 2:
            writer.write_tensor_data(pool.take(random.integers(_POOL_BLOCKS, size=math.prod(shape) // 32), axis=0))
        else:
            # The embeddings are tied: with a last norm of one sign, every token would foretell itself.
            mean, deviation = (0, 1) if name == "output_norm.weight" else (1, 0.1)
            writer.write_tensor_data(random.normal(mean, deviation, shape).astype(np.float32))
    writer.close()
    return file


def _describe(writer, layers):
    writer.add_block_count(layers)
    writer.add_context_length(32_768)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(1)
    writer.add_key_length(HEAD_SIZE)
    writer.add_value_length(HEAD_SIZE)
    writer.add_sliding_window(WINDOW)
    writer.add_rope_freq_base(1e6)
    writer.add_layer_norm_rms_eps(1e-6)


def _tokenizer(writer, size):
    groups = {TokenType.CONTROL: _CONTROL, TokenType.BYTE: [f"<0x{byte:02X}>" for byte in range(256)]}
    groups[TokenType.NORMAL] = ["▁", *(f"▁w{number}" for number in range(size - len(_CONTROL) - 257))]
    writer.add_tokenizer_model("llama")
    writer.add_token_list([token for group in groups.values() for token in group])
    writer.add_token_types([kind for kind, group in groups.items() for _ in group])
    writer.add_token_scores([0.0] * size)
    writer.add_eos_token_id(_CONTROL.index("<eos>"))
    writer.add_bos_token_id(_CONTROL.index("<bos>"))
    writer.add_unk_token_id(_CONTROL.index("<unk>"))
    writer.add_add_bos_token(True)
    writer.add_add_space_prefix(False)


def _tensors(layers, vocabulary):
    layer = {
        **dict.fromkeys(("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"), (WIDTH,)),
        **dict.fromkeys(("attn_q_norm", "attn_k_norm"), (HEAD_SIZE,)),
        **dict.fromkeys(("attn_k", "attn_v"), (HEAD_SIZE, WIDTH)),
        **dict.fromkeys(("ffn_gate", "ffn_up"), (FEED_FORWARD, WIDTH)),
        "attn_q": (HEADS * HEAD_SIZE, WIDTH),
        "attn_output": (WIDTH, HEADS * HEAD_SIZE),
        "ffn_down": (WIDTH, FEED_FORWARD),
    }
    tensors = {"token_embd.weight": (vocabulary, WIDTH), "output_norm.weight": (WIDTH,)}
    return tensors | {f"blk.{number}.{name}.weight": shape for number in range(layers) for name, shape in layer.items()}
