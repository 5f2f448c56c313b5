"""The characters of a page, where each is drawn, and what is to be read in its place."""

import ctypes
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

#: The indices of a line's characters, in reading order.
Line = Sequence[int]
# PDFium puts this in place of a hyphen at a line's end and its line break.
_HYPHEN = "\ufffe"
_LINE_END = re.compile(f"[\n{_HYPHEN}]")
# A PDF has no paragraphs. A long line that runs on in a small letter, and not in "a)", was only wrapped.
_WRAP = re.compile(r"\n(?<=[^\n]{29}[^\n\-\u2010\xad]\n)(?=(\w)(?![.)]))")


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.bottom + self.top) / 2

    def gap_to(self, other: "Box") -> float:
        """Sideways. Less than nothing, if they overlap."""
        return max(other.left - self.right, self.left - other.right)

    def is_level_with(self, other: "Box") -> bool:
        return self.bottom < other.y < self.top or other.bottom < self.y < other.top

    def turned(self, quarters: int) -> "Box":
        """Clockwise, as a viewer turns the page."""
        return Box(self.bottom, -self.right, self.top, -self.left).turned(quarters - 1) if quarters else self


def around(boxes: Iterable[Box]) -> Box:
    lefts, bottoms, rights, tops = zip(*boxes, strict=True)
    return Box(min(lefts), min(bottoms), max(rights), max(tops))


class PageText:
    """Asking where every character is would take longer than all the rest, so callers ask about few."""

    def __init__(self, page: pdfium.PdfPage) -> None:
        self._text_page = page.get_textpage()
        self.handle = self._text_page.raw
        self.quarters: int = raw.FPDFPage_GetRotation(page) % 4
        self.text: str = self._text_page.get_text_range()
        if len(self.text) != (count := self._text_page.count_chars()):  # it has left some out
            self.text = "".join(map(self._character, range(count)))
        #: The index of a space after the end, for a line that needs more than it has.
        self.space, self.text = len(self.text), self.text + " "
        #: What is read for each character. An emptied line break joins two lines.
        self.shown = list(self.text)
        self._rectangle, self._x, self._y = raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()

    def _character(self, index: int) -> str:
        code = raw.FPDFText_GetUnicode(self.handle, index)
        return _HYPHEN if code == 2 and raw.FPDFText_IsHyphen(self.handle, index) else chr(min(code, 0x10FFFF))

    def box(self, index: int) -> Box:
        """As wide as the character's step, and as high as its font."""
        raw.FPDFText_GetLooseCharBox(self.handle, index, found := self._rectangle)
        box = Box(found.left, found.bottom, found.right, found.top)
        return box.turned(self.quarters) if self.quarters else box

    def baseline(self, index: int) -> float:
        raw.FPDFText_GetCharOrigin(self.handle, index, self._x, self._y)
        along = self._x.value if self.quarters % 2 else self._y.value
        return along if self.quarters in (0, 3) else -along

    def inked(self, line: Iterable[int]) -> list[int]:
        return [index for index in line if not self.text[index].isspace()]

    def neighbour(self, index: int, step: int) -> int | None:
        """The nearest character before or after it that is no space."""
        while 0 <= (index := index + step) < len(self.text):
            if not self.text[index].isspace():
                return index
        return None

    def close_up(self, first: int, last: int, space: str = "") -> None:
        """Put `space` for all the spaces and line breaks between two characters."""
        for index in range(first + 1, last):
            if self.text[index].isspace():
                self.shown[index], space = space, ""

    def lines(self) -> list[Line]:
        lines: list[Line] = []
        start = 0
        for end in _LINE_END.finditer(self.text):
            at = end.start()
            if end[0] == _HYPHEN or self.shown[at] == "\n":
                lines.append(range(start, at + 1 if end[0] == _HYPHEN else at - self.text.endswith("\r", start, at)))
                start = at + 1
        return [*lines, range(start, len(self.text))]

    @cached_property
    def placed_lines(self) -> list[tuple[Box, Line]]:
        """The lines as they were drawn that have any ink, each with the box between its ends."""
        placed: list[tuple[Box, Line]] = []
        for line in self.lines():
            first, last = (self.neighbour(line[0] - 1, 1), self.neighbour(line[-1] + 1, -1)) if line else (None, None)
            if first is not None and last is not None and first <= last:
                placed.append((around([self.box(first), self.box(last)]), range(first, last + 1)))
        return placed

    def words_of(self, line: Line) -> str:
        pieces = self.shown[line.start : line.stop] if isinstance(line, range) else map(self.shown.__getitem__, line)
        return "".join(pieces).rstrip(" ")

    def joined(self, lines: Iterable[Line]) -> str:
        """`normalize` decides on joining a hyphenated word."""
        text = "\n".join(map(self.words_of, lines)).replace(_HYPHEN + "\n", _HYPHEN)
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # it counts each half of a pair
        return _WRAP.sub(lambda wrap: " " if wrap[1].islower() else "\n", text).replace(_HYPHEN, "-\n")
