"""The disk's side of a sorted tree. A target is a path under the destination, and no target leads out of it."""

import hashlib
import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from jobs.files import draft_name
from jobs.intake.walk import printable

#: A proof tells what is at a target. It is this and where the link points, or else the SHA-256 of a file.
LINK = "link to "
TAKEN = "Another file is in its place."
_CHUNK_BYTES = 2**20


class Obstacle(Exception):
    """Why one file cannot be placed. The others still are."""


def reason(error: Obstacle | OSError) -> str:
    return f"{error.strerror}." if isinstance(error, OSError) else str(error)


def stamp(status: os.stat_result) -> str:
    """While it stays the same, the file need not be read again."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _nothing(_: str) -> None:
    pass


class Tree:
    """In a dry run nothing is written, and what would have been removed is taken to be gone."""

    def __init__(self, root: Path, dry_run: bool) -> None:
        self.root = root
        self.dry_run = dry_run
        self.before_folder: Callable[[str], None] = _nothing
        self.before_draft: Callable[[str], None] = _nothing
        self._vacated: set[str] = set()
        if not dry_run:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def look(self, target: str) -> os.stat_result | None:
        with suppress(FileNotFoundError), self._parent(target) as (parent, name):
            return os.stat(name, dir_fd=parent, follow_symlinks=False)
        return None

    def proof(self, target: str) -> str | None:
        """None if there is neither a link nor a file."""
        with suppress(FileNotFoundError), self._parent(target) as (parent, name):
            mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
            if stat.S_ISLNK(mode):
                return LINK + os.readlink(name, dir_fd=parent)
            if stat.S_ISREG(mode):
                with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent), "rb") as file:
                    return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def link(self, target: str, source: Path) -> None:
        if not self.dry_run:
            with self._parent(target, create=True) as (parent, name):
                os.symlink(source, name, dir_fd=parent)

    def copy(
        self,
        target: str,
        content: BinaryIO,
        like: os.stat_result,
        replacing: os.stat_result | None = None,
        before_naming: Callable[[str], None] = _nothing,
    ) -> None:
        """With the time and permissions of `like`. It gets its name once it is whole, so that a rerun finds no half.

        `before_naming` is told its proof. Whatever has come into its place meanwhile, other than `replacing`, stays.
        """
        if self.dry_run:
            return
        with self._parent(target, create=True) as (parent, name):
            draft = draft_name()
            self.before_draft(posixpath.join(posixpath.dirname(target), draft))
            try:
                handle = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, like.st_mode & 0o666, dir_fd=parent)
                before_naming(_fill(handle, content, like))
                self._expect(target, replacing)
                os.rename(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
            except BaseException:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)
                raise

    def move(self, old: str, new: str) -> None:
        if self.dry_run:
            self._vacated.add(old)
            return
        with self._parent(old) as (old_parent, old_name), self._parent(new, create=True) as (parent, name):
            self._expect(new, None)
            os.rename(old_name, name, src_dir_fd=old_parent, dst_dir_fd=parent)

    def remove(self, target: str, seen: os.stat_result) -> None:
        """Unless it has changed since it was `seen`."""
        if self.dry_run:
            self._vacated.add(target)
            return
        with self._parent(target) as (parent, name):
            self._expect(target, seen)
            os.unlink(name, dir_fd=parent)

    def prune(self, folder: str) -> bool:
        """Removes the folder if it is empty. Returns whether it is gone."""
        try:
            with self._parent(folder) as (parent, name):
                if not self.dry_run:
                    os.rmdir(name, dir_fd=parent)
                elif all(f"{folder}/{one.name}" in self._vacated for one in (self.root / folder).iterdir()):
                    self._vacated.add(folder)
                else:
                    return False
        except (FileNotFoundError, NotADirectoryError, Obstacle):
            return True
        except OSError:
            return False
        return True

    def _expect(self, target: str, seen: os.stat_result | None) -> None:
        now = self.look(target)
        if now and (not seen or stamp(now) != stamp(seen)):
            raise Obstacle("It was written to just now." if seen else TAKEN)

    @contextmanager
    def _parent(self, target: str, create: bool = False) -> Iterator[tuple[int, str]]:
        """Each folder is opened from the one above and never through a link, so none can lead elsewhere."""
        parts = target.split("/")
        if "\0" in target or any(part in ("", ".", "..") for part in parts):
            raise Obstacle("Its path leads out of the folder.")
        parent = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for depth, name in enumerate(parts, 1):
                path = "/".join(parts[:depth])
                if path in self._vacated:
                    raise FileNotFoundError
                if depth < len(parts):
                    above, parent = parent, self._enter(parent, name, path, create)
                    os.close(above)
            yield parent, parts[-1]
        finally:
            os.close(parent)

    def _enter(self, parent: int, name: str, path: str, create: bool) -> int:
        try:
            if not stat.S_ISDIR(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode):
                raise Obstacle(f"A link or a file is in the place of the folder {printable(name)!r}.")
        except FileNotFoundError:
            if not create:
                raise
            self.before_folder(path)
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=parent)
        return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def _fill(handle: int, content: BinaryIO, like: os.stat_result) -> str:
    """Returns the proof of what was written."""
    digest = hashlib.sha256()
    with os.fdopen(handle, "wb") as duplicate:
        while chunk := content.read(_CHUNK_BYTES):
            digest.update(chunk)
            duplicate.write(chunk)
        duplicate.flush()
        with suppress(PermissionError):  # some shared drives keep their own times
            os.utime(handle, ns=(like.st_atime_ns, like.st_mtime_ns))
        os.fsync(handle)  # or a power failure could leave a short copy, which would pass for an edited one
    return digest.hexdigest()
