"""A ZIP of XML parts that can be rewritten, and helpers for their elements."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO, BinaryIO, TypeAlias
from urllib.parse import unquote

from lxml import etree

Element: TypeAlias = etree._Element
MAX_PART_BYTES = 128 * 2**20  # anydoc's own limit
PICTURE_NAME = re.compile(r".*\.(?:png|jpe?g|gif|bmp|tiff?|[ew]mf|webp)", re.IGNORECASE)


def parse(data: bytes) -> Element:
    return etree.fromstring(data, etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True))


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element | None, name: str, default: str = "") -> str:
    """Return an attribute in any namespace, since a format's strict and usual forms differ only in that."""
    pairs = () if element is None else element.items()
    return next((value for key, value in pairs if key.rpartition("}")[2] == name), default)


def is_on(switch: Element | None) -> bool:
    return switch is not None and attribute(switch, "val") not in ("0", "false", "off")


def new_element(beside: Element, name: str, **attributes: str) -> Element:
    """Create an element in the namespace of another."""
    return beside.makeelement(etree.QName(etree.QName(beside).namespace, name), attributes)


def remove(element: Element, text: str = "") -> None:
    """Replace an element with `text`, keeping the text after it, which lxml would remove too."""
    parent, before = element.getparent(), element.getprevious()
    if parent is None:
        return
    text += element.tail or ""
    if text and before is None:
        parent.text = (parent.text or "") + text
    elif text:
        before.tail = (before.tail or "") + text
    parent.remove(element)


class Package:
    def __init__(self, data: bytes | BinaryIO) -> None:
        self._stream = io.BytesIO(data) if isinstance(data, bytes) else data
        self._zip = zipfile.ZipFile(self._stream)
        # Some programs on Windows write backslashes, which Office accepts and anydoc does not.
        self._entries = {entry.filename.replace("\\", "/"): entry for entry in self._zip.infolist()}
        self.sizes = {name: entry.file_size for name, entry in self._entries.items()}
        self._read: dict[str, bytes] = {}
        self._trees: dict[str, Element] = {}
        self._is_changed = any(name != entry.filename for name, entry in self._entries.items())

    def read(self, name: str) -> bytes:
        """Return a part's bytes, or none if it is missing or is larger than anydoc takes."""
        if name not in self._read and self.sizes.get(name, MAX_PART_BYTES) < MAX_PART_BYTES:
            with self.open(name) as stream:
                self._read[name] = stream.read(self.sizes[name] + 1)
        return self._read.get(name, b"")

    def open(self, name: str) -> IO[bytes]:
        return self._zip.open(self._entries[name])

    def write(self, name: str, data: bytes) -> None:
        self._read[name], self._is_changed = data, True

    def tree(self, name: str) -> Element:
        """Parse a part for reading. A missing or damaged part is empty, and anydoc decides whether the rest will do."""
        try:
            return self._trees[name] if name in self._trees else parse(self.read(name))
        except etree.XMLSyntaxError:
            return etree.Element("unread")

    def edit(self, name: str) -> Element:
        """Parse a part whose changes are to be saved."""
        tree = self.tree(name)
        if tree.tag != "unread":
            self._trees[name], self._is_changed = tree, True
        return tree

    def related(self, name: str) -> Iterator[tuple[str, str, str]]:
        """Yield the id, type and name of each part that a part refers to. The package itself is named ""."""
        folder, file = posixpath.split(name)
        for link in self.tree(posixpath.join(folder, "_rels", f"{file}.rels")):
            target = posixpath.normpath(posixpath.join("/", folder, unquote(link.get("Target", "")))).lstrip("/")
            yield link.get("Id", ""), link.get("Type", "").rpartition("/")[2], target

    def main_part(self, usual: str) -> str:
        if usual in self.sizes:
            return usual
        return next((name for _, kind, name in self.related("") if kind == "officeDocument"), usual)

    def saved(self) -> bytes:
        if not self._is_changed:
            self._stream.seek(0)
            return self._stream.read()
        return zipped((name, self._saved_part(name)) for name in self.sizes)

    def _saved_part(self, name: str) -> bytes:
        if name in self._trees:
            return bytes(etree.tostring(self._trees[name], encoding="utf-8"))
        return b"" if PICTURE_NAME.fullmatch(name) else self._read.get(name) or self._zip.read(self._entries[name])


def zipped(parts: Iterable[tuple[str, bytes]]) -> bytes:
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w") as package:
        for name, part in parts:
            package.writestr(name, part)
    return saved.getvalue()
