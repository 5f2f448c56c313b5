"""Plain text, in whichever encoding it was saved."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import BinaryIO, TextIO

from resiliparse.parse.encoding import bytes_to_str, detect_encoding

from jobs.intake.content import MAX_TEXT_CHARACTERS, Content, UnpackBudget, Unreadable, check_size

# Programs name the standard and write what Windows adds to it.
_SUPERSETS = {
    "ascii": "utf-8",
    "big5": "cp950",
    "euc_kr": "cp949",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "iso2022_jp": "iso2022_jp_ext",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "shift_jis": "cp932",
}
_NO_TEXT = re.compile(r"[\x01-\x07\x0e-\x19\ufffd]")
_SAMPLE_CHARACTERS = 10_000
_TELLING_BYTES, _SHORT_BYTES = 32, 100  # beyond ASCII, and in all
_GUESSED = "Its encoding was guessed from only a few letters, which may be wrong. Save it as UTF-8."
_BLOCK_BYTES, _SAMPLE_BLOCKS = 2**16, 16


def read(data: bytes, budget: UnpackBudget) -> Content:
    text = decode(data)
    return Content([text], note=_GUESSED if _is_weak_guess(data, text) else None)


def _is_weak_guess(data: bytes, text: str) -> bool:
    """Return whether the encoding was guessed from too little. A long text that fits Western Windows is trusted."""
    if data.isascii() or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or "\ufffd" in text:
        return False
    if len(data.translate(None, bytes(range(128)))) >= _TELLING_BYTES or data.decode("utf-8-sig", "replace") == text:
        return False
    return len(data) < _SHORT_BYTES or data.decode("cp1252", "replace") != text


def decode(data: bytes, declared: str | None = None) -> str:
    """A byte that fits no encoding becomes U+FFFD, which the row's note reports."""
    check_size(len(data), 4 * MAX_TEXT_CHARACTERS)
    text: str = bytes_to_str(data, _codec(declared), errors="replace", fallback_encodings=_guess(data))
    _check_is_text(text[:_SAMPLE_CHARACTERS])
    return text


def open_text(stream: BinaryIO) -> TextIO:
    """As `decode`, for a file that is not held in memory. It goes by the first megabyte that is more than ASCII."""
    blocks = iter(partial(stream.read, _BLOCK_BYTES), b"")
    sample = b"".join(islice((block for block in blocks if not block.isascii()), _SAMPLE_BLOCKS))
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample, final=len(sample) < _BLOCK_BYTES)
        encoding = "utf-8"
    except UnicodeDecodeError:
        encoding = next(_guess(sample))
    stream.seek(0)
    text = io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, errors="replace", newline="")
    _check_is_text(text.read(_SAMPLE_CHARACTERS))
    text.seek(0)
    return text


def _check_is_text(sample: str) -> None:
    if len(_NO_TEXT.findall(sample)) > 3 + len(sample) / 20:
        raise Unreadable("It is not text in any known encoding. Save it as UTF-8.")


def _guess(data: bytes) -> Iterator[str]:
    """A generator, so that a valid file is never put to the detector, which can take short UTF-8 for a code page."""
    yield _codec(detect_encoding(data, max_len=0, html5_compatible=False, from_html_meta=True) or "cp1252")


def _codec(label: str | None) -> str:
    with suppress(LookupError, ValueError):
        b" ".decode(label or "utf-8", "ignore")  # refuses what is no encoding of text, such as "zip"
        name = codecs.lookup(label or "utf-8").name
        return _SUPERSETS.get(name, name)
    return "utf-8"
