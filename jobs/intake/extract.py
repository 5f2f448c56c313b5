"""From a file to the text that the model reads."""

import re
import stat
import unicodedata
from pathlib import Path

import chardet

from jobs.errors import NightmillError
from jobs.store.states import State

#: Raise it when a file could give another text, so that unchanged files are read afresh.
VERSION = 1
SUFFIXES = (".txt", ".md")
MAX_FILE_BYTES = 50_000_000
# A terminal's colour codes, control characters, lone surrogates and byte order marks.
_NOT_TEXT = re.compile(r"\x1b\[[0-9;]{0,32}[mK]|[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff\ufeff]")


class Unreadable(NightmillError):
    """A document that should have been read, and could not be."""

    state = State.FAILED


class Skipped(Unreadable):
    """A file with nothing in it for Nightmill."""

    state = State.SKIPPED


def is_document(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def extract(file: Path) -> str:
    try:
        if file.is_dir():
            raise Skipped("It is a folder, or a link to one; links to folders are not followed.")
        if not is_document(file.name):
            raise Skipped(f"Only {' and '.join(SUFFIXES)} files are read.")
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            raise Skipped("It is not a regular file.")
        if status.st_size > MAX_FILE_BYTES:
            raise Unreadable(f"It is {status.st_size / 1e6:,.0f} MB; the limit is {MAX_FILE_BYTES / 1e6:.0f} MB.")
        data = file.read_bytes()
    except OSError as error:
        raise Unreadable(f"Cannot read it: {error.strerror}.") from error
    guess = chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True, max_bytes=MAX_FILE_BYTES
    )
    try:
        text = normalize(data.decode(guess["encoding"] or "utf-8"))
    except UnicodeDecodeError:
        raise Unreadable("It is not text in any known encoding. Save it as UTF-8.") from None
    if text:
        return text
    raise Skipped("It has no text.")


def normalize(text: str) -> str:
    """The same words give the same text, whichever program saved them."""
    lines = _NOT_TEXT.sub("", text).replace("\xa0", " ").splitlines()
    return unicodedata.normalize("NFC", "\n".join(line.rstrip() for line in lines)).strip()
