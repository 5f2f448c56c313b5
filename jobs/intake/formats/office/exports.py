"""HTML, XML and text that other programs export under the name of a Word or Excel file."""

import base64
import re
from dataclasses import replace

from lxml import etree

from jobs.intake.content import DAMAGED, Content, Omitted, UnpackBudget, Unreadable
from jobs.intake.formats import office, reader
from jobs.intake.formats.office.model import BODY, FOOTER, HEADER, arrange, row
from jobs.intake.formats.office.package import Element, attribute, local_name, parse, remove, zipped
from jobs.intake.formats.office.sheets import margin_text
from jobs.intake.formats.text import decode
from jobs.intake.normalize import LOWER, RAISE

_MIME = re.compile(r"(?:[\w-]+:.*\n(?:[ \t].*\n)*){0,20}?content-type:\s*(?:multipart/|text/html)", re.IGNORECASE)
_HTML = re.compile(r"<(?:!doctype html|html|head|body|meta|table|div|p|h[1-6])\b", re.IGNORECASE)
_OFFICE_XML = re.compile(r"<(?:\w+:)?(Workbook|wordDocument|package)\s[^<>]*schemas.microsoft.com")
_WORD_2003 = "http://schemas.microsoft.com/office/word/2003/wordml"
_WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_ANNOTATIONS = {"Word.Deletion": Omitted.STRUCK, "Word.Comment": Omitted.COMMENTS}
_SECTIONS = {"hdr": HEADER, "ftr": FOOTER, "footnote": BODY, "endnote": BODY}
_HEAD_CHARACTERS = 20_000
_MAX_COLUMNS = 16_384


def read(data: bytes, budget: UnpackBudget) -> Content:
    try:
        text = decode(data).lstrip()
    except Unreadable:
        raise Unreadable(DAMAGED) from None
    head = text[:_HEAD_CHARACTERS]
    if not head.strip("\0"):
        raise Unreadable(DAMAGED)
    if _MIME.match(head):
        return reader("mail.read_mht")(data, budget)
    if head.startswith("<") and (kind := _OFFICE_XML.search(head)):
        root = parse(re.sub(r"\A<\?xml[^>]*>", "", text).encode())
        if kind[1] == "Workbook":
            return _workbook(root)
        omitted: set[Omitted] = set()
        parts = _parts(root) if kind[1] == "package" else _word_parts(root, omitted)
        content = office.read(zipped(parts.items()), budget)
        return replace(content, omitted={*omitted, *content.omitted})
    if head.startswith("{\\rtf1") and not data.startswith(b"{"):  # It follows a blank line or a byte order mark.
        return office.read(data[data.index(b"{\\rtf1") :], budget)
    return reader("html.read")(data, budget) if _HTML.search(head) else Content([text])


def _parts(package: Element) -> dict[str, bytes]:
    """Return the parts of a DOCX that was saved as one XML file."""
    return {
        attribute(part, "name").lstrip("/"): etree.tostring(held[0]) if len(held) else base64.b64decode(held.text or "")
        for part in package
        for held in part
    }


def _word_parts(document: Element, omitted: set[Omitted]) -> dict[str, bytes]:
    """Convert Word 2003's XML to DOCX's main part. They differ in namespace, wrappers, headers and notes."""
    body = document.find("{*}body")
    for note in list(body.iter("{*}annotation")):
        kind = attribute(note, "type")
        if kind in _ANNOTATIONS:
            omitted.add(_ANNOTATIONS[kind])
        if kind != "Word.Insertion":
            remove(note)
    etree.strip_tags(body, "{*}sect", "{*}sub-section", "{*}annotation", "{*}content", "{*}pBdrGroup")
    for part in list(body.iter(*(f"{{*}}{name}" for name in _SECTIONS))):
        mark = _SECTIONS[local_name(part)]
        body.extend([parse(f'<p xmlns="{_WORD_2003}"><r><t>{mark}</t></r></p>'.encode()), *part])
    document[:], document.tag = [body], f"{{{_WORD_2003}}}document"
    return {"word/document.xml": etree.tostring(document).replace(_WORD_2003.encode(), _WORD.encode())}


def _workbook(book: Element) -> Content:
    """Read Excel 2003's XML, which holds each value as text."""
    lines, omitted = [], set()
    for marked in list(book.iter("{*}Comment", "{*}S", "{*}Sup")):
        if local_name(marked) == "Sup":
            remove(marked, f"{RAISE}{''.join(marked.itertext())}{LOWER}")
        else:
            omitted.add(Omitted.COMMENTS if local_name(marked) == "Comment" else Omitted.STRUCK)
            remove(marked)
    fonts = book.iterfind("{*}Styles/*/{*}Font")
    struck = {attribute(font.getparent(), "ID") for font in fonts if attribute(font, "StrikeThrough") == "1"}
    for cell in book.iter("{*}Cell") if struck else ():
        if attribute(cell, "StyleID") in struck and cell.findtext("{*}Data") and not len(cell.find("{*}Data")):
            omitted.add(Omitted.STRUCK)
            cell.find("{*}Data").clear()
            etree.strip_attributes(cell, "{*}Formula")
    margins = ""
    for sheet in book.iterfind("{*}Worksheet"):
        if "Hidden" in sheet.findtext("{*}WorksheetOptions/{*}Visible", ""):
            omitted.add(Omitted.HIDDEN_SHEETS)
            continue
        lines.append(f"\n{attribute(sheet, 'Name')}\n")
        for margin in sheet.iterfind("{*}WorksheetOptions/{*}PageSetup/*"):
            margins += (HEADER if local_name(margin) == "Header" else FOOTER) + margin_text(attribute(margin, "Data"))
        for cells in sheet.iterfind("{*}Table/{*}Row"):
            if attribute(cells, "Hidden") == "1":
                omitted.add(Omitted.HIDDEN_CELLS)
            elif line := row(_values(cells)):
                lines.append(line)
    return Content([arrange("\n".join(lines) + margins)], omitted=omitted)


def _values(cells: Element) -> list[str]:
    values: list[str] = []
    for cell in cells.iterfind("{*}Cell"):
        values += [""] * (min(int(attribute(cell, "Index", "0")), _MAX_COLUMNS) - 1 - len(values))
        value = " ".join("".join(cell.itertext()).split()) or attribute(cell, "Formula")
        if attribute(cell.find("{*}Data"), "Type") == "DateTime":
            value = value[:19].replace("T", " ").removesuffix(" 00:00:00").removeprefix("1899-12-31 ")
        values += [value] + [""] * min(int(attribute(cell, "MergeAcross", "0")), _MAX_COLUMNS - len(values))
    return values
