"""Finds every file under the submitted paths, and matches `--include` and `--exclude`."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from jobs.errors import NightmillError, UsageError
from jobs.intake.content import InMemory
from jobs.intake.formats import format_of
from jobs.store.states import NotSelected

MANIFEST_NAME = ".nightmill-manifest"  # `organize` keeps it in its destination
ORGANIZED = "It is a folder that `organize` sorts into. To read the files in it, submit it by itself."

# What Windows, Synology, QNAP, NetApp, macOS and Linux keep on a drive. RECYCLER must be in capitals, as it is a word.
_BINS = re.compile(
    r"\$recycle\.bin|[#@.]recycle|@sharebin|\.trash(es|-\d+)?|network trash folder|(?-i:RECYCLE[RD])", re.IGNORECASE
)
_THUMBNAILS = re.compile(r"@eadir|\.?@__thumb|@transcode|\.(sh_)?thumbnails", re.IGNORECASE)
_SNAPSHOTS = re.compile(r"[#~]snapshot|@recently-snapshot|system volume information|lost\+found", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class FoundFile:
    file: str
    path: str  # as results show it
    skipped: str | None = None  # why it is not to be read
    error: str | None = None  # why a folder could not be listed
    load: Callable[[], bytes] | None = None  # for a file that was handed over and is on no disk
    suffix: str = ""  # tells its format, where its path does not

    @property
    def name(self) -> str:
        return self.path + self.suffix

    def source(self) -> str | InMemory:
        if not self.load:
            return self.file
        return InMemory(self.name, self.load() if format_of(self.name) else b"")  # a video is skipped by its name


def printable(name: str) -> str:
    """Return a name that can be stored and shown, with bytes that are not UTF-8 spelled out."""
    return os.fsencode(name).decode(errors="backslashreplace")


def stored_names(path: Path) -> set[str]:
    """Return the names that the database may have for the path. A file that is a link is stored by the link's name."""
    return {printable(os.path.realpath(path)), printable(str(Path(os.path.realpath(path.parent), path.name)))}


def walk(paths: Sequence[Path]) -> list[FoundFile]:
    """Return each file once, sorted by its path relative to the folder that all the paths have in common."""
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist.")
    # A folder has one name however it was reached, so that later jobs know its files. A file keeps its own.
    roots = [path.resolve() if path.is_dir() else path.parent.resolve() / path.name for path in paths]
    base = Path(os.path.commonpath([root if root.is_dir() else root.parent for root in roots]))
    by_file = {entry.file: entry for root in roots for entry in _walk(root, base)}
    if not by_file:
        raise NightmillError(f"There are no files in {', '.join(map(str, paths))}.")
    return sorted(by_file.values(), key=lambda entry: entry.path)


def _walk(root: Path, base: Path) -> Iterator[FoundFile]:
    def listed(file: str, skipped: str | None, error: str | None = None) -> FoundFile:
        return FoundFile(file, printable(file.removeprefix(str(base)).lstrip("/") or "."), skipped, error)

    if not root.is_dir():
        yield listed(str(root), None)
        return
    pending: list[tuple[str, str | None]] = [(str(root), None)]
    while pending:
        folder, folder_skipped = pending.pop()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    skipped = folder_skipped or why_unwanted(entry.name)
                    if not entry.is_dir(follow_symlinks=False):
                        yield listed(entry.path, skipped)
                    elif os.path.lexists(f"{entry.path}/{MANIFEST_NAME}"):
                        yield listed(entry.path, ORGANIZED)
                    else:
                        pending.append((entry.path, folder_skipped or why_system_folder(entry.name) or skipped))
        except OSError as error:
            yield listed(folder, folder_skipped, f"Cannot list this folder: {error.strerror}.")


def why_system_folder(name: str) -> str | None:
    if _BINS.fullmatch(name):
        return "It is in a recycle bin."
    if _THUMBNAILS.fullmatch(name):
        return "It is in a folder of thumbnails."
    return "It is in a folder of the drive's snapshots or records." if _SNAPSHOTS.fullmatch(name) else None


def why_unwanted(name: str) -> str | None:
    if name.startswith(("~$", ".~lock.")):
        return "It is an Office lock file."
    return "It is hidden, or in a hidden folder." if name.startswith(".") or name == "__MACOSX" else None


@dataclass(frozen=True)
class Patterns:
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def why_left_out(self, path: str) -> str | None:
        if any(_matches(path, pattern) for pattern in self.exclude):
            return NotSelected.EXCLUDED.value
        if self.include and not any(_matches(path, pattern) for pattern in self.include):
            return NotSelected.NOT_INCLUDED.value
        return None


def _matches(path: str, pattern: str) -> bool:
    """Match the path or a folder above it, ignoring case. A pattern with no slash inside matches at any depth."""
    path, pattern = (unicodedata.normalize("NFC", text).casefold() for text in (path, pattern))
    names = path.split("/")
    pattern = pattern.rstrip("/")
    if "/" in pattern:
        names = ["/".join(names[:depth]) for depth in range(1, len(names) + 1)]
        pattern = pattern.removeprefix("./").lstrip("/")
    # `**/` stands for no folder too, and a name with brackets in it for itself.
    return any(
        name == pattern or fnmatchcase(name, form) for name in names for form in {pattern, pattern.replace("**/", "")}
    )
