"""Rows of results for a DataFrame, and a program's answers as a person would type them."""

from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from typing import Any

from jobs.render.export import added_cells, added_columns, cell_text
from jobs.task import Task

FieldValue = str | float | Decimal | bool | date | None
_ANSWERS = ("label", "confidence", "summary")


def flat_rows(rows: Iterable[dict[str, Any]], task: Task) -> list[dict[str, Any]]:
    """A wide table shows only its first columns, so those are the answers. Each field has its own, as in a CSV."""
    asked = {name for question in task.questions for name in question.columns}
    first, added = ["path", "state", *(name for name in _ANSWERS if name in asked)], added_columns(task)
    table = []
    for row in rows:
        flat = {name: row[name] for name in first}
        for name, cell in zip(added, added_cells(task, row), strict=True):
            flat[f"field_{name}" if name in row else name] = cell
        table.append(flat | {name: row[name] for name in ("review", "error")} | row)
    return table


def typed_value(value: FieldValue) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float | Decimal):
        whole, point, decimals = cell_text(float(value)).partition(".")
        return whole + point + decimals + "0" * (len(decimals) == 3)  # or the point could be one between thousands
    return cell_text(value)
