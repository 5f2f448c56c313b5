"""Downloads from Hugging Face: the only code in Nightmill that reaches outside."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub
from huggingface_hub import errors
from tqdm import tqdm

from jobs.errors import NightmillError, first_line
from worker.models.catalogue import CATALOGUE, HubModel

OnProgress = Callable[[str, float, float | None], None]  # what is happening, bytes done, bytes in all

_SHARD = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)")
_CHECKPOINT = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


class FetchError(NightmillError):
    """The model could not be fetched just now. It may well be later."""


def download(model: HubModel, folder: Path, on_start: Callable[[int], None], on_progress: OnProgress) -> list[Path]:
    """Fetch the model's files into `folder`. Files that are whole from an earlier try are kept.

    `on_start` is told their size, or 0 if the hub gives none.
    """
    huggingface_hub.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    try:
        # Asked first in any case, because it fails at once where a download would retry.
        sizes = _list_files(model.repository)
        names = list(_CHECKPOINT) if model.recipe else pick_files(model, list(sizes))
        on_start(sum(sizes.get(name, 0) for name in names))
        return [_download_file(model, name, folder, on_progress) for name in names]
    except (httpx2.HTTPError, OSError, ValueError, RuntimeError) as error:
        raise FetchError(f"Could not download {model.name}: {_explain(error, model)}") from error


def _explain(error: Exception, model: HubModel) -> str:
    for cause in (error, error.__cause__):
        if isinstance(cause, errors.HfHubHTTPError):
            status = cause.response.status_code
            advice = "Check the name; a gated model needs HF_TOKEN." if status < 429 else "Try again later."
            return f"the hub answered {status} for {model.repository}. {advice}"
    return f"{first_line(error.__cause__ or error).rstrip('.')}. Try again, or give --model a GGUF file."


def pick_files(model: HubModel, available: list[str]) -> list[str]:
    """One GGUF, or all its shards in order. Publishers rename and re-shard files between revisions."""
    if model.name in CATALOGUE:
        found = [name for name in available if fnmatchcase(name.lower(), model.pattern.lower())]
    else:
        found = [name for name in available if name == model.pattern]
    if not found:
        some = ", ".join([name for name in available if name.endswith(".gguf")][:5]) or "no GGUF files"
        raise NightmillError(f"{model.repository} has no file {model.pattern}. It has {some}.")
    # Longer names are companions of the model, such as draft models and vision projectors.
    return shard_names(min(found, key=lambda name: (len(_SHARD.sub("", name)), len(name))))


def shard_names(name: str) -> list[str]:
    """The names of all the files of the GGUF that has a file of this name."""
    shard = _SHARD.search(name)
    if not shard:
        return [name]
    return [_SHARD.sub(f"-{number:05}-of-{shard[1]}", name) for number in range(1, int(shard[1]) + 1)]


def _list_files(repository: str) -> dict[str, int]:
    listing = huggingface_hub.model_info(repository, timeout=60, files_metadata=True)
    return {file.rfilename: file.size or 0 for file in listing.siblings or []}


def _download_file(model: HubModel, name: str, folder: Path, on_progress: OnProgress) -> Path:
    class Relay(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            super().__init__(total=options.get("total"), initial=options.get("initial", 0), disable=True)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            on_progress(f"Downloading {Path(name).name}", self.n, self.total)

        # Having these keeps Xet downloads from drawing a second bar, of bytes on the wire.
        def update_transfer(self, *_: object, **__: object) -> None:
            pass

        set_transfer_postfix_str = set_postfix_str = update_transfer

    revision = model.recipe.revision if model.recipe else None
    return Path(
        huggingface_hub.hf_hub_download(model.repository, name, revision=revision, local_dir=folder, tqdm_class=Relay)
    )
