"""Totals of a sum or a number over the chosen rows, exactly, and never across currencies."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import MAX_PREC, Decimal, localcontext
from typing import Any

from sqlalchemy import Connection

from jobs.errors import UsageError
from jobs.results.filters import Filter, needs_review
from jobs.results.selection import Selection, choose, currency_order
from jobs.results.values import CHOICE, TIME, Askable, askable, find_askable
from jobs.store.queries import job_row
from jobs.store.tables import documents
from jobs.task import Task
from jobs.task.field_lists import DATE, ID, MONEY, NUMBER, TEXT
from jobs.task.fields import BETWEEN_VALUES
from jobs.units import counted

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


@dataclass(frozen=True)
class Totals:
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
    grouped, length = _grouping(task, by) if by else (None, None)
    cells = {"review": needs_review(task), "text": documents.c.text_digest}
    chosen = choose(connection, job_id, task, replace(wanted, order="id"), [summed, grouped or summed], **cells)
    overall = _lines(summed, chosen, None, range(len(chosen.ids)))
    lines = overall
    if grouped:
        groups = _groups(grouped, length, chosen)
        lines = [line for name, places in groups for line in _lines(summed, chosen, name, places)]
        if grouped.kind in (TEXT, ID) or (grouped.kind == CHOICE and not grouped.field):
            lines.sort(key=lambda line: (line.total is None, currency_order(line.currency), -(line.total or 0)))
    texts = list(
        filter(None, (t for t, has in zip(chosen.cells["text"], chosen.values[summed.name], strict=True) if has))
    )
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


def _groups(grouped: Askable, length: int | None, chosen: Selection) -> list[tuple[str | None, list[int]]]:
    """Return each group's name and rows, in order. Names that differ only in case or spacing are one group."""
    spelled = defaultdict[tuple[Any, ...], list[int]](list)
    for place, values in enumerate(chosen.values[grouped.name]):
        spelled[tuple((value[:length], None) for value, _ in values) if length else tuple(values)].append(place)
    groups: dict[tuple[Any, ...], tuple[str | None, list[int]]] = {}
    for spelling, places in spelled.items():
        key = tuple(sorted({(currency or "", grouped.comparable(value)) for value, currency in spelling}))
        name = BETWEEN_VALUES.join(dict.fromkeys(_shown(grouped, *value) for value in spelling))
        groups.setdefault(key, (name or None, []))[1].extend(places)
    return [groups[key] for key in sorted(groups, key=lambda key: (not key, key))]


def _lines(summed: Askable, chosen: Selection, group: str | None, places: Sequence[int]) -> list[Total]:
    rows, marks = chosen.values[summed.name], chosen.cells["review"]
    sums = defaultdict[str | None, Decimal](Decimal)
    members = defaultdict[str | None, set[int]](set)
    with localcontext(prec=MAX_PREC):
        for place in places:
            for value, currency in rows[place]:
                sums[currency] += value
                members[currency].add(place)
    lines = []
    for currency in sorted(sums, key=currency_order):
        total, its = _tidied(sums[currency], summed.kind == MONEY), members[currency]
        marked = sum(1 for place in its if marks[place])
        lines.append(Total(group, currency, total, f"{currency or ''} {total:,f}".strip(), len(its), 0, marked))
    if empty := [place for place in places if not rows[place]]:
        marked = sum(1 for place in empty if marks[place])
        lines.append(Total(group, None, None, "no value", len(empty), len(empty), marked))
    return lines


def _tidied(number: Decimal, has_cents: bool) -> Decimal:
    """Drop the zeros that end a fraction, but write 12.5 of money as 12.50."""
    whole, _, fraction = f"{number:f}".partition(".")
    fraction = fraction.rstrip("0")
    return Decimal(f"{whole}.{fraction.ljust(2 if has_cents else 0, '0')}" if fraction else whole)


def _shown(asked: Askable, value: Any, currency: str | None) -> str:
    if isinstance(value, Decimal):
        return f"{currency or ''} {_tidied(value, asked.kind == MONEY):f}".strip()
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)


def _notes(found: Totals, summed: Askable) -> list[str]:
    """Say what a reader must know before relying on the totals."""
    added = [line for line in found.overall if line.total is not None]
    is_code: Callable[[str], bool] = lambda sign: len(sign) == 3 and sign.isupper()  # noqa: E731
    unknown = sum(line.rows for line in added if summed.kind == MONEY and not is_code(line.currency or ""))
    counts = {
        f"No {found.field}": found.without_value,
        "Marked for review": found.to_review,
        "Added up apart, as the currency is not known": unknown,
        "Counted, though another row has the same text": found.copies,
    }
    notes = [f"{what}: {count:,} of {counted(found.rows, 'row')}." for what, count in counts.items() if count]
    return notes + [describe_uncompared(found.uncompared)] * bool(found.uncompared)
