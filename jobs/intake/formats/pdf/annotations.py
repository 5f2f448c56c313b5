"""Form fields, ticks and typed notes, which lie over a page and are not part of its text."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from jobs.intake.content import Omitted
from jobs.intake.formats.pdf.page_text import Box, Line, PageText

_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_MAY_SHOW_TEXT = (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_WATERMARK)
_TICKS = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_CHOICES = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)


class _Entry(NamedTuple):
    box: Box
    words: str
    is_tick: bool = False


@dataclass
class Annotations:
    entries: list[_Entry] = field(default_factory=list)
    struck: list[Box] = field(default_factory=list)
    #: Some, such as a stamp or a signature, tell their text only by drawing it. All others are now hidden.
    need_flattening: bool = False


def read_annotations(document: pdfium.PdfDocument, page: pdfium.PdfPage, omitted: set[Omitted]) -> Annotations:
    annotations = Annotations()
    items = [raw.FPDFPage_GetAnnot(page, number) for number in range(raw.FPDFPage_GetAnnotCount(page))]
    if not items:
        return annotations
    shown = [(item, raw.FPDFAnnot_GetSubtype(item)) for item in items if not raw.FPDFAnnot_GetFlags(item) & _UNSEEN]
    # PDFium turns off a tick that has a value and no state, so the states are taken first.
    states = [_string(raw.FPDFAnnot_GetStringValue, item, b"AS") for item, _ in shown]
    with _form(document, page, any(kind == raw.FPDF_ANNOT_WIDGET for _, kind in shown)) as form:
        pairs = zip(shown, states, strict=True)
        done = [item for (item, kind), state in pairs if _record(item, kind, state, form, annotations, omitted)]
    annotations.need_flattening = len(done) < len(shown)
    for item in done if annotations.need_flattening else ():
        raw.FPDFAnnot_SetFlags(item, raw.FPDF_ANNOT_FLAG_HIDDEN)
    for item in items:
        raw.FPDFPage_CloseAnnot(item)
    return annotations


@contextmanager
def _form(document: pdfium.PdfDocument, page: pdfium.PdfPage, has_fields: bool) -> Iterator[Any]:
    """Open a form environment. pypdfium2 opens none for pages copied out of their form, which keep their fields."""
    if not has_fields:
        yield None
        return
    settings = raw.FPDF_FORMFILLINFO(version=1)
    form = raw.FPDFDOC_InitFormFillEnvironment(document, settings)
    raw.FORM_OnAfterLoadPage(page, form)
    try:
        yield form
    finally:
        raw.FORM_OnBeforeClosePage(page, form)
        raw.FPDFDOC_ExitFormFillEnvironment(form)


def _record(item: Any, kind: int, state: str, form: Any, annotations: Annotations, omitted: set[Omitted]) -> bool:
    """Record an annotation, and return whether everything that it shows is now known."""
    if kind == raw.FPDF_ANNOT_LINK:
        return True
    sides = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(item, sides)
    box = _box([sides.left, sides.right], [sides.bottom, sides.top])
    words = _string(raw.FPDFAnnot_GetStringValue, item, b"Contents")
    if kind == raw.FPDF_ANNOT_WIDGET:
        field_kind = raw.FPDFAnnot_GetFormFieldType(form, item)
        flags = raw.FPDFAnnot_GetFormFieldFlags(form, item) if field_kind == raw.FPDF_FORMFIELD_TEXTFIELD else 0
        if field_kind == raw.FPDF_FORMFIELD_PUSHBUTTON or flags & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
            return True
        words = _value(form, item, field_kind, state)
        annotations.entries += [_Entry(box, words, field_kind in _TICKS)] if words else []
    elif kind == raw.FPDF_ANNOT_FREETEXT:
        annotations.entries += [_Entry(box, words)] if words else []
    elif kind == raw.FPDF_ANNOT_STRIKEOUT:
        annotations.struck += list(_quads(item)) or [box]
    elif kind not in _MAY_SHOW_TEXT and (words or kind == raw.FPDF_ANNOT_INK):
        omitted.add(Omitted.COMMENTS)
    if kind == raw.FPDF_ANNOT_STAMP or kind == raw.FPDF_ANNOT_WATERMARK or not words:
        return kind not in _MAY_SHOW_TEXT or not raw.FPDFAnnot_HasKey(item, b"AP")
    return True


def _value(form: Any, widget: Any, kind: int, state: str) -> str:
    if kind in _TICKS:
        return "[ ]" if (state or _widget_value(form, widget)) in ("", "Off") else "[x]"
    if kind in _CHOICES:
        options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
        chosen = (option for option in options if raw.FPDFAnnot_IsOptionSelected(form, widget, option))
        labels = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, option) for option in chosen)
        if labels:
            return labels
    return "" if kind == raw.FPDF_FORMFIELD_SIGNATURE else _widget_value(form, widget)


def _widget_value(form: Any, widget: Any) -> str:
    """Prefer the widget's value to its field's: PDFium gives two copies of a form the values of the first."""
    return _string(raw.FPDFAnnot_GetStringValue, widget, b"V") or _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)


def _string(get: Callable[..., int], *arguments: Any) -> str:
    buffer = (ctypes.c_ushort * (get(*arguments, None, 0) // 2 + 1))()
    get(*arguments, buffer, ctypes.sizeof(buffer))
    return "\n".join(bytes(buffer).decode("utf-16-le", "replace").rstrip("\0").strip().splitlines())


def _quads(item: Any) -> Iterator[Box]:
    for number in range(raw.FPDFAnnot_CountAttachmentPoints(item)):
        at = raw.FS_QUADPOINTSF()
        raw.FPDFAnnot_GetAttachmentPoints(item, number, at)
        yield _box([at.x1, at.x2, at.x3, at.x4], [at.y1, at.y2, at.y3, at.y4])


def _box(xs: list[float], ys: list[float]) -> Box:
    return Box(min(xs), min(ys), max(xs), max(ys))


def strokes_in(page: PageText, struck: list[Box]) -> list[Box]:
    return [box._replace(bottom=box.y, top=box.y) for box in (marked.turned(page.quarters) for marked in struck)]


def place_entries(page: PageText, entries: list[_Entry]) -> None:
    """Insert each entry beside the words that it answers: those on its level, or else those above it."""
    entries = [entry._replace(box=entry.box.turned(page.quarters)) for entry in entries]
    # Go from the top, and from the left among entries on about the same level.
    entries.sort(key=lambda entry: (-round(entry.box.top / 8), entry.box.left))
    before: dict[int, str] = {}
    last = Box(0, 0, 0, 0)  # The last entry with no words beside it, so that a table's row stays on one line.
    for box, words, is_tick in entries:
        level = [(near, line) for near, line in page.placed_lines if near.is_level_with(box)]
        left = [(near, line) for near, line in level if near.left < box.right]
        right = [(near, line) for near, line in level if near.left >= box.right]
        above = [(near, line) for near, line in page.placed_lines if near.y > box.top]
        over = [(near, line) for near, line in above if near.gap_to(box) < 0 and near.bottom - box.top < near.height]
        captions = [line for near, line in right if near.left - box.right < 2 * near.height]
        if captions and (is_tick or not (left or over)):
            before[captions[0][0]] = f"{before.get(captions[0][0], '')}{words} "
        elif left or over:
            line = min(left or over, key=lambda placed: (max(0, placed[0].gap_to(box)), -placed[0].y))[1]
            page.shown[_last_before(page, line, box.right)] += f" {words}"
        elif above:
            separator = " " if box.is_level_with(last) else "\n"
            page.shown[min(above, key=lambda placed: (placed[0].y, -placed[0].right))[1][-1]] += separator + words
            last = box
        else:
            highest = max(page.placed_lines, key=lambda placed: (placed[0].y, -placed[0].left), default=None)
            start = highest[1][0] if highest else 0
            before[start] = f"{before.get(start, '')}{words}\n"
    for index, words in before.items():
        page.shown[index] = words + page.shown[index]


def _last_before(page: PageText, line: Line, x: float) -> int:
    """Return the index of the last character of the last word that starts left of `x`."""
    starts = [index for index in page.inked(line) if index == line[0] or page.text[index - 1].isspace()]
    start = max((index for index in starts if page.box(index).x < x), default=line[0])
    return next((index - 1 for index in range(start, line[-1]) if page.text[index].isspace()), line[-1])
