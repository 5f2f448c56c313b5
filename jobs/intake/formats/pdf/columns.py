"""Columns of running text that were drawn row by row. A table is drawn the same way, and must keep its rows."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from jobs.intake.formats.pdf.page_text import Box, Line, PageText, around

_GUTTER = 0.7  # in heights of the line
_LEAST_ROWS = 3
_LEAST_WIDTH = 7  # of a column, in heights of its lines
_MOST_PITCH = 2  # from line to line of a column, in their heights; a padded table's rows are further apart
_BREAK = 3  # a blank as high as so many lines, right across the columns, ends them
_LEAST_CHARACTERS = 16
_PROBES = 4
_SPACES = re.compile(r"\s(?<=\S.)\s*(?=\S)")
_STOP = re.compile(r"[.!?。؟]")
_SENTENCE_END = re.compile(r"[^\W\d]{2}[.!?؟](?! ?[a-z\d,])|\d\.(?: [A-Z]|$)|。")


class _Piece(NamedTuple):
    """As much of a line as has no wide gap."""

    box: Box
    line: Line


def column_by_column(page: PageText, lines: list[Line]) -> list[Line]:
    if not _may_have_columns(page, lines):
        return lines
    rows = [_pieces(page, line) for line in lines]
    ordered: list[Line] = []
    start = 0
    while start < len(rows):
        stop, sides = _block_at(rows, start)
        if sides and all(_is_prose(page, side) for side in sides):
            for side in sides:
                ordered += column_by_column(page, [piece.line for piece in side])
        else:
            stop = stop if stop - start > 2 * _LEAST_ROWS else start + 1  # a short one may start in a heading
            ordered += lines[start:stop]
        start = stop
    return ordered


def _may_have_columns(page: PageText, lines: list[Line]) -> bool:
    """A look at a few of the lines that go on with a sentence, as a look at all would double the time for a page."""
    long = [line for line in lines if len(line) > _LEAST_CHARACTERS]
    running = [number for number, line in enumerate(long[:-1]) if _runs_on(page.text[line[0]])]
    for number in running[len(running) // (2 * _PROBES) :: 1 + len(running) // _PROBES]:
        line, following = long[number : number + 2]
        # Where the columns' lines are not level, each is a line of its own.
        if page.box(following[0]).left > page.box(line[-1]).right or any(
            one.gap_to(other) < 0
            for one in _gutters_in(page, line)
            for beside in (following, long[number - 1])
            for other in _gutters_in(page, beside)
        ):
            return True
    return False


def _runs_on(start: str) -> bool:
    return start.isalpha() and not start.isupper()


def _gutters_in(page: PageText, line: Line) -> list[Box]:
    return [gap for _, gap in _gaps(page, line[len(line) // 4 : 3 * len(line) // 4])]


def _gaps(page: PageText, line: Line) -> Iterator[tuple[int, Box]]:
    """The wide ones, each with the place in the line at which it ends."""
    for space in _SPACES.finditer("".join(map(page.text.__getitem__, line))):
        one, other = page.box(line[space.start() - 1]), page.box(line[space.end()])
        if one.gap_to(other) > _GUTTER * (one.top - one.bottom):
            yield space.end(), one._replace(left=min(one.right, other.right), right=max(one.left, other.left))


def _pieces(page: PageText, line: Line) -> list[_Piece]:
    parts = (line[start:stop] for start, stop in pairwise([0, *(end for end, _ in _gaps(page, line)), len(line)]))
    return [_Piece(around(map(page.box, (ink[0], ink[-1]))), part) for part in parts if (ink := page.inked(part))]


def _block_at(rows: list[list[_Piece]], start: int) -> tuple[int, list[list[_Piece]]]:
    """Where the longest run of rows with one gutter ends, and its two sides, if the drawing goes to and fro."""
    head = [piece for row in rows[start : start + 2] for piece in row]
    gaps = (sorted((one.box, other.box)) for one, other in list(pairwise(head))[: len(rows[start])])
    gutters = [(left.right, right.left) for left, right in gaps if left.right < right.left]
    stop, middle = max(
        (_follow(rows, start, *gutter) for gutter in gutters), default=(start, 0), key=lambda end: end[0]
    )
    if stop == start:
        return start + 1, []
    first_is_left = head[0].box.x < middle
    sides: list[list[_Piece]] = [[], []]
    turns, last = 0, 0
    for row in rows[start:stop]:
        for number, side in enumerate(sides):
            if own := [piece for piece in row if (piece.box.x < middle) ^ first_is_left == number]:
                side.append(_Piece(around(p.box for p in own), [index for p in own for index in p.line]))
                turns, last = turns + (number > last), number
    return stop, sides if turns >= _LEAST_ROWS else []


def _follow(rows: list[list[_Piece]], start: int, left: float, right: float) -> tuple[int, float]:
    """The first row that closes the gutter, and the gutter's middle until then."""
    floor = min((box.bottom for box, _ in rows[start]), default=0)
    for number in range(start, len(rows)):
        low, high = left, right
        if rows[number] and all(floor - box.top > _BREAK * box.height for box, _ in rows[number]):
            return number, (left + right) / 2
        for box, _ in rows[number]:
            floor = min(floor, box.bottom)
            if box.left < high and box.right > low:
                low, high = (low, box.left) if box.left - low > high - box.right else (box.right, high)
            if high - low < _GUTTER * box.height:
                return number, (left + right) / 2
        left, right = low, high
    return len(rows), (left + right) / 2


def _is_prose(page: PageText, side: list[_Piece]) -> bool:
    """Its lines are full, and go on from each other. A table's cells start afresh, or are short."""
    texts = [page.words_of(piece.line).strip() for piece in side]
    widths = sorted(piece.box.width for piece in side)
    usual = widths[len(widths) // 2]
    if usual < _LEAST_WIDTH * side[0].box.height or usual < 0.7 * widths[-1]:
        return False
    pitches = sorted(above.box.y - below.box.y for above, below in pairwise(side))
    if pitches[len(pitches) // 2] > _MOST_PITCH * side[0].box.height or not _SENTENCE_END.search(" ".join(texts)):
        return False
    going_on = sum(_runs_on(text[:1]) and not _STOP.match(before[-1:]) for before, text in pairwise(texts))
    return going_on >= 0.4 * (len(texts) - 1)
