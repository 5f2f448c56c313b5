"""Word's binary format [MS-DOC], whose text is a table of pieces: the body, then notes, headers and text boxes."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from jobs.intake.content import Omitted
from jobs.intake.formats.office import symbols
from jobs.intake.formats.office.binary import container_of, streams_of
from jobs.intake.formats.office.binary.doc_forms import field_text
from jobs.intake.formats.office.model import BODY, FOOTER, HEADER, convert
from jobs.intake.formats.picture_size import BITMAP, has_large_bitmap, is_large
from jobs.intake.normalize import LOWER, RAISE

# Offsets in the file's first block: of the lengths of its parts, and of where its tables are.
_LENGTHS, _FOOTNOTES, _HEADERS, _FORMATTING, _PIECES, _ENDNOTES = 0x4C, 0xAA, 0xF2, 0xFA, 0x1A2, 0x20A
_WORD_97, _ENCRYPTED, _SECOND_TABLE, _NARROW = 0xC1, 0x100, 0x200, 0x40000000
_SEPARATORS = 6  # lines above footnotes, which are stored as if they were headers
_MARGINS = (HEADER, HEADER, FOOTER, FOOTER, HEADER, FOOTER)  # of a section: even, odd, even, odd, first, first
_OMITTED_BY = {0x0800: Omitted.STRUCK, 0x2A53: Omitted.STRUCK, 0x083C: Omitted.HIDDEN_TEXT}
_LEVEL, _FONT, _SYMBOL, _HAS_FIELD_DATA, _DATA_OFFSET = 0x2A48, 0x4A4F, 0x6A09, 0x0806, 0x6A03
_FONTS, _FONT_NAME = 0x112, 40  # where the table of fonts is told, and where an entry has its name
_OPERAND_BYTES = (1, 1, 2, 4, 2, 2, 0, 3)  # by the top bits of a property's number; 0 where the operand tells
_STRUCTURE = re.compile("[\r\x07\x0c\x13\x14\x15]")  # the ends of paragraphs and cells, and the marks of fields
_BETWEEN_BREAKS = re.compile("[^\r\x07\x0b\x0c\x13\x14\x15]+")
_INLINE_PICTURE = re.compile(rb"\x44\0[\x64\x66\x08]\0.{20}(.{8})", re.DOTALL)  # its size, and its scale in thousandths
_RUBY_FIELD = re.compile(rb"\x13\0(?: \0)?E\0Q\0 \0\\\0\*\0 \0j\0c\0(?:..){1,400}?\x15\0", re.DOTALL)


@dataclass(frozen=True)
class _Piece:
    offset: int
    characters: int
    width: int  # bytes a character
    modifier: int = 0

    def part(self, start: int, stop: int) -> "_Piece":
        return replace(self, offset=self.offset + start * self.width, characters=stop - start)

    def packed(self) -> bytes:
        return struct.pack("<HIH", 0, self.offset if self.width == 2 else 2 * self.offset | _NARROW, self.modifier)


def text_of(data: bytes, omitted: set[Omitted]) -> str:
    streams = streams_of(data, "WordDocument", "0Table", "1Table", "Data", "ObjectPool")
    version, flags = struct.unpack_from("<2xH6xH", streams["WordDocument"])
    table = "1Table" if flags & _SECOND_TABLE else "0Table"
    if "ObjectPool" in streams:
        omitted.add(Omitted.OBJECTS)
    sizes = (struct.unpack("<4H", size) for size in _INLINE_PICTURE.findall(streams.get("Data", b"")))
    is_inline = any(is_large(width * x / 1000, height * y / 1000, "twip") for width, height, x, y in sizes)
    if is_inline or (BITMAP.search(streams["WordDocument"]) and has_large_bitmap(streams["WordDocument"])):
        omitted.add(Omitted.PICTURES)
    if version >= _WORD_97 and not flags & _ENCRYPTED and table in streams:
        document = _Document(streams["WordDocument"], streams[table], streams.get("Data", b""), omitted)
        if document.pieces:
            text, tables = document.patched()
            data = container_of({"WordDocument": text, table: tables, "Data": streams.get("Data", b"")})
    return convert(data, "doc", omitted)


class _Document:
    def __init__(self, text: bytes, tables: bytes, data: bytes, omitted: set[Omitted]) -> None:
        self._text = bytearray(_RUBY_FIELD.sub(_expose_ruby, text))
        self._tables = tables
        self._data = data
        self._omitted = omitted
        self._fonts = dict(enumerate(_font_names(self._table(_FONTS))))
        self._modifiers, self._starts, self.pieces = _piece_table(self._table(_PIECES))
        self._runs = sorted(self._marked_runs(), key=lambda run: run[0])
        self._run_ends = [stop for _, stop, _ in self._runs]

    def patched(self) -> tuple[bytes, bytes]:
        """Return the text and table streams, with a new piece table that puts everything in the body."""
        # anydoc fault: it skips headers, footers and text boxes.
        pieces = [piece for kind, start, stop in self._sections() for piece in self._section(kind, start, stop)]
        starts = list(accumulate((piece.characters for piece in pieces), initial=0))
        table = struct.pack(f"<{len(starts)}I", *starts) + b"".join(piece.packed() for piece in pieces)
        table = self._modifiers + struct.pack("<BI", 2, len(table)) + table
        struct.pack_into("<8I", self._text, _LENGTHS, starts[-1], *[0] * 7)
        struct.pack_into("<II", self._text, _PIECES, len(self._tables), len(table))
        for notes in (_FOOTNOTES, _ENDNOTES):
            struct.pack_into("<II", self._text, notes, 0, 0)
        return bytes(self._text), self._tables + table

    def _table(self, pointer: int) -> bytes:
        start, size = struct.unpack_from("<II", self._text, pointer)
        return self._tables[start : start + size]

    def _sections(self) -> Iterator[tuple[str, int, int]]:
        lengths = struct.unpack_from("<8I", self._text, _LENGTHS)
        body, footnotes, headers, _, comments, endnotes, boxes, header_boxes = pairwise(accumulate(lengths, initial=0))
        if comments[1] > comments[0]:
            self._omitted.add(Omitted.COMMENTS)
        yield from ((BODY, *section) for section in (body, boxes, footnotes, endnotes))
        yield HEADER, *header_boxes
        bounds = [min(headers[0] + start, headers[1]) for start in _numbers(self._table(_HEADERS))]
        for number, section in enumerate(pairwise(bounds[_SEPARATORS:])):
            yield _MARGINS[number % len(_MARGINS)], *section

    def _section(self, kind: str, start: int, stop: int) -> Iterator[_Piece]:
        if stop <= start:
            return
        yield self._new(f"{kind}\r")
        for number in range(bisect_right(self._starts, start) - 1, len(self.pieces)):
            piece, first = self.pieces[number], self._starts[number]
            if first >= stop:
                break
            yield from self._as_shown(piece.part(max(0, start - first), min(piece.characters, stop - first)))

    def _as_shown(self, piece: _Piece) -> Iterator[_Piece]:
        # anydoc fault: it reads deleted, hidden and double-struck text, and does not report superscripts.
        done = 0
        for number in range(bisect_right(self._run_ends, piece.offset), len(self._runs)):
            first, last, props = self._runs[number]
            start = max(done, (first - piece.offset) // piece.width)
            if start >= piece.characters:
                break
            yield piece.part(done, start)
            done = min(piece.characters, (last - piece.offset) // piece.width)
            run = piece.part(start, done)
            yield from self._patched_run(run, props)
        yield piece.part(done, piece.characters)

    def _patched_run(self, run: _Piece, props: dict[int, int]) -> Iterator[_Piece]:
        if why := _why_omitted(props):
            yield from self._emptied(run, why)
        elif props.get(_HAS_FIELD_DATA, 0) & 1:
            yield run
            # anydoc fault: it skips a form's fields. Their data is in the instruction, so the text goes between the
            # end of this field and the start of an empty one.
            if self._units(run) == "\1" and (text := field_text(self._data, props.get(_DATA_OFFSET, 0))):
                yield self._new(f"\x15{text}\x13")
        else:
            yield from self._reworded(run, props)

    def _reworded(self, run: _Piece, props: dict[int, int]) -> Iterator[_Piece]:
        """Mark a superscript, and translate the signs of a font such as Symbol."""
        font, done = self._font(props), 0
        for words in _BETWEEN_BREAKS.finditer(self._units(run)):
            shown = run.part(*words.span())
            if symbols.has_signs(font):
                signs = chr(props[_SYMBOL] >> 16) * len(words[0]) if _SYMBOL in props else words[0]
                shown = self._new(symbols.as_shown(signs, font))
            yield run.part(done, words.start())
            yield from (self._new(RAISE), shown, self._new(LOWER)) if props.get(_LEVEL) == 1 else (shown,)
            done = words.end()
        yield run.part(done, run.characters)

    def _font(self, props: dict[int, int]) -> str:
        return self._fonts.get(props[_SYMBOL] & 0xFFFF if _SYMBOL in props else props.get(_FONT, -1), "")

    def _units(self, run: _Piece) -> str:
        data = self._text[run.offset : run.offset + run.characters * run.width]
        return "".join(map(chr, data if run.width == 1 else struct.unpack(f"<{len(data) // 2}H", data)))

    def _emptied(self, run: _Piece, why: Omitted) -> Iterator[_Piece]:
        """Remove a run's text but keep its paragraph, cell and field marks, which the text around it needs."""
        units = self._units(run)
        if any(map(str.isalnum, units)):
            self._omitted.add(why)
        return (run.part(*mark.span()) for mark in _STRUCTURE.finditer(units))

    def _new(self, text: str) -> _Piece:
        units = text.encode("utf-16-le", "surrogatepass")
        self._text += units
        return _Piece(len(self._text) - len(units), len(units) // 2, 2)

    def _marked_runs(self) -> Iterator[tuple[int, int, dict[int, int]]]:
        """Yield the start and end offsets of each run to patch, with its properties."""
        index = _numbers(self._table(_FORMATTING))
        for number in set(index[len(index) // 2 + 1 :]):
            page = self._text[512 * number : 512 * (number + 1)]
            count = page[511] if len(page) == 512 else 0
            for run, (start, stop) in enumerate(pairwise(_numbers(page[: 4 * (count + 1)]))):
                at = 2 * page[4 * (count + 1) + run]
                if at:
                    props = dict(_properties(page[at + 1 : at + 1 + page[at]]))
                    is_reworded = props.get(_LEVEL) == 1 or symbols.has_signs(self._font(props))
                    if is_reworded or _HAS_FIELD_DATA in props or _why_omitted(props):
                        yield start, stop, props


def _why_omitted(props: dict[int, int]) -> Omitted | None:
    return next((why for key, why in _OMITTED_BY.items() if props.get(key, 0) & 1), None)


def _font_names(table: bytes) -> Iterator[str]:
    at = 4
    while at < len(table):
        yield table[at + _FONT_NAME : at + 1 + table[at]].decode("utf-16-le", "replace").partition("\0")[0]
        at += 1 + table[at]


def _expose_ruby(field: re.Match[bytes]) -> bytes:
    """Replace a field's marks with noncharacters, so that it keeps its length and is read as text."""
    # anydoc fault: it drops a field's instruction, which is the only place where Word keeps ruby and its base text.
    units = field[0].decode("utf-16-le", "surrogatepass")
    return re.sub("[\x13-\x15]", "\ufdef", units).encode("utf-16-le", "surrogatepass")


def _piece_table(data: bytes) -> tuple[bytes, list[int], list[_Piece]]:
    """Parse the piece table into its leading modifiers, each piece's first character, and the pieces."""
    at = 0
    while data[at : at + 1] == b"\1":
        at += 3 + int.from_bytes(data[at + 1 : at + 3], "little")
    table = data[at + 5 :]
    count = max(0, (len(table) - 4) // 12)
    starts = _numbers(table[: 4 * (count + 1)])
    entries = struct.iter_unpack("<2xIH", table[4 * (count + 1) :][: 8 * count])
    pieces = []
    for (start, stop), (place, modifier) in zip(pairwise(starts), entries, strict=True):
        offset, width = ((place ^ _NARROW) // 2, 1) if place & _NARROW else (place, 2)
        pieces.append(_Piece(offset, stop - start, width, modifier))
    return data[:at], starts, pieces


def _properties(data: bytearray) -> Iterator[tuple[int, int]]:
    """Yield each character property's number and its operand, or the length of an operand that varies."""
    at = 0
    while at + 2 < len(data):
        key = data[at] | data[at + 1] << 8
        yield key, int.from_bytes(data[at + 2 : at + 2 + (_OPERAND_BYTES[key >> 13] or 1)], "little")
        at += 2 + (_OPERAND_BYTES[key >> 13] or 1 + data[at + 2])


def _numbers(data: bytes | bytearray) -> list[int]:
    return list(struct.unpack_from(f"<{len(data) // 4}I", data))
