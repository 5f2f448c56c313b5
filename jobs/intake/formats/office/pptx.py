"""PowerPoint's XML format."""

import re

from lxml import etree

from jobs.intake.content import Omitted
from jobs.intake.formats.office.drawingml import note_pictures, patch_runs, words_in
from jobs.intake.formats.office.layout import Box, around, reading_order
from jobs.intake.formats.office.model import FOOTER, convert
from jobs.intake.formats.office.package import Element, Package, local_name

_SLIDE = re.compile(r".*/(?:slides|notesSlides)/[^/]+\.xml")
_SHAPES = ("{*}sp", "{*}grpSp", "{*}graphicFrame", "{*}AlternateContent")
_TITLES = ("title", "ctrTitle")


def text_of(data: bytes, omitted: set[Omitted]) -> str:
    package = Package(data)
    templates = _Templates(package)
    footers = []
    for name in package.sizes:
        if "/comments/" in name:
            omitted.add(Omitted.COMMENTS)
        elif _SLIDE.fullmatch(name):
            slide = package.edit(name)
            note_pictures(slide, omitted)
            patch_runs(slide, omitted)
            footers += [words_in(shape) for shape in slide.iter("{*}sp") if _placeholder(shape).get("type") == "ftr"]
            if "/slides/" in name:
                behind = templates.behind(name)
                for shapes in slide.iterfind("{*}cSld/{*}spTree"):
                    _sort(shapes, behind)
                footers += templates.new_text(slide, behind, omitted)
    return convert(package.saved(), "pptx", omitted, "".join(FOOTER + footer for footer in footers))


class _Templates:
    """The layouts and masters, each of which is parsed and read once."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._by_layout: dict[str, list[Element]] = {}
        self._masters: dict[str, Element] = {}
        self._read: set[Element] = set()

    def behind(self, slide: str) -> list[Element]:
        """Return a slide's layout, and then its master."""
        layout = self._related(slide, "slideLayout")
        if layout not in self._by_layout:
            master = self._related(layout, "slideMaster")
            if master not in self._masters:
                self._masters[master] = self._package.tree(master)
            self._by_layout[layout] = [self._package.tree(layout), self._masters[master]]
        return self._by_layout[layout]

    def new_text(self, slide: Element, behind: list[Element], omitted: set[Omitted]) -> list[str]:
        """Return the text that shows through from the templates. That of a placeholder is only a prompt."""
        texts = []
        for front, template in zip([slide, *behind], behind, strict=False):
            if front.get("showMasterSp") in ("0", "false"):
                break
            if template not in self._read:
                self._read.add(template)
                etree.strip_elements(template, "{*}fld", "{*}Fallback")
                patch_runs(template, omitted)
                texts += [words_in(shape) for shape in template.iter("{*}sp", "{*}tbl") if not _placeholder(shape)]
        return texts

    def _related(self, name: str, wanted: str) -> str:
        return next((target for _, kind, target in self._package.related(name) if kind == wanted), "")


def _sort(group: Element, templates: list[Element]) -> None:
    """Put a group's shapes in reading order. A group inside it is read as a whole."""
    shapes = [shape for shape in group.iterchildren(*_SHAPES) if local_name(shape) == "graphicFrame" or words_in(shape)]
    for inner in group.iterchildren("{*}grpSp"):
        _sort(inner, templates)
    group.extend([shapes[index] for index in reading_order([_box(shape, templates) for shape in shapes])])


def _box(shape: Element, templates: list[Element]) -> Box | None:
    placeholder = _placeholder(shape)
    if placeholder.get("type") in _TITLES:
        return None
    for source in [shape, *(_inherited(placeholder, templates) if placeholder else ())]:
        frame = source.find("{*}grpSpPr/{*}xfrm" if local_name(source) == "grpSp" else ".//{*}xfrm")
        corner, size = (None, None) if frame is None else (frame.find("{*}off"), frame.find("{*}ext"))
        if corner is not None and size is not None:
            numbers = corner.get("x", "0"), corner.get("y", "0"), size.get("cx", "0"), size.get("cy", "0")
            if all(number.removeprefix("-").isdecimal() for number in numbers):
                left, top, width, height = map(int, numbers)
                return Box(left, top, width, height, words_in(shape))
    inner = [box for child in shape.iterchildren(*_SHAPES) if (box := _box(child, templates))]
    return around(inner) if inner else None


def _inherited(placeholder: dict[str, str], templates: list[Element]) -> list[Element]:
    """Return the shapes that may give a placeholder its place: the layout's by number, and the master's by type."""
    layout, master = templates
    kind = "body" if placeholder["type"] in ("obj", "subTitle") else placeholder["type"]
    return [
        *(shape for shape in layout.iter("{*}sp") if _placeholder(shape).get("idx") == placeholder["idx"]),
        *(shape for shape in master.iter("{*}sp") if _placeholder(shape).get("type") == kind),
    ]


def _placeholder(shape: Element) -> dict[str, str]:
    mark = shape.find("*/{*}nvPr/{*}ph")
    return {} if mark is None else {"type": "obj", "idx": "0", **mark.attrib}
