"""Cuts a page's lines at their wide gaps, and puts the pieces into rows by where they stand."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter

from jobs.intake.formats.pdf.page_text import HYPHEN, Line, PageText

# In heights of the line.
GUTTER = 0.7  # wider than a space
_SPACE = 0.12
_MAX_TILT = 0.5  # radians; a made-up italic leans less
_WORD = re.compile(r"\S+")


@dataclass(slots=True)
class Piece:
    """A stretch of a line that has no wide gap. On a page that reads from the right, its sides are mirrored."""

    left: float
    right: float
    y: float
    height: float
    line: Line
    words: str
    #: The number of the line that it was cut from, and its place in that line.
    drawn: tuple[int, int]

    @property
    def width(self) -> float:
        return self.right - self.left

    def overlaps(self, other: "Piece") -> bool:
        return self.left < other.right and other.left < self.right

    def blank_to(self, below: "Piece") -> float:
        """Return the blank down to another piece, in heights of the smaller."""
        return (self.y - below.y - (self.height + below.height) / 2) / min(self.height, below.height)


class Row(list[Piece]):
    """Pieces on one level, from the side at which reading starts."""

    __slots__ = ("bottom", "height", "top")

    def __init__(self, pieces: list[Piece]) -> None:
        super().__init__(pieces)
        tallest = pieces[0] if len(pieces) == 1 else max(pieces, key=attrgetter("height"))
        self.height = tallest.height
        self.bottom, self.top = tallest.y - self.height / 2, tallest.y + self.height / 2

    def blank_to(self, below: "Row") -> float:
        """Return the blank down to another row, in heights of the smaller."""
        return (self.bottom - below.top) / min(self.height, below.height)


class Sheet:
    """The pieces of a page, the lines that do not run across it, and the rules between them."""

    def __init__(self, page: PageText, lines: list[Line], *, has_right_to_left: bool, from_right: bool) -> None:
        self.page = page
        self.pieces: list[Piece] = []
        self.askew: list[Line] = []
        self._has_right_to_left = has_right_to_left
        self._slopes: list[float] = []
        for number, line in enumerate(lines):
            self._cut(number, line)
        # The text that a scanner adds follows the tilt of the paper.
        slope = sorted(self._slopes)[len(self._slopes) // 2] if len(self._slopes) > 2 else 0
        for piece in self.pieces if slope or from_right else ():
            piece.y -= slope * (piece.left + piece.right) / 2
            if from_right:
                piece.left, piece.right = -piece.right, -piece.left
        self._attach_initials()
        #: The level, the left end and the right end of each, from the bottom.
        self._rules = sorted(
            (box.y, -box.right, -box.left) if from_right else (box.y, box.left, box.right) for box in page.strokes
        )

    def _cut(self, number: int, line: Line) -> None:
        page = self.page
        text = page.text[line.start : line.stop] if isinstance(line, range) else "".join(page.text[at] for at in line)
        ends = [end for word in _WORD.finditer(text) for end in (word.start(), word.end() - 1)]
        if not ends:
            return
        lefts, bottoms, rights, tops = page.sides([line[end] for end in ends])
        is_level = bottoms[0] < tops[-1] and bottoms[-1] < tops[0] and lefts[0] <= lefts[-1]
        if not is_level:
            is_vertical = ends[1] - ends[0] > 2 and bottoms[0] - tops[1] > tops[0] - bottoms[0]
            if is_vertical or abs(math.remainder(page.tilt(line[ends[0]]), math.tau)) > _MAX_TILT:
                self.askew.append(line)
                return
        if self._has_right_to_left:
            for at in range(0, len(ends), 2):
                lefts[at] = lefts[at + 1] = min(lefts[at : at + 2])
                rights[at] = rights[at + 1] = max(rights[at : at + 2])
        middle = len(ends) // 2
        gutter = GUTTER * max(tops[0] - bottoms[0], tops[middle] - bottoms[middle], 1)
        cuts = [
            at
            for at in range(2, len(ends), 2)
            if lefts[at] - rights[at - 1] > gutter
            or lefts[at - 1] - rights[at] > gutter
            or (not is_level and abs(bottoms[at] - bottoms[at - 1]) > gutter)
        ]
        for start, stop in pairwise([0, *cuts, len(ends)]):
            part = line[ends[start] : ends[stop - 1] + 1]
            words = page.words_of(part).strip()
            if words:
                # The median is the text's own, where a bullet or a footnote's mark is at one end.
                top = sorted(tops[start:stop])[(stop - start) // 2]
                bottom = sorted(bottoms[start:stop])[(stop - start - 1) // 2]
                left, right, height = min(lefts[start:stop]), max(rights[start:stop]), max(1, top - bottom)
                self.pieces.append(Piece(left, right, (top + bottom) / 2, height, part, words, (number, start)))
                if (run := lefts[stop - 1] - lefts[start]) > 5 * height:
                    self._slopes.append((bottoms[stop - 1] - bottoms[start]) / run)

    def _attach_initials(self) -> None:
        """Move a large initial, which reaches down several lines, up to the line that it starts."""
        for initial, rest in pairwise(self.pieces):
            is_large = len(initial.words) == 1 and initial.words.isupper() and initial.height > 2 * rest.height
            if is_large and abs(rest.left - initial.right) < rest.height and 0 < rest.y - initial.y < initial.height:
                initial.y, initial.height, initial.right = rest.y, rest.height, rest.left

    def is_ruled(self, x: float, low: float, high: float) -> bool:
        """Return whether a rule crosses `x` between two levels."""
        between = self._rules[bisect_left(self._rules, (low,)) : bisect_left(self._rules, (high,))]
        return any(left - 1 <= x <= right + 1 for _, left, right in between)

    def rows(self, pieces: Iterable[Piece]) -> list[Row]:
        """Return the pieces in rows from the top. Those that touch become one, however they were drawn."""
        levels: list[list[Piece]] = []
        for piece in sorted(pieces, key=lambda piece: (-piece.y, piece.left)):
            if levels and _is_level(levels[-1][0], piece):
                levels[-1].append(piece)
            else:
                levels.append([piece])
        return [Row(level if len(level) == 1 else self._closed_up(level)) for level in levels]

    def _closed_up(self, level: list[Piece]) -> list[Piece]:
        runs: list[list[Piece]] = []
        right = -math.inf
        for piece in sorted(level, key=attrgetter("left")):
            if runs and piece.left - right <= GUTTER * min(piece.height, runs[-1][-1].height):
                runs[-1].append(piece)
            else:
                runs.append([piece])
            right = max(right, piece.right)
        return [run[0] if len(run) == 1 else self.merged(run) for run in runs]

    def merged(self, pieces: Sequence[Piece]) -> Piece:
        """Return pieces that stand side by side as one."""
        if len(pieces) == 1:
            return pieces[0]
        if self._has_right_to_left and len({piece.drawn[0] for piece in pieces}) == 1:
            pieces = sorted(pieces, key=attrgetter("drawn"))  # Such a line has been put in order already.
        line = list(pieces[0].line)
        for before, piece in pairwise(pieces):
            if self.page.shown[line[-1]] == HYPHEN:
                self.page.shown[line[-1]] = "-"
            if abs(piece.left - before.right) > _SPACE * max(before.height, piece.height):
                line.append(self.page.space)
            line += piece.line
        widest = max(pieces, key=attrgetter("width"))
        left, right = min(piece.left for piece in pieces), max(piece.right for piece in pieces)
        return Piece(left, right, widest.y, widest.height, line, self.page.words_of(line), pieces[0].drawn)

    def chained(self, pieces: Sequence[Piece]) -> Piece:
        """Return pieces that stand below each other as one, in the place of the first."""
        line = list(pieces[0].line)
        for piece in pieces[1:]:
            line += piece.line if self.page.shown[line[-1]] == HYPHEN else [self.page.space, *piece.line]
        return replace(pieces[0], line=line, words=self.page.words_of(line))


def _is_level(upper: Piece, lower: Piece) -> bool:
    small, large = (upper.height, lower.height) if upper.height < lower.height else (lower.height, upper.height)
    return upper.y - lower.y < max(0.45 * small, min(0.33 * large, 0.8 * small))
