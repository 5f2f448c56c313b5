"""Opening a model in the way that is fastest on this CPU: on our kernels, on llama.cpp's, or on some of each.

`python -m worker.engine.loading FILE` prints what our kernels leave to llama.cpp. It reads the settings' JSON.
"""

import json
import math
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import llama_cpp

from jobs.intake.walk import printable
from jobs.process_hooks import Stopped, on_signals
from jobs.settings import Settings, parse_settings
from worker.engine.embedder import Embedder
from worker.engine.kernels import load_kernels
from worker.engine.model import Interrupted, Model, Packed
from worker.engine.packing import PackedFiles
from worker.engine.products import Product, describe_left, known_products, weights_to_pack
from worker.engine.tensors import tensor_bytes
from worker.host.topology import built_with
from worker.models import library
from worker.models.hub import OnProgress
from worker.models.library import Say, model_digest
from worker.models.node_memory import NodeMemory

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


def has_amx() -> bool:
    """Return whether llama.cpp has AMX. That beats our kernels, but only for dense products and on a copy of them."""
    return "AMX" in _instructions()


def _products(settings: Settings, path: Path) -> list[Product]:
    kernels, choice = load_kernels(settings.kernels)
    return known_products(kernels, choice.build_id(), path, settings.home) if kernels else []


def describe_slow_products(settings: Settings, path: Path) -> str | None:
    """Return a line on what our kernels leave to llama.cpp for this model, if they are in use and it is much."""
    return describe_left(_products(settings, path), printable(path.name), only_experts=has_amx())


def pack(settings: Settings, path: Path, say: Say, on_progress: OnProgress, may_use_amx: bool = True) -> Packed | None:
    """Return the model's packed files, made if need be. None means nothing to pack, or nowhere to put it."""
    kernels, choice = load_kernels(settings.kernels)
    if choice.is_fault:
        say(f"{choice.reason} llama.cpp's own are used, at about half the speed.")
    products, only_experts = _products(settings, path), may_use_amx and has_amx()
    if left := describe_left(products, path.name, only_experts):
        say(left)
    weights = weights_to_pack(products, only_experts)
    if not (kernels and weights):
        return None
    digest = model_digest(path, settings.home, on_progress)
    files = PackedFiles(path, digest, settings.model_dir, settings.home, weights, only_experts)
    packed = files.find(on_progress, lambda file: say(f"{file} is damaged, so the weights are packed again."))
    try:
        return packed or files.make(kernels, on_progress)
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


@contextmanager
def stoppable() -> Iterator[Callable[[], bool]]:
    """Yield a `keep_going` for a command that runs a model itself, and put off a signal's exception until the end.

    Raised inside a callback from llama.cpp, the exception would be printed and lost.
    """
    received: list[int] = []
    with on_signals(received.append, signal.SIGINT), suppress(Interrupted):
        yield lambda: not received
    if received:
        raise KeyboardInterrupt if received[0] == signal.SIGINT else Stopped(received[0])


def load_model(
    settings: Settings,
    path: Path,
    say: Say,
    keep_going: Callable[[], bool] = lambda: True,
    *,
    may_copy: bool = True,
    spare_bytes: float = math.inf,
    node: NodeMemory | None = None,
    repack: bool | None = None,
) -> Model:
    """Load a model. Children share its weights, through the page cache or else their `node`'s copy.

    Repacking gives each child a copy: of all the weights if it `may_copy` them, or of those that are not packed if it
    has the `spare_bytes`. `repack` counts only if the model cannot be packed for our kernels, which are faster.
    """
    on_progress, products = interrupter(keep_going), _products(settings, path)
    experts = weights_to_pack(products, only_experts=True)
    dense_bytes = sum(tensor_bytes(product.weights) for product in products if product.weights not in experts)
    uses_amx = has_amx() and (dense_bytes <= spare_bytes if experts else may_copy)
    packed = pack(settings, path, say, on_progress, uses_amx)
    repack = uses_amx if packed else may_copy and (is_faster_repacked(path) if repack is None else repack)
    # A mapping beside a whole repacked copy would double the peak.
    is_private = repack and not packed
    files = packed.files if packed else library.shard_files(path)
    copies = node.copies(files, on_progress) if node and not is_private else None
    own_bytes = library.size_bytes(path) if is_private else dense_bytes if repack else 0
    # Without a copy the whole file is read into the page cache, for which one node may have no room.
    with node.bound(own_bytes) if node and (is_private or copies) else nullcontext():
        return Model.load(path, load_kernels(settings.kernels)[0], packed, repack, is_private, keep_going, copies)


def pack_embedding(settings: Settings, path: Path, say: Say, on_progress: OnProgress) -> Packed | None:
    """Return the embedding model's packed file. It has no experts, so with AMX there is nothing to pack."""
    return None if has_amx() else pack(settings, path, say, on_progress)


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


if __name__ == "__main__":
    print(describe_slow_products(parse_settings(json.load(sys.stdin)), Path(sys.argv[1])) or "")
