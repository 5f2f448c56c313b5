"""The pictures and paths on a page, and whether they make it a scan."""

import ctypes
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from PIL import Image, ImageChops

from jobs.intake.formats.pdf import fast_calls
from jobs.intake.formats.pdf.page_text import Box, PageText
from jobs.intake.formats.picture_size import is_large
from jobs.intake.notes import STAMP_CHARACTERS

_SCAN_SHARE = 0.4  # of the page under pictures
_NOTICE_SHARE = 0.25  # of the page under lines of text; a page of text has more
_NOTICE_POINTS = 16  # the height of its lines; a slide's are higher
_OUTLINE_SEGMENTS = 500  # letters drawn as curves; a frame or a ruled page has fewer
_STROKE_POINTS = 10
_TILED_SHARE = 0.1  # of the page under small pictures, which may be the strips of a large one
_BACKGROUND_SHARE = 0.9
_MAX_LEVELS = 15
_MARGIN = 0.18  # of the page's height; it holds a letterhead or a notice
_PREVIEW_PIXELS = 850  # along the longer side
_CONTRAST = 40  # of 255
_WORD_CORNERS, _PARAGRAPH_CORNERS = 100, 2500  # as many as a word or two of print have, and a few lines


class _Print(NamedTuple):
    """How much printed text a page's pictures show, counted in sharp corners."""

    anywhere: int
    between_margins: int


#: The key is the pictures' checksums. A background is on every page, and is slow to draw.
SeenPictures = dict[tuple[int, ...], _Print]


class Drawing:
    def __init__(self, page: pdfium.PdfPage, text: PageText) -> None:
        self._page, self._text = page, text
        self._sheet = Box(*page.get_bbox()).turned(text.quarters)
        self._pictures: list[tuple[Box, Any]] = []
        self.strokes = text.strokes
        self._paths: list[Any] = []
        self._text_objects: list[Any] = []
        self._sides = [ctypes.c_float() for _ in range(4)]
        self._walk(page.raw, raw.FPDFPage_CountObjects(page), fast_calls.page_object, None, 0)

    def _walk(
        self, holder: Any, count: int, get: Callable[[Any, int], Any], matrix: pdfium.PdfMatrix | None, level: int
    ) -> None:
        for number in range(count):
            drawn = get(holder, number)
            kind = fast_calls.object_type(drawn)
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                self._text_objects.append(drawn)
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                self._paths.append(drawn)
                box = self._box(drawn, matrix)
                if box.height < _STROKE_POINTS and box.width > max(2, 1.5 * box.height):
                    self.strokes.append(box)
            elif kind == raw.FPDF_PAGEOBJ_IMAGE:
                self._pictures.append((self._box(drawn, matrix), drawn))
            elif kind == raw.FPDF_PAGEOBJ_FORM and level < _MAX_LEVELS:
                raw_matrix = raw.FS_MATRIX()
                raw.FPDFPageObj_GetMatrix(drawn, raw_matrix)
                local = pdfium.PdfMatrix.from_raw(raw_matrix)
                inner = local.multiply(matrix) if matrix else local
                self._walk(drawn, raw.FPDFFormObj_CountObjects(drawn), raw.FPDFFormObj_GetObject, inner, level + 1)

    def _box(self, drawn: Any, matrix: pdfium.PdfMatrix | None) -> Box:
        raw.FPDFPageObj_GetBounds(drawn, *self._sides)
        sides = [side.value for side in self._sides]
        return Box(*(matrix.on_rect(*sides) if matrix else sides)).turned(self._text.quarters)

    def is_scan(self, seen: SeenPictures) -> bool:
        text, area = self._text.text, self._page.get_width() * self._page.get_height()
        if not any(map(str.isalpha, text)):
            has_more = self._pictures or sum(map(raw.FPDFPath_CountSegments, self._paths)) >= _OUTLINE_SEGMENTS
            return bool(has_more) and len(text) < STAMP_CHARACTERS and not self._has_had_ocr()
        if sum(box.width * box.height for box, _ in self._pictures) < _SCAN_SHARE * area or self._has_had_ocr():
            return False
        lines = [box for box, _ in self._text.placed_lines]
        # A notice may run up the margin.
        is_small = sorted(min(box.height, box.width) for box in lines)[len(lines) // 2] < _NOTICE_POINTS
        reach = (0.5 - _MARGIN) * self._sheet.height
        is_body = 2 * sum(box.width > box.height and abs(box.y - self._sheet.y) < reach for box in lines) > len(lines)
        if len("".join(text.split())) < STAMP_CHARACTERS:
            return len(lines) < 2 or not is_body or self._measure_print(seen).anywhere > _WORD_CORNERS
        if not is_small or sum(box.width * box.height for box in lines) >= _NOTICE_SHARE * area:
            return False
        anywhere, between_margins = self._measure_print(seen)
        return between_margins > _WORD_CORNERS or anywhere > (_PARAGRAPH_CORNERS if is_body else _WORD_CORNERS)

    def has_unread_pictures(self, seen: SeenPictures) -> bool:
        """Return whether a picture could hold content. A letterhead cannot, nor a background without print."""
        area, reach = self._sheet.width * self._sheet.height, (0.5 - _MARGIN) * self._sheet.height
        boxes = [box for box, _ in self._pictures if abs(box.y - self._sheet.y) - box.height / 2 < reach]
        if not boxes or self._has_had_ocr():
            return False
        placed = [box for box in boxes if box.width * box.height < _BACKGROUND_SHARE * area]
        return (
            any(is_large(box.width, box.height, "pt") for box in placed)
            or sum(box.width * box.height for box in placed) > _TILED_SHARE * area
            or (len(placed) < len(boxes) and self._measure_print(seen).between_margins > _WORD_CORNERS)
        )

    def _has_had_ocr(self) -> bool:
        """Return whether the page has invisible text, which is how a scanner stores what it has read."""
        modes = map(raw.FPDFTextObj_GetTextRenderMode, self._text_objects)
        return bool(self._text.text.strip()) and raw.FPDF_TEXTRENDERMODE_INVISIBLE in modes

    def _measure_print(self, seen: SeenPictures) -> _Print:
        """Measure the print in the pictures. They are drawn together, as a scan may be in strips or layers."""
        key = tuple(_checksum(picture) for _, picture in self._pictures)
        if key not in seen:
            for drawn in (*self._text_objects, *self._paths):
                raw.FPDFPageObj_SetIsActive(drawn, False)
            scale = _PREVIEW_PIXELS / max(self._page.get_size())
            image = self._page.render(scale, grayscale=True, draw_annots=False).to_pil()
            margin = int(_MARGIN * image.height)
            middle = image.crop((0, margin, image.width, image.height - margin))
            seen[key] = _Print(_corners(image), _corners(middle))
        return seen[key]


def _checksum(picture: Any) -> int:
    data = ctypes.create_string_buffer(raw.FPDFImageObj_GetImageDataRaw(picture, None, 0))
    raw.FPDFImageObj_GetImageDataRaw(picture, data, len(data))
    return zlib.crc32(data)


def _corners(image: Image.Image) -> int:
    """Count sharp corners on bare paper. A photo has no paper, and bands and rules have few corners."""
    edges = ImageChops.difference(image, ImageChops.offset(image, 1, 0))
    corners = ImageChops.difference(edges, ImageChops.offset(edges, 0, 1))
    shades, pixels = image.histogram(), image.width * image.height
    paper = max(sum(shades[darkest : darkest + 80]) for darkest in range(96, 192, 16))
    return sum(corners.histogram()[_CONTRAST:]) if paper > 0.6 * pixels else 0
