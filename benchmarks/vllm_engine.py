"""vLLM's offline engine, run by the Python of its own environment, which has nothing else of ours.

The first line in is the documents, in JSON. After "ready", a line in is a batch of requests and a line out its answers.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from vllm import LLM, SamplingParams
from vllm.sampling_params import StructuredOutputsParams
from vllm.tokenizers import get_tokenizer

# Only whole blocks of a prefix are reused. This is the least that its CPU kernels like, and the default is 128.
_BLOCK_TOKENS = 32
_TOKENS_BESIDE_DOCUMENT = 320  # the template, both questions, both answers and their part-filled blocks


def main(checkpoint: str) -> None:
    # vLLM and its children print to standard output.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    engine = _start(checkpoint, json.loads(sys.stdin.readline()))
    # What is compiled or packed on first use belongs to the start.
    warm_up = {"content": "Is this ready? " * 16, "max_tokens": 4}
    _answer(engine, [warm_up | {"choices": ["yes", "no"]}, warm_up | {"ignore_eos": True}])
    print("ready", file=replies)
    for line in sys.stdin:
        batch = json.loads(line)
        if batch["forget"] and not engine.reset_prefix_cache():
            raise SystemExit("vLLM kept its prefix cache, so it would not have to read the documents.")
        print(json.dumps(_answer(engine, batch["requests"])), file=replies)


def _start(checkpoint: str, texts: list[str]) -> Any:
    """The cache has room for all the documents, so that none is read again for its second question."""
    has_bfloat16 = {"avx512_bf16", "amx_bf16", "bf16"} & set(Path("/proc/cpuinfo").read_text().split())
    config, tokenizer = json.loads(Path(checkpoint, "config.json").read_text()), get_tokenizer(checkpoint)
    lengths = [len(tokenizer.encode(text)) + _TOKENS_BESIDE_DOCUMENT for text in texts]
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    values_per_token = 2 * config["num_hidden_layers"] * config["num_key_value_heads"] * head_size
    return LLM(
        checkpoint,
        dtype="bfloat16" if has_bfloat16 else "float32",
        enable_prefix_caching=True,
        block_size=_BLOCK_TOKENS,
        max_model_len=max(lengths),
        kv_cache_memory_bytes=(sum(lengths) + 2 * _BLOCK_TOKENS) * values_per_token * (2 if has_bfloat16 else 4),
        enforce_eager=True,  # compiling adds minutes to the start, for about 3%
    )


def _answer(engine: Any, requests: list[dict[str, Any]]) -> list[tuple[str, int, int]]:
    """For each: the answer, the prompt tokens that were computed, and the output tokens."""
    options = [
        SamplingParams(
            temperature=0,
            max_tokens=request.get("max_tokens"),
            ignore_eos=request.get("ignore_eos", False),
            structured_outputs=StructuredOutputsParams(choice=request["choices"]) if "choices" in request else None,
        )
        for request in requests
    ]
    chats = [[{"role": "user", "content": request["content"]}] for request in requests]
    return [
        (done.outputs[0].text, len(done.prompt_token_ids) - done.num_cached_tokens, len(done.outputs[0].token_ids))
        for done in engine.chat(chats, options, use_tqdm=False)
    ]


if __name__ == "__main__":
    main(*sys.argv[1:])
