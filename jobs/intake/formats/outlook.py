"""Outlook's formats: MSG and TNEF (winmail.dat)."""

import io
from collections.abc import Callable
from contextlib import suppress
from email.utils import format_datetime
from functools import partial
from itertools import chain

import compressed_rtf
import olefile
from tnefparse import TNEF
from tnefparse.tnef import TNEFAttachment

from jobs.intake.content import DAMAGED, Content, Member, Omitted, UnpackBudget, Unreadable
from jobs.intake.formats import format_of
from jobs.intake.formats.attachment_names import file_name, with_suffix
from jobs.intake.formats.html import whole_text
from jobs.intake.formats.invitations import Event, calendar_events, is_calendar, with_events
from jobs.intake.formats.mail import (
    DECORATION,
    SEALED,
    charged,
    compose,
    content_of,
    is_large_in_body,
    parse,
    shown_body,
    signed_content,
)
from jobs.intake.formats.mail_headers import parse_date, row_values
from jobs.intake.formats.outlook_events import events_of
from jobs.intake.formats.outlook_storage import CLASS, INTERNET_CODE_PAGE, Storage
from jobs.intake.formats.text import decode

_SUBJECT, _SENDER_NAME, _SENDER_ADDRESS, _SENDER_SMTP = 0x0037, 0x0C1A, 0x0C1F, 0x5D01
_SENT, _RECEIVED, _TRANSPORT_HEADERS, _SHOWN_TO, _SHOWN_CC = 0x0039, 0x0E06, 0x007D, 0x0E04, 0x0E03
_RECIPIENT_KIND, _ADDRESS, _SMTP = 0x0C15, 0x3003, 0x39FE
_BODY, _RTF, _HTML = 0x1000, 0x1009, 0x1013
_DISPLAY_NAME, _DATA, _SHORT_NAME, _LONG_NAME, _FLAGS = 0x3001, 0x3701, 0x3704, 0x3707, 0x3714
_MIME_TYPE, _CONTENT_ID, _HIDDEN = 0x370E, 0x3712, 0x7FFE
_SHOWN_IN_HTML = 0x4  # a bit of _FLAGS
_TO, _CC = 1, 2  # values of _RECIPIENT_KIND


def read_msg(data: bytes, budget: UnpackBudget) -> Content:
    # By default olefile hands back what there is of a cut-off stream.
    file = olefile.OleFileIO(io.BytesIO(data), raise_defects=olefile.DEFECT_INCORRECT)
    if not file.exists("__properties_version1.0"):
        raise Unreadable(DAMAGED)
    return _content(Storage(file, (), 32), budget)


def _content(mail: Storage, budget: UnpackBudget) -> Content:
    headers = _headers(mail)
    attachments = mail.children("attach")
    omitted: set[Omitted] = set()
    is_smime = "SMIME" in mail.string(CLASS).upper()
    # Of a signed mail, Outlook keeps the MIME as it came, as the one attachment.
    if is_smime and len(attachments) == 1:
        signed = attachments[0].binary(_DATA)
        mime = parse(signed_content(signed) or signed)
        if "Content-Type" in mime:
            return content_of(mime, budget, headers)
    html = mail.string(_HTML) or decode(mail.binary(_HTML), mail.charset(INTERNET_CODE_PAGE))
    rtf = mail.binary(_RTF)
    body = _body(mail.string(_BODY), html, lambda: rtf and compressed_rtf.decompress(rtf), omitted)
    calendars = [_attached_events(attachment) for attachment in attachments]
    files = [attachment for attachment, events in zip(attachments, calendars, strict=True) if not events]
    members = [_msg_member(attachment, budget) for attachment in files]
    pictures = (attachment for attachment, member in zip(files, members, strict=True) if member.skipped)
    if any(is_large_in_body(picture.binary(_DATA), picture.string(_CONTENT_ID), html) for picture in pictures):
        omitted.add(Omitted.PICTURES)
    note = SEALED if is_smime and not body.strip() else None
    text = compose(headers, with_events(chain(events_of(mail), *calendars), headers["Subject"], body))
    return Content([text], members, note, omitted=omitted, mail=row_values(headers))


def _headers(mail: Storage) -> dict[str, str]:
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


def _person(storage: Storage, name_tag: int, smtp_tag: int, address_tag: int) -> str:
    name, address = storage.string(name_tag), storage.string(smtp_tag) or storage.string(address_tag)
    return f"{name} <{address}>" if name and "@" in address and address != name else name or address


def _date(mail: Storage) -> str:
    """Return the date sent, from the transport headers if possible: they keep the sender's time zone."""
    stated = str(parse(mail.string(_TRANSPORT_HEADERS).encode()).get("Date", ""))
    time = mail.time(_SENT) or mail.time(_RECEIVED)
    return format_datetime(time) if time and not parse_date(stated) else stated


def _attachment_name(attachment: Storage) -> str:
    return file_name(next(filter(None, map(attachment.string, (_LONG_NAME, _SHORT_NAME, _DISPLAY_NAME))), ""))


def _attached_events(attachment: Storage) -> list[Event]:
    """Return the events of an attached calendar. One that cannot be read has none, and stays an attachment."""
    if is_calendar(_attachment_name(attachment)):
        with suppress(Unreadable, OSError):
            return calendar_events(decode(attachment.binary(_DATA)))
    return []


def _msg_member(attachment: Storage, budget: UnpackBudget) -> Member:
    name = _attachment_name(attachment)
    inner = (*attachment.path, f"__substg1.0_{_DATA:04X}000D")
    if attachment.file.exists([*inner, "__properties_version1.0"]):
        mail = Storage(attachment.file, inner, 24, attachment.outer_charset)
        return Member((name or "message").removesuffix(".msg") + ".msg", partial(_content, mail, budget))
    name = with_suffix(name, attachment.string(_MIME_TYPE), partial(_sample, attachment))
    inline = attachment.number(_FLAGS) & _SHOWN_IN_HTML or attachment.number(_HIDDEN)
    skipped = DECORATION if inline and format_of(name) == "image.read" else None
    return Member(name, partial(_attachment_bytes, attachment, budget), skipped)


def _sample(attachment: Storage) -> bytes:
    """Return the bytes by which to tell an attachment's format. A cut-off one must not fail its mail."""
    try:
        return attachment.binary(_DATA)
    except OSError:
        return b""


def _attachment_bytes(attachment: Storage, budget: UnpackBudget) -> bytes:
    if not attachment.file.exists([*attachment.path, f"__substg1.0_{_DATA:04X}0102"]):
        raise Unreadable("The mail holds only a link to it, or an embedded object. Save it as a file.")
    return charged(attachment.binary(_DATA), budget)


def _body(plain: str, html: str, load_rtf: Callable[[], bytes | None], omitted: set[Omitted]) -> str:
    from jobs.intake.formats.office import rtf, rtf_fonts

    try:
        source = None if html else load_rtf()
        if source:
            html = rtf_fonts.html_in(source)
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
    name = (
        f"{name or 'message'}.tnef"
        if hasattr(file, "embed")
        else with_suffix(name, "", lambda: bytes(file.data or b""))
    )
    return Member(name, lambda: charged(bytes(file.data), budget))


def _tnef_string(value: str | bytes | None, charset: str | None) -> str:
    return (decode(value, charset) if isinstance(value, bytes) else value or "").rstrip("\0")
