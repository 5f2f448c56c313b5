"""ZIP archives, which are read without unpacking anything to disk."""

import io
import stat
import struct
import zipfile
import zlib
from functools import partial
from typing import BinaryIO

from jobs.intake.content import LOCKED, MAX_FILE_BYTES, Content, Member, Skipped, UnpackBudget, Unreadable, check_size
from jobs.intake.formats import format_of
from jobs.intake.walk import why_system_folder

_ENCRYPTED, _UTF8_NAME = 0x1, 0x800  # flag bits
_UNICODE_PATH = 0x7075  # an extra field, in which some programs give the name again in UTF-8
_NAME_ENCODINGS = ("utf-8", "cp949", "cp932", "gb18030", "big5", "cp437", "cp866")


def read(stream: BinaryIO, budget: UnpackBudget) -> Content:
    archive = zipfile.ZipFile(stream)
    files = [(name, entry) for name, entry in _with_names(archive.infolist()) if not name.endswith("/")]
    if not files:
        raise Skipped("There are no files in it.")
    members = [Member(name, partial(_unpack, archive, entry), _why_skip(name, entry)) for name, entry in files]
    unpacked = (entry for name, entry in files if format_of(name) and not _why_skip(name, entry))
    budget.unpack(sum(entry.file_size for entry in unpacked if entry.file_size <= MAX_FILE_BYTES))
    return Content(members=members)


def charge_package(data: bytes, budget: UnpackBudget) -> None:
    """Charge the budget for a document that is a ZIP archive, before its library unpacks it."""
    if data.startswith(b"PK"):
        budget.unpack(sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist()))


def _unpack(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.flag_bits & _ENCRYPTED:
        raise Unreadable(LOCKED)
    check_size(entry.file_size)
    try:
        with archive.open(entry) as stream:
            # With no size given, an entry that lies about its size is unpacked whole before the lie is seen.
            return stream.read(entry.file_size + 1)
    except NotImplementedError:
        raise Unreadable("It is packed by a method that is not read. Unpack it and submit the folder.") from None


def _why_skip(name: str, entry: zipfile.ZipInfo) -> str | None:
    parts = [part for part in name.split("/") if part not in ("", ".", "..")]
    if reason := next(filter(None, map(why_system_folder, parts[:-1])), None):
        return reason
    if "__MACOSX" in parts:
        return "It is macOS's record of another file."
    if any(part.startswith(".") for part in parts):
        return "It is hidden, or in a hidden folder."
    if parts and parts[-1].startswith("~$"):
        return "It is an Office lock file."
    return "It is a link." if stat.S_ISLNK(entry.external_attr >> 16) else None


def _with_names(entries: list[zipfile.ZipInfo]) -> list[tuple[str, zipfile.ZipInfo]]:
    """Decode the entries' names. Windows writes them in an unstated code page, which zipfile takes for CP437."""
    names = {entry: entry.orig_filename for entry in entries}
    legacy = (entry for entry in entries if not (entry.flag_bits & _UTF8_NAME or entry.orig_filename.isascii()))
    written = {entry: entry.orig_filename.encode("cp437") for entry in legacy}
    if written:
        import chardet  # It can be limited to a few code pages, which short names need.

        sample = b"\n".join(written.values())
        guess = chardet.detect(
            sample, include_encodings=_NAME_ENCODINGS, no_match_encoding="cp437", prefer_superset=True
        )
        for entry, name in written.items():
            names[entry] = _unicode_name(entry, name) or name.decode(guess["encoding"] or "cp437", "replace")
    return [(name.replace("\\", "/"), entry) for entry, name in names.items()]


def _unicode_name(entry: zipfile.ZipInfo, written: bytes) -> str:
    """Return the entry's Unicode path field, or "" if its checksum shows that the entry was renamed since."""
    extra = entry.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and extra[5:9] == struct.pack("<I", zlib.crc32(written)):
            return extra[9 : 4 + size].decode(errors="replace")
        extra = extra[4 + size :]
    return ""
