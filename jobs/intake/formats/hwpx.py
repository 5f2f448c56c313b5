"""Hancom's XML format. The libraries that read it drop footnotes, captions or the ends of cells, and say nothing."""

import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from jobs.intake.content import DAMAGED, LOCKED, Content, Unreadable
from jobs.intake.formats.archive import charge_package
from jobs.intake.limits import UnpackBudget

_SECTION = re.compile(r"Contents/section(\d+)\.xml", re.IGNORECASE)
_MANIFEST = "META-INF/manifest.xml"
_SPACING = {"lineBreak": "\n", "tab": "\t", "nbSpace": " ", "fwSpace": " ", "hyphen": "-"}


def read(data: bytes, budget: UnpackBudget) -> Content:
    charge_package(data, budget)
    package = zipfile.ZipFile(io.BytesIO(data))
    names = package.namelist()
    if _MANIFEST in names and b"encryption-data" in package.read(_MANIFEST):
        raise Unreadable(LOCKED)
    sections = sorted((int(found[1]), found[0]) for found in map(_SECTION.fullmatch, names) if found)
    if not sections:
        raise Unreadable(DAMAGED)
    return Content(["".join(_pieces(ElementTree.fromstring(package.read(name)))) for _, name in sections])


def _pieces(element: ElementTree.Element) -> Iterator[str]:
    name = _name(element)
    if name in ("t", "script"):  # a run of text, or an equation
        yield element.text or ""
        for mark in element:
            yield _SPACING.get(_name(mark), "") + "".join(mark.itertext()) + (mark.tail or "")
    elif name == "tr":
        yield "\n" + " | ".join(" ".join("".join(_pieces(cell)).split()) for cell in element)
    else:
        # A switch holds the same thing for newer and for older programs.
        children = element[:1] if name == "switch" else element
        yield "\n" if name == "subList" else ""
        for child in children:
            yield from _pieces(child)
        yield "\n" if name in ("p", "tbl") else ""


def _name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]
