"""Finds the header in a grid of cells, and makes rows of the lines below it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from typing import Any

from jobs.intake.content import Unreadable
from jobs.intake.normalize import normalize
from jobs.intake.tables import Columns, Row
from jobs.typed import tidy

HEAD_ROWS = 100  # the header is among the first so many that are not empty
_TITLE_ROWS = 5
_MOST_HEADINGS_NAMED = 20
_TOO_MANY = "It has more cells than the header, so its text may be cut. Put quotes around a cell that has a separator."
_TOO_FEW = "It has fewer cells than the header. If a cell has a line break, put quotes around it."
_DOUBTED = "Its row is hidden or has struck-out text, and was read in full."
_NO_VALUE = "Its formula has an error, or was saved without a value. Open the workbook, check it and save it again."

Line = tuple[int, Sequence[Any]]  # a row's number and its cells


class NoValue(str):
    """A cell that has a formula or its error, and no value."""


class Doubted(str):
    """A cell that is read in full, though its author hid it or struck some of it out."""


class MissingColumn(Unreadable):
    def __init__(self, name: str, headings: Sequence[str]) -> None:
        named = ", ".join(repr(heading[:40]) for heading in headings[:_MOST_HEADINGS_NAMED])
        unnamed = len(headings) - _MOST_HEADINGS_NAMED
        more = f" and {unnamed:,} more" if unnamed > 0 else ""
        super().__init__(f"It has no column {name!r}. Its columns are {named}{more}.")
        self.name = name


@dataclass(frozen=True)
class Header:
    """A row that may be the header. It may lack some of the wanted columns."""

    number: int
    headings: list[str]
    missing: list[str]

    @property
    def width(self) -> int:
        return sum(map(bool, self.headings))


def heading_of(cell: object) -> str:
    return "" if cell is None else tidy(normalize(str(cell)))


def find_column(name: str, headings: Sequence[str]) -> int | None:
    """Return the column's index, ignoring case unless a heading is spelled exactly so."""
    wanted = heading_of(name)
    alike = [place for place, heading in enumerate(headings) if heading.casefold() == wanted.casefold()]
    places = [place for place in alike if headings[place] == wanted] or alike
    if len(places) > 1:
        raise Unreadable(f"Columns {places[0] + 1} and {places[1] + 1} are both named {name!r}. Rename one of them.")
    return places[0] if places else None


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if any(map(_has_value, line[1])))


def find_header(head: Sequence[Line], columns: Columns) -> Header:
    """Return the first row that has all the columns, or else the first of the widest that have the most of them."""
    candidates = []
    for number, cells in head:
        headings = list(map(heading_of, cells))
        present = {heading.casefold() for heading in headings}
        missing = [name for name in columns.names if heading_of(name).casefold() not in present]
        candidates.append(Header(number, headings, missing))
    for place, first in enumerate(candidates):
        if not first.missing:
            # A title may be the very name of the column: "Feedback", above "Date, Feedback".
            below = candidates[place : place + _TITLE_ROWS]
            return next((row for row in below if not row.missing and row.width > 1), first)
    return min(candidates, key=lambda row: (len(row.missing), -row.width))


def rows_below_header(lines: Iterable[Line], columns: Columns, is_delimited: bool = False) -> Iterator[Row]:
    """Yield the rows under the header. In delimited text, one of another width may have been split wrongly."""
    lines = filled(lines)
    head = list(islice(lines, HEAD_ROWS))
    if not head:
        return
    header = find_header(head, columns)
    if header.missing:
        raise MissingColumn(header.missing[0], list(filter(None, header.headings)))
    places = {name: find_column(name, header.headings) for name in columns.names}
    names, as_written = _distinct(header.headings), dict(head)[header.number]
    named = max(place for place, heading in enumerate(header.headings, 1) if heading)
    for number, cells in chain(head, lines):
        if number <= header.number or (header.width > 1 and cells == as_written):  # exports joined end to end
            continue
        if len(cells) > len(names):
            names = _distinct([*header.headings, *[""] * (len(cells) - len(header.headings))])
        pairs = enumerate(zip_longest(names, cells))
        by_heading = {name: cell for place, (name, cell) in pairs if place < named or _has_value(cell)}
        row = Row(number, by_heading, {name: by_heading[names[place or 0]] for name, place in places.items()})
        if any(isinstance(cell, NoValue) for cell in row.chosen.values()):
            row = replace(row, error=_NO_VALUE)
        elif is_delimited and any(map(_has_value, cells[len(header.headings) :])):
            row = replace(row, error=_TOO_MANY)
        elif is_delimited and len(cells) < named:
            row = replace(row, note=_TOO_FEW)
        elif any(isinstance(row.chosen[name], Doubted) for name in columns.texts):
            row = replace(row, note=_DOUBTED)
        yield row


def _has_value(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def _distinct(headings: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for place, heading in enumerate(headings, 1):
        name, count = heading or f"column {place}", 1
        while name in names:
            count += 1
            name = f"{heading or f'column {place}'} ({count})"
        names[name] = None
    return list(names)
