"""The destination on disk, and safe names in it. A target is a path under the destination, and never leads out."""

import hashlib
import os
import posixpath
import re
import stat
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from jobs.files import draft_name
from jobs.intake.extract import is_document
from jobs.intake.walk import printable

LINK = "link to "
SET_ASIDE = "_set-aside"
TAKEN = "Another file is in its place."
# This includes what Windows forbids, as copies go onto shared drives.
_UNSAFE_IN_NAMES = re.compile(r'[/\\:*?"<>|\x00-\x1f\u202a-\u202e\u2066-\u2069]|^\.|[. ]$')
_MAX_NAME_BYTES = 240
_MAX_SUFFIX_BYTES = 10
_CHUNK_BYTES = 2**20


class Obstacle(Exception):
    """One file cannot be placed. The others still are."""


def reason(error: Obstacle | OSError) -> str:
    return f"{error.strerror}." if isinstance(error, OSError) else str(error)


def stamp(status: os.stat_result) -> str:
    """Return a value that changes whenever the file is written to."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


class Tree:
    """The destination. A dry run writes nothing, and treats what it would have removed as gone."""

    def __init__(self, root: Path, dry_run: bool) -> None:
        self.root, self.dry_run = root, dry_run
        self.before_creating: Callable[[str, str], None] = lambda kind, path: None  # a "folder" or a "draft"
        self._vacated: set[str] = set()
        for folder in (*reversed(root.parents), root):
            if not dry_run and not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)

    def status(self, target: str) -> os.stat_result | None:
        with suppress(FileNotFoundError), self._parent(target) as (parent, name):
            return os.stat(name, dir_fd=parent, follow_symlinks=False)
        return None

    def may_exist(self, target: str) -> bool:
        """Return False if nothing is at the target, or if one of its parents is now a symlink."""
        try:
            return self.status(target) is not None
        except (Obstacle, OSError) as error:
            return isinstance(error, OSError)

    def proof(self, target: str) -> str | None:
        """Return a file's SHA-256, or LINK and where a link points. Return None for anything else."""
        with suppress(FileNotFoundError), self._parent(target) as (parent, name):
            mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
            if stat.S_ISLNK(mode):
                return LINK + os.readlink(name, dir_fd=parent)
            if stat.S_ISREG(mode):
                with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent), "rb") as file:
                    return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def link(self, target: str, original: Path) -> None:
        if not self.dry_run:
            with self._parent(target, create=True) as (parent, name):
                os.symlink(original, name, dir_fd=parent)

    @contextmanager
    def draft(
        self, target: str, content: BinaryIO, original: os.stat_result, replaced: os.stat_result | None
    ) -> Iterator[tuple[str, str]]:
        """Write a hidden copy beside the target, and yield its path and SHA-256. Remove it unless it is moved."""
        draft = posixpath.join(posixpath.dirname(target), draft_name())
        if self.dry_run:
            yield draft, ""
            return
        with self._parent(draft, create=True) as (parent, name):
            self.before_creating("draft", draft)
            try:
                handle = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
                yield draft, _write_copy(handle, content, original, replaced)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=parent)

    def move(self, old: str, new: str, replaced: os.stat_result | None = None) -> None:
        """Rename a file. Nothing is overwritten except `replaced`, and that only if it is unchanged."""
        if self.dry_run:
            self._vacated.add(old)
            return
        with self._parent(old) as (old_parent, old_name), self._parent(new, create=True) as (parent, name):
            self._expect(new, replaced)
            os.rename(old_name, name, src_dir_fd=old_parent, dst_dir_fd=parent)

    def set_aside(self, target: str) -> str:
        """Move a file to a free name under SET_ASIDE, and return that for display."""
        place, number = f"{SET_ASIDE}/{target}", 1
        folder, (stem, suffix) = posixpath.dirname(place), _split_suffix(posixpath.basename(place))
        while self.status(place):
            number += 1
            place = f"{folder}/{stem} ({number}){suffix}"
        self.move(target, place)
        return printable(place)

    def remove(self, target: str, expected: os.stat_result) -> None:
        if self.dry_run:
            self._vacated.add(target)
            return
        with self._parent(target) as (parent, name):
            self._expect(target, expected)
            os.unlink(name, dir_fd=parent)

    def prune(self, folder: str) -> bool:
        """Remove the folder if it is empty, and return whether it is gone."""
        try:
            with self._parent(folder) as (parent, name):
                if not self.dry_run:
                    os.rmdir(name, dir_fd=parent)
                elif all(f"{folder}/{child.name}" in self._vacated for child in (self.root / folder).iterdir()):
                    self._vacated.add(folder)
                else:
                    return False
        except (Obstacle, OSError) as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError | Obstacle)
        return True

    def _expect(self, target: str, expected: os.stat_result | None) -> None:
        actual = self.status(target)
        if actual and (not expected or stamp(actual) != stamp(expected)):
            raise Obstacle("It was written to just now." if expected else TAKEN)

    @contextmanager
    def _parent(self, target: str, create: bool = False) -> Iterator[tuple[int, str]]:
        """Yield the target's open folder and its name. No link is followed, as one could lead out of the tree."""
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
                    above, parent = parent, self._open_folder(parent, name, path, create)
                    os.close(above)
            yield parent, parts[-1]
        finally:
            os.close(parent)

    def _open_folder(self, parent: int, name: str, path: str, create: bool) -> int:
        try:
            if not stat.S_ISDIR(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode):
                raise Obstacle(f"A link or a file is in the place of the folder {printable(name)!r}.")
        except FileNotFoundError:
            if not create:
                raise
            self.before_creating("folder", path)
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=parent)
        return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def _write_copy(handle: int, content: BinaryIO, original: os.stat_result, replaced: os.stat_result | None) -> str:
    """Write the content with the original's time and a replaced file's permissions. Return its SHA-256."""
    digest = hashlib.sha256()
    with os.fdopen(handle, "wb") as copy:
        while chunk := content.read(_CHUNK_BYTES):
            digest.update(chunk)
            copy.write(chunk)
        copy.flush()
        with suppress(PermissionError):  # some shared drives keep their own times
            os.utime(handle, ns=(original.st_atime_ns, original.st_mtime_ns))
        if replaced and stat.S_ISREG(replaced.st_mode):
            with suppress(OSError):  # the mode must not open the copy to another group
                os.fchown(handle, -1, replaced.st_gid)
                os.fchmod(handle, stat.S_IMODE(replaced.st_mode))
        os.fsync(handle)  # a power failure could leave a short copy, which would pass for an edited one
    return digest.hexdigest()


def folder_names(labels: Iterable[str]) -> dict[str, str]:
    """Return a safe, distinct folder name for each label."""
    return _distinct({label: (_UNSAFE_IN_NAMES.sub("_", _truncate(label)), "") for label in labels})


def member_paths(members: Iterable[str]) -> dict[str, str]:
    """Return a safe, distinct relative path for each member of a file."""
    stems_and_suffixes = {}
    for member in members:
        *parents, name = member.split("/")
        folders = [members_folder(_safe_name(part)) if is_document(part) else _safe_name(part) for part in parents]
        stem, suffix = _split_suffix(_safe_name(name))
        stems_and_suffixes[member] = ("/".join([*folders, stem]), suffix)
    return _distinct(stems_and_suffixes)


def members_folder(file_name: str) -> str:
    """Return the folder name for the members of a mail or an archive, which may itself lie beside that folder."""
    return _truncate(file_name) + "_files"


def _safe_name(name: str) -> str:
    stem, suffix = _split_suffix(name)
    return _UNSAFE_IN_NAMES.sub("_", _truncate(stem, _MAX_NAME_BYTES - _MAX_SUFFIX_BYTES) + suffix) or "_"


def _split_suffix(name: str) -> tuple[str, str]:
    suffix = PurePosixPath(name).suffix
    return (name.removesuffix(suffix), suffix) if len(os.fsencode(suffix)) <= _MAX_SUFFIX_BYTES else (name, "")


def _truncate(name: str, max_bytes: int = _MAX_NAME_BYTES) -> str:
    raw = name.encode(errors="surrogateescape")
    return name if len(raw) <= max_bytes else raw[:max_bytes].decode(errors="ignore")


def _distinct(stems_and_suffixes: dict[str, tuple[str, str]]) -> dict[str, str]:
    """Join each stem to its suffix, numbering names that some file system would confuse. Unaltered names go first."""
    names, taken, clashes = {}, set[str](), Counter[str]()
    for given in sorted(stems_and_suffixes, key=lambda given: ("".join(stems_and_suffixes[given]) != given, given)):
        stem, suffix = stems_and_suffixes[given]
        name, folded = stem + suffix, _fold(stem + suffix)
        while _fold(name) in taken:
            clashes[folded] += 1
            name = f"{stem} ({clashes[folded] + 1}){suffix}"
        names[given] = name
        taken.add(_fold(name))
    return names


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
