"""Accents, superscripts and strokes through text, which a PDF shows only by where it draws them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from jobs.intake.content import Omitted
from jobs.intake.formats.pdf.page_text import Box, Line, PageText, around
from jobs.intake.normalize import LOWER, RAISE

_SPACING = "`´^ˆ~˜¯ˉ˘˙¨˚˝ˇ¸˛"
_JOINING = "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328"
_COMBINING = dict(zip(_SPACING, _JOINING, strict=True))
_LINE_CHARACTERS = 120
_ACCENT = re.compile(f"[{_SPACING}\u0300-\u036f]")
_NUMBER = re.compile(r"[0-9][0-9,–−-]*(?<=[0-9])")
_LETTERS_AFTER_NUMBER = re.compile(r"[0-9](?:\r\n| )?(?:st|nd|rd|th|er|re|ème|[a-z])\b")
_AS_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
# In heights of the line.
_SPACE, _MIN_RISE, _MAX_RISE, _OVERHANG = 0.12, 0.15, 0.7, 0.7
_THROUGH = (0.12, 0.45)  # above the baseline; an underline is below it
_NEAR = (0.06, 0.65)  # the same, by the line's first letter, as others may be of another size
_DASH_GAP, _THICKEST = 0.45, 0.15
_THIN_POINTS = 3.5


def attach_accents(page: PageText) -> None:
    """Join accents that TeX and others draw apart to their letters. One over no letter is an apostrophe, or code."""
    for accent in _ACCENT.finditer(page.text):
        at, box = accent.start(), page.box(accent.start())
        before, after = page.neighbour(at, -1), page.neighbour(at, 1)
        # Some programs draw a line's accents after all its letters.
        stands_alone = before != at - 1 and after != at + 1
        for letter in (before, after, *(range(max(0, at - _LINE_CHARACTERS), at) if stands_alone else ())):
            if letter is not None and _is_under(page, letter, box):
                dotted = page.shown[letter].replace("ı", "i").replace("ȷ", "j")
                page.shown[letter], page.shown[at] = dotted + _COMBINING.get(accent[0], accent[0]), ""
                if before is not None and letter not in (before, after):
                    page.close_up(before, at)
                elif before is not None and after is not None:
                    _rejoin(page, before, after)
                break


def _is_under(page: PageText, letter: int, accent: Box) -> bool:
    if not page.text[letter].isalpha() or page.text[letter] in _COMBINING:
        return False
    box = page.box(letter)
    return box.left < accent.x < box.right and abs(accent.y - box.y) < 0.7 * box.height


def mark_superscripts(page: PageText) -> None:
    """Mark the superscripts that have digits or follow them, which would otherwise change a number or a word."""
    for number in _NUMBER.finditer(page.text):
        has_sign = page.text.endswith(("-", "−", "+", "("), 0, number.start())
        last, before = number.end() - 1, page.neighbour(number.start() - has_sign, -1)
        level = page.baseline(last)
        if before is None or page.baseline(before) != level:
            _mark_if_raised(page, last, level)
    for letters in _LETTERS_AFTER_NUMBER.finditer(page.text):
        level = page.baseline(letters.end() - 1)
        if level != page.baseline(letters.start()):
            _mark_if_raised(page, letters.end() - 1, level)


def _mark_if_raised(page: PageText, last: int, level: float) -> None:
    first = last
    while first and not page.text[first - 1].isspace() and abs(page.baseline(first - 1) - level) < 0.1:
        first -= 1
    base = page.neighbour(first, -1)
    if base is None or RAISE in page.shown[first]:
        return
    below, box = page.box(base), page.box(first)
    rise, gap = level - page.baseline(base), box.left - below.right
    # The words of a scanner's invisible text each have a baseline of their own.
    reach = 0.4 if box.height < 0.85 * below.height else _SPACE
    if rise < 0 and box.height < 0.85 * below.height and base == first - 1 and page.text[base].isdigit():
        page.shown[first : last + 1] = [digit.translate(_AS_SUBSCRIPTS) for digit in page.shown[first : last + 1]]
    if not (_MIN_RISE * below.height < rise < _MAX_RISE * below.height and abs(gap) < reach * below.height):
        return
    while page.text[last + 1 : last + 2].strip() and abs(page.baseline(last + 1) - level) < 0.1:
        last += 1
    page.shown[first] = RAISE + page.shown[first]
    page.shown[last] += LOWER
    page.close_up(base, first)
    after = page.neighbour(last, 1)
    if after is not None and abs(page.baseline(after) - page.baseline(base)) < 0.1:
        _rejoin(page, last, after)


def _rejoin(page: PageText, first: int, last: int) -> None:
    """Remove the space or line break that PDFium adds where the text steps up or back."""
    left, right = page.box(first), page.box(last)
    if left.is_level_with(right):
        page.close_up(first, last, " " if left.gap_to(right) > _SPACE * max(left.height, right.height) else "")


def remove_struck(page: PageText, strokes: Sequence[Box], omitted: set[Omitted]) -> None:
    strokes = sorted(strokes, key=lambda stroke: stroke.y)
    levels = [stroke.y for stroke in strokes]
    for line in filter(None, page.lines()) if strokes else ():
        first = page.neighbour(line[0] - 1, 1) or 0
        height, base = page.box(first).height, page.baseline(first)
        near = strokes[bisect_left(levels, base + _NEAR[0] * height) : bisect_right(levels, base + _NEAR[1] * height)]
        for pieces in _runs(near, _DASH_GAP * height) if near else ():
            if _strike(page, line, pieces):
                omitted.add(Omitted.STRUCK)


def _runs(strokes: list[Box], gap: float) -> list[list[Box]]:
    """Group the pieces or dashes that make up each stroke."""
    runs: list[list[Box]] = []
    for stroke in sorted(strokes):
        if runs and stroke.left <= runs[-1][-1].right + gap:
            runs[-1].append(stroke)
        else:
            runs.append([stroke])
    return runs


def _strike(page: PageText, line: Line, pieces: list[Box]) -> bool:
    """Remove the text that a stroke crosses, and return whether any was. A grid line or rule runs on past text."""
    stroke, span = around(pieces), around(map(page.box, (line[0], page.neighbour(line[-1] + 1, -1) or 0)))
    if span.gap_to(stroke) > span.height:
        return False
    crossed = [index for index in page.inked(line) if _is_crossed(page, index, pieces)]
    if not any(page.text[index].isalnum() for index in crossed):
        return False
    boxes = list(map(page.box, crossed))
    under = around(boxes)
    if max(under.left - stroke.left, stroke.right - under.right) > _OVERHANG * boxes[0].height:
        return False
    for index in crossed:
        page.shown[index] = ""
    page.close_up(crossed[0], crossed[-1])
    if page.text[crossed[0] - 1 : crossed[0]] in (" ", "\n", ""):
        page.close_up(crossed[-1], min(crossed[-1] + 2, line[-1]))
    return True


def _is_crossed(page: PageText, index: int, pieces: list[Box]) -> bool:
    box = page.box(index)
    return any(
        _THROUGH[0] * box.height <= piece.y - page.baseline(index) <= _THROUGH[1] * box.height
        and piece.height < max(_THIN_POINTS, _THICKEST * box.height)
        for piece in pieces
        if piece.left - 0.25 < box.x < piece.right + 0.25
    )
