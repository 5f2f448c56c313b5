"""PowerPoint's binary format [MS-PPT], which is a tree of records."""

import re
import struct
from collections.abc import Iterator

import anydoc

from jobs.intake.content import Omitted
from jobs.intake.formats.office import symbols
from jobs.intake.formats.office.binary import container_of, streams_of
from jobs.intake.formats.office.binary.ppt_shapes import in_reading_order, master_texts
from jobs.intake.formats.office.model import FOOTER, convert
from jobs.intake.formats.picture_size import has_large_bitmap
from jobs.intake.normalize import LOWER, RAISE

_WIDE_TEXT, _FORMATTING, _NARROW_TEXT, _STRING, _MARGINS = 0x0FA0, 0x0FA1, 0x0FA8, 0x0FBA, 0x0FD9
_FONT = 0x0FB7
_ENCRYPTED = bytes.fromhex("dfc4d1f3")
_SLIDE_NUMBER = "*"
_OMITTED = {0x0FC3: Omitted.OBJECTS, 0x2EE0: Omitted.COMMENTS}
# A run of formatting has a mask, and then a field for each of these that the mask names: its bits, and its bytes.
_TABS, _POSITION, _TEXT_FONT, _SIGN_FONT = 0x100000, 0x80000, 0x10000, 0x800000
_PARAGRAPH_FIELDS = [(0xF, 2), (0x80, 2), (0x10, 2), (0x40, 2), (0x20, 4), (0x800, 2), (0x1000, 2), (0x2000, 2)]
_PARAGRAPH_FIELDS += [(0x4000, 2), (0x100, 2), (0x400, 2), (0x8000, 2)]
_FIELDS_AFTER_TABS = [(0x10000, 2), (0xE0000, 2), (0x200000, 2)]
_CHARACTER_FIELDS = [(0xFFFF, 2), (0x10000, 2), (0x200000, 2), (0x400000, 2), (0x800000, 2), (0x20000, 2), (0x40000, 4)]


def text_of(data: bytes, omitted: set[Omitted]) -> str:
    streams = streams_of(data, "PowerPoint Document", "Current User", "Pictures")
    user = streams.get("Current User", b"")
    if user[12:16] == _ENCRYPTED:
        raise anydoc.EncryptedError
    slides = streams.get("PowerPoint Document", b"")
    if streams.get("Pictures") and has_large_bitmap(streams["Pictures"]):
        omitted.add(Omitted.PICTURES)
    footers, words = "".join(FOOTER + text for text in master_texts(slides)), ""
    fonts: list[str] = []
    patched: dict[str, str] = {}
    for kind, outer, body in _records(slides):
        if kind in (_WIDE_TEXT, _NARROW_TEXT):
            words = body.decode("utf-16-le" if kind == _WIDE_TEXT else "latin-1", "replace")
        elif kind == _FORMATTING:
            patched |= _patched_lines(words, body, fonts)
        elif kind == _FONT:
            fonts.append(body[:64].decode("utf-16-le", "replace").partition("\0")[0])
        elif kind == _STRING and outer == _MARGINS:
            footers += FOOTER + body.decode("utf-16-le", "replace")
        elif kind in _OMITTED:
            omitted.add(_OMITTED[kind])
    # anydoc fault: it skips footers, reports no superscripts or fonts, and reads a slide number's placeholder as text.
    # The records cannot grow in place, so its output is patched instead, line by line.
    patched = {f"- {line}": f"- {marked}" for line, marked in patched.items()} | patched  # A line may have a bullet.
    if (ordered := in_reading_order(slides)) != slides:
        data = container_of({"PowerPoint Document": ordered, "Current User": user})
    lines = convert(data, "ppt", omitted, footers).split("\n")
    return "\n".join(patched.get(line, line) for line in lines if line != _SLIDE_NUMBER)


def _records(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yield each record's type, the type of the last container before it, and its body."""
    at = container = 0
    while at + 8 <= len(data):
        version, kind, size = struct.unpack_from("<HHI", data, at)
        is_container = version & 0xF == 0xF
        yield kind, container, b"" if is_container else data[at + 8 : at + 8 + size]
        at, container = (at + 8, kind) if is_container else (at + 8 + size, container)


def _patched_lines(words: str, formats: bytes, fonts: list[str]) -> dict[str, str]:
    """Map each line that has a superscript or a sign, as anydoc reads it, to the line as it is shown."""

    def number(size: int) -> int:
        return int.from_bytes(formats[at : at + size], "little", signed=size == 2)

    def font(bit: int) -> str:
        before = _CHARACTER_FIELDS[: _CHARACTER_FIELDS.index((bit, 2))]
        start = at + 8 + _size(mask, before)
        index = int.from_bytes(formats[start : start + 2], "little") if mask & bit else len(fonts)
        return fonts[index] if index < len(fonts) else ""

    units = words.encode("utf-16-le")  # Runs are counted in UTF-16 units.
    at = covered = 0
    while 2 * covered <= len(units) and at + 10 <= len(formats):
        count, mask = struct.unpack_from("<I2xI", formats, at)
        at += 10 + _size(mask, _PARAGRAPH_FIELDS)
        at += (2 + 4 * abs(number(2)) if mask & _TABS else 0) + _size(mask, _FIELDS_AFTER_TABS)
        covered += count
    marked, covered = "", 0
    while 2 * covered <= len(units) and at + 8 <= len(formats):
        count, mask = struct.unpack_from("<II", formats, at)
        run = units[2 * covered : 2 * (covered + count)].decode("utf-16-le", "replace")
        run = symbols.as_shown(run, font(_TEXT_FONT), font(_SIGN_FONT))
        at += 8 + _size(mask, _CHARACTER_FIELDS)
        marked += re.sub(r"[^\r\v]+", rf"{RAISE}\g<0>{LOWER}", run) if mask & _POSITION and number(2) > 0 else run
        at, covered = at + _size(mask, [(_POSITION, 2)]), covered + count
    lines = (marked + units[2 * covered :].decode("utf-16-le", "replace")).splitlines()
    return {plain: line for plain, line in zip(words.splitlines(), lines, strict=False) if line != plain}


def _size(mask: int, fields: list[tuple[int, int]]) -> int:
    return sum(size for bits, size in fields if mask & bits)
