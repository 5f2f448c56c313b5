"""EPUB books, which are a ZIP of web pages."""

import re

from jobs.intake.content import Omitted
from jobs.intake.formats.office.model import convert
from jobs.intake.formats.office.package import PICTURE_NAME, Package
from jobs.intake.formats.picture_size import has_large_bitmap
from jobs.intake.normalize import LOWER, RAISE

_MARKED = re.compile(rb"<(sup|rt|rp)(?:\s[^<>]*)?(?<!/)>|</(sup|rt|rp)>")
_BRACKETS = {b"sup": (RAISE, LOWER), b"rt": ("(", ")")}


def text_of(data: bytes, omitted: set[Omitted]) -> str:
    package = Package(data)
    if any(has_large_bitmap(package.read(name)) for name in package.sizes if PICTURE_NAME.fullmatch(name)):
        omitted.add(Omitted.PICTURES)
    for name in package.sizes:
        if name.lower().endswith(("html", ".htm")) and _MARKED.search(package.read(name)):
            package.write(name, _MARKED.sub(_spelled, re.sub(rb"<rp>[^<]*</rp>", b"", package.read(name))))
    return convert(package.saved(), "epub", omitted)


def _spelled(tag: re.Match[bytes]) -> bytes:
    opening, closing = _BRACKETS.get(tag[1] or tag[2], (" ", " "))
    return b"&#%d;" % ord(opening if tag[1] else closing)
