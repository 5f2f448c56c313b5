"""Writing to a terminal. Users' text is never markup, and its control characters do nothing."""

import math
import re
import sys
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: object) -> str:
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(text))


def say(line: str) -> None:
    """One line for the person, on stderr."""
    print(harmless(line), file=sys.stderr, flush=True)


def show_pairs(pairs: Sequence[tuple[str, object]]) -> None:
    width = max(len(name) for name, _ in pairs)
    for name, value in pairs:
        print(f"{name:<{width}}  {harmless(value)}")


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column with nothing in it is left out."""
    from rich.console import Console
    from rich.table import Table

    cells = [list(map(harmless, row)) for row in rows]
    kept = [column for column in range(len(headings)) if not cells or any(row[column] for row in cells)]
    table = Table(box=None, pad_edge=False)
    for column in kept:
        table.add_column(headings[column], overflow="fold")
    for row in cells:
        table.add_row(*(row[column] for column in kept))
    out = Console(markup=False, emoji=False, highlight=False)
    if not out.is_terminal:
        out.width = 10_000  # one line a row, for grep
    with out.capture() as captured:
        out.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:,} h {minutes:02} min" if hours else f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"


def brief_seconds(seconds: float) -> str:
    return (
        f"{figure(1000 * seconds)} ms"
        if seconds < 1
        else f"{figure(seconds)} s"
        if seconds < 600
        else duration(seconds)
    )


def figure(value: float | None, digits: int = 3) -> str:
    """With at least that many significant digits, and never an exponent."""
    if not value:
        return "" if value is None else "0"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def money(amount: float | None, currency: str) -> str:
    if amount is None:
        return ""
    return f"{figure(amount, 4)} {currency}" if currency.isalpha() else f"{currency}{figure(amount, 4)}"


def gigabytes(size_bytes: float) -> str:
    return f"{size_bytes / 1e9:,.{2 if size_bytes < 1e9 else 1}f} GB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
