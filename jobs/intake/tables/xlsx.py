"""Reads the cells of an XLSX, row by row.

python-calamine will not do: it holds a sheet in memory, and loses the zeros that pad an id such as 00017. anydoc holds
a sheet too, and openpyxl all its strings.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import time
from functools import cache
from sqlite3 import Connection

from lxml import etree
from xlrd.xldate import xldate_as_datetime

from jobs.intake.formats.office.package import Element, Package, attribute
from jobs.intake.formats.office.sheets import LOCAL_FORMATS, stated_formats
from jobs.intake.tables import scratch_database
from jobs.intake.tables.header import Doubted, Line, NoValue

_BUILT_IN_FORMATS = LOCAL_FORMATS | dict.fromkeys((*range(14, 23), 45, 47), "yyyy-mm-dd hh:mm")
_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|General|Standard', re.IGNORECASE)
# Excel writes a carriage return, and whatever else XML cannot hold, as _x000D_.
_ESCAPE = re.compile(r"_x((?![dD][89a-fA-F])[0-9a-fA-F]{4})_")
_TRUE = ("1", "true")
_DATE = -1  # in place of a number of digits

Sheet = tuple[str, Iterator[Line] | None]  # its name, and its rows unless it is hidden


def sheets(package: Package, book: str) -> Iterator[Sheet]:
    related, root = list(package.related(book)), package.tree(book)
    by_id, by_kind = {key: name for key, _, name in related}, {kind: name for _, kind, name in related}
    with scratch_database("strings (number INTEGER PRIMARY KEY, string, is_struck)") as strings:
        shared = by_kind.get("sharedStrings", "xl/sharedStrings.xml")
        if shared in package.sizes:
            rows = ((n, _string(item), _is_struck(item)) for n, item in enumerate(elements(package, shared, "si")))
            strings.executemany("INSERT INTO strings VALUES (?, ?, ?)", rows)
        styles = package.tree(by_kind.get("styles", "xl/styles.xml"))
        fonts = {str(number) for number, font in enumerate(styles.iterfind("{*}fonts/*")) if _is_struck(font)}
        cells = _Cells(
            strings,
            _number_formats(styles),
            {str(n) for n, style in enumerate(styles.iterfind("{*}cellXfs/*")) if style.get("fontId") in fonts},
            is_from_1904=attribute(root.find("{*}workbookPr"), "date1904") in _TRUE,
            is_worked_out_on_load=attribute(root.find("{*}calcPr"), "fullCalcOnLoad") in _TRUE,
        )
        for sheet in root.iterfind("{*}sheets/{*}sheet"):
            lines = cells.lines(elements(package, by_id[attribute(sheet, "id")], "row"))
            yield sheet.get("name", ""), lines if sheet.get("state", "visible") == "visible" else None


def elements(package: Package, part: str, tag: str) -> Iterator[Element]:
    """Yield a part's elements with this tag, and free each one afterwards."""
    with package.open(part) as stream:
        for _, element in etree.iterparse(stream, tag=f"{{*}}{tag}", resolve_entities=False, remove_comments=True):
            yield element
            element.clear()
            while element.getprevious() is not None:
                del element.getparent()[0]


def _string(element: Element) -> str:
    """Return a string's text, without the pronunciation that Japanese Excel keeps beside it."""
    runs = (run.text or "" for run in element.iter("{*}t") if not run.getparent().tag.endswith("rPh"))
    return _unescaped("".join(runs))


def _is_struck(element: Element) -> bool:
    return any(line.get("val", "1") in _TRUE for line in element.iter("{*}strike"))


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)


def _number_formats(styles: Element) -> dict[str, int]:
    """Return for each style `_DATE`, or the number of digits to which it pads with zeros."""
    codes = _BUILT_IN_FORMATS | stated_formats(styles)
    formats = {}
    for number, style in enumerate(styles.iterfind("{*}cellXfs/*")):
        code = codes.get(int(style.get("numFmtId", 0)), "")
        if re.fullmatch("00+", code):
            formats[str(number)] = len(code)
        elif re.search("[ymdhs]", _LITERALS.sub("", code), re.IGNORECASE) and "[h" not in code.lower():
            formats[str(number)] = _DATE
    return formats


@cache
def _place(letters: str) -> int:
    return 26 * (_place(letters[:-1]) + 1) + ord(letters[-1]) - ord("A") if letters else -1


@dataclass(frozen=True)
class _Cells:
    strings: Connection
    number_formats: dict[str, int]
    struck_styles: set[str]
    is_from_1904: bool
    is_worked_out_on_load: bool

    def lines(self, rows: Iterator[Element]) -> Iterator[Line]:
        number = 0
        for row in rows:
            number, place = int(row.get("r", number + 1)), -1
            values: dict[int, object] = {}
            for cell in row.iterchildren("{*}c"):
                place = _place(cell.get("r", "").rstrip("0123456789")[:3]) if cell.get("r") else place + 1
                if len(cell):
                    value = self._value(cell)
                    is_doubted = row.get("hidden") in _TRUE or cell.get("s") in self.struck_styles
                    values[place] = Doubted(value) if is_doubted and type(value) is str else value
            yield number, [values.get(place) for place in range(max(values, default=-1) + 1)]

    def _value(self, cell: Element) -> object:
        parts, kind = {part.tag.rpartition("}")[2]: part for part in cell}, cell.get("t", "n")
        if "is" in parts:
            return Doubted(_string(parts["is"])) if _is_struck(parts["is"]) else _string(parts["is"])
        value = parts["v"].text or "" if "v" in parts else ""
        # Programs other than Excel leave a formula's value out, or write a zero.
        if "f" in parts and ((not value and kind != "str") or (value == "0" and self.is_worked_out_on_load)):
            return NoValue(f"={parts['f'].text or '…'}")
        if not value:
            return None
        if kind == "s":
            query = "SELECT string, is_struck FROM strings WHERE number = ?"
            string, is_struck = self.strings.execute(query, (int(value),)).fetchone()
            return Doubted(string) if is_struck else string
        if kind == "n":
            return self._number(float(value), self.number_formats.get(cell.get("s", "0")))
        return value in _TRUE if kind == "b" else NoValue(value) if kind == "e" else _unescaped(value)

    def _number(self, number: float, digits: int | None) -> object:
        if digits == _DATE and number >= 0:
            with suppress(OverflowError):
                moment = xldate_as_datetime(number, self.is_from_1904)
                return moment.time() if number < 1 else moment.date() if moment.time() == time() else moment
        return f"{number:0{digits}.0f}" if digits and digits > 0 and number.is_integer() else number
