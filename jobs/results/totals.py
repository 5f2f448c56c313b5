"""Totals of a sum or a number over the chosen rows, exactly, and never across currencies."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from decimal import MAX_PREC, Decimal, localcontext
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection

from jobs.errors import UsageError
from jobs.results.filters import Filter, needs_review
from jobs.results.selection import Selection, choose, currency_order
from jobs.results.values import CHOICE, SHARE, TIME, Askable, Value, askable, find_askable
from jobs.store.queries import job_row
from jobs.store.tables import documents
from jobs.task import Task
from jobs.task.field_lists import DATE, ID, MONEY, NUMBER, TEXT
from jobs.task.fields import BETWEEN_VALUES
from jobs.typed import as_fraction
from jobs.units import counted, yes_or_no

#: How much of a date's ISO text names each period.
_PERIODS = {"year": 4, "month": 7, "day": 10}


@dataclass(frozen=True)
class Total:
    """The total of one group in one currency. The group's rows that have no value get a line with no total."""

    group: str | None
    currency: str | None
    total: Decimal | None
    shown: str
    rows: int
    without_value: int
    to_review: int
    where: list[str]  # the conditions that lead to its rows


TOTAL_COLUMNS = ("group", "currency", "total", "rows", "without_value", "to_review")


class _Group(NamedTuple):
    name: str | None
    where: list[str]
    places: list[int]


@dataclass(frozen=True)
class Totals:
    """The totals of one field, with the counts of the rows that they leave out or should not be trusted for."""

    field: str
    by: str | None
    lines: list[Total]
    overall: list[Total]  # of all the groups together
    rows: int
    without_value: int
    to_review: int
    copies: int  # the rows that add a value, though an earlier one has the same text
    uncompared: int
    notes: list[str]


def totals(connection: Connection, job_id: int, wanted: Filter, field: str, by: str | None = None) -> Totals:
    """Add up a field over the rows that the filter chooses. Each row is in exactly one group."""
    task = Task.of_job(job_row(connection, job_id))
    summed = find_askable(task, field, "{total}")
    if not _can_add(summed):
        able = ", ".join(name for name, each in askable(task).items() if each.field and _can_add(each))
        raise UsageError.naming(
            "{total} adds up money or numbers, which {} is not. The job has {}.", summed.name, able or "no such field"
        )
    read = [summed, _grouping(task, by)[0]] if by else [summed]
    chosen = choose(connection, job_id, task, replace(wanted, order="id"), read, **totalled_cells(task))
    return add_up(task, chosen, summed.name, by)


def totalled_cells(task: Task) -> dict[str, ColumnElement[Any]]:
    """Return the cells that `add_up` needs of each row, beside its values."""
    return {"review": needs_review(task), "text": documents.c.text_digest}


def add_up(task: Task, chosen: Selection, field: str, by: str | None) -> Totals:
    """Total rows that have been read, so that a report reads them once for all its totals."""
    summed = find_askable(task, field, "{total}")
    grouped, length = _grouping(task, by) if by else (None, None)
    of_field = (each for each in askable(task).values() if each.field == summed.field and each.key == "currency")
    lines_of = partial(_lines, summed, next((each.name for each in of_field), None), chosen)
    lines = overall = lines_of(_Group(None, [], list(range(len(chosen.ids)))))
    if grouped:
        lines = [line for group in _groups(grouped, length, chosen) for line in lines_of(group)]
        if grouped.kind in (TEXT, ID) or (grouped.kind == CHOICE and not grouped.field):
            lines.sort(key=lambda line: (line.total is None, currency_order(line.currency), -(line.total or 0)))
    texts = list(filter(None, compress(chosen.cells["text"], chosen.values[summed.name])))
    counts = (sum(line.without_value for line in overall), sum(map(bool, chosen.cells["review"])))
    found = Totals(
        summed.name, by, lines, overall, len(chosen.ids), *counts, len(texts) - len(set(texts)), chosen.uncompared, []
    )
    return replace(found, notes=_notes(found, summed))


def describe_uncompared(count: int) -> str:
    return f"Left out: {counted(count, 'row')} with no value to compare, or with a sum in another currency."


def _can_add(asked: Askable) -> bool:
    return asked.kind in (MONEY, NUMBER) and asked.name != "id"


def _grouping(task: Task, by: str) -> tuple[Askable, int | None]:
    """Return what to group by, and for a date how much of it, as in `due:month`."""
    name, _, period = by.rpartition(":")
    length = _PERIODS.get(period.strip().lower()) if name else None
    grouped = find_askable(task, name if length else by, "{by}")
    if length and grouped.kind not in (DATE, TIME):
        raise UsageError.naming("{by} takes a {} only of a date, which {} is not.", period.strip(), grouped.name)
    return grouped, length or (_PERIODS["day"] if grouped.kind == TIME else None)


def _groups(grouped: Askable, length: int | None, chosen: Selection) -> list[_Group]:
    """Return the groups in order. Names that differ only in case or spacing are one group."""
    spelled = defaultdict[tuple[Value, ...], list[int]](list)
    for place, values in enumerate(chosen.values[grouped.name]):
        spelled[tuple((value[:length], None) for value, _ in values) if length else tuple(values)].append(place)
    groups: dict[tuple[Any, ...], _Group] = {}
    for spelling, places in spelled.items():
        key = grouped.as_whole(spelling, length)
        if key not in groups:
            names = list(dict.fromkeys(_shown(grouped, *value) for value in spelling))
            groups[key] = _Group(BETWEEN_VALUES.join(filter(None, names)) or None, [_condition(grouped, names)], [])
        groups[key].places.extend(places)
    return [groups[key] for key in sorted(groups, key=lambda key: (not key, key))]


def _condition(grouped: Askable, names: list[str]) -> str:
    """Return the condition that only a group's rows meet."""
    # A plain one would also take a longer list, or a `$` that has a code, and it would round a share.
    if grouped.many or (names and grouped.kind in (MONEY, SHARE)):
        return f"{grouped.name}={json.dumps(names, ensure_ascii=False)}"
    if not names:
        return f"{grouped.name}="
    return f'{grouped.name}="{as_fraction(names[0]) if grouped.kind == NUMBER else names[0]}"'


def _lines(summed: Askable, currency_name: str | None, chosen: Selection, group: _Group) -> list[Total]:
    rows, marks = chosen.values[summed.name], chosen.cells["review"]
    sums = defaultdict[str | None, Decimal](Decimal)
    members = defaultdict[str | None, set[int]](set)
    with localcontext(prec=MAX_PREC):
        for place in group.places:
            for value, currency in rows[place]:
                sums[currency] += value
                members[currency].add(place)
    lines = []
    for currency in sorted(sums, key=currency_order):
        total, its = _tidied(sums[currency], summed.kind == MONEY), members[currency]
        where = [*group.where, f"{summed.name}!="]
        if currency_name:
            where.append(f"{currency_name}={currency or ''}")
        shown, marked = f"{currency or ''} {total:,f}".strip(), sum(1 for place in its if marks[place])
        lines.append(Total(group.name, currency, total, shown, len(its), 0, marked, where))
    if empty := [place for place in group.places if not rows[place]]:
        marked, where = sum(1 for place in empty if marks[place]), [*group.where, f"{summed.name}="]
        lines.append(Total(group.name, None, None, "no value", len(empty), len(empty), marked, where))
    return lines


def _is_code(currency: str | None) -> bool:
    return bool(re.fullmatch("[A-Z]{3}", currency or ""))


def _tidied(number: Decimal, has_cents: bool) -> Decimal:
    """Drop the zeros that end a fraction, but write 12.5 of money as 12.50."""
    whole, _, fraction = f"{number:f}".partition(".")
    fraction = fraction.rstrip("0")
    return Decimal(f"{whole}.{fraction.ljust(2 if has_cents else 0, '0')}" if fraction else whole)


def _shown(asked: Askable, value: Any, currency: str | None) -> str:
    if isinstance(value, Decimal):
        return f"{currency or ''} {_tidied(value, asked.kind == MONEY):f}".strip()
    return yes_or_no(value) if isinstance(value, bool) else str(value)


def _notes(found: Totals, summed: Askable) -> list[str]:
    """Say what a reader must know before relying on the totals."""
    added = [line for line in found.overall if line.total is not None]
    unknown = sum(line.rows for line in added if summed.kind == MONEY and not _is_code(line.currency))
    counts = {
        f"No {found.field}": found.without_value,
        "Marked for review": found.to_review,
        "Added up apart, as the currency is not known": unknown,
        "Counted, though another row has the same text": found.copies,
    }
    notes = [f"{what}: {count:,} of {counted(found.rows, 'row')}." for what, count in counts.items() if count]
    return notes + [describe_uncompared(found.uncompared)] * bool(found.uncompared)
