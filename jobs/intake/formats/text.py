"""Plain text in any encoding, and the formats that are nearly plain: JSON and subtitles."""

import codecs
import html
import io
import json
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
_ENOUGH_BYTES, _SHORT_BYTES = 32, 100  # beyond ASCII, and in all
_GUESSED = "Its encoding was guessed from only a few letters, which may be wrong. Save it as UTF-8."
_BLOCK_BYTES, _SAMPLE_BLOCKS = 2**16, 16
# Escapes are matched in runs, so that the halves of a surrogate pair stay together.
_JSON_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\[\\/bfnrt])++")
# A cue starts with an optional number or name, and then its times.
_CUE_START = re.compile(r"(?:(?<=\n\n).+\n|^\d+\n)?^[\d:.,]+ *-+> *[\d:.,]+.*\n?", re.MULTILINE)
_NOT_SPEECH = re.compile(r"\n\n(?:NOTE|STYLE|REGION)\b.*(?:\n.+)*")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)? ([^<>]*)>")
_MARKUP = re.compile(r"</?(?:[biucv]|font|lang|ruby|rt)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}")


def read(data: bytes, budget: UnpackBudget) -> Content:
    text = decode(data)
    return Content([text], note=_GUESSED if _is_weak_guess(data, text) else None)


def _is_weak_guess(data: bytes, text: str) -> bool:
    """Return whether the encoding was guessed from too little. A long text that fits Western Windows is trusted."""
    if data.isascii() or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or "\ufffd" in text:
        return False
    if len(data.translate(None, bytes(range(128)))) >= _ENOUGH_BYTES or data.decode("utf-8-sig", "replace") == text:
        return False
    return len(data) < _SHORT_BYTES or data.decode("cp1252", "replace") != text


def decode(data: bytes, declared: str | None = None) -> str:
    """Decode text in the declared or detected encoding. A bad byte becomes U+FFFD, which the row's note reports."""
    check_size(len(data), 4 * MAX_TEXT_CHARACTERS)
    text: str = bytes_to_str(data, _codec(declared), errors="replace", fallback_encodings=_detected_encoding(data))
    _check_is_text(text[:_SAMPLE_CHARACTERS])
    return text


def open_text(stream: BinaryIO) -> tuple[TextIO, str | None]:
    """Open a stream as text, with a note if its encoding is a weak guess. The first megabyte beyond ASCII decides."""
    blocks = iter(partial(stream.read, _BLOCK_BYTES), b"")
    sample = b"".join(islice((block for block in blocks if not block.isascii()), _SAMPLE_BLOCKS))
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample, final=len(sample) < _BLOCK_BYTES)
        encoding = "utf-8"
    except UnicodeDecodeError:
        encoding = next(_detected_encoding(sample))
    stream.seek(0)
    text = io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, errors="replace", newline="")
    _check_is_text(text.read(_SAMPLE_CHARACTERS))
    text.seek(0)
    return text, _GUESSED if _is_weak_guess(sample, sample.decode(text.encoding, "replace")) else None


def _check_is_text(sample: str) -> None:
    if len(_NO_TEXT.findall(sample)) > 3 + len(sample) / 20:
        raise Unreadable("It is not text in any known encoding. Save it as UTF-8.")


def _detected_encoding(data: bytes) -> Iterator[str]:
    """Yield the detected encoding. It is lazy because the detector can mistake short, valid UTF-8 for a code page."""
    yield _codec(detect_encoding(data, max_len=0, html5_compatible=False, from_html_meta=True) or "cp1252")


def _codec(label: str | None) -> str:
    with suppress(LookupError, ValueError):
        b" ".decode(label or "utf-8", "ignore")  # This refuses codecs that are not for text, such as "zip".
        name = codecs.lookup(label or "utf-8").name
        return _SUPERSETS.get(name, name)
    return "utf-8"


def read_json(data: bytes, budget: UnpackBudget) -> Content:
    """Decode only the escapes. Parsing would round numbers, drop repeated keys and refuse cut-off logs or comments."""
    return Content([_JSON_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), decode(data))])


def read_subtitles(data: bytes, budget: UnpackBudget) -> Content:
    """Return the speech and the speakers of an SRT or WebVTT file, without the times."""
    source = "\n\n" + "\n".join(map(str.strip, decode(data).splitlines()))
    head, *cues = _CUE_START.split(_NOT_SPEECH.sub("", source))
    speech: list[str] = []
    speaker = ""
    shown: list[str] = []
    for cue in cues:
        # Captions that roll show each line again in the next cue.
        before, shown = shown, _MARKUP.sub("", _VOICE.sub("", cue)).strip().splitlines()
        voices = _VOICE.findall(cue)
        voice = voices[0] if voices else speaker
        words = " ".join(shown[1:] if voice == speaker and before and shown[:1] == before[-1:] else shown)
        if len(voices) > 1:
            speech.append("\n" + _MARKUP.sub("", _VOICE.sub(r"\1: ", cue)).strip() + "\n")
            voice = ""
        elif words:
            runs_on = speech and not speech[-1].endswith((".", "!", "?", "。", "\n"))
            speech.append(f"\n{voice}: {words}" if voice != speaker else f"{' ' if runs_on else chr(10)}{words}")
        speaker = voice
    return Content([html.unescape("".join(speech)) if cues else head.strip().removeprefix("WEBVTT")])
