"""The record, in a sorted tree, of what syncs have made there. Nothing else may be moved, replaced or removed.

It is JSON Lines. Each thing is appended before it is made, so a sync that is killed leaves nothing unrecorded. The
record may name more than there is, which does no harm: an entry counts only while the disk bears out its proof.
"""

import fcntl
import json
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, fields
from io import FileIO
from typing import Any

from jobs.actions.organize_tree import Obstacle, Tree
from jobs.errors import NightmillError

NAME = ".nightmill-manifest"  # hidden, so that a submit skips it
_HEAD = {"manifest": 1}


@dataclass(frozen=True)
class Entry:
    target: str
    source: str  # the submitted folder whose syncs look after it
    file: str
    member: str
    path: str
    label: str
    proof: str
    original_stamp: str  # when it was last known to be a true copy
    own_stamp: str = ""  # when its proof was last checked


_ENTRY_KEYS = {field.name for field in fields(Entry)}


class Manifest:
    def __init__(self, tree: Tree) -> None:
        self.entries: dict[str, Entry] = {}  # by target
        self.folders: set[str] = set()
        self.synced: set[str] = set()  # sources of which a sync has run to its end
        self._tree = tree
        self._file = tree.root / NAME
        self._journal: FileIO | None = None
        self._saved = self._read()
        for line in self._saved.splitlines()[1:]:
            with suppress(ValueError, RecursionError):  # a line that was cut short
                self._take(json.loads(line))
        tree.before_folder, tree.before_draft = self._add_folder, lambda path: self._append({"draft": path})

    def announce(self, entry: Entry) -> None:
        """Before it is made. It goes into `entries` once it is."""
        self._append(vars(entry))

    def save(self) -> None:
        """Without what is past."""
        if self._journal:
            self._journal.close()
        records = [
            _HEAD,
            *({"synced": source} for source in sorted(self.synced)),
            *({"folder": folder} for folder in sorted(self.folders)),
            *(vars(self.entries[target]) for target in sorted(self.entries)),
        ]
        data = "".join(json.dumps(record) + "\n" for record in records).encode()
        if not self._tree.dry_run and (self._journal or data != self._saved):
            self._write(data)
        self._journal, self._saved = None, data

    def close(self) -> None:
        if self._journal:
            self._journal.close()

    def _write(self, data: bytes) -> None:
        """The draft always has one name, so that the next sync clears away one that was left."""
        draft = self._file.with_name(f"{NAME}.draft")
        draft.unlink(missing_ok=True)
        with draft.open("xb") as out:
            with suppress(OSError):  # there is none yet, or the drive has no permissions
                shutil.copymode(self._file, draft)
            out.write(data)
            out.flush()
            os.fsync(out.fileno())
        draft.replace(self._file)

    def _read(self) -> bytes:
        if not (there := self._tree.look(NAME)):
            return b""
        data = self._file.read_bytes() if stat.S_ISREG(there.st_mode) else b""
        if data.splitlines()[:1] != [json.dumps(_HEAD).encode()]:
            raise NightmillError(
                f"{self._file} is damaged, or from a later Nightmill. Restore it, or remove it to start a new record."
            )
        return data

    def _take(self, record: Any) -> None:
        if not isinstance(record, dict) or not all(isinstance(value, str) for value in record.values()):
            return
        with suppress(Obstacle, OSError):
            if record.keys() == _ENTRY_KEYS:
                entry = Entry(**record)
                # Only a sync that was cut short leaves two for a target, and then the disk tells how far it got.
                if entry.target not in self.entries or self._tree.proof(entry.target) == entry.proof:
                    self.entries[entry.target] = entry
            elif "folder" in record:
                self.folders.add(record["folder"])
            elif "synced" in record:
                self.synced.add(record["synced"])
            elif record.get("draft", "").endswith(".draft") and (there := self._tree.look(record["draft"])):
                self._tree.remove(record["draft"], there)

    def _add_folder(self, path: str) -> None:
        self._append({"folder": path})
        self.folders.add(path)

    def _append(self, record: dict[str, str]) -> None:
        if self._tree.dry_run:
            return
        if not self._journal:
            if not self._saved:
                self.save()
            self._journal = FileIO(os.open(self._file, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW), "a")
        line = f"\n{json.dumps(record)}".encode()  # the break goes first, to end a line that was cut short
        while line:
            line = line[self._journal.write(line) :]


@contextmanager
def open_manifest(tree: Tree) -> Iterator[Manifest]:
    """For one sync at a time. If that is cut short, the record stays as it was appended to."""
    with ExitStack() as stack:
        if tree.root.is_dir():
            lock = os.open(tree.root, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise NightmillError(f"Another sync is at work in {tree.root}. Try again when it has ended.") from None
            except OSError:
                pass  # some shared drives lock no folders
        manifest = Manifest(tree)
        stack.callback(manifest.close)
        yield manifest
        manifest.save()
