"""Outlook's formats: MSG, an OLE file with a stream for each property [MS-OXMSG], and TNEF (winmail.dat)."""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from functools import partial

import compressed_rtf
import olefile
from tnefparse import TNEF
from tnefparse.tnef import TNEFAttachment

from jobs.intake.content import DAMAGED, Content, Member, Omitted, UnpackBudget, Unreadable
from jobs.intake.formats import format_of
from jobs.intake.formats.html import whole_text
from jobs.intake.formats.mail import (
    DECORATION,
    SEALED,
    charged,
    compose,
    content_of,
    file_name,
    is_large_in_body,
    parse,
    shown_body,
    signed_content,
)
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
_CHARSETS = {65001: "utf-8", 51949: "euc-kr", 51932: "euc-jp", 28591: "latin1", 28592: "latin2", 20866: "koi8-r"}
_CHARSETS |= {50220: "iso-2022-jp", 50221: "iso-2022-jp", 50222: "iso-2022-jp", 50225: "iso-2022-kr"}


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
        wide = self.stream(f"__substg1.0_{tag:04X}001F")
        if wide:
            return wide.decode("utf-16-le", "replace").rstrip("\0")
        return decode(self.stream(f"__substg1.0_{tag:04X}001E").rstrip(b"\0"), self.charset(_MESSAGE_CODE_PAGE))

    def number(self, tag: int) -> int:
        table = self.stream("__properties_version1.0")[self.header_bytes :]
        rows = struct.iter_unpack("<HH4xQ", table[: len(table) // 16 * 16])
        return next((value if kind == _TIME else value & 0xFFFF for kind, key, value in rows if key == tag), 0)

    def charset(self, tag: int) -> str | None:
        page = self.number(tag) or self.number(_INTERNET_CODE_PAGE)
        return _CHARSETS.get(page, f"cp{page}") if page else self.outer_charset

    def children(self, kind: str) -> list["_Storage"]:
        """Return the mail's attachments ("attach") or its recipients ("recip")."""
        paths = sorted(map(tuple, self.file.listdir(streams=False, storages=True)))
        children = (path for path in paths if path[:-1] == self.path and path[-1].startswith(f"__{kind}_version1.0_"))
        return [_Storage(self.file, path, 8, self.charset(_MESSAGE_CODE_PAGE)) for path in children]


def read_msg(data: bytes, budget: UnpackBudget) -> Content:
    # By default olefile hands back what there is of a cut-off stream.
    file = olefile.OleFileIO(io.BytesIO(data), raise_defects=olefile.DEFECT_INCORRECT)
    if not file.exists("__properties_version1.0"):
        raise Unreadable(DAMAGED)
    return _content(_Storage(file, (), 32), budget)


def _content(mail: _Storage, budget: UnpackBudget) -> Content:
    headers = _headers(mail)
    attachments = mail.children("attach")
    omitted: set[Omitted] = set()
    is_smime = "SMIME" in mail.string(_CLASS).upper()
    # Of a signed mail, Outlook keeps the MIME as it came, as the one attachment.
    if is_smime and len(attachments) == 1:
        signed = attachments[0].binary(_DATA)
        mime = parse(signed_content(signed) or signed)
        if "Content-Type" in mime:
            return content_of(mime, budget, headers)
    html = mail.string(_HTML) or decode(mail.binary(_HTML), mail.charset(_INTERNET_CODE_PAGE))
    rtf = mail.binary(_RTF)
    body = _body(mail.string(_BODY), html, lambda: rtf and compressed_rtf.decompress(rtf), omitted)
    members = [_msg_member(attachment, budget) for attachment in attachments]
    pictures = (attachment for attachment, member in zip(attachments, members, strict=True) if member.skipped)
    if any(is_large_in_body(picture.binary(_DATA), picture.string(_CONTENT_ID), html) for picture in pictures):
        omitted.add(Omitted.PICTURES)
    note = SEALED if is_smime and not body.strip() else None
    return Content([compose(headers, body)], members, note, omitted=omitted)


def _headers(mail: _Storage) -> dict[str, str]:
    recipients = mail.children("recip")

    def listed(kind: int) -> str:
        chosen = (recipient for recipient in recipients if recipient.number(_RECIPIENT_KIND) == kind)
        return ", ".join(_person(recipient, _DISPLAY_NAME, _SMTP, _ADDRESS) for recipient in chosen)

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
    """Return the date sent, from the transport headers if possible: they keep the sender's time zone."""
    sent = parse(mail.string(_TRANSPORT_HEADERS).encode()).get("Date")
    if sent:
        return str(sent)
    tenths_of_microseconds = mail.number(_SENT) or mail.number(_RECEIVED)
    if not 0 < tenths_of_microseconds < 2**59:  # A draft has no date, or one in the year 4501.
        return ""
    return format_datetime(datetime(1601, 1, 1, tzinfo=UTC) + timedelta(microseconds=tenths_of_microseconds // 10))


def _msg_member(attachment: _Storage, budget: UnpackBudget) -> Member:
    name = file_name(next(filter(None, map(attachment.string, (_LONG_NAME, _SHORT_NAME, _DISPLAY_NAME))), ""))
    inner = (*attachment.path, f"__substg1.0_{_DATA:04X}000D")
    if attachment.file.exists([*inner, "__properties_version1.0"]):
        mail = _Storage(attachment.file, inner, 24, attachment.outer_charset)
        return Member((name or "message").removesuffix(".msg") + ".msg", partial(_content, mail, budget))
    inline = attachment.number(_FLAGS) & _SHOWN_IN_HTML or attachment.number(_HIDDEN)
    skipped = DECORATION if inline and format_of(name) == "image.read" else None
    return Member(name or "attachment", partial(_attachment_bytes, attachment, budget), skipped)


def _attachment_bytes(attachment: _Storage, budget: UnpackBudget) -> bytes:
    if not attachment.file.exists([*attachment.path, f"__substg1.0_{_DATA:04X}0102"]):
        raise Unreadable("The mail holds only a link to it, or an embedded object. Save it as a file.")
    return charged(attachment.binary(_DATA), budget)


def _body(plain: str, html: str, load_rtf: Callable[[], bytes | None], omitted: set[Omitted]) -> str:
    from jobs.intake.formats.office import rtf

    try:
        source = None if html else load_rtf()
        if source:
            html = rtf.html_in(source)
            if not html:
                return shown_body(plain, rtf.text_of(source, omitted), omitted)
    except Exception:
        if not plain.strip():  # With a plain body to read, a damaged RTF copy must not fail the mail.
            raise
    return shown_body(plain, whole_text(html, omitted), omitted)


def read_tnef(data: bytes, budget: UnpackBudget) -> Content:
    wrapper = TNEF(data, do_checksum=False)
    omitted: set[Omitted] = set()
    plain, html = (_tnef_string(body, wrapper.codepage) for body in (wrapper.body, wrapper.htmlbody))
    body = _body(plain, html, lambda: wrapper.rtfbody, omitted)
    return Content([body], [_tnef_member(file, budget) for file in wrapper.attachments], omitted=omitted)


def _tnef_member(file: TNEFAttachment, budget: UnpackBudget) -> Member:
    try:
        name = file_name(_tnef_string(file.long_filename(), file.codepage))
    except UnicodeDecodeError as error:  # tnefparse decodes a short name as UTF-8, whatever the code page.
        name = file_name(_tnef_string(error.object, file.codepage))
    name = f"{name or 'message'}.tnef" if hasattr(file, "embed") else name or "attachment"
    return Member(name, lambda: charged(bytes(file.data), budget))


def _tnef_string(value: str | bytes | None, charset: str | None) -> str:
    return (decode(value, charset) if isinstance(value, bytes) else value or "").rstrip("\0")
