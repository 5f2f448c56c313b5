"""The rows that a filter chooses, in its order. Every listing, export and total begins here."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from jobs.results.conditions import Condition
from jobs.results.filters import Filter
from jobs.results.values import Askable, Value, find_askable
from jobs.store import nights
from jobs.store.search import has_words
from jobs.store.tables import documents
from jobs.task import Task
from jobs.task.field_lists import MONEY

_BATCH_ROWS = 2000
AS_SEEN = ("path", "change")


@dataclass
class Selection:
    """The chosen rows, as a list for each column."""

    cells: dict[str, list[Any]]  # `id`, and what else was asked for
    values: dict[str, list[list[Value]]]  # by the name of the field or column
    uncompared: int = 0  # how many rows a condition left out only for having no value that it could compare

    @property
    def ids(self) -> list[int]:
        return self.cells["id"]

    def keep(self, places: Sequence[int]) -> None:
        for columns in (self.cells, self.values):
            for name, column in columns.items():
                columns[name] = [column[place] for place in places]


def choose(
    connection: Connection,
    job_id: int,
    task: Task,
    wanted: Filter,
    also: Sequence[Askable] = (),
    **cells: ColumnElement[Any],
) -> Selection:
    """Return the rows that the filter chooses, with their values of `also` and their `cells`."""
    tested = [(condition, find_askable(task, condition.name, "{where}")) for condition in wanted.where]
    sorting = wanted.sorting(task)
    asked = {each.name: each for each in (*also, *(each for _, each in tested), *(each for each, _ in sorting))}
    seen = {name: nights.as_seen_by(job_id, name) for name in AS_SEEN if wanted.present}
    scope, ordering = wanted.scope(job_id, task), wanted.ordering(job_id, task)
    if wanted.words.strip():
        scope.append(has_words(connection, wanted.words, wanted.in_texts, job_id if wanted.present else None))
    sources = [seen[name] if name in seen else each.source(connection.dialect.name) for name, each in asked.items()]
    cells = {"id": documents.c.id, **cells}
    chosen = Selection({name: [] for name in cells}, {name: [] for name in asked})
    query = select(*(column.label(None) for column in (*cells.values(), *sources))).where(*scope).order_by(*ordering)
    for batch in connection.execute(query.execution_options(yield_per=_BATCH_ROWS)).partitions():
        columns = list(zip(*batch, strict=True))
        for name, column in zip(cells, columns, strict=False):
            chosen.cells[name] += column
        for each, column in zip(asked.values(), columns[len(cells) :], strict=True):
            chosen.values[each.name] += each.read(column)
    _apply(tested, chosen)
    for each, is_descending in reversed(sorting):
        chosen.keep(in_order(each, chosen.values[each.name], is_descending))
    return chosen


def _apply(tested: Sequence[tuple[Condition, Askable]], chosen: Selection) -> None:
    """Keep the rows that meet every condition, and count those that only lack a value."""
    # Sums come last, so that the other conditions can narrow the rows to one currency.
    lacking = set[int]()
    for condition, each in sorted(tested, key=lambda pair: (pair[1].kind == MONEY, pair[0].currencies is None)):
        rows = chosen.values[each.name]
        if each.kind == MONEY and lacking:
            rows = [[] if id_ in lacking else values for id_, values in zip(chosen.ids, rows, strict=True)]
        met = condition.judge(each, rows)
        lacking.update(compress(chosen.ids, (verdict is None for verdict in met)))
        chosen.keep([place for place, verdict in enumerate(met) if verdict is not False])
    if lacking:
        compared = [place for place, id_ in enumerate(chosen.ids) if id_ not in lacking]
        chosen.uncompared = len(chosen.ids) - len(compared)
        chosen.keep(compared)


def in_order(asked: Askable, rows: Sequence[list[Value]], is_descending: bool) -> list[int]:
    """Return the rows' places when sorted. A list counts as its first value in that order, and no value comes last."""
    first = max if is_descending else min
    by_currency: dict[str | None, dict[int, Any]] = {}
    for place, values in enumerate(rows):
        if values:
            value, currency = values[0] if len(values) == 1 else first(values, key=lambda v: asked.comparable(v[0]))
            by_currency.setdefault(currency, {})[place] = asked.comparable(value)
    places = []
    for currency in sorted(by_currency, key=currency_order):
        keys = by_currency[currency]
        places += sorted(keys, key=keys.__getitem__, reverse=is_descending)
    return places + [place for place, values in enumerate(rows) if not values]


def currency_order(currency: str | None) -> tuple[bool, bool, str]:
    """Put codes first, then signs, and then the sums with neither."""
    return not currency, not (currency or "").isalpha(), currency or ""
