"""Hancom's binary format, HWP 5."""

import io
import json
import re
import zlib
from itertools import groupby
from typing import Any

import olefile

from jobs.intake.content import DAMAGED, LOCKED, Content, Omitted, UnpackBudget, Unreadable
from jobs.intake.formats import hwpx
from jobs.intake.formats.picture_size import has_large_bitmap
from jobs.intake.normalize import LOWER, RAISE

_COMPRESSED, _PASSWORD, _FOR_DISTRIBUTION = 1, 2, 4  # bits of the header's flags
_NO_LIBRARY = (
    "HWP 5 is not read on this machine: its library, unhwp, has no build for Arm Linux. Save it as HWPX or PDF."
)
_MARKED = re.compile(r'"(?:strikethrough|superscript)":\s*true')
_MOST_BETWEEN = 10_000  # characters from one run of text to the next, such as those of a footnote
_CHUNK_BYTES = 10_000_000


def read(data: bytes, budget: UnpackBudget) -> Content:
    if data.startswith(b"PK"):  # renamed, for a web form that takes only .hwp
        return hwpx.read(data, budget)
    if data.startswith((b"HWP Document File V", b"<?xml", b"\xef\xbb\xbf<?xml")):
        raise Unreadable("It is in HWP 3 or HWPML, which are not read. Save it as HWPX.")
    file = olefile.OleFileIO(io.BytesIO(data), raise_defects=olefile.DEFECT_INCORRECT)
    flags = file.openstream("FileHeader").read()[36]
    if flags & _PASSWORD:
        raise Unreadable(LOCKED)
    if flags & _FOR_DISTRIBUTION:
        raise Unreadable("It is a copy-protected document for distribution. Ask for a plain copy, or a PDF.")
    if flags & _COMPRESSED:
        for path in file.listdir():
            if path[0] in ("DocInfo", "BodyText"):
                _charge(file.openstream(path).read(), budget)
    try:
        import unhwp
    except (ImportError, OSError) as error:
        raise Unreadable(_NO_LIBRARY) from error
    pictures = (_start_of(file.openstream(path).read()) for path in file.listdir() if path[0] == "BinData")
    omitted = {Omitted.PICTURES} if any(map(has_large_bitmap, pictures)) else set()
    with unhwp.parse_bytes(data) as document:
        text, model = document.text, document.json
    return Content([_as_shown(text, model, omitted) if _MARKED.search(model) else text], omitted=omitted)


def _start_of(stream: bytes) -> bytes:
    """Return enough of a picture to measure it. Each may be packed or not."""
    try:
        return zlib.decompressobj(wbits=-15).decompress(stream, 2**18)
    except zlib.error:
        return stream


def _as_shown(text: str, model: str, omitted: set[Omitted]) -> str:
    """Only unhwp's model has the looks, so each of its stretches of text is found again in the whole."""
    pieces, done = [], 0

    def visit(node: dict[str, Any]) -> dict[str, Any]:
        nonlocal done
        inlines = node.pop("content", ())
        for is_text, group in groupby(inlines, lambda inline: isinstance(inline, dict) and "Text" in inline):
            runs = [inline["Text"] for inline in group] if is_text else []
            plain = "".join(run["text"] for run in runs).strip()
            if plain and (start := text.find(plain, done, done + _MOST_BETWEEN + len(plain))) >= 0:
                pieces.extend([text[done:start], "".join(_run(run, omitted) for run in runs).strip()])
                done = start + len(plain)
        return node

    json.loads(model, object_hook=visit)
    return "".join(pieces) + text[done:]


def _run(run: dict[str, Any], omitted: set[Omitted]) -> str:
    words: str = run["text"]
    if not words.strip():
        return words
    if run["style"]["strikethrough"]:
        omitted.add(Omitted.STRUCK)
        return ""
    return f"{RAISE}{words}{LOWER}" if run["style"]["superscript"] else words


def _charge(packed: bytes, budget: UnpackBudget) -> None:
    """A stream does not state its unpacked size."""
    unpacker = zlib.decompressobj(wbits=-15)
    while not unpacker.eof:
        chunk = unpacker.decompress(packed, _CHUNK_BYTES)
        if not chunk and not unpacker.eof:
            raise Unreadable(DAMAGED)
        budget.unpack(len(chunk))
        packed = unpacker.unconsumed_tail
