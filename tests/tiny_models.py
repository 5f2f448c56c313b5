"""Random-weight GGUFs of a few layers, with the architecture and the kind of template of each model family."""

import gguf
import numpy as np
from gguf.vocab import bytes_to_unicode

WIDTH, HEADS, KV_HEADS, HEAD, EXPERTS, FFN, LAYERS, WINDOW = 64, 2, 1, 32, 4, 32, 2, 16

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


def write_model(file, family, template=None, **split):
    writer = gguf.GGUFWriter(file, family, **split)
    size = _vocabulary(writer, family)
    if template != "":
        writer.add_chat_template(template or TEMPLATES[family])
    _shape(writer, family)
    random = np.random.default_rng(0)
    for name, shape in _tensors(family, size).items():
        values = random.normal(0, shape[-1] ** -0.5, shape)
        if "norm" in name:
            values = np.ones(shape)
        elif name.endswith("ssm_a"):
            values = np.full(shape, -0.05)  # decays slowly, so that a lost state shows
        writer.add_tensor(name, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


def _vocabulary(writer, family):
    plain = [*bytes_to_unicode().values(), *(merge.replace(" ", "") for merge in MERGES)]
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


def _shape(writer, family):
    writer.add_block_count(LAYERS)
    writer.add_context_length(65_536)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FFN)
    writer.add_expert_feed_forward_length(FFN)
    writer.add_expert_count(EXPERTS)
    writer.add_expert_used_count(2)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv([0, KV_HEADS] if family == "granitehybrid" else KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    if family == "gpt-oss":
        writer.add_sliding_window(WINDOW)
    if family == "granitehybrid":
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(2 * WIDTH)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(4)
        writer.add_ssm_group_count(1)
        writer.add_rope_scaling_finetuned(False)


def _tensors(family, vocabulary_size):
    attention = {
        "attn_q.weight": (WIDTH, WIDTH),
        "attn_k.weight": (KV_HEADS * HEAD, WIDTH),
        "attn_v.weight": (KV_HEADS * HEAD, WIDTH),
        "attn_output.weight": (WIDTH, WIDTH),
    }
    experts = {
        "attn_norm.weight": (WIDTH,),
        "post_attention_norm.weight" if family == "gpt-oss" else "ffn_norm.weight": (WIDTH,),
        "ffn_gate_inp.weight": (EXPERTS, WIDTH),
        "ffn_gate_exps.weight": (EXPERTS, FFN, WIDTH),
        "ffn_up_exps.weight": (EXPERTS, FFN, WIDTH),
        "ffn_down_exps.weight": (EXPERTS, WIDTH, FFN),
    }
    if family == "qwen3moe":
        attention |= {"attn_q_norm.weight": (HEAD,), "attn_k_norm.weight": (HEAD,)}
    if family == "gpt-oss":
        attention |= {"attn_sinks.weight": (HEADS,), "attn_output.bias": (WIDTH,)}
        experts |= {name.replace("weight", "bias"): shape[:-1] for name, shape in experts.items() if "ffn" in name}
    mamba = {
        "ssm_in.weight": (4 * WIDTH + 2 * 16 + 4, WIDTH),
        "ssm_conv1d.weight": (2 * WIDTH + 2 * 16, 4),
        "ssm_conv1d.bias": (2 * WIDTH + 2 * 16,),
        "ssm_dt.bias": (4,),
        "ssm_a": (4, 1),
        "ssm_d": (4, 1),
        "ssm_norm.weight": (1, 2 * WIDTH),
        "ssm_out.weight": (WIDTH, 2 * WIDTH),
    }
    layers = [(mamba if family == "granitehybrid" else attention) | experts, attention | experts]
    return {
        "token_embd.weight": (vocabulary_size, WIDTH),
        "output_norm.weight": (WIDTH,),
        "output.weight": (vocabulary_size, WIDTH),
    } | {f"blk.{number}.{name}": shape for number, layer in enumerate(layers) for name, shape in layer.items()}
