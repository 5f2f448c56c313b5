"""Excel's binary format [MS-XLS]: the workbook's global records, and then those of each sheet."""

import struct
from collections.abc import Iterator
from itertools import groupby, pairwise

from jobs.intake.content import Omitted
from jobs.intake.formats.office import symbols
from jobs.intake.formats.office.binary import container_of, streams_of
from jobs.intake.formats.office.model import BODY, FOOTER, HEADER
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
_MAX_CELL_CHARACTERS = 32_766

Record = tuple[int, bytes]
_Runs = dict[int, list[tuple[int, int]]]  # by string: where each font starts, and its number


def text_of(data: bytes, omitted: set[Omitted]) -> str:
    stream = streams_of(data, "Workbook").get("Workbook", b"")
    book = list(_records(stream, 0)) if stream[4:6] == _EXCEL_97 else []
    if not book or any(kind == _LOCK for kind, _ in book):
        return workbook_text(data, "xlsx", [], omitted, "")
    sheets = [body for kind, body in book if kind == _SHEET]
    shown = [sheet for sheet in sheets if not sheet[4] & 3]
    if len(shown) < len(sheets):
        omitted.add(Omitted.HIDDEN_SHEETS)
    fonts = [body for kind, body in book if kind == _FONT]
    fonts[4:4] = [b""]  # No font has the number 4.
    struck_fonts = {number for number, font in enumerate(fonts) if _number(font, 2) & 0x08}
    raised_fonts = {number for number, font in enumerate(fonts) if _number(font, 8) == 1}
    patched, struck = _patch_styles(book, struck_fonts)
    names = (_string(font[15:], _number(font, 14, 1)) for font in fonts)
    sign_fonts = {number: name for number, name in enumerate(names) if symbols.has_signs(name)}
    if struck_fonts or raised_fonts or sign_fonts:
        cells = dict(cell for sheet in shown for cell in _styled_strings(stream, _number(sheet, 0, 4), struck))
        strings, runs = _shared_strings(book)
        _patch_strings(strings, runs, struck_fonts, raised_fonts, sign_fonts, set(cells.values()), omitted)
        styles = (_number(body, 0) for kind, body in book if kind == _STYLE)
        if sign_styles := {number: sign_fonts[font] for number, font in enumerate(styles) if font in sign_fonts}:
            stream = _with_signs(stream, shown, sign_styles, strings, set(runs))
        if strings:  # Of two string tables, anydoc reads the later. It does not promise to.
            counts = struct.pack("<II", len(strings), len(strings))
            patched[-1:-1] = [(_STRINGS, counts), *((_CONTINUE, _packed(text)) for text in strings)]
        stream = _unstruck(stream, [at for at, string in cells.items() if string in runs])
    more = "".join(_text_outside_cells(_records(stream, _number(sheet, 0, 4)), struck, omitted) for sheet in shown)
    if BITMAP.search(stream):  # The pixels tell whether the picture is large enough to matter.
        omitted.discard(Omitted.PICTURES)
        if has_large_bitmap(stream):
            omitted.add(Omitted.PICTURES)
    if patched != book:
        data = container_of({"Workbook": _with_global_records(stream, patched)})
    return workbook_text(data, "xlsx", [_string(sheet[7:], sheet[6]) for sheet in shown], omitted, more)


def _records(stream: bytes, at: int) -> Iterator[Record]:
    """Yield the records of the workbook or the sheet that begins at an offset, including the charts inside it."""
    depth = 0
    while at + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, at)
        yield kind, stream[at + 4 : at + 4 + size]
        at, depth = at + 4 + size, depth + (kind == 0x809) - (kind == _END)
        if depth <= 0:
            return


def _with_global_records(stream: bytes, book: list[Record]) -> bytes:
    """Prepend new global records. The old ones stay, unused, so that every sheet moves by the same distance."""
    shift = sum(4 + len(body) for _, body in book)
    moved = (
        (kind, struct.pack("<I", _number(body, 0, 4) + shift) + body[4:] if kind == _SHEET else body)
        for kind, body in book
    )
    return b"".join(struct.pack("<HH", kind, len(body)) + body for kind, body in moved) + stream


def _patch_styles(book: list[Record], struck_fonts: set[int]) -> tuple[list[Record], set[int]]:
    """Return the records with patched cell styles, and the numbers of the styles that strike a whole cell out."""
    # anydoc fault: it reads struck-out cells, and shows a date as a number if its format is a localized one.
    stated = {_number(body, 0): _string(body[4:], _number(body, 2)) for kind, body in book if kind == _FORMAT}
    codes = LOCAL_FORMATS | stated
    patched, struck = list(book), set()
    formats: dict[str, int] = {}
    for number, at in enumerate(at for at, (kind, _) in enumerate(book) if kind == _STYLE):
        style = book[at][1]
        key = _number(style, 2)
        code = plain_format(codes[key]) if key in codes else None
        if _number(style, 0) in struck_fonts:
            code = SHOWS_NOTHING
            struck.add(number)
        if code is not None and code != stated.get(key):
            key = formats.setdefault(code, _FIRST_FREE_FORMAT + len(formats))
            patched[at] = _STYLE, style[:2] + struct.pack("<H", key) + style[4:]
    patched[1:1] = [(_FORMAT, struct.pack("<H", key) + _packed(code)) for code, key in formats.items()]
    return patched, struck


def _styled_strings(stream: bytes, at: int, styles: set[int]) -> Iterator[tuple[int, int]]:
    """Yield, for each text cell with one of these styles, the offset of its style and the number of its string."""
    for kind, body in _records(stream, at) if styles else ():
        if kind == _TEXT_CELL and _number(body, 4) in styles:
            yield at + 8, _number(body, 6, 4)
        at += 4 + len(body)


def _unstruck(stream: bytes, styles: list[int]) -> bytes:
    """Reset the styles at these offsets. A cell has the font of its first letters, and the rest may not be struck."""
    changed = bytearray(stream)
    for at in styles:
        struct.pack_into("<H", changed, at, _PLAIN_STYLE)
    return bytes(changed)


def _with_signs(stream: bytes, sheets: list[bytes], fonts: dict[int, str], strings: list[str], rich: set[int]) -> bytes:
    """Add a string for the cells whose style has a font such as Wingdings, since other cells may share its letters."""
    changed, count = bytearray(stream), len(strings)
    added: dict[tuple[int, str], int] = {}
    for sheet in sheets:
        for at, string in _styled_strings(stream, _number(sheet, 0, 4), set(fonts)):
            if string < count and string not in rich:
                key = string, fonts[_number(stream, at)]
                if key not in added:
                    added[key] = len(strings)
                    strings.append(symbols.as_shown(strings[string], key[1]))
                struct.pack_into("<I", changed, at + 2, added[key])
    return bytes(changed)


def _shared_strings(book: list[Record]) -> tuple[list[str], _Runs]:
    """Return the table of shared strings, and the changes of font in them."""
    # anydoc fault: it ignores fonts, and so strikeouts, superscripts and signs. Only this needs xlrd.
    from xlrd.book import unpack_SST_table

    start = next((at for at, (kind, _) in enumerate(book) if kind == _STRINGS), None)
    if start is None:
        return [], {}
    kind, continued = next(groupby(book[start + 1 :], lambda record: record[0]))
    table = [book[start][1], *(body for _, body in continued if kind == _CONTINUE)]
    try:
        strings, runs = unpack_SST_table(table, _number(table[0], 4, 4))
    except (UnicodeError, IndexError, struct.error):  # xlrd fails on a split emoji or a wrong count.
        return [], {}
    return strings, runs


def _patch_strings(
    strings: list[str],
    runs: _Runs,
    struck: set[int],
    raised: set[int],
    signs: dict[int, str],
    start_struck: set[int],
    omitted: set[Omitted],
) -> None:
    for number, changes in runs.items():
        units, pieces = strings[number].encode("utf-16-le"), []
        for (first, font), (last, _) in pairwise([(0, -1), *changes, (len(units), -1)]):
            text = symbols.as_shown(units[2 * first : 2 * last].decode("utf-16-le", "replace"), signs.get(font, ""))
            if font in struck or (font < 0 and number in start_struck):
                omitted.add(Omitted.STRUCK)
            else:
                pieces.append(f"{RAISE}{text}{LOWER}" if font in raised else text)
        strings[number] = "".join(pieces)


def _text_outside_cells(records: Iterator[Record], struck: set[int], omitted: set[Omitted]) -> str:
    """Return a sheet's headers, footers and text boxes, and note what it omits."""
    # anydoc fault: it reads none of these.
    texts, results = [], set()
    drawn = wanted = 0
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
        elif kind == _OBJECT:
            drawn = _number(body, 4)
            if drawn in _OBJECTS:
                omitted.add(_OBJECTS[drawn])
        elif kind == _BOX_TEXT and drawn != _TICK_BOX and drawn not in _OBJECTS:
            texts.append(BODY)
            wanted = _number(body, 10)
        elif kind == _CONTINUE and wanted > 0:
            texts.append(_string(body, wanted))
            wanted -= len(texts[-1])
    if results == {True}:  # A single formula may well give an empty text, so all must lack a value.
        omitted.add(Omitted.FORMULAS)
    return "".join(texts)


def _number(body: bytes, at: int, size: int = 2) -> int:
    return int.from_bytes(body[at : at + size], "little")


def _string(body: bytes, characters: int) -> str:
    """Decode a string, whose first byte tells whether a character has one byte or two."""
    if _number(body, 0, 1) & 1:
        return body[1 : 1 + 2 * characters].decode("utf-16-le", "replace")
    return body[1 : 1 + characters].decode("latin-1")


def _packed(text: str) -> bytes:
    units = text.encode("utf-16-le", "surrogatepass")[: 2 * _MAX_CELL_CHARACTERS]
    return struct.pack("<HB", len(units) // 2, 1) + units
