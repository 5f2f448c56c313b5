"""The weights that a model multiplies by: which of them our kernels take, and what is left to llama.cpp."""

import hashlib
import json
import os
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from jobs.files import replacing
from worker.engine.kernels import Kernels, Use, Weights
from worker.engine.model import Model
from worker.engine.shape import dry_run
from worker.engine.tensors import read_tensors, tensor_bytes, type_name
from worker.models import library

# A smaller share costs little time, and fewer multiplications for a token take no time on any kernels.
_NOTABLE_SHARE, _NOTABLE_MULTIPLICATIONS = 0.05, 10_000_000
_NAMED_SHARE = 0.02  # of what is left; the norms and routers of every model are F32
_K_QUANT_COLUMNS = 256  # llama.cpp's quantizer gives other types to rows that are no multiple of this


@dataclass(frozen=True)
class Product:
    weights: Weights
    multiplications: int  # for one token
    is_of_experts: bool
    is_packable: bool


def read_products(kernels: Kernels, path: Path) -> list[Product]:
    """Return the model's products. Its graphs show which the kernels can take, and its tensors what else there is."""
    uses: dict[str, set[Use]] = {}
    with Model.without_memory(path) as model:
        with kernels.hook((), on_use=lambda weights, use: uses.setdefault(weights.name, set()).add(use)):
            dry_run(model)
        experts, used = model.number("expert_count"), model.number("expert_used_count")
    tensors = {tensor.name: tensor for shard in library.shard_files(path) for tensor in read_tensors(shard).values()}
    reported_types = {tensor.ggml_type for name, tensor in tensors.items() if name in uses}

    def is_multiplied(tensor: Weights) -> bool:
        if uses.get(tensor.name, set()) & {Use.DENSE, Use.EXPERTS}:
            return True
        if "embd" in tensor.name:  # A table is only looked up in, unless it gives the logits too.
            return tensor.name == "token_embd.weight" and "output.weight" not in tensors
        if tensor.name in uses:
            return Use.OTHER in uses[tensor.name]
        return tensor.ggml_type not in reported_types and tensor.rows > 1 and tensor.name.endswith(".weight")

    def product(tensor: Weights) -> Product:
        is_of_experts = tensor.matrices == experts > 1
        multiplications = tensor.columns * tensor.rows * (used if is_of_experts else tensor.matrices)
        return Product(tensor, multiplications, is_of_experts, Use.OTHER not in uses.get(tensor.name, {Use.OTHER}))

    return [product(tensor) for tensor in tensors.values() if is_multiplied(tensor)]


def known_products(kernels: Kernels, build_id: str, path: Path, home: Path) -> list[Product]:
    """Return the model's products, which are read once for each version of its files and each build of the kernels."""
    version = f"{build_id} {library.file_version(path)}"
    record = home / "model-products" / hashlib.sha256(os.fsencode(version)).hexdigest()
    with suppress(OSError, ValueError, TypeError):
        checksum, text = record.read_bytes().split(b" ", 1)
        if int(checksum) == zlib.crc32(text):  # Weights would be packed by a damaged shape.
            return [Product(Weights(*weights), *rest) for weights, *rest in json.loads(text)]
    products = read_products(kernels, path)
    with suppress(OSError):  # On a full disk they are read again next time.
        record.parent.mkdir(exist_ok=True)
        with replacing(record) as out:
            listed = json.dumps(list(map(astuple, products)))
            out.write(f"{zlib.crc32(listed.encode())} {listed}")
    return products


def weights_to_pack(products: Sequence[Product], only_experts: bool = False) -> frozenset[Weights]:
    """Return the weights to pack. There are none if under half of the bytes can be: that is not worth a second file."""
    packable = [product for product in products if product.is_packable]
    if 2 * sum(tensor_bytes(each.weights) for each in packable) <= sum(tensor_bytes(each.weights) for each in products):
        return frozenset()
    return frozenset(product.weights for product in packable if product.is_of_experts or not only_experts)


def describe_left(products: Sequence[Product], file_name: str, only_experts: bool) -> str | None:
    """Return a line on the products that our kernels should compute and cannot, unless those are negligible."""
    packed = weights_to_pack(products)
    left = [each for each in products if each.weights not in packed and (each.is_of_experts or not only_experts)]
    multiplications = sum(product.multiplications for product in left)
    share = multiplications / max(1, sum(product.multiplications for product in products))
    refused = [product for product in left if not product.is_packable]
    if share < _NOTABLE_SHARE or multiplications < _NOTABLE_MULTIPLICATIONS or not refused:
        return None
    by_type: Counter[str] = Counter()
    for product in refused:
        by_type[type_name(product.weights)] += product.multiplications
    types = [name for name, count in by_type.most_common() if count >= _NAMED_SHARE * by_type.total()]
    line = (
        f"{share:.0%} of the products of {file_name} are left to llama.cpp, which is slower, "
        f"as Nightmill's kernels cannot take its {', '.join(types)} weights."
    )
    taken = {type_name(product.weights) for product in products if product.is_packable}
    lacked = [product.weights for product in refused if type_name(product.weights) in set(types) - taken]
    if not lacked:
        return line  # The kernels have the type, but not the operation, so no other file would help.
    has_odd_rows = any(weights.columns % _K_QUANT_COLUMNS for weights in lacked)
    return f"{line} The model's {'Q8_0' if has_odd_rows else 'Q4_K_M'} file would be faster."
