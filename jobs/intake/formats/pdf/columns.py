"""Parts a page into blocks that are read one after the other: columns of prose, and addresses side by side."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from jobs.intake.formats.pdf import wording
from jobs.intake.formats.pdf.pieces import GUTTER, Piece, Row, Sheet

# In heights of the line.
_COLUMN_BREAK, _BLOCK_BREAK = 3, 1.1  # a blank right across that ends columns, and one that ends addresses
_MARGIN_BREAK = 1.2  # between the columns and a running head or foot
_PARAGRAPH_BREAK = 0.35  # more than is usual between the lines
_MAX_SPACE = 2.5  # between the words of a narrow, justified column
_MIN_WIDTH = 7  # of a column
_MAX_BLANK = 1.3  # between the lines of a paragraph, which may be double-spaced
# In lines.
_MIN_PARAGRAPH, _MAX_BYLINE, _MAX_ADDRESS, _MIN_LIST = 3, 6, 12, 12
# These bound the time for a page such as a map, with thousands of scattered words.
_MAX_DEPTH, _MAX_GUTTERS, _MAX_WORDS = 12, 40, 6


class _Gutter(NamedTuple):
    """A blank strip between `left` and `right` that runs down from the row `start` to just before `stop`."""

    start: int
    stop: int
    left: float
    right: float


class _Sides(NamedTuple):
    """The parts of the rows on either side of a gutter, and of each part the piece next to the gutter."""

    first: list[list[Piece]]
    second: list[list[Piece]]
    before: list[Piece]
    after: list[Piece]
    #: How many rows have text on both sides.
    shared: int


def blocks(sheet: Sheet) -> Iterator[list[Row]]:
    """Yield the page's blocks in reading order. Each is read row by row."""
    rows = sheet.rows(sheet.pieces)
    start = int(len(rows) > 2 and rows[0].blank_to(rows[1]) > _MARGIN_BREAK and not _are_headings(rows[0], rows[1]))
    stop = len(rows) - (len(rows) > 2 and rows[-2].blank_to(rows[-1]) > _MARGIN_BREAK)
    found = list(_parted(sheet, rows[start:stop], 0))
    yield from [rows] if len(found) == 1 else filter(None, [rows[:start], *found, rows[stop:]])


def _are_headings(row: Row, below: Row) -> bool:
    return row.height > 1.1 * below.height or all(wording.is_label(piece.words) for piece in row)


def _parted(sheet: Sheet, rows: list[Row], depth: int) -> Iterator[list[Row]]:
    split = _split(sheet, rows) if depth < _MAX_DEPTH else None
    if split:
        gutter, sides = split
        first, second = (sheet.rows(piece for part in side for piece in part) for side in (sides.first, sides.second))
        for block in (rows[: gutter.start], first, second, rows[gutter.stop :]):
            yield from _parted(sheet, block, depth + 1)
    elif rows:
        yield rows


def _split(sheet: Sheet, rows: list[Row]) -> tuple[_Gutter, _Sides] | None:
    """Return the longest gutter whose sides are read one after the other, if there is one."""
    gutters = _gutters(sheet, rows)[:_MAX_GUTTERS]
    if not gutters:
        return None
    for gutter in (_below_byline(rows, whole) for whole in gutters if whole.stop - whole.start >= _MIN_PARAGRAPH):
        if (sides := _sides(rows, gutter)) and _are_columns(sides):
            return gutter, sides
    for gutter in (part for whole in gutters for part in _between_blanks(rows, whole)):
        if (sides := _sides(rows, gutter)) and _are_blocks(sides):
            return gutter, sides
    return None


def _between_blanks(rows: list[Row], gutter: _Gutter) -> Iterator[_Gutter]:
    blanks = (at for at in range(gutter.start + 1, gutter.stop) if rows[at - 1].blank_to(rows[at]) > _BLOCK_BREAK)
    for start, stop in pairwise([gutter.start, *blanks, gutter.stop]):
        if stop - start > 1:
            yield gutter._replace(start=start, stop=stop)


def _gutters(sheet: Sheet, rows: list[Row]) -> list[_Gutter]:
    """Return the gutters, the longest first."""
    found: list[_Gutter] = []
    still_open: list[_Gutter] = []
    for number, row in enumerate(rows):
        gaps = [(before.right, after.left) for before, after in pairwise(row)] if len(row) > 1 else []
        if number:  # Where the lines of two columns are not level, each is a row of its own.
            above = rows[number - 1]
            is_beside = above[-1].right < row[0].left or row[-1].right < above[0].left
            if is_beside and above.bottom - row.top < row.height / 2:
                gaps.append((min(above[-1].right, row[-1].right), max(above[0].left, row[0].left)))
        if gaps:
            still_open = [gutter for gutter in still_open if gutter.stop > number]
        for left, right in gaps:
            if len(still_open) < _MAX_GUTTERS and not any(g.left < right and left < g.right for g in still_open):
                last, left, right = _follow(sheet, rows, range(number, len(rows)), left, right)
                first, left, right = _follow(sheet, rows, range(number, -1, -1), left, right)
                if last > first:
                    found.append(_Gutter(first, last + 1, left, right))
                    still_open.append(found[-1])
    return sorted(found, key=lambda gutter: (gutter.start - gutter.stop, gutter.left - gutter.right))


def _follow(sheet: Sheet, rows: list[Row], numbers: range, left: float, right: float) -> tuple[int, float, float]:
    """Follow a gap up or down until text, a blank or a rule closes it. Return its last row and its sides."""
    for last, number in pairwise(numbers):
        upper, lower = (rows[last], rows[number]) if last < number else (rows[number], rows[last])
        low, high = left, right
        for piece in rows[number]:
            if piece.left >= high:
                break
            if piece.right > low:
                low, high = (low, piece.left) if piece.left - low > high - piece.right else (piece.right, high)
        height = upper.height if upper.height < lower.height else lower.height
        if (
            high - low < GUTTER * height
            or upper.bottom - lower.top > _COLUMN_BREAK * height
            or (sheet.has_rules and sheet.is_ruled((low + high) / 2, lower.top - height / 3, upper.bottom + height / 8))
        ):
            return last, left, right
        left, right = low, high
    return numbers[-1], left, right


def _below_byline(rows: list[Row], gutter: _Gutter) -> _Gutter:
    """Leave out a few short lines side by side, such as a paper's authors, that a blank parts from the columns."""
    for number in range(gutter.start + 2, min(gutter.start + _MAX_BYLINE + 1, gutter.stop - _MIN_LIST)):
        if rows[number - 1].blank_to(rows[number]) > _MARGIN_BREAK:
            head = rows[gutter.start : number]
            is_shared = sum(row[0].left < gutter.left < row[-1].left for row in head) > 1
            if is_shared and not any(piece.words[0].islower() and " " in piece.words for row in head for piece in row):
                return gutter._replace(start=number)
    return gutter


def _sides(rows: list[Row], gutter: _Gutter) -> _Sides | None:
    """Return the sides of a gutter, unless one is empty or the second has figures that belong to the first."""
    middle, within = (gutter.left + gutter.right) / 2, rows[gutter.start : gutter.stop]
    second = [[piece for piece in row if piece.left >= middle] for row in within if row[-1].left >= middle]
    if len(second) < 2 or _mostly(wording.is_figure, [part[len(part) > 1 and _is_item(part)] for part in second], 0.8):
        return None
    first = [[piece for piece in row if piece.left < middle] for row in within if row[0].left < middle]
    if not first:
        return None
    before, after = [_line_from(part[::-1]) for part in first], list(map(_line_from, second))
    return _Sides(first, second, before, after, len(first) + len(second) - len(within))


def _is_item(part: list[Piece]) -> bool:
    """Return whether the first piece is the bullet or the number of the text after it."""
    return len(part[0].words) <= 5 and part[1].left - part[0].right < _MAX_SPACE * part[0].height


def _line_from(part: list[Piece]) -> Piece:
    """Return the first piece, with those after it that only the stretched spaces of a justified line part from it."""
    line = part[0]
    for piece in part[1:_MAX_WORDS]:
        left, right = (line, piece) if line.left < piece.left else (piece, line)
        if right.left - left.right > _MAX_SPACE * line.height or line.width > _MIN_WIDTH * line.height:
            break
        line = Piece(left.left, right.right, line.y, line.height, (), f"{left.words} {right.words}", line.drawn)
    return line


def _are_columns(sides: _Sides) -> bool:
    """Return whether the text flows down each side. In a table, the sides start afresh together."""
    before, after = sides.before, sides.after
    if max(len(before), len(after)) < _MIN_PARAGRAPH:
        return False
    numbers_lines = len(before) >= _MIN_LIST and all(piece.words.isdecimal() for piece in before)
    if not numbers_lines and (_mostly(wording.is_label, before) or _mostly(wording.is_figure, before, 0.8)):
        return False
    on_first, on_second = _paragraphs(before), _paragraphs(after)
    if on_first and on_second:
        return not _start_together(before, after, is_prose=True)
    if any(_passes(lines, after) for lines in on_first) or any(_passes(lines, before) for lines in on_second):
        return not _start_together(before, after, is_prose=False)
    return _are_lists(sides)


def _mostly(is_so: Callable[[str], bool], pieces: list[Piece], share: float = 0.5) -> bool:
    allowed = (1 - share) * len(pieces)
    for piece in pieces:
        allowed -= not is_so(piece.words)
        if allowed <= 0:
            return False
    return True


def _paragraphs(side: list[Piece]) -> list[list[Piece]]:
    """Return the runs of full lines that continue each other. A table's cells start afresh, or are short."""
    runs = [[side[0]]]
    for above, piece in pairwise(side):
        is_full = above.width >= max(_MIN_WIDTH * above.height, 0.65 * piece.width)
        if is_full and above.overlaps(piece) and above.blank_to(piece) < _MAX_BLANK:
            runs[-1].append(piece)
        else:
            runs.append([piece])
    return [
        run
        for run in runs
        if len(run) >= _MIN_PARAGRAPH
        and sum(wording.runs_on(above.words, piece.words) for above, piece in pairwise(run)) >= 0.4 * (len(run) - 1)
        and wording.has_sentence_end(" ".join(piece.words for piece in run))
    ]


def _passes(paragraph: list[Piece], other: list[Piece]) -> bool:
    """Return whether a paragraph runs on past several lines of the other side, which then are not its labels."""
    top, bottom = paragraph[0].y + paragraph[0].height / 2, paragraph[-1].y - paragraph[-1].height / 2
    beside = [piece for piece in other if bottom < piece.y < top]
    # Items that each have a line of description beside them stand further apart than the lines do.
    return len(beside) >= _MIN_PARAGRAPH and any(
        above.y - below.y < 1.9 * paragraph[0].height for above, below in pairwise(beside)
    )


def _start_together(before: list[Piece], after: list[Piece], *, is_prose: bool) -> bool:
    """Return whether the sides start afresh on the same levels, as the cells of a table without rules do."""
    usual = min(_usual_blank(before), _usual_blank(after))
    starts = [
        {
            round(piece.y / 2): above.y
            for above, piece in pairwise(side)
            if above.blank_to(piece) > usual + _PARAGRAPH_BREAK
        }
        for side in (before, after)
    ]
    common = starts[0].keys() & starts[1].keys()
    if is_prose and all(abs(starts[0][level] - starts[1][level]) < 2 for level in common):
        return False  # Paragraphs may happen to be of one length, but cells seldom all are.
    return len(common) >= 1 + is_prose and len(common) >= 0.7 * max(map(len, starts))


def _usual_blank(side: list[Piece]) -> float:
    blanks = sorted(above.blank_to(below) for above, below in pairwise(side))
    return blanks[len(blanks) // 3] if blanks else _MAX_BLANK


def _are_lists(sides: _Sides) -> bool:
    """Return whether these are the columns of an index or a list. Only their drawing tells them from a table."""
    if all(_mostly(wording.has_leader, side, 0.4) for side in (sides.before, sides.after)):
        return True
    if len(sides.before) < _MIN_LIST or len(sides.after) < _MIN_PARAGRAPH:
        return False
    if any(sum(map(len, side)) > 1.5 * len(side) for side in (sides.first, sides.second)):
        return False
    is_one_to_one = sides.shared == len(sides.before) == len(sides.after)
    return not is_one_to_one and max(piece.drawn for piece in sides.before[1:-1]) < sides.after[1].drawn


def _are_blocks(sides: _Sides) -> bool:
    """Return whether the sides are addresses or groups of labelled values, which only happen to be level."""
    before, after = sides.before, sides.after
    if min(len(before), len(after)) < 2 or len(before) > 2 * _MAX_ADDRESS:
        return False
    if _mostly(wording.is_label, before) or _mostly(wording.is_figure, before, 0.7):
        return _is_labelled(sides.first) and _is_labelled(sides.second) and not _mostly(wording.is_label, before)
    if _is_labelled(sides.second):
        return True
    if _mostly(wording.is_figure, after, 0.7):
        return False
    if _is_address(sides.first):
        return _is_address([part[:1] for part in sides.second]) or _has_named_values(sides.second)
    if _is_address(sides.second) and (_is_labelled(sides.first) or _has_named_values(sides.first)):
        return True
    if min(len(before), len(after)) < _MIN_PARAGRAPH:
        return False
    is_dense = all(above.blank_to(below) < 0.7 for side in (before, after) for above, below in pairwise(side))
    return is_dense and 3 * sides.shared < min(len(before), len(after))


def _is_labelled(side: list[list[Piece]]) -> bool:
    return 2 * sum(wording.starts_with_label(part[0].words) for part in side) > len(side)


def _has_named_values(side: list[list[Piece]]) -> bool:
    """Return whether the side has labels without colons, each with a value. A table's column repeats itself."""
    pairs = [part for part in side if len(part) == 2 and wording.may_be_label(part[0].words)]
    values = sum(wording.has_digit(value.words) for _, value in pairs)
    return len({label.words for label, _ in pairs}) >= max(2, len(side) - 1) and 2 * values > len(pairs)


def _is_address(side: list[list[Piece]]) -> bool:
    """Return whether the side is a name and its address, or is under a heading such as "Bill to:"."""
    if len(side) > _MAX_ADDRESS or 2 * sum(len(part) > 1 for part in side) >= len(side):
        return False
    lines = [part[0].words for part in side]
    if wording.is_label(lines[0]):
        return not any(map(wording.is_label, lines[1:3]))
    found = [line for line in lines[1:] if wording.is_of_address(line)]
    # The cells of a table's column are of one shape: "Room 1", "Room 2".
    shapes = {("@" in line, line[0].isdigit(), line[-1].isdigit()) for line in found}
    return bool(found) and (len(found) == 1 or len(shapes) > 1 or len(found) == 2 < len(lines) - 1)
