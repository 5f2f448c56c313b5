"""Puts a page's text in reading order: as it is laid out, and from the right in Hebrew and Arabic."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from itertools import groupby

from jobs.intake.formats.pdf.columns import blocks
from jobs.intake.formats.pdf.page_text import Box, Line, PageText, around
from jobs.intake.formats.pdf.pieces import Sheet
from jobs.intake.formats.pdf.tables import read_rows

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


def as_laid_out(page: PageText, lines: list[Line]) -> list[Line]:
    """Return the lines as they are laid out, in whatever order they were drawn. Text at an angle comes last."""
    has_right_to_left = _has_right_to_left(page)
    from_right = has_right_to_left and _reads_from_right(page)
    sheet = Sheet(page, lines, has_right_to_left=has_right_to_left, from_right=from_right)
    if sum(map(len, sheet.askew)) >= sum(len(piece.line) for piece in sheet.pieces):
        return lines
    return [*(piece.line for block in blocks(sheet) for piece in read_rows(sheet, block)), *sheet.askew]


def _has_right_to_left(page: PageText) -> bool:
    return not page.text.isascii() and bool(_RIGHT_TO_LEFT.search(page.text))


def _reads_from_right(page: PageText) -> bool:
    return len(_RIGHT_TO_LEFT_WORD.findall(page.text)) >= len(_LATIN_WORD.findall(page.text))


def right_to_left(page: PageText, lines: list[Line]) -> list[Line]:
    """Reorder Hebrew and Arabic, which a PDF draws in any order and PDFium reverses only in part."""
    if not _has_right_to_left(page):
        return lines
    page_from_right = _reads_from_right(page)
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
