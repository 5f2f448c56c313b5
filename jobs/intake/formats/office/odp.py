"""The shapes on OpenDocument's slides and their masters."""

import re
from collections.abc import Iterator

from lxml import etree

from jobs.intake.formats.office.layout import Box, around, reading_order
from jobs.intake.formats.office.package import Element, attribute, local_name

_DRAW = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_LENGTH = re.compile(r"(-?\d*\.?\d+)(cm|mm|in|pt|pc|px)")
_POINTS = {"cm": 72 / 2.54, "mm": 72 / 25.4, "in": 72, "pt": 1, "pc": 12, "px": 0.75}


def sort_shapes(content: Element) -> None:
    """Put the shapes of each slide, and of each group, in reading order."""
    for group in list(content.iter(f"{_DRAW}page", f"{_DRAW}g")):
        shapes = [shape for shape in group.iterchildren(f"{_DRAW}*") if _text(shape)]
        group.extend([shapes[index] for index in reading_order(list(map(_box, shapes)))])
        group.extend(group.findall("{*}notes"))


def master_shapes(styles: Element, content: Element) -> Iterator[Element]:
    """Yield the shapes that show through from the masters in use. A placeholder's text is only a prompt."""
    plain = {
        attribute(style, "name")
        for style in content.iterfind("*/{*}style")
        if attribute(style.find("{*}drawing-page-properties"), "background-objects-visible") == "false"
    }
    pages = (page for page in content.iter(f"{_DRAW}page") if attribute(page, "style-name") not in plain)
    used = {attribute(page, "master-page-name") for page in pages}
    for master in styles.iterfind("*/{*}master-page"):
        if attribute(master, "name") in used:
            etree.strip_elements(master, "{*}page-number", "{*}date-time", "{*}title", with_tail=False)
            yield from (shape for shape in master.iterchildren(f"{_DRAW}*") if not attribute(shape, "class"))


def _box(shape: Element) -> Box | None:
    if attribute(shape, "class") == "title":
        return None
    if local_name(shape) == "g":
        inner = [box for child in shape.iterchildren(f"{_DRAW}*") if _text(child) and (box := _box(child))]
        return around(inner) if inner else None
    # A turned shape has its corner in its transform.
    corner = attribute(shape, "transform").partition("translate")[2]
    stated = (
        corner or f"{attribute(shape, 'x')} {attribute(shape, 'y')}",
        *(attribute(shape, n) for n in ("width", "height")),
    )
    lengths = [float(number) * _POINTS[unit] for number, unit in _LENGTH.findall(" ".join(stated)[:200])]
    if len(lengths) != 4:
        return None
    left, top, width, height = lengths
    return Box(left, top, width, height, _text(shape))


def _text(shape: Element) -> str:
    return "\n".join("".join(paragraph.itertext()) for paragraph in shape.iter("{*}p", "{*}h")).strip()
