"""Whether a model fits this machine or some GPUs. The field names are the keys of `plan --json`."""

import math
import re
from dataclasses import dataclass

from jobs.errors import UsageError
from worker.models import sizing
from worker.models.catalogue import CATALOGUE, DEFAULT, GB
from worker.models.sizing import Limits, Shape

GPU_GB = {
    "a100": 80,
    "h100": 80,
    "h200": 141,
    "b200": 180,
    "l40s": 48,
    "rtx-pro-6000": 96,
    "rtx-5090": 32,
    "rtx-4090": 24,
}
_GPU_USABLE_SHARE = 0.9  # serving engines keep about a tenth of a card back
#: Bits per weight. GGUF's types carry their scales, and its mixes keep some tensors wider.
BITS = {"fp32": 32, "bf16": 16, "fp16": 16, "fp8": 8, "int8": 8, "fp4": 4, "int4": 4, "mxfp4": 4.25}
BITS |= {"q8_0": 8.5, "q6_k": 6.6, "q5_k_m": 5.7, "q4_k_m": 4.9, "q4_0": 4.6}
# Parameters, layers and width of well-known dense models, all with 8 KV heads of 128.
_TYPICAL = ((1e9, 16, 2048), (3e9, 28, 3072), (8e9, 32, 4096), (32e9, 64, 5120), (70e9, 80, 8192), (405e9, 126, 16384))
_COUNT = r"(\d{1,4}(?:\.\d{1,4})?) ?([mbt])"
_MULTIPLIERS = {"m": 1e6, "b": 1e9, "t": 1e12}
_BEST_FIRST = ("qwen3-30b-a3b", "gpt-oss-20b", "granite-4-tiny", DEFAULT)
_SLOWEST_USEFUL_TOKENS_PER_SECOND = 5


@dataclass(frozen=True)
class Gpus:
    name: str
    memory_bytes: int
    kv_cache_bytes: int
    count: int


@dataclass(frozen=True)
class Plan:
    model: str
    shape_source: str  # file, catalogue or typical
    parameters: int
    active_parameters: int
    children: int
    streams: int  # of each
    context_tokens: int
    weights_bytes: int
    kv_cache_bytes: int
    overhead_bytes: int
    embedding_bytes: int  # the part of the overhead that is the embedding model
    total_bytes: int
    memory_bytes: int
    free_bytes: int
    fits: bool
    fitting_streams: int  # what a worker would shrink to; 0 if it would refuse
    fitting_context_tokens: int
    bandwidth_bytes_per_second: float
    decode_tokens_per_second: float  # of one stream, at the most
    recommended_model: str | None
    gpus: Gpus | None


@dataclass(frozen=True)
class Host:
    memory_bytes: int
    free_bytes: int
    bandwidth_bytes_per_second: float
    cores: int
    children: int = 1


def typical_shape(typed: str, precision: str) -> Shape:
    """Estimate a shape from `70B`, or `30B-A3B` for 3B active, with the layers of the nearest known dense model."""
    match = re.fullmatch(rf"{_COUNT}(?:[- ]?a{_COUNT})?", typed.strip().lower())
    counts = [round(float(match[n]) * _MULTIPLIERS[match[n + 1]]) for n in (1, 3) if match and match[n]]
    if not counts or not 0 < counts[-1] <= counts[0]:
        raise UsageError(f"--params takes a count such as 70B, or 30B-A3B with 3B active, not {typed!r}.")
    name = re.sub(r"^f(?=16|32)", "fp", precision.strip().lower())
    if name not in BITS:
        raise UsageError(f"--precision takes {', '.join(BITS)}, not {precision!r}.")
    # A mixture's attention is about that of a dense model midway between its two sizes.
    _, layers, width = min(_TYPICAL, key=lambda row: abs(math.log(row[0] / math.sqrt(counts[0] * counts[-1]))))
    weights_bytes = round(counts[0] * BITS[name] / 8)
    activation_bytes = sizing.activation_bytes(width, 7 * width // 2)
    return Shape(counts[0], counts[-1], weights_bytes, 4 * 8 * 128 * layers, activation_bytes)


def parse_gpu(typed: str) -> tuple[str, int]:
    """Parse a card's name, or its memory as in `48GB`, into a display name and bytes."""
    plain = re.sub(r"[\s_-]|nvidia", "", typed.lower())
    if size := re.fullmatch(r"([1-9]\d{0,3})gb", plain):
        return f"{size[1]} GB card", int(size[1]) * GB
    for name, gigabytes in GPU_GB.items():
        if plain == name.replace("-", ""):
            return name.upper().replace("-", " "), gigabytes * GB
    raise UsageError(f"--gpu takes {', '.join(GPU_GB)}, or a card's memory such as 48GB, not {typed!r}.")


def make_plan(name: str, source: str, shape: Shape, limits: Limits, host: Host, gpu: tuple[str, int] | None) -> Plan:
    need = sizing.need(shape, limits)
    context_tokens = limits.context_tokens // limits.slots
    fitting = sizing.fitting_limits(shape, limits, host.children, host.free_bytes)
    gpus = None
    if gpu:
        kv_bytes = sizing.server_kv_bytes(shape, limits.slots, context_tokens)
        count = math.ceil((need.weights_bytes + kv_bytes + need.overhead_bytes) / (_GPU_USABLE_SHARE * gpu[1]))
        gpus = Gpus(*gpu, kv_bytes, count)
    return Plan(
        model=name,
        shape_source=source,
        parameters=shape.parameters,
        active_parameters=shape.active_parameters,
        streams=limits.slots,
        context_tokens=context_tokens,
        children=host.children,
        weights_bytes=need.weights_bytes,
        kv_cache_bytes=host.children * need.kv_cache_bytes,
        overhead_bytes=host.children * need.overhead_bytes + sizing.embedding_bytes(host.children),
        embedding_bytes=sizing.embedding_bytes(host.children),
        total_bytes=need.total_bytes(host.children),
        memory_bytes=host.memory_bytes,
        free_bytes=host.free_bytes,
        fits=fitting == limits,
        fitting_streams=fitting.slots if fitting else 0,
        fitting_context_tokens=fitting.context_tokens // fitting.slots if fitting else 0,
        bandwidth_bytes_per_second=host.bandwidth_bytes_per_second,
        decode_tokens_per_second=host.bandwidth_bytes_per_second / max(1, shape.active_bytes),
        recommended_model=recommend(host),
        gpus=gpus,
    )


def recommend(host: Host) -> str | None:
    """Return the best catalogue model that fits without shrinking and does a night's work here, or else the default."""
    for name in _BEST_FIRST:
        shape = CATALOGUE[name].shape
        assert shape
        limits = sizing.limits_for(shape, None, 2048, None)
        fitting = sizing.fitting_limits(shape, limits, 1, host.free_bytes)
        quick = host.bandwidth_bytes_per_second / shape.active_bytes >= _SLOWEST_USEFUL_TOKENS_PER_SECOND
        if (fitting == limits and quick and CATALOGUE[name].cores <= host.cores) or (fitting and name == DEFAULT):
            return name
    return None
