"""Write a few layers of a large model's shapes and types, with random weights, to time it without the model.

The vocabulary shrinks with the layers, so that the output matrix keeps its share of the work. The tokenizer
makes about a token of each byte, so a text is some four times as many tokens as for the real model.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from gguf import GGMLQuantizationType as Type

from tests.support.tiny_models import MXFP4_EXPERTS, Sizes, write_model

_Q4_K_M = {"output.*": Type.Q6_K, "*[02468].attn_v.*": Type.Q6_K, "*[02468].ffn_down_*": Type.Q6_K, "*": Type.Q4_K}
_QWEN3 = Sizes(
    width=2048, heads=32, kv_heads=4, head_size=128, experts=128, experts_used=8, ffn=768, layers=48, vocabulary=151_936
)
_GPT_OSS = Sizes(
    width=2880,
    heads=64,
    kv_heads=8,
    head_size=64,
    experts=32,
    experts_used=4,
    ffn=2880,
    layers=24,
    window=128,
    vocabulary=201_088,
    has_qkv_biases=True,
)
MODELS = {"qwen3-30b-a3b": ("qwen3moe", _QWEN3, _Q4_K_M), "gpt-oss-20b": ("gpt-oss", _GPT_OSS, MXFP4_EXPERTS)}
# Both true vocabularies are multiples of this, and a kernel may take a slower path for a matrix that is not.
_VOCABULARY_STEP = 128


def write_shape(file: Path, model: str, layers: int) -> None:
    family, sizes, types = MODELS[model]
    vocabulary = _VOCABULARY_STEP * round(sizes.vocabulary * layers / sizes.layers / _VOCABULARY_STEP)
    write_model(file, family, sizes=replace(sizes, layers=layers, vocabulary=vocabulary), types=types)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("file", type=Path, help="the GGUF to write")
    parser.add_argument("--layers", type=int, default=4, help="an even number has both kinds of layer in equal shares")
    options = parser.parse_args()
    write_shape(options.file, options.model, options.layers)
    print(f"{options.file}: {options.file.stat().st_size / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
