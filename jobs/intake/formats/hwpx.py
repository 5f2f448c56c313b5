"""Hancom's XML format. The libraries that read it drop footnotes, captions or the ends of cells, and say nothing."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from jobs.intake.content import DAMAGED, LOCKED, Content, Omitted, UnpackBudget, Unreadable
from jobs.intake.formats.archive import charge_package
from jobs.intake.formats.picture_size import is_large
from jobs.intake.normalize import LOWER, RAISE

_SECTION = re.compile(r"Contents/section(\d+)\.xml", re.IGNORECASE)
_MANIFEST, _STYLES = "META-INF/manifest.xml", "Contents/header.xml"
_SPACING = {"lineBreak": "\n", "tab": "\t", "nbSpace": " ", "fwSpace": " ", "hyphen": "-"}
_OMITTED = {"hiddenComment": Omitted.HIDDEN_TEXT, "ole": Omitted.OBJECTS, "chart": Omitted.CHARTS}
# Some versions write "3D" for text that is not struck out at all.
_NO_LINE = ("NONE", "3D")


def read(data: bytes, budget: UnpackBudget) -> Content:
    charge_package(data, budget)
    package = zipfile.ZipFile(io.BytesIO(data))
    names = package.namelist()
    if _MANIFEST in names and b"encryption-data" in package.read(_MANIFEST):
        raise Unreadable(LOCKED)
    sections = sorted((int(found[1]), found[0]) for found in map(_SECTION.fullmatch, names) if found)
    if not sections:
        raise Unreadable(DAMAGED)
    looks = ElementTree.fromstring(package.read(_STYLES)).iterfind(".//{*}charPr") if _STYLES in names else ()
    walk = _Walk({look.get("id"): look for look in looks})
    pages = ["".join(walk.pieces(ElementTree.fromstring(package.read(name)))) for _, name in sections]
    return Content(pages, omitted=walk.omitted)


@dataclass
class _Walk:
    looks: dict[str | None, Element]
    omitted: set[Omitted] = field(default_factory=set)
    _is_deleted: bool = False  # a tracked deletion runs from one mark to another, across runs and paragraphs

    def pieces(self, element: Element) -> Iterator[str]:
        name = _name(element)
        if name in ("t", "script", "mainText", "text"):  # a run of text, an equation, ruby's base or an input box
            yield self._words(element)
        elif name == "run":
            yield self._run(element)
        elif name == "tr":
            yield "\n" + " | ".join(" ".join("".join(self.pieces(cell)).split()) for cell in element)
        elif name in ("deleteBegin", "deleteEnd"):
            self._is_deleted = name == "deleteBegin"
        elif name in _OMITTED:
            self.omitted.add(_OMITTED[name])
        elif name == "fieldBegin" and element.get("type") == "MEMO":
            self.omitted.add(Omitted.COMMENTS)
        else:
            if name == "pic" and _is_large(element):
                self.omitted.add(Omitted.PICTURES)
            yield "\n" if name == "subList" else self._unless_deleted(_shown_by(element))
            # A switch holds the same thing for newer and for older programs.
            for child in element[:1] if name == "switch" else element:
                yield from self.pieces(child)
            yield "\n" if name in ("p", "tbl") else ""

    def _run(self, run: Element) -> str:
        look = self.looks.get(run.get("charPrIDRef"), Element("none"))
        line = look.find("{*}strikeout")
        is_struck = line is not None and line.get("shape", "NONE") not in _NO_LINE
        pieces = []
        for child in run:
            text = "".join(self.pieces(child))
            # A table or a picture in the run has looks of its own.
            if _name(child) == "t" and is_struck and text.strip():
                self.omitted.add(Omitted.STRUCK)
            else:
                is_raised = _name(child) == "t" and look.find("{*}supscript") is not None
                pieces.append(f"{RAISE}{text}{LOWER}" if is_raised else text)
        return "".join(pieces)

    def _words(self, text: Element) -> str:
        pieces = [self._unless_deleted(text.text or "")]
        for mark in text:
            if _name(mark) in ("deleteBegin", "deleteEnd"):
                self._is_deleted = _name(mark) == "deleteBegin"
            words = _SPACING.get(_name(mark), "") + "".join(mark.itertext()) + (mark.tail or "")
            pieces.append(self._unless_deleted(words))
        return "".join(pieces)

    def _unless_deleted(self, words: str) -> str:
        if self._is_deleted and words:
            self.omitted.add(Omitted.STRUCK)
            return ""
        return words


def _is_large(picture: Element) -> bool:
    size = picture.find("{*}sz")
    return size is None or is_large(float(size.get("width", 0)), float(size.get("height", 0)), "hwp")


def _shown_by(element: Element) -> str:
    """The text that an object keeps in its attributes."""
    match _name(element):
        case "subText":  # ruby
            return f"({element.text})" if element.text else ""
        case "checkBtn" | "radioBtn":
            return f"{'[x]' if element.get('value') == 'CHECKED' else '[ ]'} {element.get('caption', '')} "
        case "btn" | "comboBox" | "listBox":
            return f" {element.get('caption') or element.get('selectedValue', '')} "
        case "textart":
            return f" {element.get('text', '')} ".replace("␍␊", "\n")
        case "compose":  # letters in a circle or a box
            return element.get("composeText", "")
    return ""


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
