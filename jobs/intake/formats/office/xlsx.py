"""Excel's XML format."""

import copy
import re
from contextlib import suppress
from html import unescape

from lxml import etree

from jobs.intake.content import Omitted
from jobs.intake.formats.office import drawingml, symbols
from jobs.intake.formats.office.model import BODY, FOOTER, HEADER
from jobs.intake.formats.office.package import Element, Package, attribute, is_on, new_element
from jobs.intake.formats.office.sheets import (
    LOCAL_FORMATS,
    SHOWS_NOTHING,
    margin_text,
    plain_format,
    stated_formats,
    workbook_text,
)

_MARKED_RUN = re.compile(rb"[<:](?:strike|vertAlign)\b")
_SIGN_RUN = re.compile(rb"rFont val=.(?:%s)" % symbols.FONT_NAME.pattern)
_RUN = re.compile(rb"[<:]rPr\b")
_STYLE_OF_CELL = re.compile(rb'[<:]c (?:[^<>]* )?s="(\d+)"[^<>]*(?<!/)>')
_HIDDEN_CELLS = re.compile(rb""" hidden=["'](?:1|true)""")
_MARGINS = re.compile(rb"[<:](?:odd|first|even)(Header|Footer)(?: [^<>]*)?>([^<]+)")
# Programs other than Excel leave the value out. Some write a zero, and ask for the workbook to be worked out afresh.
_NO_VALUE = re.compile(rb"</(?:x:)?f>\s*(<(?:x:)?v(?: ?/>|></(?:x:)?v>))?\s*</(?:x:)?c>")
_ZERO_VALUE = re.compile(rb"</f>\s*<v>0</v>")
_RECALCULATE_ON_LOAD = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_OMITTED = {"comments": Omitted.COMMENTS, "oleObject": Omitted.OBJECTS, "package": Omitted.OBJECTS}
_MAX_RECALCULATED_BYTES = 30_000_000
_FIRST_FREE_FORMAT = 60_000


def text_of(data: bytes, omitted: set[Omitted]) -> str:
    package = Package(data)
    book = package.main_part("xl/workbook.xml")
    related = list(package.related(book))
    by_id, by_kind = {key: name for key, _, name in related}, {kind: name for _, kind, name in related}
    sheets = package.tree(book).findall("{*}sheets/{*}sheet")
    visible = (sheet for sheet in sheets if sheet.get("state", "visible") == "visible")
    shown = {by_id.get(attribute(sheet, "id"), ""): sheet.get("name", "") for sheet in visible}
    if len(shown) < len(sheets):
        omitted.add(Omitted.HIDDEN_SHEETS)
    unsaved = [name for name in shown if _lacks_values(package, name, book)]
    if unsaved:
        package = _recalculated(data, package, unsaved, omitted)
    struck = _patch_styles(package, by_kind.get("styles", "xl/styles.xml"))
    strings = by_kind.get("sharedStrings", "xl/sharedStrings.xml")
    for name in shown:
        if struck and struck & set(_STYLE_OF_CELL.findall(package.read(name))):
            omitted.add(Omitted.STRUCK)
            if _RUN.search(package.read(strings)) or _RUN.search(package.read(name)):
                _keep_unstruck(package.edit(name), package.edit(strings).findall("{*}si"), struck)
    if fonts := _sign_fonts(package, by_kind.get("styles", "xl/styles.xml")):
        shared = package.tree(strings).findall("{*}si")
        for name in shown:
            if fonts.keys() & set(_STYLE_OF_CELL.findall(package.read(name))):
                _translate_signs(package.edit(name), shared, fonts)
    for name in (strings, *shown):
        if _MARKED_RUN.search(package.read(name)) or _SIGN_RUN.search(package.read(name)):
            drawingml.patch_runs(package.edit(name), omitted)
    more = "".join(_text_outside_cells(package, name, omitted) for name in shown)
    return workbook_text(package.saved(), "xlsx", list(shown.values()), omitted, more)


def _lacks_values(package: Package, sheet: str, book: str) -> bool:
    source = package.read(sheet)
    if b"f>" not in source:
        return False
    if _RECALCULATE_ON_LOAD.search(package.read(book)) and _ZERO_VALUE.search(source):
        return True
    # A formula that gives an empty text has an empty value too.
    return any(
        not match[1] or b't="str"' not in source[source.rfind(b"</", 0, match.start()) : match.start()]
        for match in _NO_VALUE.finditer(source)
    )


def _recalculated(data: bytes, package: Package, sheets: list[str], omitted: set[Omitted]) -> Package:
    """Return the package with its formulas calculated, or failing that with their text as their values."""
    if sum(package.sizes.values()) < _MAX_RECALCULATED_BYTES:
        with suppress(OSError, ImportError):
            import formualizer

            result = formualizer.recalculate_xlsx_bytes(data)
            if not result["summary"]["unknown_functions"]:
                return Package(result["bytes"])
    omitted.add(Omitted.FORMULAS)
    for sheet in sheets:
        for formula in package.edit(sheet).findall(".//{*}c/{*}f"):
            cell = formula.getparent()
            if cell.findtext("{*}v", "") in ("", "0"):
                cell[:] = [new_element(cell, "v")]
                cell[0].text = f"={formula.text or '…'}"
                cell.set("t", "str")
    return package


def _patch_styles(package: Package, name: str) -> set[bytes]:
    """Patch number formats and blank the styles that strike a whole cell out. Return those styles' numbers."""
    styles = package.tree(name)
    stated = stated_formats(styles)
    codes = LOCAL_FORMATS | stated
    fonts = {str(n) for n, font in enumerate(styles.iterfind("{*}fonts/*")) if is_on(font.find("{*}strike"))}
    wanted, struck = {}, set()
    for number, style in enumerate(styles.iterfind("{*}cellXfs/*")):
        key = int(style.get("numFmtId", 0))
        if style.get("fontId") in fonts:
            wanted[number] = SHOWS_NOTHING
            struck.add(b"%d" % number)
        elif key in codes and plain_format(codes[key]) != stated.get(key):
            wanted[number] = plain_format(codes[key])
    if wanted:
        styles = package.edit(name)
        cells = styles.findall("{*}cellXfs/*")
        formats = new_element(styles, "numFmts")
        styles.insert(0, formats)  # calamine wants them before the styles that use them.
        for key, (number, code) in enumerate(wanted.items(), _FIRST_FREE_FORMAT):
            cells[number].set("numFmtId", str(key))
            formats.append(new_element(styles, "numFmt", numFmtId=str(key), formatCode=code))
    return struck


def _sign_fonts(package: Package, name: str) -> dict[bytes, str]:
    """Return the fonts such as Wingdings, by the numbers of the styles that have them."""
    if not symbols.FONT_NAME.search(package.read(name)):
        return {}
    styles = package.tree(name)
    names = {str(n): attribute(font.find("{*}name"), "val") for n, font in enumerate(styles.iterfind("{*}fonts/*"))}
    fonts = (names.get(style.get("fontId"), "") for style in styles.iterfind("{*}cellXfs/*"))
    return {b"%d" % number: font for number, font in enumerate(fonts) if symbols.has_signs(font)}


def _translate_signs(sheet: Element, strings: list[Element], fonts: dict[bytes, str]) -> None:
    """Give each cell in such a font a string of its own, since other cells may share its letters."""
    for cell in list(sheet.iter("{*}c")):
        if not (font := fonts.get(cell.get("s", "").encode())):
            continue
        if cell.get("t") == "s" and (number := cell.findtext("{*}v")):
            cell[:] = [new_element(cell, "is")]
            cell[0].extend(map(copy.deepcopy, strings[int(number)]))
            cell.set("t", "inlineStr")
        for text in cell.iter("{*}v" if cell.get("t") == "str" else "{*}t"):
            if text.getparent().find("{*}rPr") is None:
                text.text = symbols.as_shown(text.text or "", font)


def _keep_unstruck(sheet: Element, strings: list[Element], struck: set[bytes]) -> None:
    """Keep the runs of a struck-out cell that have their own font. Excel gives a cell its first letters' font."""
    for cell in sheet.iter("{*}c"):
        if cell.get("s", "").encode() in struck:
            number = cell.findtext("{*}v") if cell.get("t") == "s" else None
            string = strings[int(number)] if number else cell.find("{*}is")
            if string is not None and string.find("{*}r/{*}rPr") is not None:
                string[:] = [run for run in string if run.find("{*}rPr") is not None]
                del cell.attrib["s"]


def _text_outside_cells(package: Package, sheet: str, omitted: set[Omitted]) -> str:
    """Return a sheet's headers, footers and text boxes, and note what it omits."""
    source = package.read(sheet)
    if _HIDDEN_CELLS.search(source):
        omitted.add(Omitted.HIDDEN_CELLS)
    margins = _MARGINS.findall(source, max(0, source.rfind(b"sheetData")))
    texts = [(HEADER if kind == b"Header" else FOOTER) + margin_text(unescape(code.decode())) for kind, code in margins]
    for _, kind, name in package.related(sheet):
        if kind in _OMITTED:
            omitted.add(_OMITTED[kind])
        elif kind == "drawing":
            drawing = package.tree(name)
            etree.strip_elements(drawing, "{*}Fallback")
            drawingml.patch_runs(drawing, omitted)
            drawingml.note_pictures(drawing, omitted)
            omitted.update(Omitted.CHARTS for _ in drawing.iter("{*}chart"))
            # anydoc gives a tick box its caption, which is here again as a hidden shape.
            shapes = (shape for shape in drawing.iter("{*}sp") if shape.find(".//{*}cNvPr[@hidden='1']") is None)
            texts += [BODY + drawingml.words_in(shape) for shape in shapes]
            diagrams = (package.tree(part) for _, role, part in package.related(name) if role == "diagramData")
            for points in (diagram.iterfind("{*}ptLst/{*}pt/{*}t") for diagram in diagrams):  # SmartArt
                texts.append(BODY + "\n".join(filter(None, map(drawingml.words_in, points))))
    return "".join(texts)
