"""Excel's binary format, as [MS-XLS] lays it out: the workbook's own records, and then those of each sheet."""

import struct
from collections.abc import Iterator
from itertools import groupby, pairwise

from jobs.intake.content import Omitted
from jobs.intake.formats.office.model import BODY, FOOTER, HEADER
from jobs.intake.formats.office.ole import container_of, streams_of
from jobs.intake.formats.office.sheets import LOCAL_FORMATS, SHOWS_NOTHING, margin_text, plain_format, workbook_text
from jobs.intake.formats.picture_size import BITMAP, has_large_bitmap
from jobs.intake.normalize import LOWER, RAISE

_END, _LOCK, _FONT, _CONTINUE, _SHEET, _STYLE, _STRINGS, _FORMAT = 0x0A, 0x2F, 0x31, 0x3C, 0x85, 0xE0, 0xFC, 0x41E
_FORMULA, _HEADER, _FOOTER, _OBJECT, _COLUMNS, _BOX_TEXT, _ROW = 0x06, 0x14, 0x15, 0x5D, 0x7D, 0x1B6, 0x208
_TEXT_CELL, _PLAIN_STYLE = 0xFD, 15
_CELLS = (_FORMULA, 0xBD, _TEXT_CELL, 0x203, 0x204, 0x27E)
_EXCEL_97 = b"\x00\x06"
_TICK_BOX = 0x0B  # of the kinds of object; anydoc reads it
_OBJECTS = {0x05: Omitted.CHARTS, 0x08: Omitted.PICTURES, 0x19: Omitted.COMMENTS}
_NO_VALUE = bytes.fromhex("030000000000ffff")
_FIRST_FREE_FORMAT = 60_000
_MOST_CELL_CHARACTERS = 32_766

Record = tuple[int, bytes]


def text_of(data: bytes, omitted: set[Omitted]) -> str:
    stream = streams_of(data, "Workbook").get("Workbook", b"")
    own = list(_records(stream, 0)) if stream[4:6] == _EXCEL_97 else []
    if not own or any(kind == _LOCK for kind, _ in own):
        return workbook_text(data, "xlsx", [], omitted, "")
    sheets = [body for kind, body in own if kind == _SHEET]
    shown = [sheet for sheet in sheets if not sheet[4] & 3]
    if len(shown) < len(sheets):
        omitted.add(Omitted.HIDDEN_SHEETS)
    struck_fonts, raised_fonts = _marked_fonts(own)
    mended, struck = _mend_styles(own, struck_fonts)
    if struck_fonts or raised_fonts:
        cells = dict(cell for sheet in shown for cell in _struck_strings(stream, _number(sheet, 0, 4), struck))
        table, runs = _mended_strings(own, struck_fonts, raised_fonts, set(cells.values()), omitted)
        mended[-1:-1] = table  # the later table is the one read
        stream = _unstruck(stream, [at for at, string in cells.items() if string in runs])
    more = "".join(_beside_the_cells(_records(stream, _number(sheet, 0, 4)), struck, omitted) for sheet in shown)
    if BITMAP.search(stream):  # its pixels tell more than that a sheet has a picture
        omitted.discard(Omitted.PICTURES)
        if has_large_bitmap(stream):
            omitted.add(Omitted.PICTURES)
    if mended != own:
        data = container_of({"Workbook": _with_own_records(stream, mended)})
    return workbook_text(data, "xlsx", [_string(sheet[7:], sheet[6]) for sheet in shown], omitted, more)


def _records(stream: bytes, at: int) -> Iterator[Record]:
    """From one that begins the workbook or a sheet to the one that ends it. A chart lies inside its sheet."""
    depth = 0
    while at + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, at)
        yield kind, stream[at + 4 : at + 4 + size]
        at, depth = at + 4 + size, depth + (kind == 0x809) - (kind == _END)
        if depth <= 0:
            return


def _with_own_records(stream: bytes, own: list[Record]) -> bytes:
    """They go before the old ones, which nothing then refers to, so that every sheet moves by the same distance."""
    shift = sum(4 + len(body) for _, body in own)
    moved = ((k, struct.pack("<I", _number(b, 0, 4) + shift) + b[4:] if k == _SHEET else b) for k, b in own)
    return b"".join(struct.pack("<HH", kind, len(body)) + body for kind, body in moved) + stream


def _marked_fonts(own: list[Record]) -> tuple[set[int], set[int]]:
    """The numbers of those that are struck out, and of those that are raised."""
    fonts = [body for kind, body in own if kind == _FONT]
    fonts[4:4] = [b""]  # no font has the number 4
    struck_fonts = {number for number, font in enumerate(fonts) if _number(font, 2) & 0x08}
    return struck_fonts, {number for number, font in enumerate(fonts) if _number(font, 8) == 1}


def _mend_styles(own: list[Record], struck_fonts: set[int]) -> tuple[list[Record], set[int]]:
    """With the numbers of the styles that strike a whole cell out. These now show nothing."""
    stated = {_number(body, 0): _string(body[4:], _number(body, 2)) for kind, body in own if kind == _FORMAT}
    codes = LOCAL_FORMATS | stated
    mended, struck = list(own), set()
    formats: dict[str, int] = {}
    for number, at in enumerate(at for at, (kind, _) in enumerate(own) if kind == _STYLE):
        style = own[at][1]
        key = _number(style, 2)
        code = plain_format(codes[key]) if key in codes else None
        if _number(style, 0) in struck_fonts:
            code = SHOWS_NOTHING
            struck.add(number)
        if code is not None and code != stated.get(key):
            key = formats.setdefault(code, _FIRST_FREE_FORMAT + len(formats))
            mended[at] = _STYLE, style[:2] + struct.pack("<H", key) + style[4:]
    mended[1:1] = [(_FORMAT, struct.pack("<H", key) + _packed(code)) for code, key in formats.items()]
    return mended, struck


def _struck_strings(stream: bytes, at: int, struck: set[int]) -> Iterator[tuple[int, int]]:
    """Where each cell of text that has such a style names it, and the number of its string."""
    for kind, body in _records(stream, at) if struck else ():
        if kind == _TEXT_CELL and _number(body, 4) in struck:
            yield at + 8, _number(body, 6, 4)
        at += 4 + len(body)


def _unstruck(stream: bytes, styles: list[int]) -> bytes:
    """A cell has the font of its first letters, which must not take the others out with them."""
    changed = bytearray(stream)
    for at in styles:
        struct.pack_into("<H", changed, at, _PLAIN_STYLE)
    return bytes(changed)


def _mended_strings(
    own: list[Record], struck: set[int], raised: set[int], start_struck: set[int], omitted: set[Omitted]
) -> tuple[list[Record], set[int]]:
    """With the numbers of those that change their font."""
    from xlrd.book import unpack_SST_table

    start = next((at for at, (kind, _) in enumerate(own) if kind == _STRINGS), None)
    if start is None:
        return [], set()
    kind, continued = next(groupby(own[start + 1 :], lambda record: record[0]))
    table = [own[start][1], *(body for _, body in continued if kind == _CONTINUE)]
    try:
        strings, runs = unpack_SST_table(table, _number(table[0], 4, 4))
    except (UnicodeError, IndexError, struct.error):  # xlrd takes no emoji cut in two, and no wrong count
        return [], set()
    for number, changes in runs.items():
        units, pieces = strings[number].encode("utf-16-le"), []
        for (first, font), (last, _) in pairwise([(0, None), *changes, (len(units), None)]):
            text = units[2 * first : 2 * last].decode("utf-16-le", "replace")
            if font in struck or (font is None and number in start_struck):
                omitted.add(Omitted.STRUCK)
            else:
                pieces.append(f"{RAISE}{text}{LOWER}" if font in raised else text)
        strings[number] = "".join(pieces)
    return [(_STRINGS, table[0][:8]), *((_CONTINUE, _packed(text)) for text in strings)], set(runs)


def _beside_the_cells(records: Iterator[Record], struck: set[int], omitted: set[Omitted]) -> str:
    """A sheet's headers, footers and text boxes."""
    texts, results, drawn, wanted = [], set(), 0, 0
    for kind, body in records:
        if kind in _CELLS:
            if struck and _number(body, 4) in struck:
                omitted.add(Omitted.STRUCK)
            if kind == _FORMULA:
                results.add(body[6:14] == _NO_VALUE)
        elif (kind == _ROW and _number(body, 12) & 0x20) or (kind == _COLUMNS and _number(body, 8) & 1):
            omitted.add(Omitted.HIDDEN_CELLS)
        elif kind in (_HEADER, _FOOTER):
            texts.append((HEADER if kind == _HEADER else FOOTER) + margin_text(_string(body[2:], _number(body, 0))))
        elif kind == _OBJECT and (drawn := _number(body, 4)) in _OBJECTS:
            omitted.add(_OBJECTS[drawn])
        elif kind == _BOX_TEXT and drawn != _TICK_BOX and drawn not in _OBJECTS:
            texts.append(BODY)
            wanted = _number(body, 10)
        elif kind == _CONTINUE and wanted > 0:
            texts.append(_string(body, wanted))
            wanted -= len(texts[-1])
    if results == {True}:  # one of them alone may well give an empty text
        omitted.add(Omitted.FORMULAS)
    return "".join(texts)


def _number(body: bytes, at: int, size: int = 2) -> int:
    return int.from_bytes(body[at : at + size], "little")


def _string(body: bytes, characters: int) -> str:
    """Its first byte tells whether a character has one byte or two."""
    if _number(body, 0, 1) & 1:
        return body[1 : 1 + 2 * characters].decode("utf-16-le", "replace")
    return body[1 : 1 + characters].decode("latin-1")


def _packed(text: str) -> bytes:
    units = text.encode("utf-16-le", "surrogatepass")[: 2 * _MOST_CELL_CHARACTERS]
    return struct.pack("<HB", len(units) // 2, 1) + units
