"""Puts a page's lines in reading order: column by column, and from the right in Hebrew and Arabic."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from jobs.intake.formats.pdf.page_text import Box, Line, PageText, around

_GUTTER = 0.7  # in heights of the line
_MIN_ROWS = 3
_MIN_WIDTH = 7  # of a column, in heights of its lines
_MAX_PITCH = 2  # from line to line of a column, in their heights; a padded table's rows are further apart
_BREAK = 3  # a blank as high as so many lines, right across the columns, ends them
_MIN_CHARACTERS = 16
_PROBES = 4
_SPACES = re.compile(r"\s(?<=\S.)\s*(?=\S)")
_STOP = re.compile(r"[.!?。؟]")
_SENTENCE_END = re.compile(r"[^\W\d]{2}[.!?؟](?! ?[a-z\d,])|\d\.(?: [A-Z]|$)|。")
_RIGHT_TO_LEFT = re.compile(
    "[\u05d0-\u05f2\u0620-\u064a\u066e-\u06d3\u0750-\u077f\ufb1d-\ufdcf\ufdf0-\ufdff\ufe70-\ufefc]"
)
_RIGHT_TO_LEFT_WORD = re.compile(f"{_RIGHT_TO_LEFT.pattern}+")
_LATIN_WORD = re.compile(r"[A-Za-z]\S*")
# A letter for each glyph: R and L by its direction, N a digit, S what parts a number, T a sign such as %, and | the
# gap between a table's cells.
_KINDS = {"R": "R", "AL": "R", "L": "L", "EN": "N", "AN": "N", "CS": "S", "ES": "S", "ET": "T"}
_LEFT_TO_RIGHT_RUN = re.compile(r"N*L(?:[^R|]*[LN])?T?|T?N+(?:SN+)*T?")
_RIGHT_TO_LEFT_RUN = re.compile(r"R(?:[^L|]*R)?")
# PDFium reverses the letters of a ligature, but for those that it has spelled out itself.
_IN_ORDER = re.compile("ل[اأإآ]|الله")
_BRACKETS = {bracket: pair for pair in ("()", "[]", "{}") for bracket in pair}

Glyph = list[int]


class _Piece(NamedTuple):
    """A stretch of a line that has no wide gap."""

    box: Box
    line: Line


def column_by_column(page: PageText, lines: list[Line]) -> list[Line]:
    """Reorder columns of prose that were drawn row by row. A table is drawn the same way, and keeps its rows."""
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
            stop = stop if stop - start > 2 * _MIN_ROWS else start + 1  # A short block may start in a heading.
            ordered += lines[start:stop]
        start = stop
    return ordered


def _may_have_columns(page: PageText, lines: list[Line]) -> bool:
    """Check a few lines for gutters. Checking every line would double the time for a page."""
    long = [line for line in lines if len(line) > _MIN_CHARACTERS]
    running = [number for number, line in enumerate(long[:-1]) if _runs_on(page.text[line[0]])]
    for number in running[len(running) // (2 * _PROBES) :: 1 + len(running) // _PROBES]:
        line, following = long[number : number + 2]
        # Where the columns' lines are not level, each is a line of its own.
        if page.box(following[0]).left > page.box(line[-1]).right or any(
            gutter.gap_to(other) < 0
            for gutter in _gutters_in(page, line)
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
    """Yield each wide gap in a line, with the position in the line at which it ends."""
    for space in _SPACES.finditer("".join(map(page.text.__getitem__, line))):
        before, after = page.box(line[space.start() - 1]), page.box(line[space.end()])
        if before.gap_to(after) > _GUTTER * (before.top - before.bottom):
            yield space.end(), before._replace(left=min(before.right, after.right), right=max(before.left, after.left))


def _pieces(page: PageText, line: Line) -> list[_Piece]:
    parts = (line[start:stop] for start, stop in pairwise([0, *(end for end, _ in _gaps(page, line)), len(line)]))
    return [_Piece(around(map(page.box, (ink[0], ink[-1]))), part) for part in parts if (ink := page.inked(part))]


def _block_at(rows: list[list[_Piece]], start: int) -> tuple[int, list[list[_Piece]]]:
    """Return the end of the longest run of rows that share a gutter, and its two sides if they were drawn in turn."""
    head = [piece for row in rows[start : start + 2] for piece in row]
    gaps = (sorted((first.box, second.box)) for first, second in list(pairwise(head))[: len(rows[start])])
    gutters = [(left.right, right.left) for left, right in gaps if left.right < right.left]
    ends = (_follow_gutter(rows, start, *gutter) for gutter in gutters)
    stop, middle = max(ends, default=(start, 0), key=lambda end: end[0])
    if stop == start:
        return start + 1, []
    first_is_left = head[0].box.x < middle
    sides: list[list[_Piece]] = [[], []]
    turns, last = 0, 0
    for row in rows[start:stop]:
        for number, side in enumerate(sides):
            pieces = [piece for piece in row if (piece.box.x < middle) ^ first_is_left == number]
            if pieces:
                side.append(_Piece(around(p.box for p in pieces), [index for p in pieces for index in p.line]))
                turns, last = turns + (number > last), number
    return stop, sides if turns >= _MIN_ROWS else []


def _follow_gutter(rows: list[list[_Piece]], start: int, left: float, right: float) -> tuple[int, float]:
    """Return the first row that closes the gutter, and the gutter's middle until then."""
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
    """Return whether the lines are full and continue each other. A table's cells start afresh, or are short."""
    texts = [page.words_of(piece.line).strip() for piece in side]
    widths = sorted(piece.box.width for piece in side)
    usual = widths[len(widths) // 2]
    if usual < _MIN_WIDTH * side[0].box.height or usual < 0.7 * widths[-1]:
        return False
    pitches = sorted(above.box.y - below.box.y for above, below in pairwise(side))
    if pitches[len(pitches) // 2] > _MAX_PITCH * side[0].box.height or not _SENTENCE_END.search(" ".join(texts)):
        return False
    going_on = sum(_runs_on(text[:1]) and not _STOP.match(before[-1:]) for before, text in pairwise(texts))
    return going_on >= 0.4 * (len(texts) - 1)


def right_to_left(page: PageText, lines: list[Line]) -> list[Line]:
    """Reorder Hebrew and Arabic, which a PDF draws in any order and PDFium reverses only in part."""
    if page.text.isascii() or not _RIGHT_TO_LEFT.search(page.text):
        return lines
    page_from_right = len(_RIGHT_TO_LEFT_WORD.findall(page.text)) >= len(_LATIN_WORD.findall(page.text))
    ordered: list[Line] = []
    in_table = False  # In a table, a row without such letters follows the order of the other rows.
    for row in _level_rows(page, lines):
        has_any = any(_RIGHT_TO_LEFT.search(page.words_of(line)) for line in row)
        glyphs = _spaced(page, _glyphs(page, [index for line in row for index in line])) if has_any or in_table else []
        kinds = _kinds(page, glyphs)
        from_right = _runs_from_right(kinds, page_from_right) if has_any else in_table
        in_table = from_right and "|" in kinds
        ordered += [_ordered(page, glyphs, kinds, from_right)] if has_any or in_table else row
    return ordered


def _level_rows(page: PageText, lines: list[Line]) -> Iterator[list[Line]]:
    """Group the lines that are level. PDFium breaks a line at a vowel mark, or where the drawing goes back."""
    row: list[Line] = []
    level: Box | None = None
    for line in lines:
        inked = page.inked(line)
        if inked:
            box = around(map(page.box, inked))
            if level and not level.is_level_with(box):
                yield row
                row = []
            level = around([level, box]) if level and row else box
        row.append(line)
    yield row


def _runs_from_right(kinds: str, page_from_right: bool) -> bool:
    """Return whether a line reads from the right. With an end of each kind, the page's direction decides."""
    letters = re.sub("[^RL]", "", kinds)
    ends = letters[:1] + letters[-1:]
    return ends == "RR" or (page_from_right and ends != "LL") or kinds.count("R") >= kinds.count("L")


def _ordered(page: PageText, glyphs: list[Glyph], kinds: str, from_right: bool) -> Line:
    if from_right:
        glyphs = _reversed(glyphs, kinds)
    else:
        for run in _RIGHT_TO_LEFT_RUN.finditer(kinds):
            glyphs[run.start() : run.end()] = _reversed(glyphs[run.start() : run.end()], run[0])
    order = [index for glyph in glyphs for index in glyph]
    _face_brackets(page, order)
    return order


def _kinds(page: PageText, glyphs: list[Glyph]) -> str:
    """Return a letter for each glyph's kind. After an Arabic letter a hyphen joins no numbers: "4-7" has 4 first."""
    kinds: list[str] = []
    is_arabic = False
    for number in reversed(range(len(glyphs))):
        direction = unicodedata.bidirectional(page.text[glyphs[number][0]])
        is_arabic = direction in ("AL", "AN") or (is_arabic and direction not in ("L", "R"))
        if glyphs[number] == [page.space]:
            left, right = page.box(glyphs[number - 1][0]), page.box(glyphs[number + 1][0])
            is_wide = left.gap_to(right) > 0.8 * max(left.height, right.height)
            kinds.append("|" if is_wide else " ")
            is_arabic = is_arabic and not is_wide
        else:
            kinds.append(" " if is_arabic and direction in ("ES", "ET") else _KINDS.get(direction, " "))
    return "".join(reversed(kinds))


def _glyphs(page: PageText, line: Line) -> list[Glyph]:
    """Return the line's glyphs from left to right, each with its letters and then its marks."""
    inked = [index for index in page.inked(line) if page.shown[index]]
    marks = {index for index in inked if unicodedata.combining(page.text[index])}
    glyphs = [list(same) for _, same in groupby((index for index in inked if index not in marks), page.box)]
    for glyph in glyphs:
        letters = "".join(page.text[index] for index in glyph)
        if _RIGHT_TO_LEFT.match(letters) and not _IN_ORDER.fullmatch(letters):
            glyph.reverse()
    glyphs.sort(key=lambda glyph: page.box(glyph[0]).x)
    middles = [page.box(glyph[0]).x for glyph in glyphs]
    for mark in sorted(marks) if glyphs else ():
        x = page.box(mark).x
        at = bisect_left(middles, x)
        min(glyphs[max(0, at - 1) : at + 1], key=lambda glyph: abs(page.box(glyph[0]).x - x)).append(mark)
    return glyphs


def _spaced(page: PageText, glyphs: list[Glyph]) -> list[Glyph]:
    """Insert spaces by the gaps between glyphs, since PDFium misplaces its spaces as often as its words."""
    boxes = [around(map(page.box, glyph)) for glyph in glyphs]
    height = sorted(page.box(glyph[0]).height for glyph in glyphs)[3 * len(glyphs) // 4] if glyphs else 0
    spaced: list[Glyph] = []
    for number, glyph in enumerate(glyphs):
        if number:
            both = (*glyphs[number - 1], *glyph)
            has_space = any(" " in page.text[max(0, index - 1) : index + 2] for index in both)
            if boxes[number - 1].gap_to(boxes[number]) > (0.13 if has_space else 0.25) * height:
                spaced.append([page.space])
        spaced.append(glyph)
    return spaced


def _reversed(glyphs: list[Glyph], kinds: str) -> list[Glyph]:
    """Reverse the glyphs, except within numbers and Latin words."""
    glyphs = list(glyphs)
    for run in _LEFT_TO_RIGHT_RUN.finditer(kinds):
        glyphs[run.start() : run.end()] = reversed(glyphs[run.start() : run.end()])
    return glyphs[::-1]


def _face_brackets(page: PageText, order: Line) -> None:
    """Turn each bracket towards the word that it touches. Some programs store its shape, others its meaning."""
    text = f" {''.join(page.text[index] for index in order)} "
    for at, index in enumerate(order):
        pair = _BRACKETS.get(page.shown[index])
        if pair and text[at].isspace() != (text[at + 2] in " .,:;،؛"):
            page.shown[index] = pair[not text[at].isspace()]
        elif pair and text[at].isalnum() != text[at + 2].isalnum():
            page.shown[index] = pair[text[at].isalnum()]
