"""The properties in an MSG, which is an OLE file with a stream for each [MS-OXMSG]."""

import struct
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import UUID

import olefile

from jobs.intake.formats.text import decode

CLASS, INTERNET_CODE_PAGE, _MESSAGE_CODE_PAGE = 0x001A, 0x3FDE, 0x3FFD
_PROPERTY_SETS, _NAME_ENTRIES, _FIRST_NAMED = 0x0002, 0x0003, 0x8000
_TIME = 0x40  # the type of property that has 64 bits
_CHARSETS = {65001: "utf-8", 51949: "euc-kr", 51932: "euc-jp", 28591: "latin1", 28592: "latin2", 20866: "koi8-r"}
_CHARSETS |= {50220: "iso-2022-jp", 50221: "iso-2022-jp", 50222: "iso-2022-jp", 50225: "iso-2022-kr"}


@dataclass(frozen=True)
class Storage:
    """The properties of one mail or attachment."""

    file: olefile.OleFileIO
    path: tuple[str, ...]
    header_bytes: int  # before the table of fixed-size properties
    outer_charset: str | None = None

    def stream(self, name: str) -> bytes:
        path = [*self.path, name]
        return bytes(self.file.openstream(path).read()) if self.file.get_type(path) == olefile.STGTY_STREAM else b""

    def binary(self, tag: int) -> bytes:
        return self.stream(f"__substg1.0_{tag:04X}0102")

    def string(self, tag: int) -> str:
        wide = self.stream(f"__substg1.0_{tag:04X}001F")
        if wide:
            return wide.decode("utf-16-le", "replace").rstrip("\0")
        return decode(self.stream(f"__substg1.0_{tag:04X}001E").rstrip(b"\0"), self.charset(_MESSAGE_CODE_PAGE))

    def number(self, tag: int) -> int:
        table = self.stream("__properties_version1.0")[self.header_bytes :]
        rows = struct.iter_unpack("<HH4xQ", table[: len(table) // 16 * 16])
        return next((value if kind == _TIME else value & 0xFFFF for kind, key, value in rows if key == tag), 0)

    def time(self, tag: int) -> datetime | None:
        tenths_of_microseconds = self.number(tag)
        if not 0 < tenths_of_microseconds < 2**59:  # For no time at all, Outlook may write one in the year 4501.
            return None
        return datetime(1601, 1, 1, tzinfo=UTC) + timedelta(microseconds=tenths_of_microseconds // 10)

    def named_tags(self, property_set: UUID) -> dict[int, int]:
        """Return the tags that this file has given to a set's properties, by the properties' own numbers."""
        names = Storage(self.file, ("__nameid_version1.0",), 0)
        sets, entries = names.binary(_PROPERTY_SETS), names.binary(_NAME_ENTRIES)
        # The lowest bit marks a name that is a string, and the first three sets are not listed.
        wanted = {
            (start // 16 + 3) << 1 for start in range(0, len(sets), 16) if sets.startswith(property_set.bytes_le, start)
        }
        rows = struct.iter_unpack("<IHH", entries[: len(entries) // 8 * 8])
        return {number: _FIRST_NAMED + index for number, its_set, index in rows if its_set in wanted}

    def charset(self, tag: int) -> str | None:
        page = self.number(tag) or self.number(INTERNET_CODE_PAGE)
        return _CHARSETS.get(page, f"cp{page}") if page else self.outer_charset

    def children(self, kind: str) -> list["Storage"]:
        """Return the mail's attachments ("attach") or its recipients ("recip")."""
        paths = sorted(map(tuple, self.file.listdir(streams=False, storages=True)))
        children = (path for path in paths if path[:-1] == self.path and path[-1].startswith(f"__{kind}_version1.0_"))
        return [Storage(self.file, path, 8, self.charset(_MESSAGE_CODE_PAGE)) for path in children]
