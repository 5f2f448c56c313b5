"""The list of what `organize` has made in a destination. Nothing else there may be moved, replaced or removed.

It is JSON Lines. Each item is appended before it is made, so a run that is killed leaves nothing unrecorded. An entry
counts only while the disk matches its proof.
"""

import fcntl
import json
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from jobs.errors import NightmillError
from jobs.intake.walk import MANIFEST_NAME
from jobs.organize.tree import LINK, Obstacle, Tree

_HEADER = {"manifest": 1}


@dataclass(frozen=True)
class Entry:
    """A link or a copy. The field names are the keys in stored manifests."""

    target: str
    file: str
    member: str
    path: str
    proof: str  # see `Tree.proof`
    original_stamp: str  # the original file's, when the copy last matched it
    source: str  # the submitted folder
    label: str
    own_stamp: str = ""  # the copy's, when its proof was last checked
    document_id: str = ""  # the row that last placed it, which is all that `forget` leaves to know it by

    @property
    def key(self) -> tuple[str, str]:
        return self.file, self.member

    @property
    def is_link(self) -> bool:
        return self.proof.startswith(LINK)


class Manifest:
    def __init__(self, tree: Tree) -> None:
        self.entries: dict[str, Entry] = {}  # by target
        self._folders: set[str] = set()
        self._tree, self._file = tree, tree.root / MANIFEST_NAME
        self._saved, self._has_appended = self._read(), False
        for line in self._saved.splitlines()[1:]:
            with suppress(ValueError, TypeError, RecursionError, Obstacle, OSError):  # a damaged line
                self._load(json.loads(line))
        # An entry that outlived its file would claim whatever a person puts there later.
        self.entries = {target: entry for target, entry in self.entries.items() if tree.may_exist(target)}
        tree.before_creating = self._record_path

    @contextmanager
    def recording(self, entry: Entry) -> Iterator[None]:
        """Append the entry before its file is made, and list it in `entries` afterwards."""
        self._append(vars(entry))
        yield
        self.entries[entry.target] = entry

    def prune_folders(self) -> None:
        """Remove the empty folders that `organize` has made, deepest first."""
        self._folders -= {folder for folder in sorted(self._folders, reverse=True) if self._tree.prune(folder)}

    def save(self) -> None:
        """Rewrite the file with only the present folders and entries."""
        folders = [{"folder": folder} for folder in sorted(self._folders)]
        entries = [vars(self.entries[target]) for target in sorted(self.entries)]
        data = "".join(json.dumps(record) + "\n" for record in [_HEADER, *folders, *entries]).encode()
        if self._tree.dry_run or (data == self._saved and not self._has_appended):
            return
        draft = self._file.with_name(f"{MANIFEST_NAME}.draft")  # always this name, so that a leftover is cleared away
        draft.unlink(missing_ok=True)
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as out:
            with suppress(OSError):  # there is no manifest yet, or the drive has no permissions
                shutil.copymode(self._file, draft)
            out.write(data)
            out.flush()
            os.fsync(out.fileno())
        draft.replace(self._file)
        self._saved = data

    def _read(self) -> bytes:
        status = self._tree.status(MANIFEST_NAME)
        data = self._file.read_bytes() if status and stat.S_ISREG(status.st_mode) else b""
        if status and data.splitlines()[:1] != [json.dumps(_HEADER).encode()]:
            raise NightmillError(
                f"{self._file} is damaged, or from a later Nightmill. Restore it, or remove it to start a new record."
            )
        return data

    def _load(self, record: Any) -> None:
        if not isinstance(record, dict) or not all(isinstance(value, str) for value in record.values()):
            return
        if "target" in record:
            entry = Entry(**record)
            # An interrupted run leaves two entries for a target, and the disk shows how far it got.
            if entry.target not in self.entries or self._tree.proof(entry.target) == entry.proof:
                self.entries[entry.target] = entry
        elif "folder" in record:
            self._folders.add(record["folder"])
        elif record.get("draft", "").endswith(".draft"):
            status = self._tree.status(record["draft"])
            if status:
                self._tree.remove(record["draft"], status)

    def _record_path(self, kind: str, path: str) -> None:
        self._append({kind: path})
        if kind == "folder":
            self._folders.add(path)

    def _append(self, record: dict[str, str]) -> None:
        if self._tree.dry_run:
            return
        if not self._saved:
            self.save()
        self._has_appended = True
        with os.fdopen(os.open(self._file, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW), "a") as out:
            out.write(f"\n{json.dumps(record)}")  # the break goes first, to end a line that was cut short


@contextmanager
def open_manifest(tree: Tree) -> Iterator[Manifest]:
    """Lock the destination and read its manifest. Save it unless the run is interrupted."""
    with ExitStack() as stack:
        if tree.root.is_dir():
            lock = os.open(tree.root, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise NightmillError(f"Another organize is at work in {tree.root}. Try again when it ends.") from None
            except OSError:
                pass  # some shared drives cannot lock folders
        manifest = Manifest(tree)
        yield manifest
        manifest.save()
