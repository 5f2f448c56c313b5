"""Results as an Excel workbook."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, BinaryIO

from xlsxwriter import Workbook

from jobs.render.export import as_cell
from jobs.reporting.results import COLUMNS

ROWS_PER_SHEET = 1_048_575  # Excel's limit, less the heading
_WIDTHS = {
    "path": 40,
    "label": 20,
    "summary": 90,
    "error": 40,
    "labels": 24,
    "review": 30,
    "note": 30,
    "finished_at": 20,
}


def write_xlsx(rows: Iterable[dict[str, Any]], out: BinaryIO) -> None:
    with Workbook(out, {"constant_memory": True, "remove_timezone": True, "use_zip64": True}) as book:
        top = {"valign": "top"}
        styles = dict.fromkeys(COLUMNS, book.add_format(top))
        styles |= dict.fromkeys(("summary", "error", "review", "note"), book.add_format(top | {"text_wrap": True}))
        styles |= dict.fromkeys(("confidence", "read_share"), book.add_format(top | {"num_format": "0%"}))
        styles["finished_at"] = book.add_format(top | {"num_format": 'yyyy-mm-dd hh:mm "UTC"'})
        sheet, line = _new_sheet(book), 0
        for row in rows:
            if line == ROWS_PER_SHEET:
                sheet, line = _new_sheet(book), 0
            line += 1
            for column, name in enumerate(COLUMNS):
                value = row[name] if isinstance(row[name], datetime) else as_cell(row[name])
                if isinstance(value, str):  # `write` would make a formula or a link of it
                    sheet.write_string(line, column, _not_markup(value), styles[name])
                elif value is not None:
                    sheet.write(line, column, value, styles[name])


def _not_markup(text: str) -> str:
    """XlsxWriter takes a string between these tags for its own rich text, and writes it unescaped."""
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text


def _new_sheet(book: Workbook) -> Any:
    sheet = book.add_worksheet(f"Results {len(book.worksheets()) + 1}" if book.worksheets() else "Results")
    for column, name in enumerate(COLUMNS):
        sheet.set_column(column, column, _WIDTHS.get(name, len(name) + 4))
    sheet.write_row(0, 0, COLUMNS, book.add_format({"bold": True}))
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, ROWS_PER_SHEET, len(COLUMNS) - 1)
    return sheet
