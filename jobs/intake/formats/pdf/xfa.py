"""A form in XFA, whose pages only ask for another viewer. Its questions and answers are in XML beside them."""

import ctypes
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from jobs.intake.content import UnpackBudget, check_size

_PICTURE = re.compile(r"[A-Za-z0-9+/=\s]{2000,}")
_DATA_NAME = re.compile(r"(\w[\w-]*)(?:\[[^\]]*\])?$")


def text_of(document: pdfium.PdfDocument, budget: UnpackBudget) -> str:
    packets = b"".join(_packet(document, number, budget) for number in range(raw.FPDF_GetXFAPacketCount(document)))
    root = ElementTree.fromstring(packets)
    answers: dict[str, deque[str]] = defaultdict(deque)
    leaves = [leaf for data in root.iterfind(".//{*}datasets/{*}data") for leaf in _leaves(data)]
    for name, answer in leaves:
        answers[name].append(answer)
    lines = [line for template in root.iterfind("{*}template") for line in _lines(template, answers)]
    # What is left is in further rows of a table, or has no field of its name.
    rest = []
    for name, answer in reversed(leaves):
        if answers[name] and answers[name].pop():
            rest.append(f"{name}: {answer}")
    return "\n".join(filter(None, [*lines, *reversed(rest)]))


def _packet(document: pdfium.PdfDocument, number: int, budget: UnpackBudget) -> bytes:
    size = ctypes.c_ulong()
    raw.FPDF_GetXFAPacketContent(document, number, None, 0, size)
    check_size(size.value)
    budget.unpack(size.value)
    buffer = ctypes.create_string_buffer(size.value)
    raw.FPDF_GetXFAPacketContent(document, number, buffer, size.value, size)
    return buffer.raw


def _leaves(group: Element) -> Iterator[tuple[str, str]]:
    for element in group:
        if len(element) and element.find("{http://www.w3.org/1999/xhtml}*") is None:
            yield from _leaves(element)
        else:
            yield _name(element), "" if _PICTURE.fullmatch(_words(element)) else _words(element)


def _lines(holder: Element, answers: dict[str, deque[str]]) -> Iterator[str]:
    for element in holder:
        kind = _name(element)
        if kind == "draw":
            yield _value(element) if element.get("presence", "visible") == "visible" else ""
        elif kind == "exclGroup":
            answer = _answer(element, answers)
            yield from (_field(choice, answer) for choice in element.iterfind("{*}field"))
        elif kind == "field" and element.find("{*}ui/{*}button") is None:
            yield _field(element, _answer(element, answers))
        elif kind in ("subform", "subformSet", "area", "pageSet", "pageArea"):
            yield from _lines(element, answers)


def _answer(field: Element, answers: dict[str, deque[str]]) -> str:
    bound = _DATA_NAME.search(next((bind.get("ref", "") for bind in field.iterfind("{*}bind")), ""))
    waiting = answers[bound[1] if bound else field.get("name", "")]
    return waiting.popleft() if waiting else _value(field)


def _field(field: Element, answer: str) -> str:
    caption = "".join(map(_value, field.iterfind("{*}caption")))
    lists = [[_words(item) for item in items] for items in field.iterfind("{*}items")]
    if field.find("{*}ui/{*}checkButton") is not None:
        ticked = lists[0][0] if lists and lists[0] else "1"
        return f"{'[x]' if answer == ticked else '[ ]'} {caption or field.get('name', '')}"
    if len(lists) == 2:  # The first list is shown, and the second is saved.
        answer = dict(zip(lists[1], lists[0], strict=False)).get(answer, answer)
    return f"{(caption or field.get('name', '')).rstrip(':')}: {answer}" if answer else caption


def _value(element: Element) -> str:
    return " ".join(_words(value) for value in element.iterfind("{*}value/*") if _name(value) != "image")


def _words(element: Element) -> str:
    return " ".join(" ".join(element.itertext()).split())


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
