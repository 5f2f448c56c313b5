"""A GGUF's shape, from a dry run of llama.cpp that allocates nothing. Only it knows every architecture's cache.

`python -m worker.engine.shape FILE` prints it as JSON.
"""

import json
import re
import sys
from dataclasses import asdict
from pathlib import Path

import llama_cpp

from worker.engine import log
from worker.engine.model import Model
from worker.engine.runner import context_options
from worker.models.sizing import Limits, Shape, activation_bytes

#: These limits are large because the log gives sizes only to a hundredth of a MiB.
_DRY_RUN = Limits(slots=128, context_tokens=65_536, batch_tokens=256)
_CACHE = re.compile(
    r"(?P<windowed>creating +SWA)"
    r"|llama_(?P<kind>kv_cache|memory_recurrent): size = *(?P<mib>[\d.]+) MiB \( *(?P<cells>\d+) cells"
)


def dry_run(model: Model) -> str:
    """Make a context, free it, and return what llama.cpp logged."""
    with log.transcript() as lines:
        context = model.new_context(context_options(_DRY_RUN, threads=1))
    llama_cpp.llama_free(context)
    return "".join(lines)


def read_shape(path: Path) -> Shape:
    with Model.without_memory(path) as model:
        kv_bytes, windowed_bytes, state_bytes = _cache_bytes(dry_run(model))
        parameters = llama_cpp.llama_model_n_params(model.handle)
        width = llama_cpp.llama_model_n_embd(model.handle)
        feed_forward = model.number("expert_feed_forward_length") or model.number("feed_forward_length") or 4 * width
        experts = model.number("expert_count") or 1
        used = model.number("expert_used_count") or 1
        layers = model.number("block_count") - model.number("leading_dense_block_count")
        idle_experts = max(0, experts - used) * layers // (model.number("interleave_moe_layer_step") or 1)
        # Where an expert is not three matrices in each of those layers, the count is off. It stays in bounds.
        active = max(parameters - idle_experts * 3 * width * feed_forward, parameters * used // experts)
        return Shape(
            parameters,
            active,
            llama_cpp.llama_model_size(model.handle),
            kv_bytes,
            activation_bytes(width, feed_forward, used),
            windowed_bytes,
            llama_cpp.llama_model_n_swa(model.handle) if windowed_bytes else 0,
            state_bytes,
        )


def _cache_bytes(transcript: str) -> tuple[int, int, int]:
    """Return the cache bytes per token in all attention layers and in windowed ones, and per recurrent sequence."""
    kv_bytes = windowed_bytes = state_bytes = 0
    is_windowed = False
    for match in _CACHE.finditer(transcript):
        if match["kind"]:
            size = round(float(match["mib"]) * 2**20 / int(match["cells"]))
            kv_bytes += size if match["kind"] == "kv_cache" else 0
            state_bytes += size if match["kind"] == "memory_recurrent" else 0
            windowed_bytes += size if is_windowed else 0
        is_windowed = bool(match["windowed"])
    return kv_bytes, windowed_bytes, state_bytes


if __name__ == "__main__":
    print(json.dumps(asdict(read_shape(Path(sys.argv[1])))))
