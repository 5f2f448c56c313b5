"""The columns that a workbook hides. Nobody can be taken to have checked what is in them."""

from collections import defaultdict
from contextlib import suppress
from zipfile import BadZipFile

from lxml import etree

from jobs.intake.formats.office.package import Package, attribute

_MOST_COLUMNS = 16_384


def hidden_columns(data: bytes) -> dict[str, set[int]]:
    """Return the hidden columns' places from 0, by sheet, for XLSX and ODS."""
    hidden = defaultdict[str, set[int]](set)
    with suppress(BadZipFile, KeyError, SyntaxError, ValueError):  # The reader of cells reports a damaged file.
        package = Package(data)
        (_add_ods if "content.xml" in package.sizes else _add_xlsx)(package, hidden)
    return hidden


def _add_xlsx(package: Package, hidden: dict[str, set[int]]) -> None:
    book = package.main_part("xl/workbook.xml")
    parts = {key: name for key, _, name in package.related(book)}
    for sheet in package.tree(book).iterfind("{*}sheets/{*}sheet"):
        with package.open(parts[attribute(sheet, "id")]) as stream:
            for _, column in etree.iterparse(
                stream, ("start",), tag=("{*}col", "{*}sheetData"), resolve_entities=False
            ):
                if column.tag.endswith("sheetData"):
                    break
                if column.get("hidden") in ("1", "true") or float(column.get("width", 1)) == 0:
                    first, last = (min(max(int(column.get(end, 1)), 1), _MOST_COLUMNS) for end in ("min", "max"))
                    hidden[sheet.get("name", "")].update(range(first - 1, last))


def _add_ods(package: Package, hidden: dict[str, set[int]]) -> None:
    passed = defaultdict[str, int](int)
    with package.open("content.xml") as stream:
        for _, element in etree.iterparse(stream, tag=("{*}table-column", "{*}table-row"), resolve_entities=False):
            if element.tag.endswith("table-column"):
                sheet = attribute(next(element.iterancestors("{*}table"), None), "name")
                first = passed[sheet]
                passed[sheet] = min(first + int(attribute(element, "number-columns-repeated", "1")), _MOST_COLUMNS)
                if attribute(element, "visibility", "visible") != "visible":
                    hidden[sheet].update(range(first, passed[sheet]))
            element.clear()
