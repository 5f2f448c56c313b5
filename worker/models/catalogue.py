"""The models known by name, and what else `--model` may name."""

import difflib
import hashlib
import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from jobs.errors import NightmillError, UsageError
from worker.host.placement import place
from worker.host.topology import read_machine
from worker.models.sizing import EMBEDDING_FILE_BYTES, Shape, activation_bytes, embedding_bytes

GB = 10**9
DEFAULT = "granite-1b"
# With the default model, which has about so many, a new core gets through 11,000 articles in a night of eight hours.
# That leaves a few thousand for an old one.
_ACTIVE_PARAMETERS_PER_CORE = 430_000_000


@dataclass(frozen=True)
class Recipe:
    """How to make a GGUF from a publisher's safetensors."""

    revision: str
    pre_tokenizer: str  # llama.cpp's name for the rule that splits text before BPE
    quantization: str
    download_bytes: int


@dataclass(frozen=True)
class HubModel:
    name: str
    repository: str
    pattern: str = ""  # picks the GGUF, or its shards, out of the repository
    recipe: Recipe | None = None
    file_bytes: int = 0
    memory_bytes: int = 0  # the smallest machine to use it on; for the embedding model, what it adds
    note: str = ""
    shape: Shape | None = None  # for planning without the file

    @property
    def cores(self) -> int:
        """Return the fewest cores that get through a night's work with it."""
        return math.ceil(self.shape.active_parameters / _ACTIVE_PARAMETERS_PER_CORE) if self.shape else 1

    @property
    def folder_name(self) -> str:
        if self.name in CATALOGUE or self.recipe:
            return self.name
        return f"{self.repository.replace('/', '--')}--{hashlib.sha256(self.name.encode()).hexdigest()[:8]}"


def _kv_bytes(layers: int, heads: int, head_size: int) -> int:
    return layers * heads * head_size * 2 * 2  # keys and values, of 16 bits


def _gpt_oss(parameters: int, active: int, weights_bytes: int, layers: int) -> Shape:
    kv_bytes = _kv_bytes(layers, 8, 64)
    return Shape(parameters, active, weights_bytes, kv_bytes, activation_bytes(2880, 2880, 4), kv_bytes // 2, 128)


CATALOGUE = {
    model.name: model
    for model in (
        HubModel(
            "granite-1b",
            "ibm-granite/granite-3.1-1b-a400m-instruct",
            recipe=Recipe("0da7a48b0276d500ce5922fd2b33944091fc6c09", "refact", "Q4_K_M", 2_673_000_000),
            file_bytes=822_000_000,
            memory_bytes=4 * GB,
            note="The default: small and quick",
            shape=Shape(1_334_628_352, 428_658_688, 820_107_736, _kv_bytes(24, 8, 64), activation_bytes(1024, 512, 8)),
        ),
        HubModel(
            "granite-4-tiny",
            "ibm-granite/granite-4.0-h-tiny-GGUF",
            "*Q4_K_M*.gguf",
            file_bytes=4_200_000_000,
            memory_bytes=8 * GB,
            note="Hybrid MoE, 1.5B active",
            shape=Shape(
                6_940_000_000,
                1_460_000_000,
                4_200_000_000,
                _kv_bytes(4, 4, 128),
                activation_bytes(1536, 512, 6),
                state_bytes_per_sequence=36 * 4 * (3 * (3072 + 2 * 128) + 128 * 3072),
            ),
        ),
        HubModel(
            "gpt-oss-20b",
            "ggml-org/gpt-oss-20b-GGUF",
            "*gpt-oss-20b*MXFP4*.gguf",
            file_bytes=12_100_000_000,
            memory_bytes=16 * GB,
            note="MoE, 3.6B active",
            shape=_gpt_oss(20_900_000_000, 3_600_000_000, 12_100_000_000, 24),
        ),
        HubModel(
            "qwen3-30b-a3b",
            "unsloth/Qwen3-30B-A3B-Instruct-2507-GGUF",
            "*Q4_K_M*.gguf",
            file_bytes=18_600_000_000,
            memory_bytes=24 * GB,
            note="Recommended with this memory and these cores",
            shape=Shape(
                30_500_000_000, 3_300_000_000, 18_600_000_000, _kv_bytes(48, 4, 128), activation_bytes(2048, 768, 8)
            ),
        ),
        HubModel(
            "gpt-oss-120b",
            "ggml-org/gpt-oss-120b-GGUF",
            "*gpt-oss-120b*MXFP4*.gguf",
            file_bytes=63_400_000_000,
            memory_bytes=72 * GB,
            note="MoE, 5.1B active",
            shape=_gpt_oss(116_800_000_000, 5_100_000_000, 63_400_000_000, 36),
        ),
        HubModel(
            "gemma-3-1b",
            "ggml-org/gemma-3-1b-it-GGUF",
            # Its rows of 1,152 are no whole K-quant blocks, so its Q4_K_M is mostly Q5_0 and little smaller.
            "*Q8_0*.gguf",
            file_bytes=1_070_000_000,
            memory_bytes=4 * GB,
            note="Dense; to compare with published figures",
            shape=Shape(
                999_885_952,
                999_885_952,
                1_062_773_248,
                _kv_bytes(26, 1, 256),
                activation_bytes(1152, 6912),
                windowed_bytes_per_token=_kv_bytes(22, 1, 256),
                window_tokens=512,
            ),
        ),
        HubModel(
            "smollm2-135m",
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            recipe=Recipe("12fd25f77366fa6b3b4b768ec3050bf629380bac", "smollm", "Q8_0", 272_000_000),
            file_bytes=145_000_000,
            memory_bytes=2 * GB,
            note="Dense; for tests, not for answers",
            shape=Shape(134_515_008, 134_515_008, 143_025_408, _kv_bytes(30, 3, 64), activation_bytes(576, 1536)),
        ),
    )
}

#: It runs beside the language model, to help choose labels. Stored vectors and the scorer's weights are of this model.
EMBEDDING = HubModel(
    "granite-embedding",
    "ibm-granite/granite-embedding-97m-multilingual-r2",
    recipe=Recipe("d0638e6c9b1f30388df3fd3187951b547c422883", "granite-embed-multi-97m", "Q8_0", 221_000_000),
    file_bytes=EMBEDDING_FILE_BYTES,
    memory_bytes=embedding_bytes(),
    note="Not for --model: it helps the others with labels",
)
EMBEDDING_PURPOSE = "Labels, and fields with choices, need the embedding model."

_HUB_FILE = re.compile(
    r"(?P<scheme>hf:(?://)?|https://huggingface\.co/)?(?P<repository>\w[\w.-]*/\w[\w.-]*)"
    r"(?:/(?:blob|resolve)/main/|[:/])(?P<file>[^?]+\.gguf)(?:\?.*)?",
    re.IGNORECASE,
)


def parse_any_model(typed: str | None) -> HubModel | Path:
    """Parse a language model as `parse_model` does, or the embedding model's name."""
    return EMBEDDING if (typed or "").lower() == EMBEDDING.name else parse_model(typed)


def parse_model(typed: str | None) -> HubModel | Path:
    """Parse a language model: a catalogue name, a GGUF file's path, or OWNER/REPOSITORY:FILE.gguf on Hugging Face."""
    if typed is None:
        return CATALOGUE[DEFAULT]
    if typed.lower() in CATALOGUE:
        return CATALOGUE[typed.lower()]
    if typed.lower() == EMBEDDING.name:
        raise UsageError(
            f"{EMBEDDING.name} is an embedding model, and cannot answer questions. Every job with labels uses it "
            f"beside a language model. Give one of those, such as {DEFAULT}."
        )
    path = Path(os.path.expanduser(typed))  # noqa: PTH111 - Path.expanduser raises on `~nobody-known`
    hub = _HUB_FILE.fullmatch(typed)
    # `models/x/typo.gguf` beside a folder `models` is a mistyped path, not a repository to ask about.
    if hub and (hub["scheme"] or ":" in typed or not Path(path.parts[0]).exists()):
        file = unquote(hub["file"])
        return HubModel(f"{hub['repository']}:{file}", hub["repository"], file)
    if typed and (path.is_file() or path.suffix.lower() == ".gguf"):
        return path.absolute()
    close = difflib.get_close_matches(typed.lower(), CATALOGUE, n=1)
    raise UsageError(
        f"Unknown model {typed!r}. {f'Did you mean {close[0]}? ' if close else ''}"
        "Give a name from `nightmill models list`, a GGUF file, or OWNER/REPOSITORY:FILE.gguf."
    )


def model_name(model: HubModel | Path) -> str:
    """Return the spelling that a job stores. `parse_model` reads it back, from any working directory."""
    return model.name if isinstance(model, HubModel) else str(model)


def better_than_default(memory_bytes: int, cores: int | None = None) -> HubModel | None:
    """Return the best model above the default for so much memory and so many cores, by default this machine's."""
    cores = cores or sum(len(core_set.cpus) for core_set in place(read_machine()))
    best_first = (CATALOGUE["qwen3-30b-a3b"], CATALOGUE["granite-4-tiny"])
    return next((model for model in best_first if model.memory_bytes <= memory_bytes and model.cores <= cores), None)


def check_fit(name: str, needed_bytes: int, memory_bytes: int) -> None:
    """Refuse a model that is larger than memory. It would load, and then be read from the disk for every token."""
    if memory_bytes and needed_bytes > memory_bytes:
        smaller = better_than_default(memory_bytes) or CATALOGUE[DEFAULT]
        # No option is named, as the model may be a second opinion's, or the argument of `models pull`.
        advice = "See" if smaller.name == name else f"Choose a smaller model, such as {smaller.name}, or see"
        raise NightmillError(
            f"{name} does not fit in memory: it needs at least {needed_bytes / GB:.1f} GB and this machine has "
            f"{memory_bytes / GB:.1f} GB. {advice} `nightmill plan`."
        )


def describe_missing(model: str) -> str:
    """Return the refusal for a caller whose model would have to be downloaded."""
    reason = f"{EMBEDDING_PURPOSE} " if model == EMBEDDING.name else ""
    return (
        f"{reason}{model} is not downloaded, and no request over HTTP starts a download. "
        f"Run `nightmill models pull {model}` on the worker's machine."
    )
