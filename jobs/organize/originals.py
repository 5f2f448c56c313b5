"""The originals that `organize` sorts: what the job's rows say about them, and what the disk says."""

import hashlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from sqlalchemy import Connection, Row, select

from jobs.errors import NightmillError
from jobs.intake.pool import REST
from jobs.intake.walk import printable
from jobs.organize.manifest import Entry
from jobs.organize.tree import Obstacle, member_paths, members_folder, reason, stamp
from jobs.organize.unpack import CannotUnpack, Unpacker
from jobs.stats.status import job_status
from jobs.store.nights import as_seen_by, newest, seen_by
from jobs.store.states import FORGOTTEN, State
from jobs.store.tables import documents

Key = tuple[str, str]  # a file and a member
_GONE = "The file is no longer where it was submitted from."
_CHANGED = "It has changed or gone since the file that holds it was read. Submit the folder again."


@dataclass(frozen=True)
class Original:
    row: Row[Any]
    file: Path  # for a member, the file that holds it
    place: str  # its path under a label's folder
    status: os.stat_result | None  # the file's
    error: str | None  # why it cannot be read
    data: bytes | None = None  # a member's bytes, once it is unpacked

    @property
    def key(self) -> Key:
        return self.row.file, self.row.member

    @property
    def labels(self) -> list[str]:
        return list(self.row.labels or [self.row.label]) if self.row.label is not None else []

    @property
    def is_packed(self) -> bool:
        return bool(self.row.member) and self.data is None

    @property
    def changed(self) -> bool:
        """Return whether the file's size or time has changed since the job read it."""
        status = self.status
        return status is not None and f":{status.st_size}:{status.st_mtime_ns}" not in (self.row.signature or "")

    def require(self) -> os.stat_result:
        """Return the file's status, or raise Obstacle if it cannot be read."""
        if self.error or not self.status:
            raise Obstacle(self.error)
        return self.status

    def open(self) -> BinaryIO:
        return self.file.open("rb") if self.data is None else io.BytesIO(self.data)

    def content_digest(self) -> str:
        """Return the SHA-256 of the original's bytes."""
        return _content_digest(self.file) if self.data is None else hashlib.sha256(self.data).hexdigest()


class Inventory:
    """The documents of a job or, for a sync, all that the newest job on its folder saw."""

    def __init__(self, connection: Connection, job_id: int, sync: bool) -> None:
        job = job_status(connection, job_id)
        if not job.kind.rules.has_files:
            raise NightmillError(f"Job {job_id} is a batch of requests, so it has no files to sort.")
        if not job.labels:
            raise NightmillError(f"Job {job_id} has no labels to sort by. Submit the folder with --labels.")
        if sync and not job.kind.rules.is_night:
            raise NightmillError(f"Job {job_id} read only a sample. Sync with a job from `submit` or `run`.")
        job_id = newest(connection, job_id) if sync else job_id
        columns = documents.c["id", "file", "member", "signature", "state", "error", "text_digest", "label", "labels"]
        query = select(as_seen_by(job_id, "path"), *columns).order_by(documents.c.id)
        rows_by_file = defaultdict(list)
        for row in connection.execute(query.where(seen_by(job_id) if sync else documents.c.job_id == job_id)):
            rows_by_file[row.file].append(row)
        self._by_file = {file: _originals(rows) for file, rows in rows_by_file.items()}
        self.originals = {original.key: original for group in self._by_file.values() for original in group}
        self.source = job.source
        # Rows from another night may have labels that this job lacks.
        self.labels = {*job.labels, *(label for original in self.originals.values() for label in original.labels)}
        forgotten = select(documents.c.id).where(documents.c.error == FORGOTTEN)
        self._forgotten_ids = set(map(str, connection.scalars(forgotten) if sync else ()))
        self._unhashed = defaultdict[int, list[Path]](list)  # by size
        for first, *_ in self._by_file.values():
            if first.status:
                self._unhashed[first.status.st_size].append(first.file)
        self._hashed: dict[str, tuple[Path, os.stat_result]] = {}  # by SHA-256

    def labelled(self, unpack: Callable[[Original], bool]) -> Iterator[Original]:
        """Yield the originals that have labels. Members that `unpack` chooses come with their bytes or an error."""
        with Unpacker() as unpacker:
            for file, originals in self._by_file.items():
                labelled = [original for original in originals if original.labels]
                members = [original for original in labelled if original.row.member and original.status]
                if "" in self._unread(file):  # the file is damaged now, and these rows are from an earlier night
                    members = [original for original in members if not original.changed]
                wanted = {original.row.member: original for original in members if unpack(original)}
                yield from (original for original in labelled if original.row.member not in wanted)
                if wanted:
                    yield from self._unpack(unpacker, file, wanted)

    def obsolete(self, unwanted: Sequence[Entry]) -> set[Entry]:
        """Return the entries whose documents have other labels, are forgotten, or are seen to have left the disk."""
        obsolete, members_by_file = set(), defaultdict(list)
        for entry in unwanted:
            original = self.originals.get(entry.key)
            if entry.document_id in self._forgotten_ids:
                obsolete.add(entry)
            elif original:
                if original.labels or original.row.error == FORGOTTEN:
                    obsolete.add(entry)
            elif self._is_deleted(entry):
                obsolete.add(entry)
            elif entry.member and not _has_stamp(_on_disk(entry.file), entry.original_stamp):
                members_by_file[entry.file].append(entry)
        with Unpacker() as unpacker:
            for file, entries in members_by_file.items():
                unread, wanted = self._unread(file), {entry.member for entry in entries}
                with suppress(CannotUnpack):
                    present = {item.member for item in unpacker.members(_on_disk(file), wanted, unread - {""})}
                    gone = {name for name in wanted - present if not unread & {"", REST, name, *_holders([name])}}
                    obsolete.update(entry for entry in entries if entry.member in gone)
        return obsolete

    def is_last_copy(self, entry: Entry, copy: os.stat_result) -> bool:
        """Return True unless the entry is a link, or a submitted file that is on the disk now has the copy's bytes."""
        file = _on_disk(entry.file)
        if entry.is_link or (entry.member and _has_stamp(file, entry.original_stamp)):
            return False
        candidates = self._unhashed[copy.st_size]  # the file may have been renamed
        candidates.append(file)
        while candidates and entry.proof not in self._hashed:
            candidate = candidates.pop()
            with suppress(OSError):
                status = candidate.stat()
                if candidate.is_file() and status.st_size == copy.st_size:
                    self._hashed[_content_digest(candidate)] = candidate, status
        if entry.proof not in self._hashed:
            return True
        twin, status = self._hashed[entry.proof]
        return os.path.samestat(status, copy) or not _has_stamp(twin, stamp(status))  # it may be a link to the copy

    def _is_deleted(self, entry: Entry) -> bool:
        """Return whether the file is missing from a folder that holds others. An empty one may be unmounted."""
        file = _on_disk(entry.file)
        for path in (file, *file.parents[: _depth(entry.path, entry.member)]):
            try:
                path.lstat()
            except OSError as error:
                is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
                if is_missing and str(path) not in self.source.split(", "):
                    continue
                return False
            return path != file and any(name[0] != "." for _, _, names in os.walk(path) for name in names)
        return False

    def _unread(self, file: str) -> set[str]:
        """Return the file's members that the job could not read."""
        rows = [original.row for original in self._by_file.get(file, [])]
        return {row.member for row in rows if row.state == State.FAILED and not row.text_digest}

    def _unpack(self, unpacker: Unpacker, file: str, wanted: dict[str, Original]) -> Iterator[Original]:
        # A member that failed at submit may have crashed its reader, which would now cost the members after it.
        avoided = self._unread(file) - _holders([original.row.member for original in self._by_file[file]]) - {""}
        error = None
        try:
            with closing(unpacker.members(_on_disk(file), wanted, avoided)) as members:
                for member in members:
                    original = wanted.pop(member.member)
                    with suppress(OSError):  # the file may have changed since this run began
                        original = replace(original, status=original.file.stat())
                    # Names are numbered in order, so in a changed mailbox the same name may be another mail's.
                    is_other = original.changed and member.text_digest != original.row.text_digest
                    yield replace(original, error=_CHANGED) if is_other else replace(original, data=member.data)
        except CannotUnpack as fault:
            error = str(fault)
        for original in wanted.values():  # a member that an unchanged file lacks is a table's row, and no error
            yield replace(original, error=error or (_CHANGED if original.changed else None))


def _originals(rows: Sequence[Row[Any]]) -> list[Original]:
    """Return the originals for the rows of one file."""
    file = _on_disk(rows[0].file)
    *folders, name = file.parts[-_depth(rows[0].path, rows[0].member) :]
    try:
        status, error = (file.stat(), None) if file.is_file() else (None, _GONE)
    except OSError as fault:
        status, error = None, reason(fault)
    paths = member_paths(row.member for row in rows if row.member)
    places = {"": [name]} | {member: [members_folder(name), path] for member, path in paths.items()}
    return [Original(row, file, "/".join(folders + places[row.member]), status, error) for row in rows]


def _depth(path: str, member: str) -> int:
    """Return how many levels below the submitted folder a document's file lies."""
    return len(path.removesuffix(f"/{member}").split("/"))


def _holders(members: Collection[str]) -> set[str]:
    """Return the folders and inner archives that these members lie in."""
    return {member[: slash.start()] for member in members for slash in re.finditer("/", member)}


def _on_disk(file: str) -> Path:
    """Return the path for a stored name, in which bytes that are not UTF-8 are spelled out."""
    if "\\x" in file and not os.path.lexists(file):
        raw = re.sub(rb"\\x([89a-f][0-9a-f])", lambda match: bytes([int(match[1], 16)]), file.encode())
        if printable(os.fsdecode(raw)) == file:
            return Path(os.fsdecode(raw))
    return Path(file)


def _has_stamp(file: Path, expected: str) -> bool:
    with suppress(OSError):
        return stamp(file.stat()) == expected
    return False


def _content_digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
