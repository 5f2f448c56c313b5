"""Reading our own export back, as a spreadsheet program has saved it."""

import csv
import io
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from itertools import zip_longest
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from jobs.errors import UsageError
from jobs.intake.content import Unreadable
from jobs.intake.formats.text import decode
from jobs.intake.tables import WORKBOOK_STARTS
from jobs.results.export import cell_text
from jobs.task.field_lists import DATE_ORDERS
from jobs.typed import tidy
from worker.spans.dates import find_dates

MAX_FILE_BYTES = 500_000_000
_HEAD_CHARACTERS = 20_000


@dataclass(frozen=True)
class Line:
    place: str
    cells: dict[str, Any]  # by heading, in lower case
    is_unicode: bool


def read_lines(file: Path) -> list[Line]:
    """Of every sheet that has a column `path`."""
    if file.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(f"{file} is over {MAX_FILE_BYTES // 10**6} MB. Export only the rows to review.")
    data = file.read_bytes()
    try:
        sheets = _sheets(data) if data.startswith(WORKBOOK_STARTS) else [("", _delimited(decode(data)))]
        lines = [line for name, rows in sheets for line in _below_heading(name, rows, _is_unicode(data))]
    except (CalamineError, Unreadable, csv.Error) as error:
        raise UsageError(f"Cannot read {file}: {str(error).rstrip('.')}. --from takes XLSX or CSV.") from error
    if not lines:
        raise UsageError(f"{file} has no rows under a heading `path`. --from takes what `results --output` wrote.")
    return lines


def _is_unicode(data: bytes) -> bool:
    return (
        data.startswith((*WORKBOOK_STARTS, BOM_UTF16_LE, BOM_UTF16_BE))
        or data.decode(errors="replace").encode() == data
    )


def _sheets(data: bytes) -> Iterator[tuple[str, Iterable[Sequence[Any]]]]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for name in (name for name in book.sheet_names if name != "Gone"):
        sheet = book.get_sheet_by_name(name)
        yield name, sheet.iter_rows() if sheet.height else ()


def _delimited(text: str) -> Iterable[Sequence[str]]:
    def headed_width(separator: str) -> int:
        head = csv.reader(io.StringIO(text[:_HEAD_CHARACTERS], newline=""), delimiter=separator)
        return next((len(row) for row in head if "path" in map(_heading, row)), 0)

    csv.field_size_limit(MAX_FILE_BYTES)
    return csv.reader(io.StringIO(text, newline=""), delimiter=max(",;\t", key=headed_width))


def _below_heading(sheet: str, rows: Iterable[Sequence[Any]], is_unicode: bool) -> Iterator[Line]:
    headings: list[str] = []
    for number, row in enumerate(rows, 1):
        if not headings:
            headings = names if "path" in (names := list(map(_heading, row))) else []
        elif any(str(cell).strip() for cell in row):
            yield Line(f"{sheet} row {number}".strip(), dict(zip(headings, row, strict=False)), is_unicode)


def _heading(cell: object) -> str:
    return tidy(str(cell)).casefold().removeprefix("'")


# Telling a person's edit from what a spreadsheet program does to a cell by itself.


_MOST_DIGITS = 15  # that a spreadsheet keeps
_NUMBER = re.compile(r"[-+]?\d{1,40}([.,]\d{1,40})?([eE][-+]?\d{1,2})?", re.ASCII)
# TRUE and FALSE, as spreadsheet programs in some other languages write them to CSV.
_TRUTHS = dict.fromkeys(("true", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro", "prawda", "истина"), True)
_TRUTHS |= dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar", "fałsz", "ложь"), False)
# What people write under `confirm`. A cross such as ✗ is in neither list, as it means "wrong" to some.
_YES = "x yes y ok okay 1 confirm confirmed correct ✓ ✔ ☑ ✅ √ ja j oui sí si sì sim tak ano да 예 네 はい 是"
_NO = "no n 0 - ☐ nein non não nee nej nie ne нет 아니요 아니오 いいえ 否"
_MARKS = _TRUTHS | dict.fromkeys(_YES.split(), True) | dict.fromkeys(["", *_NO.split()], False)


def yes_or_no(cell: object) -> bool | None:
    """Return whether the cell says yes. An empty cell says no, and an unknown word gives None."""
    return _MARKS.get(without_guard(cell).casefold().rstrip(".\ufe0f"))  # U+FE0F makes a tick an emoji


def as_typed(cell: object, date_order: str = "") -> str:
    """In a form that cannot be mistaken. With `date_order`, a text that is a date is read as one."""
    text = without_guard(cell)
    if not isinstance(cell, str):
        return text + "0" * bool(re.search(r"\.\d{3}$", text))  # 1.234 might be a thousand and more
    return (date_order and _day(text, date_order)) or text


def without_guard(cell: object) -> str:
    """Our CSV has an apostrophe before what looks like a formula."""
    return re.sub(r"\A'(?=\s*[=+\-@＝＋－＠])", "", cell_text(cell))


def is_unedited(cell: object, exported: object, date_order: str) -> bool:
    text, ours = without_guard(cell), cell_text(exported)
    if isinstance(exported, date):
        return as_typed(cell, date_order) == ours
    if isinstance(exported, bool) or ours.casefold() in ("true", "false"):
        return _TRUTHS.get(text.casefold()) is _TRUTHS[ours.casefold()]
    if _is_same_number(text, ours) or _became_date(text, ours):
        return True
    # CSV in an old code page has a question mark for each character that it lacks.
    return all(typed == "?" and not own.isascii() for typed, own in _differences(text, ours))


def may_be_garbled(cell: object, exported: object) -> bool:
    """As by a code page that was guessed wrongly."""
    text = without_guard(cell)
    return "\ufffd" in text or all(not own.isascii() for _, own in _differences(text, cell_text(exported)))


def _differences(text: str, ours: str) -> Iterator[tuple[str, str]]:
    return ((typed, own) for typed, own in zip_longest(text, ours, fillvalue="") if typed != own)


def _is_same_number(text: str, ours: str) -> bool:
    """007 comes back as 7 and 1200.5 as 1200,5. A long number is rounded, or becomes 4.00638E+12."""
    if not (_NUMBER.fullmatch(text) and _NUMBER.fullmatch(ours)):
        return False
    typed, own = (Decimal(one.replace(",", ".")) for one in (text, ours))
    digits = len(typed.as_tuple().digits)
    kept = min(digits, _MOST_DIGITS) if digits >= 10 or "E" in text.upper() else _MOST_DIGITS
    return any(Context(kept, rounding).plus(own) == typed for rounding in (ROUND_HALF_UP, ROUND_DOWN))


def _became_date(text: str, ours: str) -> bool:
    """A text such as 2027-03-01 comes back as 3/1/2027, and 3-4 as 4-Mar."""
    if re.fullmatch(r"\d{1,4}[-/.]\d{1,4}", ours):
        return bool(re.fullmatch(r"\d+[-. ]+[^\W\d]{3,4}\.?|[^\W\d]{3,4}[-. ]+\d+", text))
    if text == ours or not re.fullmatch(r"[\d./-]{6,10}", text) or len(ours) > 20:
        return False
    is_respelled = re.sub(r"\d", "0", text) != re.sub(r"\d", "0", ours)
    return is_respelled and bool(
        ({_day(text, order) for order in DATE_ORDERS} & {_day(ours, order) for order in DATE_ORDERS}) - {None}
    )


def date_order_of(pairs: Iterable[tuple[object, object]]) -> str:
    """From cells and what we had exported in them: the order in which most are unedited, or "" if there is a tie."""
    agreeing = Counter(dict.fromkeys(DATE_ORDERS, 0))
    for cell, exported in pairs:
        if isinstance(cell, str) and isinstance(exported, date):
            agreeing.update(order for order in DATE_ORDERS if _day(cell, order) == exported.isoformat())
    (best, most), (_, next_most), _ = agreeing.most_common()
    return best if most > next_most else ""


def _day(text: str, order: str) -> str | None:
    spans = find_dates(text[:100], order)
    return str(spans[0].value) if len(spans) == 1 and spans[0].value and not spans[0].doubt else None
