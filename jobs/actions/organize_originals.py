"""From rows of results to what they stand for on the disk, and where that belongs in a sorted tree."""

import hashlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from sqlalchemy import ColumnElement, Connection, Row, select

from jobs.actions.organize_names import member_paths, members_folder
from jobs.actions.organize_tree import Obstacle, reason
from jobs.actions.organize_unpack import CannotUnpack, Unpacked, Unpacker
from jobs.intake.walk import printable
from jobs.store.nights import as_seen_by
from jobs.store.states import State
from jobs.store.tables import documents

_GONE = "The file is no longer where it was submitted from."
_CHANGED = "It has changed or gone since the file that holds it was read. Submit the folder again."


@dataclass(frozen=True)
class Original:
    row: Row[Any]
    source: Path  # the file, or the one that holds it
    place: str  # under a label's folder
    status: os.stat_result | None = None  # of the source
    error: str | None = None  # why it cannot be had
    data: bytes | None = None  # a member's, once it is unpacked

    @property
    def labels(self) -> list[str]:
        return labels_of(self.row)

    @property
    def is_packed(self) -> bool:
        return bool(self.row.member) and self.data is None

    @property
    def changed(self) -> bool:
        """Since the job read it."""
        status = self.status
        return status is not None and f":{status.st_size}:{status.st_mtime_ns}" not in (self.row.signature or "")

    def require(self) -> os.stat_result:
        if self.error or not self.status:
            raise Obstacle(self.error)
        return self.status

    def open(self) -> BinaryIO:
        return self.source.open("rb") if self.data is None else io.BytesIO(self.data)

    def proof(self) -> str:
        """That of a true copy."""
        if self.data is not None:
            return hashlib.sha256(self.data).hexdigest()
        with self.source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def rows_to_sort(connection: Connection, job_id: int, which: ColumnElement[bool]) -> Sequence[Row[Any]]:
    columns = documents.c["file", "member", "signature", "state", "error", "text_digest", "label", "labels"]
    return connection.execute(select(as_seen_by(job_id, "path"), *columns).where(which).order_by(documents.c.id)).all()


def labels_of(row: Row[Any]) -> list[str]:
    return list(row.labels or [row.label]) if row.label is not None else []


def find_originals(rows: Sequence[Row[Any]]) -> list[list[Original]]:
    """For each file, itself and its members, whether they have labels or not."""
    by_file = defaultdict(list)
    for row in rows:
        by_file[row.file].append(row)
    return [_originals_of(own) for own in by_file.values()]


def with_contents(files: Sequence[Sequence[Original]], unpack: Callable[[Original], bool]) -> Iterator[Original]:
    """Those with labels. The members that `unpack` chooses come with their bytes, one at a time, or with an error."""
    with Unpacker() as unpacker:
        for originals in files:
            labelled = [one for one in originals if one.labels]
            wanted = {one.row.member: one for one in labelled if one.row.member and one.status and unpack(one)}
            yield from (one for one in labelled if one.row.member not in wanted)
            if wanted:
                yield from _unpacked(unpacker, originals, wanted)


def _originals_of(rows: Sequence[Row[Any]]) -> list[Original]:
    first, source = rows[0], _source(rows[0].file)
    depth = len(first.path.removesuffix(f"/{first.member}").split("/"))
    *folders, name = source.parts[-depth:]
    status, error = None, _GONE
    try:
        if source.is_file():
            status, error = source.stat(), ""
    except OSError as fault:
        error = reason(fault)
    paths = member_paths(row.member for row in rows if row.member)
    places = {"": [name]} | {member: [members_folder(name), path] for member, path in paths.items()}
    return [Original(row, source, "/".join(folders + places[row.member]), status, error or None) for row in rows]


def _source(file: str) -> Path:
    if "\\x" in file and not os.path.lexists(file):  # a name that is not UTF-8 is stored with its bytes spelled out
        raw = re.sub(rb"\\x([89a-f][0-9a-f])", lambda found: bytes([int(found[1], 16)]), file.encode())
        if printable(os.fsdecode(raw)) == file:
            return Path(os.fsdecode(raw))
    return Path(file)


def _unpacked(unpacker: Unpacker, originals: Sequence[Original], wanted: dict[str, Original]) -> Iterator[Original]:
    # What failed at submit may have crashed its reader, which would now cost the members that follow it.
    holders = {one.row.member[: slash.start()] for one in originals for slash in re.finditer("/", one.row.member)}
    failed = {one.row.member for one in originals if one.row.state == State.FAILED and not one.row.text_digest}
    error = None
    try:
        with closing(unpacker.members(originals[0].source, wanted, failed - holders - {""})) as members:
            for member in members:
                yield _filled(wanted.pop(member.member), member)
    except CannotUnpack as fault:
        error = str(fault)
    # One that an unchanged file does not have was never a file, but a row of a table.
    yield from (replace(one, error=error or (_CHANGED if one.changed else None)) for one in wanted.values())


def _filled(original: Original, member: Unpacked) -> Original:
    with suppress(OSError):  # it may have changed since this run began
        original = replace(original, status=original.source.stat())
    # Names are numbered in order, so in a mailbox that has changed the same name may be another mail's.
    if original.changed and member.text_digest != original.row.text_digest:
        return replace(original, error=_CHANGED)
    return replace(original, data=member.data)
