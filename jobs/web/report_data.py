"""What a report file holds for its script. It has no server to ask, so its orders and values are ready made."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection

from jobs.results.filters import Filter
from jobs.results.row import REPLACED_ANSWERS, Place, columns_in, result_rows
from jobs.results.selection import Selection, choose, in_order
from jobs.results.values import Value
from jobs.store.database import batched
from jobs.task import Task
from jobs.task.fields import Fields, each_value
from jobs.task.question import Values
from jobs.units import yes_or_no
from jobs.web.api import with_display_texts
from jobs.web.controls import Controls

#: A report holds nothing else of a row.
ROW_KEYS = [*columns_in(Place.PAGE), "confidence_text"]
_BATCH_ROWS = 100
_MOST_SCORES = 10
_NEGLIGIBLE = math.log(1000)  # A report leaves out a label that is so much less likely than the best.


def row_batches(
    connection: Connection, job_id: int, task: Task, wanted: Filter, with_evidence: bool
) -> Iterator[list[Any]]:
    """Yield the rows as lists, in batches, which are quicker to write as JSON than one row at a time."""
    rows = (reported(row, task, with_evidence) for row in result_rows(connection, job_id, wanted))
    yield from batched(map(itemgetter(*ROW_KEYS), rows), _BATCH_ROWS)


def reported(row: dict[str, Any], task: Task, with_evidence: bool) -> dict[str, Any]:
    """Return as much of a row as a report may hold."""
    for question in () if with_evidence else task.questions:
        row |= {**question.without_document_text(row), **dict.fromkeys(REPLACED_ANSWERS)}
    row["summary_sentences"] = list(map(_brief_sentence, row["summary_sentences"] or ()))
    row["scores"] = row["scores"] and _best_scores(row["scores"])
    fields = row["fields"] and {name: each_value(answer, _brief_value) for name, answer in row["fields"].items()}
    return with_display_texts(row | {"fields": None}) | {"fields": fields}


def lookups(
    connection: Connection,
    job_id: int,
    task: Task,
    wanted: Filter,
    controls: Controls,
    chosen: Selection,
    compared: Sequence[str],
) -> dict[str, Any]:
    """Return the rows' places in each order, and each row's values of the compared fields as a condition has them."""
    orders = {
        f"{sign}{asked.name}": in_order(asked, chosen.values[asked.name], bool(sign))
        for asked in controls.fields
        for sign in ("", "-")
    }
    places = {id_: place for place, id_ in enumerate(chosen.ids)}
    for order in [order for order in controls.orders if order not in orders]:
        orders[order] = [places[id_] for id_ in choose(connection, job_id, task, replace(wanted, order=order)).ids]
    values = {name: list(map(_keys, chosen.values[name])) for name in compared}
    return {"orders": orders, "values": values}


def _brief_value(value: Values) -> Values:
    """Keep only what a page shows of a field's value. Its own words are left out where they say nothing more."""
    brief = {"shown": Fields.shown_answer(value)}
    if value["text"] and value["text"] != brief["shown"]:
        brief["text"] = value["text"]
    return brief | {"page": value["page"]} if value["page"] else brief


def _keys(values: list[Value]) -> object:
    """Return a row's one value by itself, or else a list."""
    return _key(values[0][0]) if len(values) == 1 else [_key(value) for value, _ in values]


def _key(value: object) -> object:
    if isinstance(value, bool):
        return yes_or_no(value)
    return float(value) if isinstance(value, Decimal) else value


def _best_scores(scores: dict[str, float]) -> dict[str, float]:
    """Keep only the likely labels' scores, as all of 200 would be most of the file."""
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:_MOST_SCORES]
    return {label: round(scores[label], 2) for label in best if scores[label] > scores[best[0]] - _NEGLIGIBLE}


def _brief_sentence(sentence: dict[str, Any]) -> dict[str, Any]:
    """Drop the evidence's text from a quoted sentence. The summary has it, and it would triple the file's size."""
    kept = ("page",) if sentence["quoted"] else ("page", "text")
    evidence = [{key: span[key] for key in kept} for span in sentence["evidence"]]
    return {"quoted": sentence["quoted"], "evidence": evidence}
