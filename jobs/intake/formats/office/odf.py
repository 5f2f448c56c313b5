"""OpenDocument: texts, sheets and slides."""

import re

import anydoc
from lxml import etree

from jobs.intake.content import Omitted
from jobs.intake.formats.office import odp, symbols
from jobs.intake.formats.office.model import BODY, FOOTER, HEADER, convert
from jobs.intake.formats.office.package import Element, Package, attribute, local_name, remove
from jobs.intake.formats.office.sheets import workbook_text
from jobs.intake.formats.picture_size import is_stated_large
from jobs.intake.normalize import LOWER, RAISE

_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_DRAW = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_SIGN = re.compile(r"[-−–(<▲△▼]|\b[CD]R\b", re.IGNORECASE)
_PARAGRAPHS = (f"{_TEXT}p", f"{_TEXT}h")
_MARGINS = re.compile(r"(header|footer)(?:-left|-first)?")
# Text at its full size is only shifted, as converters from PDF do with whole lines.
_RAISED = re.compile(r"super|[1-9][\d.]*% \d\d?[.%]")
_OMITTED = {"annotation": Omitted.COMMENTS, "deletion": Omitted.STRUCK, "object-ole": Omitted.OBJECTS}


def text_of(data: bytes, omitted: set[Omitted]) -> str:
    kind = anydoc.format_from_bytes(data) or "odt"
    data, names, more = _patched(Package(data), kind, omitted)
    return workbook_text(data, kind, names, omitted, more) if kind == "ods" else convert(data, kind, omitted, more)


def _patched(package: Package, kind: str, omitted: set[Omitted]) -> tuple[bytes, list[str], str]:
    """Return the patched file, its sheets' names and the text that anydoc skips. The tree is freed on return."""
    content, styles = package.edit("content.xml"), package.tree("styles.xml")
    frames = (image.getparent() for image in content.iter(f"{_DRAW}image"))
    if any(is_stated_large(attribute(frame, "width"), attribute(frame, "height")) is not False for frame in frames):
        omitted.add(Omitted.PICTURES)
    if b"opendocument.chart" in package.read("META-INF/manifest.xml"):
        omitted.add(Omitted.CHARTS)
    formats = _style_properties(styles, content)
    _patch(content, formats, omitted)
    more = "".join(FOOTER + (footer.text or "") for footer in content.iter("{*}footer-decl"))
    if kind == "odp":
        etree.strip_elements(content, f"{_TEXT}page-number", with_tail=False)  # It is saved as "<number>".
        odp.sort_shapes(content)
        more += "".join(FOOTER + _take_words(shape) for shape in odp.master_shapes(styles, content))
    else:
        more += _margins(styles, content, omitted)
    if kind == "ods":
        _remove_struck(content, formats, omitted)
        _sign_coloured_negatives(content, styles)
        names = _patch_sheets(content, formats, omitted)
        more += "".join(BODY + _take_words(shape) for shape in _shapes(content))
        return package.saved(), names, more
    if kind == "odt":
        for shape in _shapes(content):
            _box(shape)
    return package.saved(), [], more


def _style_properties(*roots: Element) -> dict[str, dict[str, str]]:
    """Return each style's properties, including inherited ones. A later part overrides an earlier one."""
    formats: dict[str, dict[str, str]] = {}
    for style in (style for root in roots for style in root.iterfind("*/{*}style")):
        stated = {key.rpartition("}")[2]: value for properties in style for key, value in properties.items()}
        formats[attribute(style, "name")] = formats.get(attribute(style, "parent-style-name"), {}) | stated
    return formats


def _patch(root: Element, formats: dict[str, dict[str, str]], omitted: set[Omitted]) -> None:
    for element in list(root.iter(*(f"{{*}}{name}" for name in _OMITTED))):
        omitted.add(_OMITTED[local_name(element)])
        remove(element)
    etree.strip_elements(root, f"{_TEXT}tracked-changes", with_tail=False)
    _translate_signs(root, formats)
    for element in [*_styled(root), *root.iter(f"{_TEXT}section", f"{_TEXT}ruby-text")]:
        props = formats.get(element.get(f"{_TEXT}style-name"), {})
        if "none" in (props.get("display"), element.get(f"{_TEXT}display")):
            omitted.add(Omitted.HIDDEN_TEXT)
            remove(element)
        elif local_name(element) == "ruby-text":
            _enclose(element, "(", ")")
        elif local_name(element) == "span" and _RAISED.match(props.get("text-position", "")):
            _enclose(element, RAISE, LOWER)


def _translate_signs(root: Element, formats: dict[str, dict[str, str]]) -> None:
    fonts = {name: font for name, props in formats.items() if (font := _font(props))}
    if not any(map(symbols.has_signs, fonts.values())):
        return
    for element in root.iter(*_PARAGRAPHS, f"{_TEXT}span"):
        styles = (attribute(holder, "style-name") for holder in (element, *element.iterancestors()))
        font = next((fonts[name] for name in styles if name in fonts), "")
        if symbols.has_signs(font):
            element.text = symbols.as_shown(element.text or "", font)
            for child in element:
                child.tail = symbols.as_shown(child.tail or "", font)


def _font(props: dict[str, str]) -> str:
    """Return a style's font. LibreOffice numbers the second declaration of one, as in "Symbol1"."""
    return re.sub(r"(?<=[a-z])\d+$", "", props.get("font-name") or props.get("font-family", "").strip("'"))


def _sign_coloured_negatives(content: Element, styles: Element) -> None:
    """Add a minus to the negative numbers that show as such only by their colour."""
    kinds = ("number", "currency", "percentage")
    coloured = (f"*/{{*}}{kind}-style/{{*}}text-properties" for kind in kinds)
    if not any(root.find(path) is not None for path in coloured for root in (content, styles)):
        return
    for cell in content.iterfind(f".//{{*}}table-cell[@{_OFFICE}value]"):
        shown = cell.find(f"{_TEXT}p")
        if cell.get(f"{_OFFICE}value").startswith("-") and shown is not None:
            words = "".join(shown.itertext())
            if re.search("[1-9]", words) and not _SIGN.search(words):
                shown.text = f"-{shown.text or ''}"


def _remove_struck(root: Element, formats: dict[str, dict[str, str]], omitted: set[Omitted]) -> None:
    """Remove struck-out text from cells, headers and footers, whose styles anydoc does not report."""
    for element in _styled(root):
        if _is_struck(formats.get(element.get(f"{_TEXT}style-name"), {})) and "".join(element.itertext()).strip():
            omitted.add(Omitted.STRUCK)
            remove(element)


def _styled(root: Element) -> list[Element]:
    return [
        element for name in ("span", "p", "h") for element in root.iterfind(f".//{_TEXT}{name}[@{_TEXT}style-name]")
    ]


def _enclose(element: Element, before: str, after: str) -> None:
    element.text = before + (element.text or "")
    etree.SubElement(element, f"{_TEXT}span").text = after


def _margins(styles: Element, content: Element, omitted: set[Omitted]) -> str:
    """Return the headers and footers of the page styles that are in use."""
    pages = {attribute(page, "name"): page for page in styles.iterfind("*/{*}master-page")}
    used = [attribute(style, "master-page-name") for style in content.iterfind("*/{*}style")]
    used = [name for name in used if name] if content.find("*/{*}spreadsheet") is not None else ["Standard", *used]
    used += [attribute(pages.get(name), "next-style-name") for name in used]
    texts, formats = [], _style_properties(styles)
    for margin in (margin for name in dict.fromkeys(used) for margin in pages.get(name, ())):
        if (kind := _MARGINS.fullmatch(local_name(margin))) and attribute(margin, "display") != "false":
            _patch(margin, formats, omitted)
            _remove_struck(margin, formats, omitted)
            etree.strip_elements(margin, f"{_TEXT}sheet-name", with_tail=False)  # It is saved as "???".
            texts.append((HEADER if kind[1] == "header" else FOOTER) + _take_words(margin))
    return "".join(texts)


def _shapes(content: Element) -> list[Element]:
    """Return the outermost shapes that hold text."""
    boxes = (box for box in content.iter(f"{_DRAW}*") if next(box.iterchildren(f"{_TEXT}*"), None) is not None)
    return [box for box in boxes if local_name(box) != "image" and not _is_in_shape(box)]


def _is_in_shape(box: Element) -> bool:
    return any(local_name(outer) not in ("frame", "g", "a") for outer in box.iterancestors(f"{_DRAW}*"))


def _box(shape: Element) -> None:
    """Turn a shape into a text box in a frame in a paragraph, the only form whose text anydoc keeps apart."""
    if local_name(shape) != "text-box":
        box = shape.makeelement(f"{_DRAW}text-box")
        box.extend(list(shape))
        shape.tag = f"{_DRAW}frame"
        shape.append(box)
    outermost = [shape, *shape.iterancestors(f"{_DRAW}*")][-1]
    if next(outermost.iterancestors(*_PARAGRAPHS), None) is None:  # It is anchored to the page.
        paragraph = shape.makeelement(f"{_TEXT}p")
        outermost.addprevious(paragraph)
        paragraph.append(outermost)


def _take_words(element: Element) -> str:
    """Empty an element and return its paragraphs as lines."""
    for space in list(element.iter(f"{_TEXT}s", f"{_TEXT}tab", f"{_TEXT}line-break")):
        remove(space, "\n" if local_name(space) == "line-break" else " ")
    etree.strip_elements(element, "{*}binary-data", "{*}desc", with_tail=False)
    for paragraph in element.iter(*_PARAGRAPHS):
        paragraph.text, paragraph.tail = f"\n{paragraph.text or ''}", "\n"
    words = "\n".join(filter(None, map(str.strip, "".join(element.itertext()).splitlines())))
    del element[:]
    return words


def _patch_sheets(content: Element, formats: dict[str, dict[str, str]], omitted: set[Omitted]) -> list[str]:
    """Remove hidden and struck-out cells and hidden sheets, and return the names of the visible sheets."""
    names, has_struck = [], any(map(_is_struck, formats.values()))
    for sheet in content.findall("*/{*}spreadsheet/{*}table"):
        if formats.get(attribute(sheet, "style-name"), {}).get("display") == "false":
            omitted.add(Omitted.HIDDEN_SHEETS)
            remove(sheet)
            continue
        names.append(attribute(sheet, "name"))
        space = sheet.tag.removesuffix("table")
        columns = [column for column in sheet.iter(f"{space}table-column") for _ in _repeats(column, space)]
        has_hidden = any(column.get(f"{space}visibility", "visible") != "visible" for column in columns)
        for cell in sheet.iterfind(f".//{space}table-cell[@{space}formula]"):
            if not (len(cell) or attribute(cell, "value-type")):
                omitted.add(Omitted.FORMULAS)
                formula = re.sub(r"^\w+:|\[\.?|\]|(?<=:)\.", "", cell.get(f"{space}formula"))
                etree.SubElement(cell, f"{_TEXT}p").text = formula
        for row in list(sheet.iter(f"{space}table-row")):
            if row.get(f"{space}visibility", "visible") != "visible" and "".join(row.itertext()):
                omitted.add(Omitted.HIDDEN_CELLS)
                remove(row)
            elif has_struck or has_hidden:
                _patch_row(row, space, columns, formats, omitted)
    return names


def _patch_row(
    row: Element, space: str, columns: list[Element], formats: dict[str, dict[str, str]], omitted: set[Omitted]
) -> None:
    number = 0
    for cell in row:
        column = columns[number] if number < len(columns) else row
        number += len(_repeats(cell, space))
        if len(cell):
            style = cell.get(f"{space}style-name") or column.get(f"{space}default-cell-style-name")
            is_hidden = column.get(f"{space}visibility", "visible") != "visible"
            if is_hidden or (_is_struck(formats.get(style, {})) and not _keep_unstruck(cell, formats, omitted)):
                omitted.add(Omitted.HIDDEN_CELLS if is_hidden else Omitted.STRUCK)
                del cell[:]
                etree.strip_attributes(cell, "{*}value-type")


def _keep_unstruck(cell: Element, formats: dict[str, dict[str, str]], omitted: set[Omitted]) -> bool:
    """Reduce a struck-out cell to its spans that are marked as not struck, and return whether it has any."""
    spans = ((span, formats.get(attribute(span, "style-name"), {})) for span in cell.iter(f"{_TEXT}span"))
    kept = [span for span, props in spans if _lines(props) and not _is_struck(props)]
    if kept:
        omitted.add(Omitted.STRUCK)
        cell[:] = [cell.makeelement(f"{_TEXT}p")]
        cell[0].extend(kept)
        for span in kept:
            span.tail = " " if span.tail else None
    return bool(kept)


def _repeats(element: Element, space: str) -> range:
    return range(min(16_384, int(element.get(f"{space}number-columns-repeated", 1))))


def _is_struck(props: dict[str, str]) -> bool:
    return bool(_lines(props)) and "none" not in _lines(props)


def _lines(props: dict[str, str]) -> list[str]:
    """Return a style's line-through properties. LibreOffice may write only one of the two."""
    return [props[key] for key in ("text-line-through-style", "text-line-through-type") if key in props]
