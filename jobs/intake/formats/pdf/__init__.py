"""PDF: the text of each page, or the page itself where it is a scan."""

import io
import math
import re
from collections.abc import Iterator
from functools import partial

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from jobs.intake.content import DAMAGED, LOCKED, Content, Member, Scan, Unreadable
from jobs.intake.limits import MAX_OCR_PIXELS, UnpackBudget, check_size

_STAMP_CHARACTERS = 200  # a fax header, a Bates number and a page number together
_SCAN_SHARE = 0.4  # of the page under pictures
_OUTLINE_SEGMENTS = 500  # letters drawn as curves; a frame or a ruled page has fewer
_DPI = 300
# A PDF has no paragraphs. A long line that runs on in a small letter, and not in "a)", was only wrapped.
_WRAP = re.compile(r"(?<=[^\n]{29}[^\n\-\u2010\xad])\n(?=(\w)(?![.)]))")


def read(data: bytes, budget: UnpackBudget) -> Content:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise Unreadable(LOCKED if locked else DAMAGED) from error
    pages: list[str | Scan] = []
    usual_page_bytes, lost = len(data) // max(1, len(document)), 0
    for number in range(len(document)):
        try:
            text, is_scan = _examine(document, number)
        except pdfium.PdfiumError:
            text, is_scan, lost = "", False, lost + 1  # it keeps its place, so that later pages keep their numbers
        pages.append(Scan(partial(_alone, document, number, usual_page_bytes), text) if is_scan else text)
    note = None
    if lost:
        note = f"It is damaged: {lost} of {len(document)} pages could not be read. Get another copy."
    attachments = map(document.get_attachment, range(document.count_attachments()))
    members = [Member(file.get_name(), partial(_attached, file, budget)) for file in attachments]
    return Content(pages, members, note, has_pages=True)


def draw(page: pdfium.PdfPage) -> pdfium.PdfBitmap:
    width, height = page.get_size()
    return page.render(min(_DPI / 72, math.sqrt(MAX_OCR_PIXELS / (width * height))), grayscale=True)


def _examine(document: pdfium.PdfDocument, number: int) -> tuple[str, bool]:
    page = document[number]
    # What was typed into a form is in annotations, which have no part in the page's text until they are flattened.
    if document.get_formtype() and raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_SUCCESS:
        page.close()
        page = document[number]
    try:
        text = _unwrap(page.get_textpage().get_text_range())
        return text, len("".join(text.split())) < _STAMP_CHARACTERS and _is_scan(page, text)
    finally:
        page.close()


def _unwrap(text: str) -> str:
    text = _WRAP.sub(lambda wrap: " " if wrap[1].islower() else "\n", re.sub(r" ?\r\n", "\n", text))
    # PDFium puts a mark in place of a line-end hyphen and its line break. `normalize` decides on joining.
    return re.sub(r"[\ufffe\x02]", "-\n", text)


def _is_scan(page: pdfium.PdfPage, text: str) -> bool:
    pictured, segments = 0.0, 0
    for drawn, area in _objects(page):
        if drawn.type == raw.FPDF_PAGEOBJ_IMAGE:
            pictured += area
        elif drawn.type == raw.FPDF_PAGEOBJ_PATH:
            segments += raw.FPDFPath_CountSegments(drawn)
        elif text.strip() and raw.FPDFTextObj_GetTextRenderMode(drawn) == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
            return False  # the scanner has done OCR already
    if any(map(str.isalpha, text)):
        return bool(pictured >= _SCAN_SHARE * page.get_width() * page.get_height())
    return pictured > 0 or segments >= _OUTLINE_SEGMENTS


def _objects(page: pdfium.PdfPage) -> Iterator[tuple[pdfium.PdfObject, float]]:
    """Each with the area that it covers if it is a picture: a unit square, through its matrix and those around it."""
    scales = [1.0]
    for drawn in page.get_objects():
        area = 0.0
        if drawn.type in (raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_FORM):
            matrix = drawn.get_matrix()
            area = scales[drawn.level] * abs(matrix.a * matrix.d - matrix.b * matrix.c)
            scales[drawn.level + 1 :] = [area]
        yield drawn, area


def _alone(document: pdfium.PdfDocument, number: int, usual_page_bytes: int) -> bytes:
    saved = io.BytesIO()
    single = pdfium.PdfDocument.new()
    single.import_pages(document, [number])
    single.save(saved)
    single.close()
    # Some scanners list every page's picture among each page's resources, and the copy takes them all along.
    if saved.tell() > 4 * usual_page_bytes + 500_000:
        saved = io.BytesIO()
        page = document[number]
        draw(page).to_pil().save(saved, "JPEG", quality=85)
        page.close()
    return saved.getvalue()


def _attached(file: pdfium.PdfAttachment, budget: UnpackBudget) -> bytes:
    data = bytes(file.get_data())
    check_size(len(data))
    budget.unpack(len(data))
    return data
