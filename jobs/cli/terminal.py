"""Writing to a terminal. Users' text is never markup, and its control characters do nothing."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from jobs.results.export import harmless, to_json
from jobs.results.files import paragraphs, verdict, write_plain_listing

Pairs = list[tuple[str, object]]
_MOST_FOLDED_ROWS = 100  # fitting a row to the terminal takes a millisecond


def say(*lines: str) -> None:
    """Print lines for the user on stderr."""
    for line in lines:
        print(harmless(line), file=sys.stderr, flush=True)


def show(*lines: str) -> None:
    """Print lines of a command's output on stdout."""
    for line in lines:
        print(harmless(line))


def show_json(value: object) -> None:
    print(to_json(value, indent=2))


def show_pairs(*groups: Sequence[tuple[str, object]]) -> None:
    """Print names beside their values, with an empty line between groups. A pair with no value is left out."""
    width = max(len(name) for group in groups for name, value in group if value)
    for number, group in enumerate(groups):
        print(end="\n" if number else "")
        show(*(f"{name:<{width}}  {value}" for name, value in group if value))


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table, leaving out any column that has nothing in it."""
    from rich.cells import cell_len

    cells = [list(map(harmless, row)) for row in rows]
    kept = [column for column in range(len(headings)) if not cells or any(row[column] for row in cells)]
    lines = [[line[column] for column in kept] for line in (headings, *cells)]
    if sys.stdout.isatty() and len(cells) <= _MOST_FOLDED_ROWS:
        _show_folded(*lines)
        return
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:  # one line a row, for grep
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()
        )


def _show_folded(headings: Sequence[str], *rows: Sequence[str]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    out = Console(markup=False, emoji=False, highlight=False)
    with out.capture() as captured:
        out.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def write_listing(rows: Iterable[dict[str, Any]], out: TextIO, with_parts: bool = False) -> None:
    """List result rows, with colours and wrapped lines if they go to a terminal."""
    from rich.console import Console
    from rich.text import Text

    screen = Console(file=out, highlight=False)
    if not screen.is_terminal:
        write_plain_listing(rows, out, with_parts)
        return
    for row in rows:
        heading = Text.assemble((harmless(row["path"]), "bold"), "  ", (harmless(verdict(row)), "cyan"))
        heading.rstrip()
        screen.print(heading, soft_wrap=True)
        for body in paragraphs(row, with_parts):
            lines = Text(body).wrap(screen, screen.width - 4, overflow="fold")
            out.writelines(f"    {str(line).rstrip()}\n" for line in lines)
