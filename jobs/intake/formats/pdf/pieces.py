"""Cuts a page's lines at their wide gaps, and puts the pieces into rows by where they stand."""

import math
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

from jobs.intake.formats.pdf.page_text import HYPHEN, Line, PageText, Sides

# In heights of the line.
_WIDE = 0.7  # wider than a space
GUTTER = 0.3  # the least between a table's cells
_MAX_STRETCH = 7  # of a space in a justified line
_ADVANCE = 0.58  # more than the characters of a line without gaps take on average
_SPACE = 0.12
_MAX_TILT = 0.5  # radians; a made-up italic leans less
_WORD = re.compile(r"\S+(?: \.(?= ))*")  # with its leader of dots
_LONG_LINE = 30  # characters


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
        self.extend(pieces)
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
        above: Piece | None = None  # the line before, if it is long and in one piece
        for number, line in enumerate(lines):
            if line:
                pieces = (not has_right_to_left and self._uncut(number, line, above)) or self._cut(number, line)
                above = pieces[0] if len(pieces) == 1 and len(line) > _LONG_LINE else None
                self.pieces += pieces
        # The text that a scanner adds follows the tilt of the paper.
        is_measured = len(self._slopes) > max(2, len(lines) // 5)
        slope = sorted(self._slopes)[len(self._slopes) // 2] if is_measured else 0
        for piece in self.pieces if slope or from_right else ():
            piece.y -= slope * (piece.left + piece.right) / 2
            if from_right:
                piece.left, piece.right = -piece.right, -piece.left
        self._attach_initials()
        #: The level, the left end and the right end of each, from the bottom.
        self._rules = sorted(
            (box.y, -box.right, -box.left) if from_right else (box.y, box.left, box.right) for box in page.strokes
        )
        self.has_rules = bool(self._rules)
        self._levels = [level for level, _, _ in self._rules]

    def _uncut(self, number: int, line: Line, above: Piece | None) -> list[Piece]:
        """Return a line as one piece if it plainly is one. To look between all words would double a page's time."""
        page, first, last = self.page, line[0], line[-1]
        last -= page.text[last] == " " and last > first
        if page.text[first].isspace() or page.text[last].isspace():
            return []
        left, bottom, _, top, _, last_bottom, right, _ = page.ends(first, last)
        height, y = top - bottom, (top + bottom) / 2
        if height < 1 or abs(last_bottom - bottom) > _SPACE * height or right <= left:
            return []
        is_further_line = (
            above is not None
            and page.text[first].islower()
            and 0.7 * height < above.y - y < 1.6 * height
            and above.left - 3 * height < left < right < above.right + 3 * height
        )
        count = last - first + 1
        is_one_word = page.text.find(" ", first, last) < 0
        if (
            is_further_line
            or is_one_word
            or (right - left < _ADVANCE * height * count and page.is_one_run(first, count))
        ):
            words = page.words_of(line).strip()
            return [Piece(left, right, y, height, line[:count], words, (number, 0))] if words else []
        return []

    def _cut(self, number: int, line: Line) -> list[Piece]:
        page = self.page
        ends = _word_ends(page.text, line)
        if not ends:
            return []
        sides = lefts, bottoms, rights, tops = page.sides(
            ends if isinstance(line, range) else [line[at] for at in ends]
        )
        first = line.start if isinstance(line, range) else 0
        is_level = bottoms[0] < tops[-1] and bottoms[-1] < tops[0] and lefts[0] <= lefts[-1]
        if not is_level and self._is_askew(
            line[ends[0] - first], line[ends[1] - first], is_stacked=bottoms[0] > tops[1]
        ):
            self.askew.append(line)
            return []
        if (
            bottoms[::2] != bottoms[1::2]
            and len(parts := self._unstacked(line, sides, [at - first for at in ends])) > 1
        ):
            return [piece for part in parts for piece in self._cut(number, part)]
        if self._has_right_to_left:
            for at in range(0, len(ends), 2):
                lefts[at] = lefts[at + 1] = min(lefts[at : at + 2])
                rights[at] = rights[at + 1] = max(rights[at : at + 2])
        cuts = _wide_gaps(sides, is_level=is_level)
        if cuts and is_level and _is_justified(sides, cuts, (page.text[line[ends[at] - first]] for at in cuts)):
            cuts = []
        pieces = []
        for start, stop in pairwise((0, *cuts, len(ends))):
            part = line[ends[start] - first : ends[stop - 1] - first + 1]
            if words := page.words_of(part).strip():
                pieces.append(Piece(*self._place(sides, start, stop), part, words, (number, start)))
        return pieces

    def _is_askew(self, first: int, last: int, *, is_stacked: bool) -> bool:
        """Return whether a word is at an angle, or is East Asian writing that runs down the page."""
        if is_stacked and last - first > 2 and unicodedata.east_asian_width(self.page.text[first]) == "W":
            return True
        return abs(math.remainder(self.page.tilt(first), math.tau)) > _MAX_TILT

    def _unstacked(self, line: Line, sides: Sides, ends: list[int]) -> list[Line]:
        """Part the short cells that PDFium takes for one word when each is drawn below the last: 40 and 8 as 408."""
        _, bottoms, _, tops = sides
        steps = [
            at + 1
            for word in range(0, len(ends), 2)
            if abs(bottoms[word] - bottoms[word + 1]) > _WIDE * (tops[word] - bottoms[word])
            for at in range(ends[word], ends[word + 1])
            if not self.page.box(line[at]).is_level_with(self.page.box(line[at + 1]))
        ]
        return [line[start:stop] for start, stop in pairwise((0, *steps, len(line)))]

    def _place(self, sides: Sides, start: int, stop: int) -> tuple[float, float, float, float]:
        """Return the left, the right, the level and the height of some words, and note their slope."""
        lefts, bottoms, rights, tops = sides
        top, bottom, left, right = tops[start], bottoms[start], lefts[start], rights[stop - 1]
        if bottom != bottoms[stop - 1] or self._has_right_to_left or left > right:
            # The median is the text's own, where a bullet or a footnote's mark is at one end.
            top = sorted(tops[start:stop])[(stop - start) // 2]
            bottom = sorted(bottoms[start:stop])[(stop - start - 1) // 2]
            left, right = min(lefts[start:stop]), max(rights[start:stop])
        height = top - bottom if top > bottom + 1 else 1
        if (run := lefts[stop - 1] - lefts[start]) > 5 * height:
            self._slopes.append((bottoms[stop - 1] - bottoms[start]) / run)
        return left, right, (top + bottom) / 2, height

    def _attach_initials(self) -> None:
        """Move a large initial, which reaches down several lines, up to the line that it starts."""
        for initial, rest in pairwise(self.pieces):
            is_large = initial.height > 2 * rest.height and len(initial.words) == 1 and initial.words.isupper()
            if is_large and abs(rest.left - initial.right) < rest.height and 0 < rest.y - initial.y < initial.height:
                initial.y, initial.height, initial.right = rest.y, rest.height, rest.left

    def is_ruled(self, x: float, low: float, high: float) -> bool:
        """Return whether a rule crosses `x` between two levels."""
        start, stop = bisect_left(self._levels, low), bisect_left(self._levels, high)
        return start < stop and any(left - 1 <= x <= right + 1 for _, left, right in self._rules[start:stop])

    def rows(self, pieces: Iterable[Piece]) -> list[Row]:
        """Return the pieces in rows from the top. Those that touch become one, however they were drawn."""
        levels: list[list[Piece]] = []
        for piece in sorted(pieces, key=attrgetter("y"), reverse=True):
            if levels and levels[-1][0].y - piece.y < piece.height and _is_level(levels[-1][0], piece):
                levels[-1].append(piece)
            else:
                levels.append([piece])
        return [Row(level if len(level) == 1 else self._closed_up(level)) for level in levels]

    def _closed_up(self, level: list[Piece]) -> list[Piece]:
        runs: list[list[Piece]] = []
        right = -math.inf
        for piece in sorted(level, key=attrgetter("left")):
            if runs and _is_space(runs[-1][-1], piece.left - right, piece):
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
        line, words = list(pieces[0].line), pieces[0].words
        for before, piece in pairwise(pieces):
            if self.page.shown[line[-1]] == HYPHEN:
                self.page.shown[line[-1]] = "-"
            if abs(piece.left - before.right) > _SPACE * max(before.height, piece.height):
                line.append(self.page.space)
                words += " "
            line += piece.line
            words += piece.words
        widest = max(pieces, key=attrgetter("width"))
        left, right = min(piece.left for piece in pieces), max(piece.right for piece in pieces)
        return Piece(left, right, widest.y, widest.height, line, words, pieces[0].drawn)

    def chained(self, pieces: Sequence[Piece]) -> Piece:
        """Return pieces that stand below each other as one, in the place of the first."""
        line = list(pieces[0].line)
        for piece in pieces[1:]:
            line += piece.line if self.page.shown[line[-1]] == HYPHEN else [self.page.space, *piece.line]
        first, words = pieces[0], " ".join(piece.words for piece in pieces)
        return Piece(first.left, first.right, first.y, first.height, line, words, first.drawn)


def _wide_gaps(sides: Sides, *, is_level: bool) -> list[int]:
    """Return the words that start after a wide gap, or a step back or down. `sides` has both ends of each word."""
    lefts, bottoms, rights, tops = sides
    middle = len(lefts) // 2
    wide = _WIDE * max(tops[0] - bottoms[0], tops[middle] - bottoms[middle], 1)
    return [
        at
        for at in range(2, len(lefts), 2)
        if lefts[at] - rights[at - 1] > wide
        or lefts[at - 1] - rights[at] > wide
        or (not is_level and abs(bottoms[at] - bottoms[at - 1]) > wide)
    ]


def _is_justified(sides: Sides, cuts: list[int], initials: Iterable[str]) -> bool:
    """Return whether the gaps are stretched spaces: they follow every word, are equal, and part no names or sums."""
    lefts, bottoms, rights, tops = sides
    if 2 * len(cuts) + 2 < len(lefts):
        return False
    gaps = [lefts[at] - rights[at - 1] for at in cuts]
    if not max(gaps) < 1.2 * min(gaps) < _MAX_STRETCH * (tops[0] - bottoms[0]):
        return False
    return 2 * sum(initial.islower() for initial in initials) >= len(cuts)


def _word_ends(text: str, line: Line) -> list[int]:
    """Return the first and the last character of each word: their indices in a range, or their places in a list."""
    whole, start, stop = (
        (text, line.start, line.stop) if isinstance(line, range) else ("".join(text[at] for at in line), 0, len(line))
    )
    ends: list[int] = []
    for word in _WORD.finditer(whole, start, stop):
        first, after = word.span()
        ends += (first, after - 1)
    return ends


def _is_space(before: Piece, gap: float, after: Piece) -> bool:
    """Return whether a gap is a space. One as narrow also parts a cell's full line from the next cell's."""
    height = before.height if before.height < after.height else after.height
    if gap > _WIDE * height:
        return False
    return gap <= GUTTER * height or before.drawn[0] == after.drawn[0] or before.words.count(" ") < 2


def _is_level(upper: Piece, lower: Piece) -> bool:
    small, large = (upper.height, lower.height) if upper.height < lower.height else (lower.height, upper.height)
    return upper.y - lower.y < max(0.45 * small, min(0.33 * large, 0.8 * small))
