"""Plain text, in whichever encoding it was saved."""

import chardet

from jobs.intake.content import Content, Unreadable
from jobs.intake.limits import MAX_FILE_BYTES, MAX_TEXT_CHARACTERS, UnpackBudget, check_size


def read(data: bytes, budget: UnpackBudget) -> Content:
    return Content([decode(data)])


def decode(data: bytes) -> str:
    """chardet honours a byte order mark, and a charset that HTML declares."""
    check_size(len(data), 4 * MAX_TEXT_CHARACTERS)
    # A stray NUL in a short text makes it look like UTF-16, which has one for every space.
    evidence = data.replace(b"\0", b"") if 20 * data.count(0) < len(data) else data
    guess = chardet.detect(
        evidence, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True, max_bytes=MAX_FILE_BYTES
    )
    try:
        return data.decode(guess["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise Unreadable("It is not text in any known encoding. Save it as UTF-8.") from None
