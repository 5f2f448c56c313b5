"""The listing of results, with colours and wrapped lines where it goes to a terminal."""

from collections.abc import Iterable
from typing import Any, TextIO

from jobs.render.export import harmless
from jobs.render.listing import paragraphs, verdict, write_plain_listing


def write_listing(rows: Iterable[dict[str, Any]], out: TextIO, with_parts: bool = False) -> None:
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
