"""Words the notes that tell which parts of a file were not read."""

import re
from collections.abc import Collection

from jobs.intake.content import Content, Member, Omitted, Scan, Unreadable
from jobs.intake.formats import format_of
from jobs.intake.preface import PrefacedScan

STAMP_CHARACTERS = 200  # a fax header, a Bates number and a page number together
# Stored rows are known by these words to have lost something without OCR, so they must stay as they are.
_USE_OCR = "Use --ocr"
_MISREAD = "Some of its characters could not be decoded. If it is a text file, save it as UTF-8."
_ISO_2022 = re.compile(r"\x1b\$[@B()]")
# These are no part of what the author says, so an answer is not the worse for lacking them.
_HARMLESS = (Omitted.STRUCK, Omitted.HIDDEN_WORDS, Omitted.CLUTTER)


def join_notes(*notes: str | None) -> str | None:
    return " ".join(filter(None, notes)) or None


def note_on(content: Content, ignored: Collection[Omitted] = ()) -> str | None:
    omitted = set(content.omitted)
    if any(_is_of_unread_kind(member, bool(content.pages)) for member in content.members):
        omitted.add(Omitted.MEMBERS)
    kinds = [kind for kind in Omitted if kind in omitted and kind not in ignored]
    left_out = f"Left out: {'; '.join(kinds)}." if kinds else None
    is_misread = any(isinstance(page, str) and ("\ufffd" in page or _ISO_2022.search(page)) for page in content.pages)
    return join_notes(content.note, _MISREAD if is_misread else None, left_out)


def _is_of_unread_kind(member: Member, looks_inside: bool) -> bool:
    """Tell by the name. Only some XML is read, so it is worth a look where the answer marks a document."""
    if member.skipped:
        return False
    module = format_of(member.name)
    if module != "invoice.read" or not looks_inside:
        return not module
    from jobs.intake.formats.invoice import is_invoice

    try:
        data = member.load()
    except Exception:  # Its own row gives the reason.
        return False
    return isinstance(data, bytes) and not is_invoice(data)


def doubt_on(content: Content) -> str | None:
    """Return the part of the note that marks the document for review."""
    return note_on(content, ignored=_HARMLESS)


def check_readable_without_ocr(content: Content) -> None:
    scans = [page for page in content.pages if isinstance(page, Scan)]
    if scans and not any(has_text(page) or isinstance(page, PrefacedScan) for page in content.pages):
        if any(scan.has_broken_font for scan in scans):
            raise Unreadable(f"Its font map is broken, so its text comes out as gibberish. {_USE_OCR} to read it.")
        raise Unreadable(f"It is a scan or a picture. {_USE_OCR} to read it.")


def lacks_ocr(*messages: str | None) -> bool:
    """Return whether a stored error or note says that OCR would read more."""
    # The reason for skipping a picture in a mail has the words in the middle of a sentence.
    return any(_USE_OCR.casefold() in message.casefold() for message in messages if message)


def has_text(page: str | Scan) -> bool:
    """Return whether the page itself has text, and more than a stamp if it is a scan."""
    if isinstance(page, PrefacedScan):
        return page.has_own_text
    return bool(page.strip()) if isinstance(page, str) else len("".join(page.stamp.split())) >= STAMP_CHARACTERS


def note_on_scans(content: Content) -> str | None:
    scans = [page for page in content.pages if isinstance(page, Scan)]
    broken, partly = sum(scan.has_broken_font for scan in scans), sum(map(has_text, scans))
    kinds = (
        (len(scans) - broken - partly, "is a scan and was", "are scans and were"),
        (partly, "has a scan beside its text, and the scan was", "have scans beside their text, and the scans were"),
        (broken, "has a broken font map and was", "have a broken font map and were"),
    )
    total = len(content.pages)
    notes = [f"{n} of {total} pages {singular if n == 1 else plural} not read." for n, singular, plural in kinds if n]
    return join_notes(*notes, f"{_USE_OCR}.") if notes else None
