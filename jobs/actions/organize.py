"""A folder for each label, of links or copies. Nothing is moved, replaced or written outside the destination."""

import filecmp
import os
import re
import shutil
import stat
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, select

from jobs.files import draft_name
from jobs.intake.walk import printable
from jobs.store.tables import documents

# Also what Windows forbids, as copies go onto shared drives.
_NOT_IN_NAMES = re.compile(r'[/\\:*?"<>|\x00-\x1f\u202a-\u202e\u2066-\u2069]|^\.|[. ]$')
_MOST_NAME_BYTES = 240


class Fate(StrEnum):
    NEW = "new"
    PRESENT = "present"  # the same link or content is there already
    PACKED = "packed"  # inside an archive or a mail
    FAILED = "failed"


@dataclass(frozen=True)
class Placement:
    """The field names are the keys of `organize --json`."""

    path: str
    label: str
    target: str  # relative to the destination
    state: Fate
    error: str | None = None
    changed: bool = False  # since the job read it


class _Obstacle(Exception):
    pass


def folder_names(labels: Sequence[str]) -> dict[str, str]:
    """One harmless name for each label. A label that is one already keeps it."""
    plain = {label: label.encode()[:_MOST_NAME_BYTES].decode(errors="ignore") for label in labels}
    plain = {label: _NOT_IN_NAMES.sub("_", name) for label, name in plain.items()}
    names: dict[str, str] = {}
    taken: set[str] = set()
    for label in sorted(labels, key=lambda label: (plain[label] != label, label)):
        name, number = plain[label], 1
        while (key := unicodedata.normalize("NFC", name).casefold()) in taken:
            number += 1
            name = f"{plain[label]} ({number})"
        names[label] = name
        taken.add(key)
    return names


def labelled_rows(connection: Connection, job_id: int) -> Sequence[Row[Any]]:
    wanted = select(*documents.c["path", "file", "member", "signature", "label", "labels"])
    own = wanted.where(documents.c.job_id == job_id, documents.c.label.is_not(None))
    return connection.execute(own.order_by(documents.c.id)).all()


def organize(
    rows: Sequence[Row[Any]], labels: Sequence[str], destination: Path, copy: bool, dry_run: bool
) -> Iterator[Placement]:
    names = folder_names(labels)
    if not dry_run:
        destination.mkdir(mode=0o700, parents=True, exist_ok=True)
    for row in rows:
        for label in row.labels or [row.label]:
            where = (row.path, label, f"{names[label]}/{row.path}")
            if row.member:
                yield Placement(*where, Fate.PACKED)
                continue
            changed = False
            try:
                source, changed = _source(row)
                parts = [names[label], *source.parts[-len(row.path.split("/")) :]]
                yield Placement(*where, _place(source, destination, parts, copy, dry_run), changed=changed)
            except _Obstacle as obstacle:
                yield Placement(*where, Fate.FAILED, str(obstacle), changed)
            except OSError as error:
                yield Placement(*where, Fate.FAILED, f"{error.strerror}.")


def _source(row: Row[Any]) -> tuple[Path, bool]:
    source = Path(row.file)
    if not os.path.lexists(source):  # a name that is not UTF-8 is stored with its bytes spelled out
        raw = re.sub(rb"\\x([89a-f][0-9a-f])", lambda found: bytes([int(found[1], 16)]), row.file.encode())
        source = Path(os.fsdecode(raw)) if printable(os.fsdecode(raw)) == row.file else source
    if not source.is_file():
        raise _Obstacle("The file is no longer where it was submitted from.")
    status = source.stat()
    return source, f":{status.st_size}:{status.st_mtime_ns}" not in (row.signature or "")


def _place(source: Path, destination: Path, parts: Sequence[str], copy: bool, dry_run: bool) -> Fate:
    """Each folder is opened from the one above and never through a link, so none can lead elsewhere."""
    if any(part == ".." or "/" in part for part in parts):
        raise _Obstacle("Its path leads out of the folder.")
    *folders, name = parts
    with ExitStack() as stack:
        try:
            parent = os.open(destination, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, parent)
            for folder in folders:
                parent = _enter(parent, folder, create=not dry_run)
                stack.callback(os.close, parent)
            there = os.stat(name, dir_fd=parent, follow_symlinks=False)
        except FileNotFoundError:
            if dry_run:
                return Fate.NEW
        else:
            is_link = stat.S_ISLNK(there.st_mode)
            if is_link and copy:
                raise _Obstacle("A link is in its place. Copy to another folder.")
            if destination.joinpath(*parts).is_file() and _same(source, destination.joinpath(*parts)):
                return Fate.PRESENT
            raise _Obstacle("Another file is in its place.")
        if copy:
            _copy(source, parent, name)
        else:
            os.symlink(source, name, dir_fd=parent)
    return Fate.NEW


def _enter(parent: int, name: str, create: bool) -> int:
    if create:
        with suppress(FileExistsError):
            os.mkdir(name, dir_fd=parent)
    if not stat.S_ISDIR(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode):
        raise _Obstacle(f"A link or a file is in the place of the folder {printable(name)!r}.")
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def _same(source: Path, target: Path) -> bool:
    return source.samefile(target) or filecmp.cmp(source, target, shallow=False)


def _copy(source: Path, parent: int, name: str) -> None:
    """With the file's time and permissions. It gets its name once it is whole, so that a rerun finds no half."""
    with source.open("rb") as original:
        status, draft = os.fstat(original.fileno()), draft_name()
        handle = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode & 0o666, dir_fd=parent)
        try:
            with os.fdopen(handle, "wb") as duplicate:
                shutil.copyfileobj(original, duplicate)
                duplicate.flush()
                with suppress(PermissionError):  # some shared drives keep their own times
                    os.utime(handle, ns=(status.st_atime_ns, status.st_mtime_ns))
            os.rename(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
        except BaseException:
            os.unlink(draft, dir_fd=parent)
            raise
