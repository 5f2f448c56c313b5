"""Text that goes before a page's own, as the data of an invoice does in its PDF.

OCR replaces a scanned page whole, so its preface is stored in front of its picture, and is put back afterwards.
"""

from dataclasses import dataclass

from jobs.intake.content import Scan
from jobs.intake.normalize import normalize

_MARK = b"\0"  # No picture or PDF starts with it, and no normalized text holds it.


@dataclass(frozen=True)
class PrefacedScan(Scan):
    """A scan that is worth reading even without OCR. Its stamp starts with the preface."""

    has_own_text: bool = False  # more than a stamp, beside the preface


def with_preface(preface: str, page: str | Scan, has_own_text: bool) -> str | Scan:
    if isinstance(page, str):
        return f"{preface}\n\n{page}"
    scan = page

    def load() -> bytes:
        return _MARK + normalize(preface).encode() + _MARK + scan.load()

    return PrefacedScan(load, f"{preface}\n\n{scan.stamp}", scan.has_broken_font, has_own_text)


def split_preface(page: bytes) -> tuple[str, bytes]:
    """Return the preface of a scanned page, which most lack, and its picture."""
    if not page.startswith(_MARK):
        return "", page
    preface, _, picture = page[1:].partition(_MARK)
    return preface.decode(errors="replace"), picture
