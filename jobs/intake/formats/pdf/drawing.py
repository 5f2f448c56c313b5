"""What is drawn on a page beside its text, and whether that is a scan."""

import ctypes
from collections.abc import Callable
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from jobs.intake.formats.pdf.page_text import Box, PageText
from jobs.intake.notes import STAMP_CHARACTERS

_SCAN_SHARE = 0.4  # of the page under pictures
_NOTICE_SHARE = 0.15  # of the page under lines of text; a page of text has more
_NOTICE_POINTS = 16  # the height of its lines; a slide's are higher
_OUTLINE_SEGMENTS = 500  # letters drawn as curves; a frame or a ruled page has fewer
_STROKE_POINTS = 3.5
_SPECK_AREA = 400  # in square points; smaller pictures are bullets and rules
_MOST_LEVELS = 15


class Drawing:
    def __init__(self, page: pdfium.PdfPage, text: PageText) -> None:
        self._page, self._text = page, text
        self._pictures: list[tuple[float, Any]] = []  # each with the area that it covers
        self.strokes: list[Box] = []  # thin and level
        self._paths: list[Any] = []
        self._writing: list[Any] = []
        self._sides = [ctypes.c_float() for _ in range(4)]
        self._walk(page.raw, raw.FPDFPage_CountObjects(page), raw.FPDFPage_GetObject, None, 0)

    def _walk(
        self, holder: Any, count: int, get: Callable[[Any, int], Any], matrix: pdfium.PdfMatrix | None, level: int
    ) -> None:
        for number in range(count):
            kind = raw.FPDFPageObj_GetType(drawn := get(holder, number))
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                self._writing.append(drawn)
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                self._paths.append(drawn)
                box = self._box(drawn, matrix)
                if box.height < _STROKE_POINTS < box.width:
                    self.strokes.append(box)
            elif kind == raw.FPDF_PAGEOBJ_IMAGE:
                box = self._box(drawn, matrix)
                self._pictures.append((box.width * box.height, drawn))
            elif kind == raw.FPDF_PAGEOBJ_FORM and level < _MOST_LEVELS:
                raw.FPDFPageObj_GetMatrix(drawn, found := raw.FS_MATRIX())
                own = pdfium.PdfMatrix.from_raw(found)
                inner = own.multiply(matrix) if matrix else own
                self._walk(drawn, raw.FPDFFormObj_CountObjects(drawn), raw.FPDFFormObj_GetObject, inner, level + 1)

    def _box(self, drawn: Any, matrix: pdfium.PdfMatrix | None) -> Box:
        raw.FPDFPageObj_GetBounds(drawn, *self._sides)
        sides = [side.value for side in self._sides]
        return Box(*(matrix.on_rect(*sides) if matrix else sides)).turned(self._text.quarters)

    def is_scan(self) -> bool:
        text, area = self._text.text, self._page.get_width() * self._page.get_height()
        if not any(map(str.isalpha, text)):
            has_more = self._pictures or sum(map(raw.FPDFPath_CountSegments, self._paths)) >= _OUTLINE_SEGMENTS
            return bool(has_more) and len(text) < STAMP_CHARACTERS and not self._has_had_ocr()
        if sum(covered for covered, _ in self._pictures) < _SCAN_SHARE * area or self._has_had_ocr():
            return False
        if len("".join(text.split())) < STAMP_CHARACTERS:
            return True
        lines = [box for box, _ in self._text.placed_lines]
        # A notice may run up the margin.
        is_small = sorted(min(box.height, box.width) for box in lines)[len(lines) // 2] < _NOTICE_POINTS
        is_notice = is_small and sum(box.width * box.height for box in lines) < _NOTICE_SHARE * area
        return is_notice and self._looks_like_print(max(self._pictures, key=lambda picture: picture[0])[1])

    def has_unread_pictures(self) -> bool:
        return any(covered > _SPECK_AREA for covered, _ in self._pictures) and not self._has_had_ocr()

    def _has_had_ocr(self) -> bool:
        """A scanner puts what it has read over the picture, as invisible text."""
        modes = map(raw.FPDFTextObj_GetTextRenderMode, self._writing)
        return bool(self._text.text.strip()) and raw.FPDF_TEXTRENDERMODE_INVISIBLE in modes

    def _looks_like_print(self, picture: Any) -> bool:
        """Mostly paper, with some ink. A photo or a background is not."""
        try:
            image = pdfium.PdfBitmap.from_raw(raw.FPDFImageObj_GetBitmap(picture)).to_pil().convert("L")
        except (pdfium.PdfiumError, ValueError):
            return True
        shades, pixels = image.histogram(), image.width * image.height
        if sum(shades[:128]) > 0.9 * pixels and sum(shades[1:255]) == 0:  # a stencil, in which ink is white
            shades.reverse()
        return bool(sum(shades[160:]) > 0.7 * pixels and sum(shades[:128]) > 0.0005 * pixels)
