"""A model's packed file: its GGUF, with the bytes of some matrices in the order in which the kernels read them.

It is as large as the GGUF, and llama.cpp loads it in the GGUF's place. So children share one mapping, and the original
is never in memory beside it. A note at its end says what it was made from and which tensors are packed,
and has a checksum for each block.
"""

import errno
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from worker.engine import checksums, tensors
from worker.engine.kernels import Kernels, Weights
from worker.engine.model import ModelError, Packed
from worker.models import library
from worker.models.catalogue import GB
from worker.models.hub import OnProgress

FORMAT = 2
_PIECE_BYTES = 2**23
_SYNC_BYTES = 2**26  # a pause would have to wait for one sync of many gigabytes
_DRAFT = ".packing.partial"
_PANEL_ROWS = 16
_LENGTH_BYTES = 8


@dataclass(frozen=True)
class PackedFiles:
    """The packed files of a model, one for each shard. They may not exist yet."""

    source: Path
    digest: str
    model_dir: Path
    home: Path
    weights: frozenset[Weights]  # those that are to be packed
    only_experts: bool = False

    @property
    def folder(self) -> Path:
        """Return a downloaded model's folder, so that they are removed together, but never a folder of the user's."""
        if self.source.parent.parent == self.model_dir:
            return self.source.parent
        return self.model_dir / "packed" / hashlib.sha256(os.fsencode(self.source)).hexdigest()[:16]

    @property
    def _targets(self) -> dict[Path, Path]:
        suffix = ".packed-experts" if self.only_experts else ".packed"
        return {shard: self.folder / shard.with_suffix(suffix).name for shard in library.shard_files(self.source)}

    def find(self, on_progress: OnProgress, on_damage: Callable[[Path], None]) -> Packed | None:
        """Return the packed files if they are whole, undamaged, of this very model and of just these weights."""
        names: set[str] = set()
        for shard, target in self._targets.items():
            note = self._note(shard, target)
            if not note:
                return None
            if not checksums.verify(target, shard.stat().st_size, note["checksums"], self.home, on_progress):
                on_damage(target)
                return None
            names.update(note["tensors"])
        is_current = names == {tensor.name for tensor in self.weights}
        return Packed(tuple(self._targets.values()), frozenset(names)) if is_current else None

    def make(self, kernels: Kernels, on_progress: OnProgress) -> Packed:
        """Write the files that are missing or damaged, each whole or not at all. Raise OSError if there is no room."""

        def is_sound(shard: Path, target: Path) -> bool:
            note = self._note(shard, target)
            if not note or set(note["tensors"]) != {tensor.name for tensor in self._places(shard).values()}:
                return False
            return checksums.verify(target, shard.stat().st_size, note["checksums"], self.home, on_progress, whole=True)

        def refuse(target: Path) -> None:
            raise OSError(errno.EIO, f"{target.name} was damaged as soon as it was written")

        self.folder.mkdir(parents=True, exist_ok=True)
        what = f"Packing {self.source.name}"
        with library.locked(self.folder / ".packing.lock", f"Waiting for another process: {what}", on_progress):
            missing = {shard: target for shard, target in self._targets.items() if not is_sound(shard, target)}
            self._make_room(missing)
            for shard, target in missing.items():
                self._write(kernels, shard, target, partial(on_progress, what))
            packed = self.find(on_progress, refuse)
        if not packed:
            raise ModelError(f"{self.source} changed while it was being read.")
        return packed

    def _note(self, shard: Path, target: Path) -> dict[str, Any]:
        """Return the note at the end of a packed file. It is empty unless it is undamaged and of this model."""
        try:
            with target.open("rb") as file:
                file.seek(shard.stat().st_size)
                text = file.read(int.from_bytes(file.read(_LENGTH_BYTES), "little") % _PIECE_BYTES)
                if file.read(_LENGTH_BYTES) != zlib.crc32(text).to_bytes(_LENGTH_BYTES, "little"):
                    return {}
            note: dict[str, Any] = json.loads(text)
            return note if (note["format"], note["digest"]) == (FORMAT, self.digest) else {}
        except (OSError, ValueError, KeyError, TypeError):
            return {}

    def _make_room(self, targets: Mapping[Path, Path]) -> None:
        """Delete stale files and check the disk for all shards at once, as a part of them would only fill it."""
        for stale in (self.folder / _DRAFT, *targets.values()):  # a child that has one mapped keeps it until it is done
            stale.unlink(missing_ok=True)
        needed = sum(shard.stat().st_size for shard in targets) + library.SPARE_BYTES
        free = shutil.disk_usage(self.folder).free
        if targets and free < needed:
            raise OSError(errno.ENOSPC, f"{needed / GB:.1f} GB is needed but {free / GB:.1f} GB is free")

    def _places(self, shard: Path) -> dict[int, Weights]:
        return {offset: tensor for offset, tensor in tensors.read_tensors(shard).items() if tensor in self.weights}

    def _write(self, kernels: Kernels, shard: Path, target: Path, on_progress: Callable[[int, int], None]) -> None:
        draft = self.folder / _DRAFT
        size = shard.stat().st_size
        places = self._places(shard)
        note = {"format": FORMAT, "digest": self.digest, "tensors": [tensor.name for tensor in places.values()]}
        block_checksums: list[int] = []
        try:
            with shard.open("rb") as source, draft.open("wb") as file:
                for piece in _packed_pieces(kernels, source, size, places):
                    checksums.extend(block_checksums, file.tell(), piece)
                    file.write(piece)
                    if file.tell() % _SYNC_BYTES < len(piece):
                        os.fdatasync(file.fileno())
                    on_progress(file.tell(), size)
                text = json.dumps(note | {"checksums": block_checksums}).encode()
                file.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
                file.write(zlib.crc32(text).to_bytes(_LENGTH_BYTES, "little"))
                file.flush()
                os.fsync(file.fileno())
                # The source would otherwise compete with the packed file for the page cache.
                os.posix_fadvise(source.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _packed_pieces(kernels: Kernels, source: BinaryIO, size: int, places: Mapping[int, Weights]) -> Iterator[bytes]:
    """Yield the bytes of the packed file, a few megabytes at a time."""

    def plain_until(offset: int) -> Iterator[bytes]:
        return iter(lambda: source.read(min(_PIECE_BYTES, offset - source.tell())), b"")

    for offset, weights in sorted(places.items()):
        yield from plain_until(offset)
        row_bytes = tensors.row_bytes(weights)
        most_rows = _PANEL_ROWS * max(1, _PIECE_BYTES // (_PANEL_ROWS * row_bytes))
        for _ in range(weights.matrices):
            for first in range(0, weights.rows, most_rows):
                piece = bytearray(source.read(row_bytes * min(most_rows, weights.rows - first)))
                kernels.pack(weights, piece, len(piece) // row_bytes)
                yield bytes(piece)
    yield from plain_until(size)
