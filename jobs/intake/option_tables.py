"""Labels and fields in a spreadsheet or its CSV, which may have a title above the headings."""

import csv
import io
import re
from collections.abc import Collection, Iterable
from itertools import islice

Rows = list[list[str]]

_MOST_TITLE_ROWS = 20
_MOST_SHEET_ROWS = 5000  # far more than a job has labels or fields
_MOST_SHEET_COLUMNS = 100
_LABEL_WORDS = {"label", "labels", "label name", "라벨", "레이블"}
_LABEL_HEADINGS = {*_LABEL_WORDS, "name", "category", "class", "분류", "kategorie", "catégorie", "categoría"}
_DESCRIPTION_HEADINGS = {"description", "descriptions", "definition", "meaning", "설명", "beschreibung", "descripción"}
_FIELD_HEADINGS = {"name", "field", "fields", "field name", "필드", "이름"}
_FIELD_KEYS = {"type": "type", "many": "many", "labels": "labels", "label": "labels", "유형": "type"}
_FIELD_KEYS |= dict.fromkeys(_DESCRIPTION_HEADINGS, "description")


def csv_rows(text: str) -> Rows:
    """Parse a spreadsheet's CSV. In much of Europe it has semicolons."""
    lines = re.sub(r"\Asep=.\n", "", text)  # Excel's hint
    parted = ([*csv.reader(io.StringIO(lines), delimiter=mark, skipinitialspace=True)] for mark in "\t;,")
    return _tidied(max(parted, key=lambda rows: sum(len(row) > 1 for row in rows)))


def workbook_rows(data: bytes) -> Rows:
    """Return the first visible sheet of an XLSX file that has anything in it."""
    from jobs.intake.content import UnpackBudget
    from jobs.intake.formats.office.package import Package
    from jobs.intake.tables import cell_text, xlsx

    try:
        package = Package(io.BytesIO(data))
        UnpackBudget().unpack(sum(package.sizes.values()))
        for _, lines in xlsx.sheets(package, package.main_part("xl/workbook.xml")):
            rows: Rows = []
            last = 0
            for number, cells in islice(lines or (), _MOST_SHEET_ROWS):
                rows += [[]] * (number > last + 1)  # A sheet stores no empty row, but one tells where a title ends.
                rows.append([cell_text(cell) for cell in cells[:_MOST_SHEET_COLUMNS]])
                last = number
            if rows := _tidied(rows):
                return rows
    except Exception as error:  # The parsers raise anything.
        raise ValueError("it is damaged, locked or no XLSX workbook") from error
    return []


def _tidied(table: Iterable[list[str]]) -> Rows:
    """Strip the cells, and drop the margins that are empty. An empty row between others stays, with no cells."""
    rows = [[cell.strip() for cell in row] for row in table]
    firsts = [next(column for column, cell in enumerate(row) if cell) for row in rows if any(row)]
    if not firsts:
        return []
    margin, start = min(firsts), next(number for number, row in enumerate(rows) if any(row))
    return [row[margin:] if any(row) else [] for row in rows[start:]]


def _heading(cell: str) -> str:
    return " ".join(cell.casefold().rstrip(":*").split())


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _below_title(rows: Rows, names: Collection[str], others: Collection[str], *, may_guess: bool) -> Rows:
    """Return the rows that are not empty, from the headings on. Without headings, only a clear title is dropped."""
    top = [set(map(_heading, row)) for row in rows[:_MOST_TITLE_ROWS]]
    start = next((n for n, cells in enumerate(top) if not (cells.isdisjoint(names) or cells.isdisjoint(others))), None)
    if start is None:
        start = 0
        for number in range(1, len(top)):
            below = list(filter(None, rows[number:]))
            if _filled(rows[number - 1]) > 1 or len(below) < 2:
                break
            is_set_off = not rows[number - 1]
            # A label may itself be called `name` or `class`, so more than the word must show it to be a heading.
            is_likely = is_set_off or top[number] & _LABEL_WORDS or (number == 1 and " " in "".join(rows[0]))
            is_heading = is_likely and len(below) > 2 and not top[number].isdisjoint(names)
            is_body = is_set_off and number == 2 and all(_filled(row) > 1 for row in below)
            if is_heading or is_body:
                if not (may_guess or (is_set_off and _filled(rows[number]) == 1 and top[number] & _LABEL_WORDS)):
                    raise ValueError(
                        f"{''.join(rows[0])[:80]!r} may be a title or a label. "
                        "Put the headings `label` and `description` in a row above the first label"
                    )
                start = number
                break
    return list(filter(None, rows[start:]))


def label_rows(table: Rows) -> Rows:
    """Return a row for each label: its name and its description, or one cell if the table has one column."""
    rows = _below_title(table, _LABEL_HEADINGS, _DESCRIPTION_HEADINGS, may_guess=False)
    if all(len(row) == 1 for row in rows):
        return rows[bool(rows) and _heading(rows[0][0]) in _LABEL_HEADINGS :]
    if len(rows) == 1:
        return [[name, ""] for name in rows[0] if name]
    headings = list(map(_heading, rows[0]))
    names = next((column for column, heading in enumerate(headings) if heading in _LABEL_HEADINGS), 0)
    descriptions = next((column for column, heading in enumerate(headings) if heading in _DESCRIPTION_HEADINGS), None)
    if descriptions is not None or headings[names] in _LABEL_HEADINGS:
        rows = rows[1:]
    elif any(any(row[2:]) for row in rows):
        raise ValueError("it has more than two columns, and none is headed `description`")
    column = names + 1 if descriptions is None else descriptions
    return [["".join(row[names : names + 1]), "".join(row[column : column + 1])] for row in rows]


def field_rows(table: Rows) -> list[dict[str, str]]:
    """Return each field's filled cells by key. An unknown heading is kept as a key, so that it is refused by name."""
    rows = _below_title(table, _FIELD_HEADINGS, _FIELD_KEYS, may_guess=True)  # No field stands above the headings.
    if not rows:
        return []
    keys = ["name" if cell in _FIELD_HEADINGS else _FIELD_KEYS.get(cell, cell) for cell in map(_heading, rows[0])]
    if "name" not in keys:
        raise ValueError("no column is headed `name`")
    if repeated := [key for key in ("name", *_FIELD_KEYS.values()) if keys.count(key) > 1]:
        raise ValueError(f"two columns hold the {repeated[0]}")
    if any(any(row[len(keys) :]) for row in rows):
        raise ValueError("a row has more cells than there are headings")
    return [{key: cell for key, cell in zip(keys, row, strict=False) if cell} for row in rows[1:]]
