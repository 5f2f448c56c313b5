"""What the formats of mail have in common."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress

from jobs.intake.content import Omitted
from jobs.intake.formats.html import whole_text
from jobs.intake.formats.picture_size import has_large_bitmap

HEADERS = ("Subject", "From", "To", "Cc", "Date")
DECORATION = "It is a picture in the body of the mail. To read it, save it as a file and use --ocr."
SEALED = "The body of the mail is encrypted and was not read. Save it as text."
_STATED_SIZE = re.compile(r"""(?<![\w-])(?:width|height)\s*[=:]["' ]*[\d.]+(?![\d.%])""", re.IGNORECASE)
_ADDRESS = re.compile(r"https?://\S+")


def compose(headers: Mapping[str, str], body: str) -> str:
    values = ((name, " ".join(headers.get(name, "").split())) for name in HEADERS)
    return "".join(f"{name}: {value}\n" for name, value in values if value) + "\n" + body


def shown_body(plain: str, rich: str, omitted: set[Omitted]) -> str:
    """A mail program shows the rich body. The plain one is made from it, hidden and struck-out text included, or is a
    stub. Only where the rich one is the stub, or is all pictures, does the plain one tell more."""
    if rich.strip() and omitted & {Omitted.STRUCK, Omitted.HIDDEN_TEXT, Omitted.HIDDEN_WORDS}:
        return rich
    return plain if len(_ADDRESS.sub("", plain).split()) > 3 * len(rich.split()) + 20 * bool(rich.strip()) else rich


def outlook_body(plain: str, html: str, rtf: Callable[[], bytes | None], omitted: set[Omitted]) -> str:
    from jobs.intake.formats.office import rtf as rich_text

    try:
        source = None if html else rtf()
        if source and not (html := rich_text.html_in(source)):
            return shown_body(plain, rich_text.text_of(source, omitted), omitted)
    except Exception:
        if not plain.strip():  # otherwise a damaged copy of the body must not cost the mail
            raise
    return shown_body(plain, whole_text(html, omitted), omitted)


def is_large_in_body(picture: bytes, content_id: str, html: str) -> bool:
    """Judge a picture by its pixels, unless the body states its size and so has been judged with it."""
    tags = (tag for tag in re.findall(r"<img\b[^<>]*", html, re.IGNORECASE) if f"cid:{content_id.strip('<> ')}" in tag)
    is_sized = bool(content_id) and any(_STATED_SIZE.search(tag) for tag in tags)
    return not is_sized and has_large_bitmap(picture)


def unsigned(data: bytes) -> bytes | None:
    """The MIME inside S/MIME's signed envelope, or None if it is encrypted. The signature is not checked."""
    from asn1crypto import cms

    with suppress(ValueError, TypeError, KeyError):
        envelope = cms.ContentInfo.load(data)
        if envelope["content_type"].native == "signed_data":
            return bytes(envelope["content"]["encap_content_info"]["content"].native)
    return None


def file_name(name: str) -> str:
    """An attachment is no folder, though a subject or a Windows path may have been given as its name."""
    return name.strip().replace("/", "_").replace("\\", "_")
