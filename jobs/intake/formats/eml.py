"""Internet mail: subject, sender and body, with the attachments as members."""

import codecs
import email
import email.errors
import email.header
import email.policy
import mimetypes
import re
from collections.abc import Iterator
from email.message import Message
from functools import partial
from pathlib import PurePosixPath
from typing import Any, cast

from jobs.intake.content import Content, Member, Unreadable
from jobs.intake.formats.html import to_text
from jobs.intake.formats.mail import DECORATION, SEALED, compose, decode_as, file_name
from jobs.intake.limits import UnpackBudget

_ENCODED_WORDS = re.compile(r"=\?[^?\s]+\?[bq]\?[^?]*\?=(?:\s*=\?[^?\s]+\?[bq]\?[^?]*\?=)*", re.IGNORECASE)
_PHOTO_BYTES = 100_000
_CUT_OFF = "The mail is damaged: its end is missing. Save it again."


class _RawHeaders(email.policy.Compat32):
    """The standard policies turn a header in a legacy charset into replacement characters."""

    def header_fetch_parse(self, name: str, value: str) -> Any:
        return re.sub(r"\r?\n", "", value).strip()


def read(data: bytes, budget: UnpackBudget) -> Content:
    data = data.removeprefix(codecs.BOM_UTF8).lstrip()
    return _content(email.message_from_bytes(data, policy=_RawHeaders()), budget)


def _content(mail: Message, budget: UnpackBudget) -> Content:
    charset = next(filter(None, mail.get_charsets()), None)
    members = [_member(part, charset, budget) for part in _leaves(mail) if not _is_body(part)]
    note = None
    if any(isinstance(defect, email.errors.CloseBoundaryNotFoundDefect) for defect in mail.defects):
        note = _CUT_OFF
    if mail.get_content_subtype() in ("encrypted", "pkcs7-mime", "x-pkcs7-mime"):
        note = SEALED
    try:
        body = _body(mail)
    except Unreadable as error:
        if not members:
            raise
        body, note = "", f"The body of the mail was not read. {error}"
    subject, sender = (_header(mail.get(name, ""), charset) for name in ("Subject", "From"))
    return Content([compose(subject, sender, body)], members, note)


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


def _body(part: Message) -> str:
    if parts := _parts(part):
        texts = [_body(inner).strip() for inner in parts]
        # One alternative may say no more than "view this mail in a browser".
        return max(texts, key=len) if part.get_content_subtype() == "alternative" else "\n\n".join(texts)
    if not _is_body(part):
        return ""
    text = decode_as(_payload(part), part.get_content_charset())
    return to_text(text) if part.get_content_subtype() == "html" else text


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
        if re.search(r"[\udc80-\udcff]", value):
            value = decode_as(value.encode(errors="surrogateescape"), charset)
        return _ENCODED_WORDS.sub(_decode_words, value)
    except (Unreadable, email.errors.HeaderParseError):
        return value


def _decode_words(run: re.Match[str]) -> str:
    words = email.header.decode_header(run[0])
    return "".join(word if isinstance(word, str) else decode_as(word, charset) for word, charset in words)
