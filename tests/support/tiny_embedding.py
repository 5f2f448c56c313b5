"""An embedding model with random weights, which loads in milliseconds, as a publisher's checkpoint and as a GGUF."""

import json
import struct
import tempfile
from pathlib import Path

import numpy as np
from gguf.vocab import bytes_to_unicode

from worker.models.catalogue import EMBEDDING
from worker.models.convert import convert

WIDTH = 384  # as the real one's, so that its vectors can stand beside stored ones
_FEED_FORWARD = 32
_LAYERS = 2
_MERGES = [["t", "h"], ["h", "e"], ["th", "e"], ["t", "he"]]  # The last never applies, as `th` is made before `he`.
_PLAIN = [*bytes_to_unicode().values(), "th", "he", "the"]
START, END = len(_PLAIN), len(_PLAIN) + 1


def checkpoint():
    """Return the files of a ModernBERT checkpoint by name. Its tokenizer is set up as the real one's is."""
    config = {"architectures": ["ModernBertModel"], "vocab_size": END + 1, "cls_token_id": START, "sep_token_id": END}
    config |= {"hidden_size": WIDTH, "intermediate_size": _FEED_FORWARD, "hidden_activation": "silu", "norm_eps": 1e-5}
    config |= {"num_hidden_layers": _LAYERS, "num_attention_heads": 12, "max_position_embeddings": 512}
    config |= {"global_rope_theta": 1.5e5, "local_rope_theta": 1.6e5, "global_attn_every_n_layers": 3}
    config |= {"local_attention": 128}
    start, end = ({"SpecialToken": {"id": text}} for text in ("<s>", "</s>"))
    first, second = ({"Sequence": {"id": name}} for name in "AB")
    tokenizer = {
        "model": {"vocab": {text: token for token, text in enumerate(_PLAIN)}, "merges": _MERGES},
        "added_tokens": [
            {"id": START, "content": "<s>", "special": True},
            {"id": END, "content": "</s>", "special": True},
        ],
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [start, first, end],
            "pair": [start, first, end, start, second, end],
        },
    }
    names = {"bos_token": "<s>", "cls_token": "<s>", "eos_token": "</s>", "sep_token": "</s>"}
    texts = {"config.json": config, "tokenizer.json": tokenizer, "tokenizer_config.json": names}
    files = {name: json.dumps(content).encode() for name, content in texts.items()}
    return files | {"model.safetensors": safetensors(_tensors())}


def _tensors():
    shapes = {"embeddings.tok_embeddings": (END + 1, WIDTH), "embeddings.norm": (WIDTH,), "final_norm": (WIDTH,)}
    for layer in range(_LAYERS):
        in_layer = {"attn.Wqkv": (3 * WIDTH, WIDTH), "attn.Wo": (WIDTH, WIDTH), "mlp_norm": (WIDTH,)}
        in_layer |= {"mlp.Wi": (2 * _FEED_FORWARD, WIDTH), "mlp.Wo": (WIDTH, _FEED_FORWARD)}
        in_layer |= {"attn_norm": (WIDTH,)} if layer else {}
        shapes |= {f"layers.{layer}.{name}": shape for name, shape in in_layer.items()}
    random = np.random.default_rng(0)
    tensors = {
        f"{name}.weight": np.ones(shape) if "norm" in name else random.normal(0, shape[-1] ** -0.5, shape)
        for name, shape in shapes.items()
    }
    # A vector is read from the first token. With no content of its own, that takes the mean of the text's tokens.
    tensors["embeddings.tok_embeddings.weight"][START] = 0
    return tensors


def safetensors(tensors):
    """Return the bytes of a file that holds these arrays as BF16."""
    header, data = {}, b""
    for name, values in tensors.items():
        bits = (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).tobytes()
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": [len(data), len(data) + len(bits)]}
        data += bits
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data


def install(model_dir):
    """Put the model into a model folder, as if it had been downloaded, and return its file."""
    file = model_dir / EMBEDDING.folder_name / "tiny-embedding.gguf"
    file.parent.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, content in checkpoint().items():
            Path(folder, name).write_bytes(content)
        convert(Path(folder), file, EMBEDDING.name, EMBEDDING.recipe.pre_tokenizer)
    return file
