"""Hancom's formats: the binary HWP 5 and the XML-based HWPX."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import olefile

from jobs.intake.content import DAMAGED, LOCKED, Content, Omitted, UnpackBudget, Unreadable
from jobs.intake.formats import hwp_model
from jobs.intake.formats.archive import charge_package
from jobs.intake.formats.picture_size import has_large_bitmap, is_large
from jobs.intake.normalize import LOWER, RAISE

_COMPRESSED, _PASSWORD, _FOR_DISTRIBUTION = 1, 2, 4  # bits of the header's flags
_NO_LIBRARY = (
    "HWP 5 is not read on this machine: its library, unhwp, has no build for Arm Linux. Save it as HWPX or PDF."
)
_CHUNK_BYTES = 10_000_000
_SECTION = re.compile(r"Contents/section(\d+)\.xml", re.IGNORECASE)
_MANIFEST, _STYLES = "META-INF/manifest.xml", "Contents/header.xml"
_SPACING = {"lineBreak": "\n", "tab": "\t", "nbSpace": " ", "fwSpace": " ", "hyphen": "-"}
_OMITTED = {"hiddenComment": Omitted.HIDDEN_TEXT, "ole": Omitted.OBJECTS, "chart": Omitted.CHARTS}
# Some versions write "3D" for text that is not struck out at all.
_NO_LINE = ("NONE", "3D")


def read_hwp(data: bytes, budget: UnpackBudget) -> Content:
    if data.startswith(b"PK"):  # People rename HWPX files for web forms that take only .hwp.
        return read_hwpx(data, budget)
    if data.startswith((b"HWP Document File V", b"<?xml", b"\xef\xbb\xbf<?xml")):
        raise Unreadable("It is in HWP 3 or HWPML, which are not read. Save it as HWPX.")
    file = olefile.OleFileIO(io.BytesIO(data), raise_defects=olefile.DEFECT_INCORRECT)
    flags = file.openstream("FileHeader").read()[36]
    if flags & _PASSWORD:
        raise Unreadable(LOCKED)
    if flags & _FOR_DISTRIBUTION:
        raise Unreadable("It is a copy-protected document for distribution. Ask for a plain copy, or a PDF.")
    if flags & _COMPRESSED:
        for path in file.listdir():
            if path[0] in ("DocInfo", "BodyText"):
                _charge_stream(file.openstream(path).read(), budget)
    try:
        import unhwp
    except (ImportError, OSError) as error:
        raise Unreadable(_NO_LIBRARY) from error
    pictures = (_picture_head(file.openstream(path).read()) for path in file.listdir() if path[0] == "BinData")
    omitted = {Omitted.PICTURES} if any(map(has_large_bitmap, pictures)) else set()
    with unhwp.parse_bytes(data) as document:
        return Content([hwp_model.text_of(json.loads(document.json), omitted)], omitted=omitted)


def _picture_head(stream: bytes) -> bytes:
    """Return enough of a picture to measure it. Each may be packed or not."""
    try:
        return zlib.decompressobj(wbits=-15).decompress(stream, 2**18)
    except zlib.error:
        return stream


def _charge_stream(packed: bytes, budget: UnpackBudget) -> None:
    """Charge the budget for a compressed stream, which does not state its unpacked size."""
    unpacker = zlib.decompressobj(wbits=-15)
    while not unpacker.eof:
        chunk = unpacker.decompress(packed, _CHUNK_BYTES)
        if not chunk and not unpacker.eof:
            raise Unreadable(DAMAGED)
        budget.unpack(len(chunk))
        packed = unpacker.unconsumed_tail


def read_hwpx(data: bytes, budget: UnpackBudget) -> Content:
    """Walk the XML by hand: the libraries for HWPX silently drop footnotes, captions or the ends of cells."""
    charge_package(data, budget)
    package = zipfile.ZipFile(io.BytesIO(data))
    names = package.namelist()
    if _MANIFEST in names and b"encryption-data" in package.read(_MANIFEST):
        raise Unreadable(LOCKED)
    sections = sorted((int(match[1]), match[0]) for match in map(_SECTION.fullmatch, names) if match)
    if not sections:
        raise Unreadable(DAMAGED)
    styles = ElementTree.fromstring(package.read(_STYLES)).iterfind(".//{*}charPr") if _STYLES in names else ()
    reader = _HwpxReader({style.get("id"): style for style in styles})
    pages = ["".join(reader.pieces(ElementTree.fromstring(package.read(name)))) for _, name in sections]
    return Content(pages, omitted=reader.omitted)


@dataclass
class _HwpxReader:
    styles: dict[str | None, Element]
    omitted: set[Omitted] = field(default_factory=set)
    _is_deleted: bool = False  # A tracked deletion may span runs and paragraphs.

    def pieces(self, element: Element) -> Iterator[str]:
        name = _local_name(element)
        if name in ("t", "script", "mainText", "text"):  # a run of text, an equation, ruby's base or an input box
            yield self._text(element)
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
            yield "\n" if name == "subList" else self._unless_deleted(_attribute_text(element))
            # A switch holds the same thing for newer and for older programs.
            for child in element[:1] if name == "switch" else element:
                yield from self.pieces(child)
            yield "\n" if name in ("p", "tbl") else ""

    def _run(self, run: Element) -> str:
        style = self.styles.get(run.get("charPrIDRef"), Element("none"))
        line = style.find("{*}strikeout")
        is_struck = line is not None and line.get("shape", "NONE") not in _NO_LINE
        pieces = []
        for child in run:
            text = "".join(self.pieces(child))
            # A table or a picture in the run has styles of its own.
            if _local_name(child) == "t" and is_struck and text.strip():
                self.omitted.add(Omitted.STRUCK)
            else:
                is_raised = _local_name(child) == "t" and style.find("{*}supscript") is not None
                pieces.append(f"{RAISE}{text}{LOWER}" if is_raised else text)
        return "".join(pieces)

    def _text(self, text: Element) -> str:
        pieces = [self._unless_deleted(text.text or "")]
        for mark in text:
            if _local_name(mark) in ("deleteBegin", "deleteEnd"):
                self._is_deleted = _local_name(mark) == "deleteBegin"
            words = _SPACING.get(_local_name(mark), "") + "".join(mark.itertext()) + (mark.tail or "")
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


def _attribute_text(element: Element) -> str:
    """Return the text that an object keeps in its attributes."""
    match _local_name(element):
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


def _local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
