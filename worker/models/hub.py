"""Downloads from Hugging Face: the only code in Nightmill that reaches outside."""

import json
import logging
import re
import select
import subprocess
import sys
import time
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub
from huggingface_hub import errors

from jobs.errors import NightmillError, first_line
from jobs.files import describe_fault, try_writing
from worker.models.catalogue import CATALOGUE, EMBEDDING, HubModel

OnProgress = Callable[[str, float, float | None], None]  # what is happening, bytes done, bytes in all

HUB_ERRORS = (httpx2.HTTPError, OSError, ValueError, RuntimeError)
_STALL_SECONDS = 900
_SHARD = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)")
_CHECKPOINT = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


class FetchError(NightmillError):
    """The model could not be fetched just now. It may well be later."""


def download(model: HubModel, folder: Path, on_start: Callable[[int], None], on_progress: OnProgress) -> list[Path]:
    """Fetch the model's files into `folder`. What an earlier try fetched is kept.

    `on_start` is told their size, or 0 if the hub gives none.
    """
    try:
        # Asked first in any case, because it fails at once where a download would retry.
        sizes = _list_files(model.repository)
        names = list(_CHECKPOINT) if model.recipe else pick_files(model, list(sizes))
        on_start(sum(sizes.get(name, 0) for name in names))
        return [_download_file(model, name, folder, on_progress) for name in names]
    except HUB_ERRORS as error:
        raise FetchError(f"Could not download {model.name}: {explain(error, model.repository, folder)}") from error


def explain(error: Exception, repository: str, folder: Path | str) -> str:
    fault = try_writing(Path(folder).parent)
    if fault:
        return f"{describe_fault(fault)}."
    for cause in (error, error.__cause__):
        if isinstance(cause, errors.HfHubHTTPError):
            status = cause.response.status_code
            advice = "Check the name; a gated model needs HF_TOKEN." if status < 429 else "Try again later."
            return f"the hub answered {status} for {repository}. {advice}"
    advice = "Try again." if repository == EMBEDDING.repository else "Try again, or give a GGUF file as the model."
    return f"{first_line(error.__cause__ or error).rstrip('.')}. {advice}"


def pick_files(model: HubModel, available: list[str]) -> list[str]:
    """Return the model's GGUF, or all its shards in order. Publishers rename and re-shard files between revisions."""
    if model.name in CATALOGUE:
        matches = [name for name in available if fnmatchcase(name.lower(), model.pattern.lower())]
    else:
        matches = [name for name in available if name == model.pattern]
    if not matches:
        some = ", ".join([name for name in available if name.endswith(".gguf")][:5]) or "no GGUF files"
        raise NightmillError(f"{model.repository} has no file {model.pattern}. It has {some}.")
    # Longer names are companions of the model, such as draft models and vision projectors.
    return shard_names(min(matches, key=lambda name: (len(_SHARD.sub("", name)), len(name))))


def shard_names(name: str) -> list[str]:
    """Return the names of all the shards of the GGUF that has a file of this name."""
    shard = _SHARD.search(name)
    if not shard:
        return [name]
    return [_SHARD.sub(f"-{number:05}-of-{shard[1]}", name) for number in range(1, int(shard[1]) + 1)]


def _list_files(repository: str) -> dict[str, int]:
    # The hub advises a token that is not needed. Its log is quiet only meanwhile, as a Python caller may use it too.
    hub_log = logging.getLogger("huggingface_hub")
    level = hub_log.level
    hub_log.setLevel(logging.ERROR)
    try:
        listing = huggingface_hub.model_info(repository, timeout=60, files_metadata=True)
    finally:
        hub_log.setLevel(level)
    return {file.rfilename: file.size or 0 for file in listing.siblings or []}


def _download_file(model: HubModel, name: str, folder: Path, on_progress: OnProgress) -> Path:
    revision = model.recipe.revision if model.recipe else ""
    command = [sys.executable, "-Pm", "worker.models.download_process", model.repository, name, str(folder), revision]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    status: dict[str, Any] = {"done": 0, "total": None, "error": "the download broke off. Try again."}
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        assert process.stdout is not None
        try:
            heard_at = time.monotonic()
            while time.monotonic() - heard_at < _STALL_SECONDS:
                on_progress(f"Downloading {Path(name).name}", status["done"], status["total"])
                if select.select([process.stdout], [], [], 0.25)[0]:
                    if line := process.stdout.readline():
                        status |= json.loads(line)
                        heard_at = time.monotonic()
                    elif process.wait():
                        break
                    else:
                        return folder / name
        finally:
            process.kill()
    raise FetchError(f"Could not download {model.name}: {status['error']}")
