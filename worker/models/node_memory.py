"""One copy of a model's files for each NUMA node, which the children on that node share.

The page cache has each page of a file once, on whichever node read it first. So a copy is a file in memory with no
name in any folder. A child opens its sibling's through /proc, which only the same user may. The kernel frees it when
the last child lets go, however that child ends.
"""

import hashlib
import logging
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from jobs.files import describe_fault
from jobs.settings import Settings
from worker.host import memory, numa
from worker.host.topology import LIVE
from worker.models import library, sizing
from worker.models.hub import OnProgress

log = logging.getLogger(__name__)
_PREFIX = "nightmill-weights-"
_PIECE_BYTES = 2**24


def copy_name(digest: str, node: int) -> str:
    """Return how the names of a model's copies on a node begin."""
    return f"{digest[:16]}-node{node}-"


def held_bytes(name_start: str = "") -> int:
    """Return the size of the copies that this process and its siblings hold. Linux does not count them as free."""
    sizes = {}
    for name, file in _held().items():
        with suppress(OSError):
            sizes[name] = file.stat().st_size
    return sum(size for name, size in sizes.items() if name.startswith(name_start))


def _held() -> dict[str, Path]:
    """Return a path to each copy that this process or a sibling has open, by name."""
    copies = {}
    for process in memory.siblings():
        with suppress(OSError):
            for file in list(Path(f"/proc/{process.pid}/fd").iterdir()):
                with suppress(OSError):
                    if name := _name_of(file):
                        copies[name] = file
    return copies


def _name_of(descriptor: Path) -> str:
    return str(descriptor.readlink()).partition(f"/memfd:{_PREFIX}")[2].removesuffix(" (deleted)")


class NodeMemory:
    """A child's view of its node, on which there are `children` that each need `child_bytes` beside the weights."""

    def __init__(
        self, settings: Settings, digest: str, node: int, children: int, child_bytes: int, root: Path = LIVE
    ) -> None:
        self._settings, self._digest, self._node, self._root = settings, digest, node, root
        self._children, self._child_bytes = children, child_bytes
        self._descriptors: list[int] = []

    def bound(self, own_bytes: int = 0) -> AbstractContextManager[bool]:
        """Bind this thread's allocations to the node, if that has room for `own_bytes` more in each child."""
        has_room = self._has_room(self._children * own_bytes)
        return numa.bound_to(self._node) if has_room else nullcontext(False)

    def copies(self, files: Sequence[Path], on_progress: OnProgress) -> list[Path] | None:
        """Return the node's copies of the files, made if need be, or None if there is no room for them."""
        waiting = "Waiting for another process that is copying the weights"
        try:
            # One lock for all nodes, so that no two count on the same free memory of the machine or the cgroup.
            with library.locked(self._settings.home / "node-copies.lock", waiting, on_progress):
                try:
                    return self._open_all(files, on_progress)
                except BaseException:
                    self.close()  # No sibling may find half a copy.
                    raise
        except OSError as error:
            log.warning("Cannot copy the weights to NUMA node %d. %s.", self._node, describe_fault(error))
            return None

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _has_room(self, weights_bytes: int) -> bool:
        needed_bytes = weights_bytes + self._children * self._child_bytes
        return sizing.fits(
            needed_bytes, min(numa.free_bytes(self._node, self._root), memory.free_bytes(self._settings))
        )

    def _open_all(self, files: Sequence[Path], on_progress: OnProgress) -> list[Path] | None:
        names, held = {file: self._name(file) for file in files}, _held()
        opened = {file: self._join(held[name], name) for file, name in names.items() if name in held}
        missing = [file for file in files if not opened.get(file)]
        if missing and not self._has_room(sum(file.stat().st_size for file in missing)):
            log.warning("NUMA node %d has no room for its own copy of the weights, so it shares one.", self._node)
            self.close()
            return None
        return [opened.get(file) or self._copy(file, names[file], on_progress) for file in files]

    def _name(self, file: Path) -> str:
        status = file.stat()
        version = repr((os.fsencode(file), status.st_ino, status.st_size, status.st_ctime_ns))
        return copy_name(self._digest, self._node) + hashlib.sha256(version.encode()).hexdigest()[:16]

    def _hold(self, descriptor: int) -> Path:
        self._descriptors.append(descriptor)
        return Path(f"/proc/self/fd/{descriptor}")

    def _join(self, theirs: Path, name: str) -> Path | None:
        """Open a sibling's copy. It may have closed that meanwhile, and given the number to another file."""
        with suppress(OSError):
            # Opening only the path does nothing to a pipe or a locked database.
            ours = self._hold(os.open(theirs, os.O_PATH))
            if _name_of(ours) == name:
                return ours
        return None

    def _copy(self, file: Path, name: str, on_progress: OnProgress) -> Path:
        target = os.memfd_create(_PREFIX + name)
        path, size, done = self._hold(target), file.stat().st_size, 0
        os.fchmod(target, 0o400)
        with file.open("rb") as source, numa.bound_to(self._node) as is_bound:
            if not is_bound:
                log.info(
                    "The kernel refuses to bind memory, so the copy for NUMA node %d may be partly remote.", self._node
                )
            while True:
                if not is_bound:  # A pinned process still gets its own node's pages, as long as some are free.
                    os.posix_fadvise(source.fileno(), 0, done, os.POSIX_FADV_DONTNEED)
                on_progress(f"Copying {file.name} to NUMA node {self._node}", done, size)
                if not (sent := os.sendfile(target, source.fileno(), done, _PIECE_BYTES)):
                    return path
                done += sent
