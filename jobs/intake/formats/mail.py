"""MIME: a mail, a mailbox or a saved web page. A mail gives its headers and body, and its attachments as members."""

import codecs
import email
import email.errors
import email.header
import email.policy
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.message import Message
from functools import partial
from itertools import pairwise
from typing import Any, BinaryIO, cast

from jobs.intake.content import DAMAGED, Content, Member, Omitted, UnpackBudget, Unreadable, check_size
from jobs.intake.formats.attachment_names import file_name, with_suffix
from jobs.intake.formats.html import main_text, whole_text
from jobs.intake.formats.invitations import Event, calendar_events, is_calendar, with_events
from jobs.intake.formats.mail_headers import row_values
from jobs.intake.formats.picture_size import has_large_bitmap
from jobs.intake.formats.text import decode

_HEADERS = ("Subject", "From", "To", "Cc", "Date")
DECORATION = "It is a picture in the body of the mail. To read it, save it as a file and use --ocr."
SEALED = "The body of the mail is encrypted and was not read. Save it as text."
_STATED_SIZE = re.compile(r"""(?<![\w-])(?:width|height)\s*[=:]["' ]*[\d.]+(?![\d.%])""", re.IGNORECASE)
_URL = re.compile(r"https?://\S+")
_ENCODED_WORDS = re.compile(r"=\?[^?\s]+\?[bq]\?[^?]*\?=(?:\s*=\?[^?\s]+\?[bq]\?[^?]*\?=)*", re.IGNORECASE)
_PHOTO_BYTES = 100_000
_ENVELOPES = ("pkcs7-mime", "x-pkcs7-mime")
_SIGNATURES = ("pkcs7-signature", "x-pkcs7-signature", "pgp-signature")
_CALENDARS = ("text/calendar", "text/x-vcalendar", "application/ics")
_UTF_16 = {"utf-16-le": re.compile(rb"\xff\xfe|(?:[ -~]\0){4}"), "utf-16-be": re.compile(rb"\xfe\xff|(?:\0[ -~]){4}")}
_CUT_OFF = "The mail is damaged: its end is missing. Save it again."
_HEADER_LINE = re.compile(rb"[\w-]+:")
# The time of day tells a separator from a sentence that was left unescaped.
_SEPARATOR = re.compile(rb"(?:\xef\xbb\xbf)?From (?:.*\d:\d\d|\S*\s*$)")
_ESCAPED = re.compile(rb"^>(>*From )", re.MULTILINE)
_HEAD_BYTES = 64_000
_SUBJECT_CHARACTERS = 80


def compose(headers: Mapping[str, str], body: str) -> str:
    values = ((name, " ".join(headers.get(name, "").split())) for name in _HEADERS)
    return "".join(f"{name}: {value}\n" for name, value in values if value) + "\n" + body


def shown_body(plain: str, rich: str, omitted: set[Omitted]) -> str:
    """Choose between the plain and the rich body.

    Mail programs show the rich one. The plain one is a stub or a copy that includes hidden and struck-out text, so it
    is chosen only when the rich one is a stub or all pictures.
    """
    if rich.strip() and omitted & {Omitted.STRUCK, Omitted.HIDDEN_TEXT, Omitted.HIDDEN_WORDS}:
        return rich
    return plain if len(_URL.sub("", plain).split()) > 3 * len(rich.split()) + 20 * bool(rich.strip()) else rich


def is_large_in_body(picture: bytes, content_id: str, html: str) -> bool:
    """Judge a picture by its pixels, unless the body states its size and so has been judged with it."""
    tags = (tag for tag in re.findall(r"<img\b[^<>]*", html, re.IGNORECASE) if f"cid:{content_id.strip('<> ')}" in tag)
    is_sized = bool(content_id) and any(_STATED_SIZE.search(tag) for tag in tags)
    return not is_sized and has_large_bitmap(picture)


def signed_content(data: bytes) -> bytes | None:
    """Return the MIME in a signed S/MIME envelope, or None if it is encrypted. The signature is not checked."""
    from asn1crypto import cms

    with suppress(ValueError, TypeError, KeyError):
        envelope = cms.ContentInfo.load(data)
        if envelope["content_type"].native == "signed_data":
            return bytes(envelope["content"]["encap_content_info"]["content"].native)
    return None


class _RawHeaders(email.policy.Compat32):
    """The standard policies turn a header in a legacy charset into replacement characters."""

    def header_fetch_parse(self, name: str, value: str) -> Any:
        return re.sub(r"\r?\n", "", value).strip()


class _Recoded(_RawHeaders):
    """Marks the parts of a mail that was saved as UTF-16. They are in UTF-8 now, whatever charset they declare."""


def read_eml(data: bytes, budget: UnpackBudget) -> Content:
    return content_of(parse(data), budget)


def parse(data: bytes) -> Message:
    policy = _RawHeaders()
    if encoding := next((name for name, start in _UTF_16.items() if start.match(data)), None):
        data, policy = data.decode(encoding, "replace").encode(), _Recoded()
    return email.message_from_bytes(data.removeprefix(codecs.BOM_UTF8).lstrip(), policy=policy)


def _part_text(part: Message) -> str:
    charset = part.get_content_charset("")
    # Text that is spelled in ASCII came through the change to UTF-16 as it was.
    is_spelled = _transfer_encoding(part) in ("base64", "quoted-printable") or charset.startswith("iso-2022")
    return decode(_payload(part), "utf-8" if isinstance(part.policy, _Recoded) and not is_spelled else charset)


def _transfer_encoding(part: Message) -> str:
    return part.get("Content-Transfer-Encoding", "").strip().lower()


def content_of(mail: Message, budget: UnpackBudget, headers: Mapping[str, str] | None = None) -> Content:
    """Read a parsed mail. `headers` replace those of the MIME, for a mail that Outlook has wrapped."""
    headers = headers or {name: _decode_header(", ".join(mail.get_all(name, ())), _charset(mail)) for name in _HEADERS}
    signed_mime = signed_content(_payload(mail)) if mail.get_content_subtype() in _ENVELOPES else None
    if signed_mime:
        mail = parse(signed_mime)
    charset = _charset(mail)
    events: list[Event] = []
    members = []
    for part in _leaves(mail):
        if its_events := _events(part):
            events += its_events
        elif not _is_body(part) and part.get_content_subtype() not in _SIGNATURES:
            members.append(_member(part, charset, budget))
    note = None
    omitted: set[Omitted] = set()
    if any(isinstance(defect, email.errors.CloseBoundaryNotFoundDefect) for defect in mail.defects):
        note = _CUT_OFF
    if mail.get_content_subtype() in ("encrypted", *_ENVELOPES):
        note = SEALED
    try:
        body = _body(mail, omitted)
    except Unreadable as error:
        if not (members or events):
            raise
        body, note = "", f"The body of the mail was not read. {error}"
    pictures = list(filter(_is_decoration, _leaves(mail)))
    if pictures:
        pages = (part for part in _leaves(mail) if part.get_content_subtype() == "html")
        html = "".join(_payload(page).decode("latin-1") for page in pages)
        if any(is_large_in_body(_payload(part), part.get("Content-ID", ""), html) for part in pictures):
            omitted.add(Omitted.PICTURES)
    text = compose(headers, with_events(events, headers["Subject"], body))
    return Content([text], members, note, omitted=omitted, mail=row_values(headers))


def _events(part: Message) -> list[Event]:
    """Return the events of a calendar part. One that cannot be read has none, and stays an attachment."""
    if part.get_content_type() in _CALENDARS or is_calendar(_decode_header(part.get_filename(""), None)):
        with suppress(Unreadable):
            return calendar_events(_part_text(part))
    return []


def _charset(mail: Message) -> str | None:
    return "utf-8" if isinstance(mail.policy, _Recoded) else next(filter(None, mail.get_charsets()), None)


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
    return whole_text(_part_text(part), omitted) if part.get_content_subtype() == "html" else _part_text(part)


def _member(part: Message, charset: str | None, budget: UnpackBudget) -> Member:
    name = file_name(_decode_header(part.get_filename(""), charset))
    if part.get_content_type() == "message/rfc822" and part.is_multipart():
        inner = cast(Message, part.get_payload(0))
        name = (name or "message").removesuffix(".eml") + ".eml"
        # Against the standard, some programs encode an attached mail. The parser then takes it for a bare body.
        if _transfer_encoding(part) == "base64" and not inner.keys():
            inner["Content-Transfer-Encoding"] = "base64"
            return Member(name, lambda: charged(_payload(inner), budget))
        return Member(name, partial(content_of, inner, budget))
    if part.get_content_subtype() in ("ms-tnef", "vnd.ms-tnef"):
        name = "winmail.dat"  # Some gateways add a number to the name.
    name = with_suffix(name, part.get("Content-Type", "" if name else "text/plain"), partial(_payload, part))
    return Member(name, lambda: charged(_payload(part), budget), DECORATION if _is_decoration(part) else None)


def _is_decoration(part: Message) -> bool:
    if part.get_content_maintype() != "image" or part.get_content_disposition() == "attachment":
        return False
    # Phones attach photos inline too, but give them no id for the body to refer to.
    return "Content-ID" in part or (part.get_content_disposition() == "inline" and len(_payload(part)) < _PHOTO_BYTES)


def charged(data: bytes, budget: UnpackBudget) -> bytes:
    """Return an attachment's bytes after charging them to the budget."""
    budget.unpack(len(data))
    return data


def _payload(part: Message) -> bytes:
    return cast(bytes | None, part.get_payload(decode=True)) or b""


def _decode_header(value: str, charset: str | None) -> str:
    """Decode a header. One in no known encoding is returned as it is, so that the rest of the mail is read."""
    try:
        if re.search(r"[\udc80-\udcff\x0e\x1b]", value):
            value = decode(value.encode(errors="surrogateescape"), charset)
        return _ENCODED_WORDS.sub(_decode_words, value)
    except (Unreadable, email.errors.HeaderParseError):
        return value


def _decode_words(run: re.Match[str]) -> str:
    words = email.header.decode_header(run[0])
    return "".join(word if isinstance(word, str) else decode(word, charset) for word, charset in words)


def read_mht(data: bytes, budget: UnpackBudget) -> Content:
    """Read a web page saved as MIME. HTML parts after the first are its frames, or a workbook's sheets."""
    pages = [_part_text(part) for part in parse(data).walk() if part.get_content_type() == "text/html"]
    if not pages:
        raise Unreadable(DAMAGED)
    omitted: set[Omitted] = set()
    return Content(["\n\n".join(main_text(page, omitted) for page in pages)], omitted=omitted)


def read_mbox(stream: BinaryIO, budget: UnpackBudget) -> Content:
    """Return each mail of a mailbox as a member, named for its subject."""
    separators = list(_mbox_separators(stream))
    if not separators:
        raise Unreadable(DAMAGED)
    end = stream.seek(0, io.SEEK_END)
    spans = [(start, stop) for (_, start), (stop, _) in pairwise([*separators, (end, end)])]
    budget.check_members(len(spans))
    return Content(members=[Member(_mbox_name(stream, *span), partial(_mbox_mail, stream, *span)) for span in spans])


def _mbox_separators(stream: BinaryIO) -> Iterator[tuple[int, int]]:
    """Yield the start and end offsets of each "From " line that precedes a mail."""
    offset, before = 0, b""
    for line in iter(partial(stream.readline, _HEAD_BYTES), b""):
        if b"From " in before[:8] and _SEPARATOR.match(before[:200]) and _HEADER_LINE.match(line):
            yield offset - len(before), offset
        offset, before = offset + len(line), line


def _mbox_name(stream: BinaryIO, start: int, stop: int) -> str:
    head = parse(re.split(rb"\n\r?\n", _mbox_mail(stream, start, min(stop, start + _HEAD_BYTES)), maxsplit=1)[0])
    subject = _decode_header(head.get("Subject", ""), head.get_content_charset())
    return f"{file_name(subject)[:_SUBJECT_CHARACTERS].strip() or 'message'}.eml"


def _mbox_mail(stream: BinaryIO, start: int, stop: int) -> bytes:
    check_size(stop - start)
    stream.seek(start)
    return _ESCAPED.sub(rb"\1", stream.read(stop - start))
