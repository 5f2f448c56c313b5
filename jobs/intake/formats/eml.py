"""Internet mail: the main headers and the body, with the attachments as members."""

import codecs
import email
import email.errors
import email.header
import email.policy
import mimetypes
import re
from collections.abc import Iterator, Mapping
from email.message import Message
from functools import partial
from pathlib import PurePosixPath
from typing import Any, cast

from jobs.intake.content import Content, Member, Omitted, UnpackBudget, Unreadable
from jobs.intake.formats.html import whole_text
from jobs.intake.formats.mail import (
    DECORATION,
    HEADERS,
    SEALED,
    compose,
    file_name,
    is_large_in_body,
    shown_body,
    unsigned,
)
from jobs.intake.formats.text import decode

_ENCODED_WORDS = re.compile(r"=\?[^?\s]+\?[bq]\?[^?]*\?=(?:\s*=\?[^?\s]+\?[bq]\?[^?]*\?=)*", re.IGNORECASE)
_PHOTO_BYTES = 100_000
_ENVELOPES = ("pkcs7-mime", "x-pkcs7-mime")
_SIGNATURES = ("pkcs7-signature", "x-pkcs7-signature", "pgp-signature")
_CUT_OFF = "The mail is damaged: its end is missing. Save it again."


class _RawHeaders(email.policy.Compat32):
    """The standard policies turn a header in a legacy charset into replacement characters."""

    def header_fetch_parse(self, name: str, value: str) -> Any:
        return re.sub(r"\r?\n", "", value).strip()


def read(data: bytes, budget: UnpackBudget) -> Content:
    return _content(parse(data), budget)


def parse(data: bytes) -> Message:
    return email.message_from_bytes(data.removeprefix(codecs.BOM_UTF8).lstrip(), policy=_RawHeaders())


def subject_of(head: bytes) -> str:
    mail = parse(head)
    return _header(mail.get("Subject", ""), mail.get_content_charset())


def text_of(part: Message) -> str:
    return decode(_payload(part), part.get_content_charset())


def _content(mail: Message, budget: UnpackBudget) -> Content:
    charset = next(filter(None, mail.get_charsets()), None)
    return content_of(mail, {name: _header(", ".join(mail.get_all(name, ())), charset) for name in HEADERS}, budget)


def content_of(mail: Message, headers: Mapping[str, str], budget: UnpackBudget) -> Content:
    if mail.get_content_subtype() in _ENVELOPES and (inner := unsigned(_payload(mail))):
        mail = parse(inner)
    charset = next(filter(None, mail.get_charsets()), None)
    attached = (part for part in _leaves(mail) if not _is_body(part) and part.get_content_subtype() not in _SIGNATURES)
    members = [_member(part, charset, budget) for part in attached]
    note, omitted = None, set[Omitted]()
    if any(isinstance(defect, email.errors.CloseBoundaryNotFoundDefect) for defect in mail.defects):
        note = _CUT_OFF
    if mail.get_content_subtype() in ("encrypted", *_ENVELOPES):
        note = SEALED
    try:
        body = _body(mail, omitted)
    except Unreadable as error:
        if not members:
            raise
        body, note = "", f"The body of the mail was not read. {error}"
    if pictures := list(filter(_decorates, _leaves(mail))):
        pages = (part for part in _leaves(mail) if part.get_content_subtype() == "html")
        html = "".join(_payload(page).decode("latin-1") for page in pages)
        if any(is_large_in_body(_payload(part), part.get("Content-ID", ""), html) for part in pictures):
            omitted.add(Omitted.PICTURES)
    return Content([compose(headers, body)], members, note, omitted=omitted)


def _parts(part: Message) -> list[Message]:
    is_container = part.get_content_maintype() == "multipart" and part.is_multipart()
    return cast(list[Message], part.get_payload()) if is_container else []


def _leaves(part: Message) -> Iterator[Message]:
    for inner in _parts(part):
        yield from _leaves(inner)
    if not _parts(part):
        yield part


def _is_body(part: Message) -> bool:
    # A leaf that says multipart has lost its boundaries, and is still the only body there is.
    is_text = part.get_content_type() in ("text/plain", "text/html") or part.get_content_maintype() == "multipart"
    return is_text and part.get_content_disposition() != "attachment" and not part.get_filename()


def _body(part: Message, omitted: set[Omitted]) -> str:
    if parts := _parts(part):
        texts = [_body(inner, omitted).strip() for inner in parts]
        if part.get_content_subtype() != "alternative":
            return "\n\n".join(texts)
        # The richest should come last, but not every program knows that.
        plain = [text for text, inner in zip(texts, parts, strict=True) if inner.get_content_type() == "text/plain"]
        rich = [text for text, inner in zip(texts, parts, strict=True) if inner.get_content_type() != "text/plain"]
        return shown_body(max(plain, key=len, default=""), max(rich, key=len, default=""), omitted)
    if not _is_body(part):
        return ""
    return whole_text(text_of(part), omitted) if part.get_content_subtype() == "html" else text_of(part)


def _member(part: Message, charset: str | None, budget: UnpackBudget) -> Member:
    name = file_name(_header(part.get_filename(""), charset))
    if part.get_content_type() == "message/rfc822" and part.is_multipart():
        inner = cast(Message, part.get_payload(0))
        name = (name or "message").removesuffix(".eml") + ".eml"
        # Against the standard, some programs encode an attached mail. The parser then takes it for a bare body.
        if part.get("Content-Transfer-Encoding", "").strip().lower() == "base64" and not inner.keys():
            inner["Content-Transfer-Encoding"] = "base64"
            return Member(name, partial(_attached, inner, budget))
        return Member(name, partial(_content, inner, budget))
    if part.get_content_subtype() in ("ms-tnef", "vnd.ms-tnef"):
        name = "winmail.dat"  # some gateways number it
    name = name or "attachment"
    if not PurePosixPath(name).suffix:
        name += mimetypes.guess_extension(part.get_content_type()) or ""
    return Member(name, partial(_attached, part, budget), DECORATION if _decorates(part) else None)


def _decorates(part: Message) -> bool:
    if part.get_content_maintype() != "image" or part.get_content_disposition() == "attachment":
        return False
    # Phones attach photos inline too, but give them no id for the body to refer to.
    return "Content-ID" in part or (part.get_content_disposition() == "inline" and len(_payload(part)) < _PHOTO_BYTES)


def _attached(part: Message, budget: UnpackBudget) -> bytes:
    data = _payload(part)
    budget.unpack(len(data))
    return data


def _payload(part: Message) -> bytes:
    return cast(bytes | None, part.get_payload(decode=True)) or b""


def _header(value: str, charset: str | None) -> str:
    """A name or subject in no known encoding must not cost the whole mail."""
    try:
        if re.search(r"[\udc80-\udcff\x0e\x1b]", value):
            value = decode(value.encode(errors="surrogateescape"), charset)
        return _ENCODED_WORDS.sub(_decode_words, value)
    except (Unreadable, email.errors.HeaderParseError):
        return value


def _decode_words(run: re.Match[str]) -> str:
    words = email.header.decode_header(run[0])
    return "".join(word if isinstance(word, str) else decode(word, charset) for word, charset in words)
