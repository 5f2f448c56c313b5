"""ZIP archives. Nothing is unpacked to disk."""

import io
import stat
import zipfile
from contextlib import suppress
from functools import partial

from jobs.intake.content import LOCKED, Content, Member, Skipped, Unreadable
from jobs.intake.formats import format_of
from jobs.intake.limits import MAX_FILE_BYTES, UnpackBudget, check_size

_ENCRYPTED, _UTF8_NAME = 0x1, 0x800  # flag bits
_UNIX = 3


def read(data: bytes, budget: UnpackBudget) -> Content:
    archive = zipfile.ZipFile(io.BytesIO(data))
    files = [(name, entry) for name, entry in _named(archive.infolist()) if not name.endswith("/")]
    if not files:
        raise Skipped("There are no files in it.")
    members = [Member(name, partial(_unpack, archive, entry), _why_skip(name, entry)) for name, entry in files]
    budget.unpack(
        sum(
            entry.file_size
            for member, (name, entry) in zip(members, files, strict=True)
            if not member.skipped and format_of(name) and entry.file_size <= MAX_FILE_BYTES
        )
    )
    return Content(members=members)


def charge_package(data: bytes, budget: UnpackBudget) -> None:
    """For documents that are ZIP archives inside, before their library unpacks them."""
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
    if "__MACOSX" in parts:
        return "It is macOS's record of another file."
    if any(part.startswith(".") for part in parts):
        return "It is hidden, or in a hidden folder."
    if parts and parts[-1].startswith("~$"):
        return "It is an Office lock file."
    return "It is a link." if stat.S_ISLNK(entry.external_attr >> 16) else None


def _named(entries: list[zipfile.ZipInfo]) -> list[tuple[str, zipfile.ZipInfo]]:
    """Windows writes names in its local code page and does not say which. zipfile has taken them for CP437."""
    names = {entry: entry.orig_filename for entry in entries}
    if legacy := [entry for entry in entries if not entry.flag_bits & _UTF8_NAME]:
        written = {entry: entry.orig_filename.encode("cp437") for entry in legacy}
        encoding = _code_page(b"/".join(written.values()), from_windows=legacy[0].create_system != _UNIX)
        names |= {entry: name.decode(encoding) for entry, name in written.items()}
    return [(name.replace("\\", "/"), entry) for entry, name in names.items()]


def _code_page(names: bytes, from_windows: bool) -> str:
    """A few short names are too little for chardet. Some are valid in both of these, so the origin decides."""
    for encoding in ("cp949", "utf-8") if from_windows else ("utf-8", "cp949"):
        with suppress(UnicodeDecodeError):
            text = names.decode(encoding)
            if encoding == "utf-8" or _is_everyday_korean(text):
                return encoding
    return "cp437"


def _is_everyday_korean(text: str) -> bool:
    """CP949 also accepts an accented letter followed by a plain one, and Shift JIS, as rare syllables."""
    pairs = [character.encode("cp949") for character in text if not character.isascii()]
    return 2 * sum(min(pair) > 0xA0 for pair in pairs) > len(pairs)
