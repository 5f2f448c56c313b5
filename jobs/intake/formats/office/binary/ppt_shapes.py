"""The shapes on the slides and masters of PowerPoint's binary format."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

from jobs.intake.formats.office.layout import Box, reading_order

_DOCUMENT, _SLIDE, _SLIDE_FACTS, _LISTED, _LIST, _DIRECTORY = 0x3E8, 0x3EE, 0x3EF, 0x3F3, 0xFF0, 0x1772
_DRAWING, _SHAPES, _GROUP, _SHAPE, _PLACE_IN_GROUP, _PLACE = 0x40C, 0xF002, 0xF003, 0xF004, 0xF00F, 0xF010
_PLACEHOLDER, _TEXT_KIND, _WIDE_TEXT, _NARROW_TEXT = 0xBC3, 0xF9F, 0xFA0, 0xFA8
_TITLES = (b"\0\0\0\0", b"\6\0\0\0")
_LIST_OF_MASTERS, _SHOWS_MASTER = 1, 1
_MAX_DEPTH = 12


@dataclass(frozen=True)
class _Record:
    kind: int
    options: int
    start: int
    whole: memoryview

    @property
    def body(self) -> memoryview:
        return self.whole[8:]

    def children(self, *kinds: int) -> list["_Record"]:
        inner = _records(self.body, self.start + 8) if self.options & 0xF == 0xF else ()
        return [child for child in inner if not kinds or child.kind in kinds]

    def descendants(self, depth: int = _MAX_DEPTH) -> Iterator["_Record"]:
        for child in self.children() if depth else ():
            yield child
            yield from child.descendants(depth - 1)

    def number(self, at: int) -> int:
        return int.from_bytes(self.body[at : at + 4], "little")


def in_reading_order(stream: bytes) -> bytes:
    """Sort the shapes of every slide. Nothing changes its size, so all offsets stay right."""
    # anydoc fault: it reads shapes in the order in which they were added.
    ordered = bytearray(stream)
    for slide in (record for record in _records(memoryview(stream), 0) if record.kind == _SLIDE):
        for drawing in (shapes for outer in slide.children(_DRAWING) for shapes in outer.children(_SHAPES)):
            for group in drawing.children(_GROUP):
                ordered[group.start : group.start + len(group.whole)] = _sorted(group, _MAX_DEPTH)
    return bytes(ordered)


def master_texts(stream: bytes) -> Iterator[str]:
    """Yield the text that shows through from the masters in use. That of a placeholder is only a prompt."""
    # anydoc fault: it skips masters.
    records = {record.start: record for record in _records(memoryview(stream), 0)}
    offsets = dict(entry for record in records.values() if record.kind == _DIRECTORY for entry in _offsets(record))
    slides: list[_Record] = []
    masters: dict[int, _Record] = {}
    for document in [record for record in records.values() if record.kind == _DOCUMENT][-1:]:
        for listing in document.children(_LIST):
            for entry in listing.children(_LISTED):
                page = records.get(offsets.get(entry.number(0), -1))
                if page and listing.options >> 4 == _LIST_OF_MASTERS:
                    masters[entry.number(12)] = page
                elif page:
                    slides.append(page)
    for facts in (facts for slide in slides for facts in slide.children(_SLIDE_FACTS)):
        if facts.number(20) & _SHOWS_MASTER and (master := masters.pop(facts.number(12), None)):
            for shape in (record for record in master.descendants() if record.kind == _SHAPE):
                if all(record.kind != _PLACEHOLDER for record in shape.descendants()):
                    yield _text(shape)


def _records(data: memoryview, start: int) -> Iterator[_Record]:
    at = 0
    while at + 8 <= len(data):
        options, kind, size = struct.unpack_from("<HHI", data, at)
        yield _Record(kind, options, start + at, data[at : at + 8 + size])
        at += 8 + size


def _offsets(directory: _Record) -> Iterator[tuple[int, int]]:
    """Yield the number and the offset of each object that a directory lists."""
    numbers = (directory.number(at) for at in range(0, len(directory.body), 4))
    for head in numbers:
        first = head & 0xFFFFF
        yield from zip(range(first, first + (head >> 20)), numbers, strict=False)


def _sorted(group: _Record, depth: int) -> bytes:
    """Return a group with its shapes in reading order. Its first shape is its own, and stays first."""
    children = group.children()
    if group.kind != _GROUP or not depth or len(children) < 2:
        return bytes(group.whole)
    own, *shapes = children
    order = reading_order([_box(shape) for shape in shapes])
    body = b"".join([own.whole, *(_sorted(shapes[index], depth - 1) for index in order)])
    return b"".join([group.whole[:8], body, group.body[len(body) :]])


def _box(shape: _Record) -> Box | None:
    text = _text(shape)
    own = shape.children()[:1] if shape.kind == _GROUP else [shape]
    if not text or any(part.kind == _TEXT_KIND and part.body in _TITLES for part in shape.descendants(2)):
        return None
    for place in (place for holder in own for place in holder.children(_PLACE, _PLACE_IN_GROUP)):
        if len(place.body) in (8, 16):
            first, second, right, bottom = struct.unpack("<4h" if len(place.body) == 8 else "<4i", place.body)
            left, top = (second, first) if place.kind == _PLACE else (first, second)
            # The shapes in a group may be the cells of a table, which is read by rows whatever they say.
            return Box(left, top, right - left, bottom - top, text if place.kind == _PLACE else "")
    return None


def _text(shape: _Record) -> str:
    texts = (part for part in shape.descendants() if part.kind in (_WIDE_TEXT, _NARROW_TEXT))
    lines = (str(part.body, "utf-16-le" if part.kind == _WIDE_TEXT else "latin-1", "replace") for part in texts)
    return "\n".join(lines).replace("\r", "\n").strip()
