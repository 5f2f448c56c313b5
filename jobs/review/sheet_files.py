"""Reads our own export back, and tells a person's edits from what a spreadsheet program does to a cell by itself."""

import csv
import io
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from jobs.errors import UsageError
from jobs.intake.content import Unreadable
from jobs.intake.formats.text import decode
from jobs.intake.tables import WORKBOOK_STARTS, Columns
from jobs.intake.tables.header import HEAD_ROWS, filled, find_header
from jobs.intake.tables.text_files import find_separator
from jobs.results.export import GONE, LISTS, cell_text
from jobs.review.hidden_columns import hidden_columns
from jobs.task.field_lists import DATE_ORDERS
from jobs.typed import as_fraction, tidy
from worker.spans.dates import find_dates

MAX_FILE_BYTES = 500_000_000
_PATH = Columns(("path",))
_MOST_DIGITS = 15  # that a spreadsheet keeps of a number
_NUMBER = re.compile(r"[-+]?\d{1,40}([.,]\d{1,40})?([eE][-+]?\d{1,2})?", re.ASCII)
_GROUPED_OR_FRACTION = re.compile(r"-?\d{1,3}[.,]\d{3}")
_NUMBER_MARKS = (",.", ".,", " ,", " .", "\u202f,", "'.", "’.")  # between thousands, and before the fraction
# TRUE and FALSE, as spreadsheet programs in some other languages write them to CSV.
_TRUTHS = dict.fromkeys(("true", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro", "prawda", "истина"), True)
_TRUTHS |= dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar", "fałsz", "ложь"), False)
# What people write under `confirm`. A cross such as ✗ is in neither list, as it means "wrong" to some.
_YES = "x yes y ok okay 1 confirm confirmed correct ✓ ✔ ☑ ✅ √ ja j oui sí si sì sim tak ano да 예 네 はい 是"
_NO = "no n 0 - ☐ nein non não nee nej nie ne нет 아니요 아니오 いいえ 否"
_MARKS = _TRUTHS | dict.fromkeys(_YES.split(), True) | dict.fromkeys(["", *_NO.split()], False)


@dataclass(frozen=True)
class Line:
    place: str
    cells: dict[str, Any]  # by heading, in lower case
    is_unicode: bool
    hidden: frozenset[str] = frozenset()  # the headings of the columns that the sheet hides


def read_lines(file: Path) -> list[Line]:
    """Return the lines of every sheet that has a column `path`."""
    if file.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(f"{file} is over {MAX_FILE_BYTES // 10**6} MB. Export only the rows to review.")
    data = file.read_bytes()
    is_utf8 = data.decode(errors="replace").encode() == data
    is_unicode = is_utf8 or data.startswith((*WORKBOOK_STARTS, BOM_UTF16_LE, BOM_UTF16_BE))
    try:
        sheets = _sheets(data) if data.startswith(WORKBOOK_STARTS) else [("", _delimited(decode(data)))]
        hidden = hidden_columns(data)
        lines = [line for name, rows in sheets for line in _below_header(name, rows, is_unicode, hidden.get(name, ()))]
    except (CalamineError, Unreadable, csv.Error) as error:
        raise UsageError(f"Cannot read {file}: {str(error).rstrip('.')}. --from takes XLSX or CSV.") from error
    if not lines:
        raise UsageError(f"{file} has no rows under a heading `path`. --from takes what `results --output` wrote.")
    return lines


def _sheets(data: bytes) -> Iterator[tuple[str, Iterable[Sequence[Any]]]]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for name in (name for name in book.sheet_names if name not in (GONE, LISTS)):
        sheet = book.get_sheet_by_name(name)
        # calamine leaves out the empty columns on the left, and a column is hidden by its place.
        margin = [""] * sheet.start[1] if sheet.start else []
        yield name, map(margin.__add__, sheet.iter_rows()) if sheet.height else ()


def _delimited(text: str) -> Iterable[Sequence[str]]:
    csv.field_size_limit(MAX_FILE_BYTES)
    stream = io.StringIO(text, newline="")
    return csv.reader(stream, delimiter=find_separator(stream, _PATH))


def _below_header(
    sheet: str, rows: Iterable[Sequence[Any]], is_unicode: bool, hidden: Container[int]
) -> Iterator[Line]:
    lines = filled(enumerate(rows, 1))
    head = list(islice(lines, HEAD_ROWS))
    header = find_header(head, _PATH) if head else None
    if header and not header.missing:
        headings = [tidy(str(cell)).casefold().removeprefix("'") for cell in dict(head)[header.number]]
        unseen = frozenset(heading for place, heading in enumerate(headings) if place in hidden)
        for number, cells in chain(head, lines):
            if number > header.number:
                yield Line(
                    f"{sheet} row {number}".strip(), dict(zip(headings, cells, strict=False)), is_unicode, unseen
                )


def yes_or_no(cell: object) -> bool | None:
    """Return whether the cell says yes. An empty cell says no, and an unknown word gives None."""
    return _MARKS.get(without_guard(cell).casefold().rstrip(".\ufe0f"))  # U+FE0F makes a tick an emoji.


def as_truth(cell: object) -> bool | None:
    """Return the value of a yes-no field's cell. The sheet `Answers` has it in words."""
    text = without_guard(cell).casefold()
    return {"yes": True, "no": False}.get(text, _TRUTHS.get(text))


def as_typed(cell: object, date_order: str = "") -> str:
    """Return the cell as unambiguous text. With `date_order`, a text that is a date is read as one."""
    text = without_guard(cell)
    if not isinstance(cell, str):
        return as_fraction(text)
    return (date_order and _day(text, date_order)) or text


def without_guard(cell: object) -> str:
    """Return the cell's text without the apostrophe that our CSV puts before what looks like a formula."""
    return re.sub(r"\A'(?=\s*[=+\-@＝＋－＠])", "", cell_text(cell))


def is_unedited(cell: object, exported: object, date_order: str, sum_marks: Sequence[str] = ()) -> bool:
    """Return whether the cell is what was exported. For a sum, `sum_marks` is what `sum_marks_of` gives."""
    text, ours = without_guard(cell), cell_text(exported)
    if isinstance(exported, date):
        return as_typed(cell, date_order) == ours
    if isinstance(exported, bool):
        return as_truth(text) is exported
    if ours.casefold() in ("true", "false"):
        return _TRUTHS.get(text.casefold()) is _TRUTHS[ours.casefold()]
    if _marks_showing(cell, exported, sum_marks):
        return True
    if _is_same_number(text, ours) or _became_date(text, ours):
        return True
    # CSV in an old code page has a question mark for each character that it lacks.
    return all(typed == "?" and not original.isascii() for typed, original in _differences(text, ours))


def may_be_garbled(cell: object, exported: object) -> bool:
    """Return whether the cell may differ from the export only because its code page was guessed wrongly."""
    text = without_guard(cell)
    return "\ufffd" in text or all(not original.isascii() for _, original in _differences(text, cell_text(exported)))


def _differences(text: str, ours: str) -> Iterator[tuple[str, str]]:
    return ((typed, original) for typed, original in zip_longest(text, ours, fillvalue="") if typed != original)


def _is_same_number(text: str, ours: str) -> bool:
    """Allow for 007 coming back as 7, 1200.5 as 1200,5, and a long number rounded or as 4.00638E+12."""
    if not (_NUMBER.fullmatch(text) and _NUMBER.fullmatch(ours)):
        return False
    typed, original = (Decimal(number.replace(",", ".")) for number in (text, ours))
    digits = len(typed.as_tuple().digits)
    kept = min(digits, _MOST_DIGITS) if digits >= 10 or "E" in text.upper() else _MOST_DIGITS
    return any(Context(kept, rounding).plus(original) == typed for rounding in (ROUND_HALF_UP, ROUND_DOWN))


def sum_marks_of(pairs: Iterable[tuple[object, object]]) -> Sequence[str]:
    """Return the marks with which the file may group its sums, given their cells and what was exported in them.

    A workbook that is saved as CSV has its sums as it showed them. Whether 1.859 is such a one, or was typed over
    1859, only the file's other sums can tell.
    """
    possible: Sequence[str] = _NUMBER_MARKS
    for cell, exported in pairs:
        if isinstance(exported, int | float) and round(exported, 2) == exported:
            tells = isinstance(cell, str) and not _GROUPED_OR_FRACTION.fullmatch(without_guard(cell))
            if tells and is_unedited(cell, exported, "", _NUMBER_MARKS):
                possible = _marks_showing(cell, exported, possible)
    return possible


def may_be_a_fraction(cell: object, exported: object, sum_marks: Sequence[str]) -> bool:
    """Return whether a sum passes for unedited only because no other sum tells what its mark means."""
    text = without_guard(cell)
    is_open = len(sum_marks) == len(_NUMBER_MARKS) and _GROUPED_OR_FRACTION.fullmatch(text)
    return bool(is_open and not text.endswith("000") and _marks_showing(cell, exported, sum_marks))


def decimal_mark_of(pairs: Iterable[tuple[object, object]]) -> str:
    """Return the mark before the cents of the sums that came back as they were exported, or "" if they do not tell."""
    marks = {
        cents[1]
        for cell, exported in pairs
        if isinstance(cell, str) and (cents := re.search(r"([.,])\d{1,2}\Z", cell))
        if is_unedited(cell, exported, "", _NUMBER_MARKS)
    }
    return marks.pop() if len(marks) == 1 else ""


def _marks_showing(cell: object, exported: object, marks: Sequence[str]) -> list[str]:
    """Return the marks with which the workbook shows the sum as this text, such as 1,200.50 or 1.200,50."""
    if not (isinstance(cell, str) and isinstance(exported, int | float) and round(exported, 2) == exported):
        return []
    text, shown = without_guard(cell), f"{exported:,}" if isinstance(exported, int) else f"{exported:,.2f}"
    return [pair for pair in marks if text == shown.translate(str.maketrans(",.", pair))]


def _became_date(text: str, ours: str) -> bool:
    """Allow for a text such as 2027-03-01 coming back as 3/1/2027, and 3-4 as 4-Mar."""
    if re.fullmatch(r"\d{1,4}[-/.]\d{1,4}", ours):
        return bool(re.fullmatch(r"\d+[-. ]+[^\W\d]{3,4}\.?|[^\W\d]{3,4}[-. ]+\d+", text))
    if text == ours or not re.fullmatch(r"[\d./-]{6,10}", text) or len(ours) > 20:
        return False
    is_respelled = re.sub(r"\d", "0", text) != re.sub(r"\d", "0", ours)
    return is_respelled and bool(
        ({_day(text, order) for order in DATE_ORDERS} & {_day(ours, order) for order in DATE_ORDERS}) - {None}
    )


def date_order_of(pairs: Iterable[tuple[object, object]]) -> str:
    """Return the date order in which most cells equal what was exported in them, or "" if there is a tie."""
    agreeing = Counter(dict.fromkeys(DATE_ORDERS, 0))
    for cell, exported in pairs:
        if isinstance(cell, str) and isinstance(exported, date):
            agreeing.update(order for order in DATE_ORDERS if _day(cell, order) == exported.isoformat())
    (best, most), (_, next_most), _ = agreeing.most_common()
    return best if most > next_most else ""


def _day(text: str, order: str) -> str | None:
    spans = find_dates(text[:100], order)
    return str(spans[0].value) if len(spans) == 1 and spans[0].value and not spans[0].doubt else None
