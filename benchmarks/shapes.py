"""Writes a GGUF with the shapes and types of a large model, and random weights. It is as fast as the real one."""

import argparse
from dataclasses import replace
from pathlib import Path

from gguf import GGMLQuantizationType as Type

from tests.support.tiny_models import MXFP4_EXPERTS, Sizes, write_model

# As in a Q4_K_M file, half of the layers have their values and down projections in six bits.
_Q4_K_M = {
    "output.*": Type.Q6_K,
    "blk.*[02468].attn_v.*": Type.Q6_K,
    "blk.*[02468].ffn_down_*": Type.Q6_K,
    "*": Type.Q4_K,
}
_QWEN3 = Sizes(2048, 32, 4, head_size=128, experts=128, experts_used=8, ffn=768, layers=48, vocabulary=151_936)
_GPT_OSS = Sizes(2880, 64, 8, head_size=64, experts=32, experts_used=4, ffn=2880, layers=24, vocabulary=201_088)
_MODELS = {
    "qwen3-30b-a3b": ("qwen3moe", _QWEN3, _Q4_K_M),
    "gpt-oss-20b": ("gpt-oss", replace(_GPT_OSS, window=128, has_qkv_biases=True), MXFP4_EXPERTS),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=_MODELS)
    parser.add_argument("file", type=Path)
    parser.add_argument("--layers", type=int, help="fewer layers, with the vocabulary cut by the same share")
    options = parser.parse_args()
    family, sizes, types = _MODELS[options.model]
    layers = options.layers or sizes.layers
    sizes = replace(sizes, layers=layers, vocabulary=sizes.vocabulary * layers // sizes.layers)
    write_model(options.file, family, sizes=sizes, types=types)


if __name__ == "__main__":
    main()
