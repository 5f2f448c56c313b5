"""What a job's documents say: their nearest dates and their totals. Only the fields' types decide what is shown."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import compress
from typing import Any

from sqlalchemy import Connection

from jobs.results.conditions import Condition
from jobs.results.filters import Filter
from jobs.results.row import rows_by_id
from jobs.results.selection import Selection, choose
from jobs.results.totals import Totals, add_up, totalled_cells
from jobs.results.values import Askable, askable
from jobs.task import Task
from jobs.task.field_lists import DATE, MONEY, TEXT
from jobs.task.label import Label

_MOST_LISTS = 3
_MOST_DATES = 5
_MOST_SUMS = 4


@dataclass(frozen=True)
class Period:
    title: str
    conditions: tuple[Condition, ...]

    @property
    def where(self) -> list[str]:
        """Return its conditions as an address has them. They name days, so that a link means the same tomorrow."""
        return [f"{condition.name}{condition.operator}{condition.value or ''}" for condition in self.conditions]


@dataclass(frozen=True)
class Dated:
    day: date
    days_away: int  # below zero if it is past
    row: dict[str, Any]


@dataclass(frozen=True)
class Dates:
    """What one date field holds."""

    name: str
    counts: list[tuple[Period, int]]
    nearest: list[Dated]
    has_coming: bool


@dataclass(frozen=True)
class Findings:
    dates: list[Dates]  # those with days to come are first
    sums: list[Totals]  # by the first text field, or else by label


def fields_of(task: Task) -> list[Askable]:
    """Return the job's fields, without the currencies that can be asked for apart."""
    return [asked for asked in askable(task).values() if asked.field and asked.key == "value"]


def periods(asked: Askable, today: date) -> list[Period]:
    """Return the stretches of time that people ask a date field about."""

    def period(title: str, *tests: tuple[str, object]) -> Period:
        return Period(title, tuple(Condition(asked.name, test, value and str(value)) for test, value in tests))

    next_month = today.replace(day=28) + timedelta(days=4)
    # Two different dates of a list could each meet one of two conditions.
    week = [] if asked.many else [period("Next 7 days", (">=", today), ("<=", today + timedelta(days=7)))]
    return [
        *week,
        period("This month", ("=", f"{today:%Y-%m}")),
        period("Next month", ("=", f"{next_month:%Y-%m}")),
        period("From today on", (">=", today)),
        period("Past", ("<", today)),
        period("No date", ("=", None)),
    ]


def read_values(connection: Connection, job_id: int, task: Task, wanted: Filter, names: Iterable[str]) -> Selection:
    """Read the chosen rows' values once, for any number of findings and totals."""
    known = askable(task)
    return choose(connection, job_id, task, wanted, [known[name] for name in names], **totalled_cells(task))


def names_to_read(fields: Sequence[Askable]) -> list[str]:
    """Return the fields and columns that `findings` looks at."""
    telling = [asked.name for asked in fields if asked.kind in (DATE, MONEY)]
    return ["path", "label", *telling, *_name_fields(fields)[:1]] if telling else []


def findings(connection: Connection, task: Task, chosen: Selection, fields: Sequence[Askable], today: date) -> Findings:
    """Sum up the chosen rows. A plain number gets no total unasked, as it may be a year or a rate."""
    sums = [asked.name for asked in fields if asked.kind == MONEY][:_MOST_SUMS]
    by = next(iter(_name_fields(fields)), "label" if task.question(Label).labels else None)
    return Findings(
        _dates(connection, task, chosen, [asked for asked in fields if asked.kind == DATE], today),
        [add_up(task, chosen, name, by) for name in sums],
    )


def gist(row: dict[str, Any], fields: Sequence[Askable]) -> list[str]:
    """Return what tells a reader which document a date is of: its label, its first name and its first sum."""
    texts = [row["label"]]
    for kind in (TEXT, MONEY):
        answers = (row["fields"][asked.field] for asked in fields if asked.kind == kind and not asked.many)
        texts.append(next((answer["shown"] for answer in answers if answer), None))
    return list(filter(None, texts))


def currency_names(task: Task) -> dict[str, str]:
    """Return the names by which currencies are asked for, each under the field that has the sums."""
    return {asked.field: asked.name for asked in askable(task).values() if asked.key == "currency"}


def currencies(chosen: Selection, name: str) -> list[str]:
    """Return the conditions that each choose one currency, the commonest first."""
    counts = Counter(code for row in chosen.values[name] for code, _ in row if code)
    return [f"{name}={code}" for code, _ in counts.most_common()]


def _name_fields(fields: Sequence[Askable]) -> list[str]:
    return [asked.name for asked in fields if asked.kind == TEXT and not asked.many]


def _dates(
    connection: Connection, task: Task, chosen: Selection, fields: Sequence[Askable], today: date
) -> list[Dates]:
    days = {asked.name: _nearest_days(chosen, asked, today.isoformat()) for asked in fields}
    coming = [name for name, found in days.items() if found and found[0][0] >= today.isoformat()]
    # A field whose dates have all passed, such as an invoice's own, is listed only if nothing is to come.
    listed = coming[:_MOST_LISTS] or [name for name, found in days.items() if found][:1]

    def dated(day: str, place: int) -> Dated:
        row = rows_by_id(connection, [chosen.ids[place]], task)[0] | {"path": chosen.values["path"][place][0][0]}
        return Dated(date.fromisoformat(day), (date.fromisoformat(day) - today).days, row)

    return [
        Dates(
            asked.name,
            _counts(chosen, asked, today),
            [dated(*found) for found in days[asked.name] if asked.name in listed],
            asked.name in coming,
        )
        for asked in sorted(fields, key=lambda asked: (asked.name not in listed, asked.name not in coming))
    ]


def _nearest_days(chosen: Selection, asked: Askable, today: str) -> list[tuple[str, int]]:
    """Return the next days with their rows' places, or the latest if all are past."""
    days = {(day, place) for place, values in enumerate(chosen.values[asked.name]) for day, _ in values}
    coming = heapq.nsmallest(_MOST_DATES, (found for found in days if found[0] >= today))
    return coming or heapq.nlargest(_MOST_DATES, days)


def _counts(chosen: Selection, asked: Askable, today: date) -> list[tuple[Period, int]]:
    """Count the rows in each period. Many rows have the same dates, which are judged once."""
    alike = Counter(map(tuple, chosen.values[asked.name]))
    rows, counts = list(map(list, alike)), []
    for period in periods(asked, today):
        verdicts = [condition.judge(asked, rows) for condition in period.conditions]
        counts.append((period, sum(compress(alike.values(), map(all, zip(*verdicts, strict=True))))))
    return counts
