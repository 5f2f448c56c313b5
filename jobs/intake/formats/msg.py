"""Outlook mail: an OLE file with a stream for each property, as [MS-OXMSG] lays it out."""

import io
import struct
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from functools import partial

import compressed_rtf
import olefile

from jobs.intake.content import DAMAGED, Content, Member, Omitted, UnpackBudget, Unreadable
from jobs.intake.formats import eml, format_of
from jobs.intake.formats.mail import DECORATION, SEALED, compose, file_name, is_large_in_body, outlook_body, unsigned
from jobs.intake.formats.text import decode

_CLASS, _SUBJECT, _SENDER_NAME, _SENDER_ADDRESS, _SENDER_SMTP = 0x001A, 0x0037, 0x0C1A, 0x0C1F, 0x5D01
_SENT, _RECEIVED, _TRANSPORT_HEADERS, _SHOWN_TO, _SHOWN_CC = 0x0039, 0x0E06, 0x007D, 0x0E04, 0x0E03
_RECIPIENT_KIND, _ADDRESS, _SMTP = 0x0C15, 0x3003, 0x39FE
_BODY, _RTF, _HTML = 0x1000, 0x1009, 0x1013
_DISPLAY_NAME, _DATA, _SHORT_NAME, _LONG_NAME, _FLAGS = 0x3001, 0x3701, 0x3704, 0x3707, 0x3714
_INTERNET_CODE_PAGE, _MESSAGE_CODE_PAGE, _HIDDEN = 0x3FDE, 0x3FFD, 0x7FFE
_CONTENT_ID = 0x3712
_SHOWN_IN_HTML = 0x4  # a bit of _FLAGS
_TO, _CC = 1, 2  # values of _RECIPIENT_KIND
_TIME = 0x40  # the type of property that has 64 bits
_CHARSETS = {65001: "utf-8", 51949: "euc-kr", 51932: "euc-jp", 28591: "latin1", 28592: "latin2", 20866: "koi8-r"} | {
    **dict.fromkeys((50220, 50221, 50222), "iso-2022-jp"),
    50225: "iso-2022-kr",
}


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
        return decode(self.stream(f"__substg1.0_{tag:04X}001E").rstrip(b"\0"), self.charset(_MESSAGE_CODE_PAGE))

    def number(self, tag: int) -> int:
        table = self.stream("__properties_version1.0")[self.header_bytes :]
        rows = struct.iter_unpack("<HH4xQ", table[: len(table) // 16 * 16])
        return next((value if kind == _TIME else value & 0xFFFF for kind, found, value in rows if found == tag), 0)

    def charset(self, tag: int) -> str | None:
        page = self.number(tag) or self.number(_INTERNET_CODE_PAGE)
        return _CHARSETS.get(page, f"cp{page}") if page else self.outer_charset

    def inner(self, kind: str) -> list["_Storage"]:
        """Its attachments ("attach") or its recipients ("recip")."""
        paths = [tuple(path) for path in self.file.listdir(streams=False, storages=True)]
        own = [path for path in paths if path[:-1] == self.path and path[-1].startswith(f"__{kind}_version1.0_")]
        return [_Storage(self.file, path, 8, self.charset(_MESSAGE_CODE_PAGE)) for path in sorted(own)]


def read(data: bytes, budget: UnpackBudget) -> Content:
    # By default olefile hands back what there is of a cut-off stream.
    file = olefile.OleFileIO(io.BytesIO(data), raise_defects=olefile.DEFECT_INCORRECT)
    if not file.exists("__properties_version1.0"):
        raise Unreadable(DAMAGED)
    return _content(_Storage(file, (), 32), budget)


def _content(mail: _Storage, budget: UnpackBudget) -> Content:
    headers, attachments, omitted = _headers(mail), mail.inner("attach"), set[Omitted]()
    is_smime = "SMIME" in mail.string(_CLASS).upper()
    # Of a signed mail, Outlook keeps the MIME as it came, as the one attachment.
    if is_smime and len(attachments) == 1:
        signed = attachments[0].binary(_DATA)
        mime = eml.parse(unsigned(signed) or signed)
        if "Content-Type" in mime:
            return eml.content_of(mime, headers, budget)
    html = mail.string(_HTML) or decode(mail.binary(_HTML), mail.charset(_INTERNET_CODE_PAGE))
    rtf = mail.binary(_RTF)
    body = outlook_body(mail.string(_BODY), html, lambda: rtf and compressed_rtf.decompress(rtf), omitted)
    members = [_member(attachment, budget) for attachment in attachments]
    pictures = (attachment for attachment, member in zip(attachments, members, strict=True) if member.skipped)
    if any(is_large_in_body(picture.binary(_DATA), picture.string(_CONTENT_ID), html) for picture in pictures):
        omitted.add(Omitted.PICTURES)
    note = SEALED if is_smime and not body.strip() else None
    return Content([compose(headers, body)], members, note, omitted=omitted)


def _headers(mail: _Storage) -> dict[str, str]:
    recipients = mail.inner("recip")

    def listed(kind: int) -> str:
        chosen = (one for one in recipients if one.number(_RECIPIENT_KIND) == kind)
        return ", ".join(_person(one, _DISPLAY_NAME, _SMTP, _ADDRESS) for one in chosen)

    return {
        "Subject": mail.string(_SUBJECT),
        "From": _person(mail, _SENDER_NAME, _SENDER_SMTP, _SENDER_ADDRESS),
        "To": listed(_TO) or mail.string(_SHOWN_TO),
        "Cc": listed(_CC) or mail.string(_SHOWN_CC),
        "Date": _date(mail),
    }


def _person(storage: _Storage, name_tag: int, smtp_tag: int, address_tag: int) -> str:
    name, address = storage.string(name_tag), storage.string(smtp_tag) or storage.string(address_tag)
    return f"{name} <{address}>" if name and "@" in address and address != name else name or address


def _date(mail: _Storage) -> str:
    """The headers that it came with have the sender's own time. Outlook's is in UTC."""
    if sent := eml.parse(mail.string(_TRANSPORT_HEADERS).encode()).get("Date"):
        return str(sent)
    tenths_of_microseconds = mail.number(_SENT) or mail.number(_RECEIVED)
    if not 0 < tenths_of_microseconds < 2**59:  # a draft has none, or one in the year 4501
        return ""
    return format_datetime(datetime(1601, 1, 1, tzinfo=UTC) + timedelta(microseconds=tenths_of_microseconds // 10))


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
