"""Telling a person's edit from what a spreadsheet program does to a cell by itself."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

from jobs.typed import tidy
from worker.spans.dates import find_dates

_ORDERS = ("dmy", "mdy", "ymd")
# TRUE and FALSE, as spreadsheet programs in some other languages write them to CSV.
_TRUTHS = dict.fromkeys(("true", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro", "prawda", "истина"), True)
_TRUTHS |= dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar", "fałsz", "ложь"), False)


def as_typed(cell: object, date_order: str = "") -> str:
    """In a form that cannot be mistaken. With `date_order`, a text that is a date is read as one."""
    if isinstance(cell, date):
        return (cell.date() if isinstance(cell, datetime) else cell).isoformat()
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        digits = f"{Decimal(str(cell)).normalize():f}"
        return digits + "0" * bool(re.search(r"\.\d{3}$", digits))  # 1.234 might be a thousand and more
    text = re.sub(r"\A'(?=\s*[=+\-@＝＋－＠])", "", "" if cell is None else tidy(str(cell)))
    return (date_order and _day(text, date_order)) or text


def is_unedited(cell: object, exported: object, date_order: str) -> bool:
    text, ours = as_typed(cell, date_order if isinstance(exported, date) else ""), as_typed(exported)
    if isinstance(exported, bool):
        return _TRUTHS.get(text.casefold()) is exported
    with suppress(ValueError):  # 007 comes back as 7, and 1200.5 as 1200,5
        if math.isclose(float(text.replace(",", ".")), float(ours), rel_tol=1e-9):
            return True
    if isinstance(exported, str) and (isinstance(cell, bool) or text.casefold() in _TRUTHS):
        return text.casefold() == ours.casefold()
    # CSV in an old code page has a question mark for each character that it lacks.
    return len(text) == len(ours) and all(
        a == b or (a == "?" and not b.isascii()) for a, b in zip(text, ours, strict=True)
    )


def date_order_of(pairs: Iterable[tuple[object, object]]) -> str:
    """From cells and what we had exported in them: the order in which most are unedited, or "" if there is a tie."""
    agreeing = Counter(dict.fromkeys(_ORDERS, 0))
    for cell, exported in pairs:
        if isinstance(cell, str) and isinstance(exported, date):
            agreeing.update(order for order in _ORDERS if _day(cell, order) == exported.isoformat())
    (best, most), (_, next_most), _ = agreeing.most_common()
    return best if most > next_most else ""


def _day(text: str, order: str) -> str | None:
    spans = find_dates(text[:100], order)
    return str(spans[0].value) if len(spans) == 1 and spans[0].value and not spans[0].doubt else None
