"""Writing to a terminal. Users' text is never markup, and its control characters do nothing."""

import sys
from collections.abc import Iterable, Sequence

from jobs.render.export import harmless


def say(*lines: str) -> None:
    """For the person, on stderr."""
    for line in lines:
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
