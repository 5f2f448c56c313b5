"""Accents, superscripts and strokes through text, which a PDF shows only by where it draws them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from jobs.intake.content import Omitted
from jobs.intake.formats.pdf.page_text import Box, Line, PageText, around
from jobs.intake.normalize import LOWER, RAISE

_COMBINING = dict(
    zip("`´^ˆ~˜¯ˉ˘˙¨˚˝ˇ¸˛", "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328", strict=True)
)  # fmt: skip
_ACCENT = re.compile(f"[{''.join(_COMBINING)}\u0300-\u036f]")
_NUMBER = re.compile(r"[0-9][0-9,–−-]*(?<=[0-9])")
_ORDINAL = re.compile(r"\r\n(?:st|nd|rd|th|er?|re|ème|[oa])\r\n")
# In heights of the line.
_SPACE, _LEAST_RISE, _MOST_RISE, _OVERHANG = 0.12, 0.15, 0.7, 0.7
_THROUGH = (0.12, 0.45)  # above the baseline; an underline is below it


def attach_accents(page: PageText) -> None:
    """TeX and others draw an accent apart from its letter. One that is over no letter is an apostrophe, or code."""
    for accent in _ACCENT.finditer(page.text):
        at, box = accent.start(), page.box(accent.start())
        before, after = page.neighbour(at, -1), page.neighbour(at, 1)
        for letter in (before, after):
            if letter is not None and _is_under(page, letter, box):
                dotted = page.shown[letter].replace("ı", "i").replace("ȷ", "j")
                page.shown[letter], page.shown[at] = dotted + _COMBINING.get(accent[0], accent[0]), ""
                if before is not None and after is not None:
                    _rejoin(page, before, after)
                break


def _is_under(page: PageText, letter: int, accent: Box) -> bool:
    if not page.text[letter].isalpha() or page.text[letter] in _COMBINING:
        return False
    box = page.box(letter)
    return box.left < accent.x < box.right and abs(accent.y - box.y) < 0.7 * box.height


def mark_superscripts(page: PageText) -> None:
    """Those with digits, which would change the number or the word before them."""
    for number in _NUMBER.finditer(page.text):
        has_sign = page.text.endswith(("-", "−", "+", "("), 0, number.start())
        last, before = number.end() - 1, page.neighbour(number.start() - has_sign, -1)
        level = page.baseline(last)
        if before is None or page.baseline(before) != level:
            _mark_if_raised(page, last, level)
    for ordinal in _ORDINAL.finditer(page.text):
        _mark_if_raised(page, ordinal.end() - 3, page.baseline(ordinal.end() - 3))


def _mark_if_raised(page: PageText, last: int, level: float) -> None:
    first = last
    while first and not page.text[first - 1].isspace() and abs(page.baseline(first - 1) - level) < 0.1:
        first -= 1
    if (base := page.neighbour(first, -1)) is None or RAISE in page.shown[first]:
        return
    below, box = page.box(base), page.box(first)
    rise, gap = level - page.baseline(base), box.left - below.right
    # The words of a scanner's invisible text each have a baseline of their own.
    reach = 0.4 if box.height < 0.85 * below.height else _SPACE
    if not (_LEAST_RISE * below.height < rise < _MOST_RISE * below.height and abs(gap) < reach * below.height):
        return
    while page.text[last + 1 : last + 2].strip() and abs(page.baseline(last + 1) - level) < 0.1:
        last += 1
    page.shown[first] = RAISE + page.shown[first]
    page.shown[last] += LOWER
    page.close_up(base, first)
    if (after := page.neighbour(last, 1)) is not None and abs(page.baseline(after) - page.baseline(base)) < 0.1:
        _rejoin(page, last, after)


def _rejoin(page: PageText, first: int, last: int) -> None:
    """PDFium takes a step up or back for a space or a new line."""
    one, other = page.box(first), page.box(last)
    if one.is_level_with(other):
        page.close_up(first, last, " " if one.gap_to(other) > _SPACE * max(one.height, other.height) else "")


def remove_struck(page: PageText, strokes: Sequence[Box], omitted: set[Omitted]) -> None:
    strokes = sorted(strokes, key=lambda stroke: stroke.y)
    levels = [stroke.y for stroke in strokes]
    for line in filter(None, page.lines()) if strokes else ():
        first = page.neighbour(line[0] - 1, 1) or 0
        height, base = page.box(first).height, page.baseline(first)
        low, high = (base + share * height for share in _THROUGH)
        for stroke in _merged(strokes[bisect_left(levels, low) : bisect_right(levels, high)]):
            if _strike(page, line, stroke, _OVERHANG * height):
                omitted.add(Omitted.STRUCK)


def _merged(strokes: list[Box]) -> list[Box]:
    """One stroke may be drawn in pieces."""
    merged: list[Box] = []
    for stroke in sorted(strokes):
        if merged and stroke.left <= merged[-1].right + 0.5:
            merged[-1] = merged[-1]._replace(right=max(stroke.right, merged[-1].right))
        else:
            merged.append(stroke)
    return merged


def _strike(page: PageText, line: Line, stroke: Box, slack: float) -> bool:
    """A stroke starts and ends with its text. A chart's grid or a table's rule runs on past it."""
    ends = (line[0], page.neighbour(line[-1] + 1, -1) or 0)
    if around(map(page.box, ends)).gap_to(stroke) > slack:
        return False
    crossed = [index for index in page.inked(line) if stroke.left < page.box(index).x < stroke.right]
    if not any(page.text[index].isalnum() for index in crossed):
        return False
    boxes = list(map(page.box, crossed))
    if min(box.left for box in boxes) - stroke.left > slack or stroke.right - max(box.right for box in boxes) > slack:
        return False
    # The line under a raised letter, as in "ª", is as high as a stroke through the others.
    if stroke.y - page.baseline(crossed[0]) < _THROUGH[0] * boxes[0].height:
        return False
    for index in crossed:
        page.shown[index] = ""
    page.close_up(crossed[0], crossed[-1])
    if page.text[crossed[0] - 1 : crossed[0]] in (" ", "\n", ""):
        page.close_up(crossed[-1], min(crossed[-1] + 2, line[-1]))
    return True
