"""The model directory: finding a model's GGUF, and putting it there on first use."""

import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from jobs.errors import NightmillError
from jobs.files import describe_fault
from jobs.settings import Settings
from worker.host.topology import read_machine
from worker.kernels.choice import choose
from worker.models import sizing
from worker.models.catalogue import EMBEDDING, EMBEDDING_PURPOSE, GB, HubModel, Recipe, check_fit
from worker.models.hub import FetchError, OnProgress, download, shard_names

Say = Callable[[str], None]

SPARE_BYTES = GB // 2  # of the disk, as the database may be on the same one
_CHUNK_BYTES = 2**24
_HEX_DIGITS = 64


def file_version(path: Path) -> str:
    """Return a text that changes whenever one of the model's shards is written or replaced."""
    files = {file.resolve(): file.stat() for file in shard_files(path)}
    return repr([(os.fsencode(file), s.st_ino, s.st_size, s.st_ctime_ns) for file, s in files.items()])


def model_digest(path: Path, home: Path, on_progress: OnProgress) -> str:
    """Return the SHA-256 of all the model's shards, in order. It is computed once for each version of the files."""
    note = home / "model-digests" / hashlib.sha256(file_version(path).encode()).hexdigest()
    with suppress(FileNotFoundError):
        known = note.read_text()
        if len(known) == _HEX_DIGITS:
            return known
    digest = hashlib.sha256()
    done, total = 0, size_bytes(path)
    for file in shard_files(path):
        with file.open("rb") as opened:
            while chunk := opened.read(_CHUNK_BYTES):
                digest.update(chunk)
                done += len(chunk)
                on_progress(f"Fingerprinting {path.name}", done, total)
    with suppress(OSError):  # on a full disk it is computed again next time
        note.parent.mkdir(exist_ok=True)
        note.write_text(digest.hexdigest())
    return digest.hexdigest()


def find(model: HubModel | Path, model_dir: Path) -> Path | None:
    """Return the GGUF, or its first shard, if it is on this machine. Never use the network."""
    if isinstance(model, Path):
        return model if model.is_file() else None
    return min((model_dir / model.folder_name).glob("*.gguf"), default=None)


def downloaded(model_dir: Path) -> list[str]:
    """Return the folder name of each model that has been downloaded to this machine."""
    return sorted({file.parent.name for file in model_dir.glob("[!.]*/*.gguf")})


def shard_files(path: Path) -> list[Path]:
    return [path.with_name(name) for name in shard_names(path.name)]


def size_bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in shard_files(path))


def fetch(
    model: HubModel | Path,
    settings: Settings,
    say: Say = lambda line: None,
    on_progress: OnProgress = lambda what, done, total: None,
    runs_here: bool = True,
) -> Path:
    """Return the GGUF, downloaded and converted if need be. Its folder appears whole or not at all."""
    path = find(model, settings.model_dir)
    if path:
        return path
    if isinstance(model, Path):
        raise NightmillError(f"The model file {model} does not exist.")
    with _lock_model(model, settings.model_dir, on_progress):
        return find(model, settings.model_dir) or _prepare(model, settings, say, on_progress, runs_here)


def fetch_embedding(settings: Settings, say: Say, on_progress: OnProgress) -> Path:
    """Return the embedding model's GGUF, fetched if need be. The user never named it, so a failure says what it is."""
    try:
        return fetch(EMBEDDING, settings, say, on_progress)
    except (FetchError, OSError) as error:
        cause = f"Could not store {EMBEDDING.name}: {describe_fault(error)}." if isinstance(error, OSError) else error
        raise FetchError(
            f"{EMBEDDING_PURPOSE} {cause} If this machine has no network, run `nightmill models pull {EMBEDDING.name}` "
            f"on one that has, and copy the folder that it makes to {settings.model_dir / EMBEDDING.folder_name}."
        ) from error


def fetch_ahead(model: HubModel, settings: Settings, say: Say, on_progress: OnProgress) -> None:
    """Do the part of `fetch` that needs no llama.cpp, so that it can go on while that compiles."""
    with _lock_model(model, settings.model_dir, on_progress):
        if not find(model, settings.model_dir):
            _stage(model, settings, say, on_progress, runs_here=True)


def _lock_model(model: HubModel, model_dir: Path, on_progress: OnProgress) -> AbstractContextManager[None]:
    model_dir.mkdir(parents=True, exist_ok=True)
    waiting = f"Waiting for another process that is preparing {model.name}"
    return locked(model_dir / f".{model.folder_name}.lock", waiting, on_progress)


@contextmanager
def locked(file: Path, waiting: str, on_progress: OnProgress) -> Iterator[None]:
    """Hold a file lock. Progress is reported during the wait, and the callback may raise to end it."""
    lock = FileLock(file)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            on_progress(waiting, 0, None)
    try:
        yield
    finally:
        lock.release()


def _staging(model: HubModel, model_dir: Path) -> Path:
    return model_dir / f".{model.folder_name}.partial"


def _stage(model: HubModel, settings: Settings, say: Say, on_progress: OnProgress, runs_here: bool) -> list[Path]:
    """Download and convert a model, resuming an earlier try, and return its GGUF files before quantizing."""
    staging = _staging(model, settings.model_dir)
    full = staging / "bf16-whole.gguf"
    if full.is_file():
        return [full]
    staging.mkdir(exist_ok=True)
    for unfinished in staging.rglob("*.incomplete"):  # of the hub's client, which never resumes them
        unfinished.unlink()

    def on_start(listed_bytes: int) -> None:
        check_room(model, settings, listed_bytes, runs_here)
        say(_describe_download(model, listed_bytes))

    files = download(model, staging / "download", on_start, on_progress)
    if not model.recipe:
        return files
    from worker.models.convert import convert

    on_progress("Converting to GGUF", 0, None)
    unfinished = staging / "bf16.gguf"
    convert(staging / "download", unfinished, model.name, model.recipe.pre_tokenizer)
    _fsync(unfinished)
    unfinished.rename(full)
    shutil.rmtree(staging / "download")
    return [full]


def _fsync(file: Path) -> None:
    with file.open("rb") as opened:
        os.fsync(opened.fileno())


def _prepare(model: HubModel, settings: Settings, say: Say, on_progress: OnProgress, runs_here: bool) -> Path:
    staging = _staging(model, settings.model_dir)
    files = _stage(model, settings, say, on_progress, runs_here)
    if model.recipe:
        files = [_quantize(model, model.recipe, files[0], on_progress)]
    ready = staging / "ready"
    shutil.rmtree(ready, ignore_errors=True)
    ready.mkdir()
    for file in files:
        _fsync(file)
        file.rename(ready / file.with_suffix(".gguf").name)
    folder = ready.rename(settings.model_dir / model.folder_name)
    shutil.rmtree(staging)
    return folder / files[0].with_suffix(".gguf").name


def check_room(model: HubModel, settings: Settings, listed_bytes: int = 0, runs_here: bool = True) -> None:
    """Refuse the download of a model that cannot be stored or, if it is to run here, be loaded and packed.

    `listed_bytes` is the size of the download, where the hub has been asked.
    """
    file_bytes = model.file_bytes if model.recipe else listed_bytes or model.file_bytes
    needed, purpose = file_bytes, ""
    if runs_here:
        shape = replace(model.shape or sizing.Shape(1, 1, 0, 0, 0), weights_bytes=file_bytes)
        limits = sizing.limits_for(shape, settings.context_tokens, settings.batch_tokens, settings.slots)
        check_fit(model.name, sizing.least_bytes(shape, limits), usable_memory_bytes(settings))
        kernels = choose(settings.kernels)
        if kernels.in_use or kernels.is_fault:  # the install downloads while it builds them
            needed, purpose = 2 * file_bytes + SPARE_BYTES, " and packing"
    if model.recipe:
        needed = max(needed, 2 * model.recipe.download_bytes)
    model_dir = settings.model_dir
    kept = sum(file.stat().st_size for file in _staging(model, model_dir).rglob("*") if file.is_file())
    free = shutil.disk_usage(next(folder for folder in (model_dir, *model_dir.parents) if folder.exists())).free
    if needed - kept > free:
        raise FetchError(
            f"Storing{purpose} {model.name} needs {needed / GB:.1f} GB of disk but {model_dir} has "
            f"{free / GB:.1f} GB free. Set NIGHTMILL_MODEL_DIR to a larger disk."
        )


def usable_memory_bytes(settings: Settings) -> int:
    """Return the most memory that a worker could have here, with no other program running."""
    return round((settings.memory_gb or 0) * GB) or read_machine().memory_bytes


def _describe_download(model: HubModel, listed_bytes: int) -> str:
    size = listed_bytes or (model.recipe.download_bytes if model.recipe else model.file_bytes)
    if not size:
        return f"Downloading {model.name}, once. Allow a minute and a half per GB at 100 Mbit/s."
    return (
        f"Preparing {model.name}, once: a download of {size / GB:.1f} GB from {model.repository} "
        f"(about {max(1, round(size * 8 / 100e6 / 60))} min at 100 Mbit/s)"
        f"{', then a minute or two to convert it' if model.recipe else ''}."
    )


def _quantize(model: HubModel, recipe: Recipe, full: Path, on_progress: OnProgress) -> Path:
    quantized = full.with_name(f"{model.name}-{recipe.quantization}.gguf")
    quantized.write_bytes(b"")
    # This runs in a separate process, because Ctrl-C cannot interrupt the call into llama.cpp.
    command = [sys.executable, "-Pm", "worker.engine", "quantize", str(full), str(quantized), recipe.quantization]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as process:
        try:
            while process.poll() is None:
                on_progress(f"Quantizing to {recipe.quantization}", quantized.stat().st_size, model.file_bytes)
                time.sleep(0.25)
        finally:
            process.kill()
        if process.returncode:
            raise NightmillError(f"Could not quantize {model.name}: {process.communicate()[1].strip()}")
    return quantized
