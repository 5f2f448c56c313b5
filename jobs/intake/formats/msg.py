"""Outlook mail: an OLE file with a stream for each property, as [MS-OXMSG] lays it out."""

import io
import struct
from dataclasses import dataclass
from functools import partial

import compressed_rtf
import olefile

from jobs.intake.content import DAMAGED, Content, Member, Unreadable
from jobs.intake.formats import format_of, office
from jobs.intake.formats.html import to_text
from jobs.intake.formats.mail import DECORATION, SEALED, compose, decode_as, file_name
from jobs.intake.limits import UnpackBudget

_CLASS, _SUBJECT, _SENDER_NAME, _SENDER_ADDRESS, _SENDER_SMTP = 0x001A, 0x0037, 0x0C1A, 0x0C1F, 0x5D01
_BODY, _RTF, _HTML = 0x1000, 0x1009, 0x1013
_DISPLAY_NAME, _DATA, _SHORT_NAME, _LONG_NAME, _FLAGS = 0x3001, 0x3701, 0x3704, 0x3707, 0x3714
_INTERNET_CODE_PAGE, _MESSAGE_CODE_PAGE, _HIDDEN = 0x3FDE, 0x3FFD, 0x7FFE
_SHOWN_IN_HTML = 0x4  # a bit of _FLAGS
_CHARSETS = {65001: "utf-8", 51949: "euc-kr", 51932: "euc-jp", 50220: "iso-2022-jp", 28591: "latin1"}


@dataclass(frozen=True)
class _Storage:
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
        if wide := self.stream(f"__substg1.0_{tag:04X}001F"):
            return wide.decode("utf-16-le", "replace").rstrip("\0")
        return decode_as(self.stream(f"__substg1.0_{tag:04X}001E").rstrip(b"\0"), self.charset(_MESSAGE_CODE_PAGE))

    def number(self, tag: int) -> int:
        table = self.stream("__properties_version1.0")[self.header_bytes :]
        rows = struct.iter_unpack("<2xH4xH6x", table[: len(table) // 16 * 16])
        return next((value for found, value in rows if found == tag), 0)

    def charset(self, tag: int) -> str | None:
        page = self.number(tag) or self.number(_INTERNET_CODE_PAGE)
        return _CHARSETS.get(page, f"cp{page}") if page else self.outer_charset

    def attachments(self) -> list["_Storage"]:
        paths = [tuple(path) for path in self.file.listdir(streams=False, storages=True)]
        own = [path for path in paths if path[:-1] == self.path and path[-1].startswith("__attach_version1.0_")]
        return [_Storage(self.file, path, 8, self.charset(_MESSAGE_CODE_PAGE)) for path in sorted(own)]


def read(data: bytes, budget: UnpackBudget) -> Content:
    # By default olefile hands back what there is of a cut-off stream.
    file = olefile.OleFileIO(io.BytesIO(data), raise_defects=olefile.DEFECT_INCORRECT)
    if not file.exists("__properties_version1.0"):
        raise Unreadable(DAMAGED)
    return _content(_Storage(file, (), 32), budget)


def _content(mail: _Storage, budget: UnpackBudget) -> Content:
    name, address = mail.string(_SENDER_NAME), mail.string(_SENDER_SMTP) or mail.string(_SENDER_ADDRESS)
    sender = f"{name} <{address}>" if name and "@" in address and address != name else name or address
    body = _body(mail, budget)
    sealed = not body.strip() and "SMIME" in mail.string(_CLASS)
    members = [_member(attachment, budget) for attachment in mail.attachments()]
    return Content([compose(mail.string(_SUBJECT), sender, body)], members, SEALED if sealed else None)


def _body(mail: _Storage, budget: UnpackBudget) -> str:
    if (plain := mail.string(_BODY)).strip():
        return plain
    if html := mail.string(_HTML) or decode_as(mail.binary(_HTML), mail.charset(_INTERNET_CODE_PAGE)):
        return to_text(html)
    if rtf := mail.binary(_RTF):
        return "".join(map(str, office.read(compressed_rtf.decompress(rtf), budget).pages))
    return ""


def _member(attachment: _Storage, budget: UnpackBudget) -> Member:
    name = file_name(
        attachment.string(_LONG_NAME) or attachment.string(_SHORT_NAME) or attachment.string(_DISPLAY_NAME)
    )
    inner = (*attachment.path, f"__substg1.0_{_DATA:04X}000D")
    if attachment.file.exists([*inner, "__properties_version1.0"]):
        mail = _Storage(attachment.file, inner, 24, attachment.outer_charset)
        return Member((name or "message").removesuffix(".msg") + ".msg", partial(_content, mail, budget))
    inline = attachment.number(_FLAGS) & _SHOWN_IN_HTML or attachment.number(_HIDDEN)
    skipped = DECORATION if inline and format_of(name) == "image" else None
    return Member(name or "attachment", partial(_attached, attachment, budget), skipped)


def _attached(attachment: _Storage, budget: UnpackBudget) -> bytes:
    if not attachment.file.exists([*attachment.path, f"__substg1.0_{_DATA:04X}0102"]):
        raise Unreadable("The mail holds only a link to it, or an embedded object. Save it as a file.")
    data = attachment.binary(_DATA)
    budget.unpack(len(data))
    return data
