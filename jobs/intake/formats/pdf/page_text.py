"""The characters of a page, where each is drawn, and what is to be read in its place."""

import ctypes
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise, repeat
from operator import itemgetter
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from jobs.intake.formats.pdf import fast_calls

#: The indices of a line's characters, in reading order.
Line = Sequence[int]
#: The lefts, the bottoms, the rights and the tops of some characters.
Sides = tuple[list[float], list[float], list[float], list[float]]
# PDFium puts this in place of a hyphen at a line's end and its line break.
HYPHEN = "\ufffe"
_LONG_LINE = 150  # characters
# A PDF has no paragraphs. A long line that runs on in a small letter, and not in "a)", was only wrapped.
_WRAP = re.compile(r"\n(?<=[^\n]{29}[^\n\-\u2010\xad]\n)(?=(\w)(?![.)]))")
_BATCH = 32  # boxes
_AS_TWO_BOXES = itemgetter(0, 3, 2, 1, 4, 7, 6, 5)  # PDFium has the top before the bottom.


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
        """Return the horizontal gap, which is negative if the boxes overlap."""
        return max(other.left - self.right, self.left - other.right)

    def is_level_with(self, other: "Box") -> bool:
        return self.bottom < other.y < self.top or other.bottom < self.y < other.top

    def turned(self, quarters: int) -> "Box":
        """Rotate the box clockwise, as a viewer turns the page."""
        return Box(self.bottom, -self.right, self.top, -self.left).turned(quarters - 1) if quarters else self


def around(boxes: Iterable[Box]) -> Box:
    lefts, bottoms, rights, tops = zip(*boxes, strict=True)
    return Box(min(lefts), min(bottoms), max(rights), max(tops))


class PageText:
    """A page's characters. Asking PDFium where each one is would be slow, so callers ask about few."""

    def __init__(self, page: pdfium.PdfPage) -> None:
        self._text_page = page.get_textpage()
        self.quarters: int = raw.FPDFPage_GetRotation(page) % 4
        upright = self._upright()
        if upright != self.quarters:
            self._text_page.close()
            page.set_rotation(90 * upright)
            self._text_page, self.quarters = page.get_textpage(), upright
        self.handle = self._text_page.raw
        self.text: str = self._text_page.get_text_range()
        count = self._text_page.count_chars()
        if len(self.text) != count:  # PDFium has left some out.
            self.text = "".join(map(self._character, range(count)))
        #: The index of a space after the end, for a line that needs more than it has.
        self.space = len(self.text)
        self.text += " "
        #: What is read for each character. An emptied line break joins two lines.
        self.shown = list(self.text)
        self._reference = ctypes.byref(self.handle.contents)
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._origin = ctypes.byref(self._x), ctypes.byref(self._y)
        self._floats = (ctypes.c_float * (4 * _BATCH))()
        self._slots = [ctypes.byref(self._floats, 16 * slot) for slot in range(_BATCH)]
        #: The thin and level paths, which a `Drawing` adds. They strike text out, or part a table's rows.
        self.strokes: list[Box] = []
        self._line_ends = self._find_line_ends()
        missed = [at for line in self.lines() if len(line) > _LONG_LINE for at in self._missed_breaks(line)]
        if missed:
            for at in missed:
                self.shown[at] = "\n"
            self.text = "".join(self.shown)
            self._line_ends = self._find_line_ends()

    def _upright(self) -> int:
        """Return the quarter turns that make the text upright, which differ from the page's if it lies on its side."""
        count = self._text_page.count_chars()
        probes = (count * sixth // 6 for sixth in range(1, 6) if count)
        drawn = [index for index in probes if not raw.FPDFText_IsGenerated(self._text_page.raw, index)]
        turns = {round(-2 * raw.FPDFText_GetCharAngle(self._text_page.raw, index) / math.pi) % 4 for index in drawn}
        turn = turns.pop() if len(drawn) > 1 and len(turns) == 1 else self.quarters
        if (turn - self.quarters) % 2 or not drawn:
            return turn
        size = raw.FPDFText_GetFontSize(self._text_page.raw, drawn[0])  # A negative size is half a turn too.
        return turn if size > 0 else self.quarters

    def _character(self, index: int) -> str:
        code = raw.FPDFText_GetUnicode(self.handle, index)
        return HYPHEN if code == 2 and raw.FPDFText_IsHyphen(self.handle, index) else chr(min(code, 0x10FFFF))

    def box(self, index: int) -> Box:
        """Return a character's box, as wide as its advance and as high as its font."""
        fast_calls.character_box(self._reference, index, self._slots[0])
        left, top, right, bottom = self._floats[:4]
        box = Box(left, bottom, right, top)
        return box.turned(self.quarters) if self.quarters else box

    def ends(self, first: int, last: int) -> tuple[float, ...]:
        """Return the boxes of two characters, one after the other."""
        if self.quarters:
            return self.box(first) + self.box(last)
        fast_calls.character_box(self._reference, first, self._slots[0])
        fast_calls.character_box(self._reference, last, self._slots[1])
        return tuple(_AS_TWO_BOXES(self._floats[:8]))

    def is_one_run(self, first: int, count: int) -> bool:
        """Return whether some characters were drawn by one command, as the cells of a table seldom are."""
        return bool(fast_calls.count_runs(self._reference, first, count) == 1)

    def sides(self, indices: list[int]) -> Sides:
        """Return the sides of many characters, much faster than `box` does."""
        found: list[float] = []
        for start in range(0, len(indices), _BATCH):
            calls = list(
                map(fast_calls.character_box, repeat(self._reference), indices[start : start + _BATCH], self._slots)
            )
            found += self._floats[: 4 * len(calls)]
        lefts, tops, rights, bottoms = found[::4], found[1::4], found[2::4], found[3::4]
        for _ in range(self.quarters):
            lefts, bottoms, rights, tops = bottoms, [-x for x in rights], tops, [-x for x in lefts]
        return lefts, bottoms, rights, tops

    def tilt(self, index: int) -> float:
        """Return the angle of a character to the page's upright text, in radians."""
        return float(raw.FPDFText_GetCharAngle(self.handle, index)) + self.quarters * math.pi / 2

    def baseline(self, index: int) -> float:
        fast_calls.character_origin(self._reference, index, *self._origin)
        along = self._x.value if self.quarters % 2 else self._y.value
        return along if self.quarters in (0, 3) else -along

    def inked(self, line: Iterable[int]) -> list[int]:
        return [index for index in line if not self.text[index].isspace()]

    def neighbour(self, index: int, step: int) -> int | None:
        """Return the index of the nearest character before or after `index` that is not a space."""
        while 0 <= (index := index + step) < len(self.text):
            if not self.text[index].isspace():
                return index
        return None

    def close_up(self, first: int, last: int, space: str = "") -> None:
        """Replace all the spaces and line breaks between two characters with `space`."""
        for index in range(first + 1, last):
            if self.text[index].isspace():
                self.shown[index], space = space, ""

    def lines(self) -> list[Line]:
        lines: list[Line] = []
        start = 0
        for stop, after in self._line_ends:
            if stop == after or self.shown[after - 1] == "\n":
                lines.append(range(start, stop))
                start = after
        return [*lines, range(start, len(self.text))]

    def _missed_breaks(self, line: Line) -> Iterator[int]:
        """Yield the line breaks that PDFium misses when one column's rows are half a line below the other's."""
        height = self.box(line[0]).height
        if abs(self.baseline(line[0]) - self.baseline(line[-2])) > height:
            for before, after in pairwise(self.inked(line)):
                has_step = after > before + 1 and abs(self.baseline(before) - self.baseline(after)) > 0.2 * height
                if has_step and self.box(before).gap_to(self.box(after)) > 5 * height:
                    yield after - 1

    def _find_line_ends(self) -> list[tuple[int, int]]:
        """Return where each line stops and the next one starts."""
        text = self.text
        lengths = map(len, text.replace(HYPHEN, "\n").split("\n")[:-1])
        ends = accumulate(length + 1 for length in lengths)
        return [(end - (text[end - 1] == "\n") - (text[end - 2 : end] == "\r\n"), end) for end in ends]

    @cached_property
    def placed_lines(self) -> list[tuple[Box, Line]]:
        """Return the lines that are not blank, as they were drawn, each with its box."""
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
        """Join the lines, leaving `normalize` to decide on hyphenated words."""
        text = "\n".join(map(self.words_of, lines)).replace(HYPHEN + "\n", HYPHEN)
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # PDFium splits surrogate pairs.
        return _WRAP.sub(lambda wrap: " " if wrap[1].islower() else "\n", text).replace(HYPHEN, "-\n")
