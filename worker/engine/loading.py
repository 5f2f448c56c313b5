"""Opening a model in the way that is fastest on this CPU: on our kernels, on llama.cpp's, or on some of each."""

from collections.abc import Callable
from pathlib import Path

import llama_cpp

from jobs.settings import Settings
from worker.engine.embedder import Embedder
from worker.engine.kernels import Use, load_kernels
from worker.engine.model import Interrupted, Model, Packed
from worker.engine.packing import PackedFiles, packable_weights
from worker.host.topology import built_with
from worker.models.hub import OnProgress
from worker.models.library import Say, model_digest

# Repacked experts are multiplied one token at a time. For K- and I-quants llama.cpp has a tiled kernel
# on plain weights, which prefills faster; these types have none, and are faster repacked.
_UNTILED_TYPES = ("Q4_0", "Q8_0", "IQ4_NL", "MXFP4_MOE")
_FASTER_REPACKED = {str(getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{name}")) for name in _UNTILED_TYPES}
# llama.cpp has kernels for these only on weights that it has repacked.
_NEED_REPACKING = {"AMX", "DOTPROD", "I8MM"}


def _instructions() -> set[str]:
    return set(built_with(llama_cpp.llama_print_system_info().decode()))


def is_faster_repacked(path: Path) -> bool:
    """Return whether the model is usually faster repacked, if it is not packed for our kernels. `tune` measures it."""
    with Model.without_weights(path) as header:
        return header.metadata("general.file_type") in _FASTER_REPACKED or bool(_instructions() & _NEED_REPACKING)


def pack(settings: Settings, path: Path, say: Say, on_progress: OnProgress) -> Packed | None:
    """Return the model's packed files, made if need be. None means nothing to pack, or nowhere to put it."""
    kernels, choice = load_kernels(settings.kernels)
    if choice.is_fault:
        say(f"{choice.reason} llama.cpp's own are used, at about half the speed.")
    if not kernels:
        return None
    # AMX is faster than our kernels. llama.cpp has it only for dense products, and on a copy of their weights.
    only_experts = "AMX" in _instructions()
    digest = model_digest(path, settings.home, on_progress)
    files = PackedFiles(path, digest, settings.model_dir, settings.home, only_experts)
    packed = files.find(on_progress, lambda file: say(f"{file} is damaged, so the weights are packed again."))
    if packed:
        return packed
    uses = packable_weights(kernels, path)
    weights = [tensor for tensor, used in uses.items() if Use.EXPERTS in used or not only_experts]
    if not weights:
        return None
    try:
        return files.make(kernels, weights, on_progress)
    except OSError as error:
        say(
            f"Cannot keep the packed weights of {path.name} in {files.folder}: {error.strerror}. It runs more slowly "
            "without them. Make room there, or set NIGHTMILL_MODEL_DIR to a folder that can be written."
        )
        return None


def interrupter(keep_going: Callable[[], bool]) -> OnProgress:
    """Return a progress callback that ends the work once `keep_going` returns False."""

    def on_progress(_what: str, _done: float, _total: float | None) -> None:
        if not keep_going():
            raise Interrupted

    return on_progress


def load_model(
    settings: Settings,
    path: Path,
    say: Say,
    keep_going: Callable[[], bool] = lambda: True,
    *,
    may_copy: bool = True,
    wants_copy: bool = False,
    repack: bool | None = None,
) -> Model:
    """Load a model. Children share its weights through the page cache, unless each `may_copy` them and gains by it.

    Repacking makes a copy; and one is wanted on several NUMA nodes, as the page cache stays on the first.
    `repack` counts only if the model cannot be packed for our kernels, which are faster.
    """
    packed = pack(settings, path, say, interrupter(keep_going))
    if packed:
        repack = "AMX" in _instructions()
    elif repack is None:
        repack = is_faster_repacked(path)
    repack = repack and may_copy
    # A mapping beside a whole repacked copy would double the peak.
    is_private = (may_copy and wants_copy) or (repack and not packed)
    return Model.load(path, load_kernels(settings.kernels)[0], packed, repack, is_private, keep_going)


def pack_embedding(settings: Settings, path: Path, say: Say, on_progress: OnProgress) -> Packed | None:
    """Return the embedding model's packed file. It has no experts, so with AMX there is nothing to pack."""
    return None if "AMX" in _instructions() else pack(settings, path, say, on_progress)


def load_embedder(
    settings: Settings, path: Path, threads: int, say: Say, keep_going: Callable[[], bool] = lambda: True
) -> Embedder:
    """Load the embedding model. Children always share its file, which is mostly a table that is only looked up in."""
    packed = pack_embedding(settings, path, say, interrupter(keep_going))
    # It is Q8_0, which is faster repacked. Asking the file would mean reading its large vocabulary once more.
    model = Model.load(path, load_kernels(settings.kernels)[0], packed, repack=not packed, keep_going=keep_going)
    try:
        return Embedder(model, threads)
    except BaseException:
        model.close()
        raise
