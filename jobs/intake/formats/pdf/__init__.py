"""PDF: the text of each page, or the page itself where it is a scan."""

import io
import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from jobs.intake.content import (
    DAMAGED,
    LOCKED,
    MAX_OCR_PIXELS,
    Content,
    Member,
    Omitted,
    Scan,
    UnpackBudget,
    Unreadable,
    check_size,
)
from jobs.intake.formats import format_of, invoice
from jobs.intake.formats.pdf import font_map, marks, xfa
from jobs.intake.formats.pdf.annotations import place_entries, read_annotations, strokes_in
from jobs.intake.formats.pdf.drawing import Drawing, SeenPictures
from jobs.intake.formats.pdf.page_text import PageText
from jobs.intake.formats.pdf.reading_order import as_laid_out, right_to_left
from jobs.intake.notes import STAMP_CHARACTERS, has_text
from jobs.intake.preface import with_preface

_DPI = 300


def read(data: bytes, budget: UnpackBudget) -> Content:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise Unreadable(LOCKED if locked else DAMAGED) from error
    attachments = map(document.get_attachment, range(document.count_attachments()))
    members = [Member(file.get_name(), _loader(file, budget)) for file in attachments]
    preface, members = _own_invoice(members)
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        return Content(["\n\n".join(filter(None, (preface, xfa.text_of(document, budget))))], members)
    pages: list[str | Scan] = []
    omitted: set[Omitted] = set()
    seen: SeenPictures = {}
    untouched = cache(partial(pdfium.PdfDocument, data))  # Reading hides annotations that OCR must see.
    usual_page_bytes = len(data) // max(1, len(document))
    lost = 0
    for number in range(len(document)):
        load_scan = partial(_single_page, untouched, number, usual_page_bytes)
        try:
            pages.append(_page(document, number, load_scan, omitted, seen))
        except pdfium.PdfiumError:
            pages.append("")  # Later pages must keep their numbers.
            lost += 1
    if preface:
        pages[0] = with_preface(preface, pages[0], has_text(pages[0]))
    note = f"It is damaged: {lost} of {len(document)} pages could not be read. Get another copy." if lost else None
    return Content(pages, members, note, has_pages=True, omitted=omitted)


def _own_invoice(members: list[Member]) -> tuple[str, list[Member]]:
    """Return the text of the invoice that the PDF carries as XML, if there is one, and its other attachments."""
    texts: dict[int, str] = {}
    for number, member in enumerate(members):
        if format_of(member.name) == "invoice.read":
            with suppress(Unreadable, pdfium.PdfiumError):  # It stays a member, whose row gives the reason.
                if isinstance(data := member.load(), bytes) and invoice.is_invoice(data):
                    texts[number] = invoice.text_of(data)
    # One invoice may be there in two syntaxes. Those with different numbers are documents of their own.
    if len({tuple(text.split("\n", 2)[:2]) for text in texts.values()}) != 1:
        return "", members
    return max(texts.values(), key=len), [member for number, member in enumerate(members) if number not in texts]


def draw(page: pdfium.PdfPage) -> pdfium.PdfBitmap:
    width, height = page.get_size()
    return page.render(min(_DPI / 72, math.sqrt(MAX_OCR_PIXELS / (width * height))), grayscale=True)


def _page(
    document: pdfium.PdfDocument, number: int, load_scan: Callable[[], bytes], omitted: set[Omitted], seen: SeenPictures
) -> str | Scan:
    page = document[number]
    try:
        annotations = read_annotations(document, page, omitted)
        if annotations.need_flattening and raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_SUCCESS:
            page.close()
            page = document[number]
        text = PageText(page)
        lost = font_map.remove_gibberish(text)
        if lost and (1 - lost) * len(text.text) < 2 * STAMP_CHARACTERS:
            return Scan(load_scan, has_broken_font=True)
        drawing = Drawing(page, text)
        marks.remove_struck(text, [*drawing.strokes, *strokes_in(text, annotations.struck)], omitted)
        marks.attach_accents(text)
        marks.mark_superscripts(text)
        place_entries(text, annotations.entries)
        words = font_map.mark_lost_words(text.joined(as_laid_out(text, right_to_left(text, text.lines()))))
        if lost or drawing.is_scan(seen):
            return Scan(load_scan, words)
        if drawing.has_unread_pictures(seen):
            omitted.add(Omitted.PICTURES)
        return words
    finally:
        page.close()


def _single_page(opened: Callable[[], pdfium.PdfDocument], number: int, usual_page_bytes: int) -> bytes:
    document = opened()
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


def _loader(file: pdfium.PdfAttachment, budget: UnpackBudget) -> Callable[[], bytes]:
    load = partial(_attached, file, budget)
    # XML is looked at before its turn comes, and must be charged to the budget only once.
    return cache(load) if format_of(file.get_name()) == "invoice.read" else load


def _attached(file: pdfium.PdfAttachment, budget: UnpackBudget) -> bytes:
    data = bytes(file.get_data())
    check_size(len(data))
    budget.unpack(len(data))
    return data
