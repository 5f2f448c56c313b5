"""Results beside the columns of the tables that their rows came from."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from sqlalchemy import Connection, select

from jobs.errors import UsageError
from jobs.results.export import CONFIRM, STAMP, added_cells, added_columns, stamp, to_json
from jobs.store.nights import seen_by
from jobs.store.tables import documents
from jobs.task import Task

_BATCH = 500
_ANSWERS = ("label", "confidence", "labels", "summary")
_ABOUT = ("review", "state", "error", "note", "path", "id")


def beside_table(
    connection: Connection, job_id: int, rows: Iterable[dict[str, Any]], task: Task
) -> tuple[list[str], Iterator[list[object]]]:
    """The headings, and the cells of each row. A document that is no table's row has only its answers."""
    if not (original := _original_headings(connection, job_id)):
        raise UsageError(f"Job {job_id} has no rows of a table, so there are no columns to add. Submit it with --rows.")
    asked = {name for question in task.questions for name in question.columns}
    if not task.columns()["options"].get("multi_label"):
        asked.discard("labels")
    answers, added = [name for name in _ANSWERS if name in asked], added_columns(task)

    def lines() -> Iterator[list[object]]:
        waiting = iter(rows)
        while batch := list(islice(waiting, _BATCH)):
            stored = select(documents.c.id, documents.c.cells).where(documents.c.id.in_([row["id"] for row in batch]))
            cells = dict(connection.execute(stored).all())
            for row in batch:
                own = cells.get(row["id"]) or {}
                yield [
                    *(_flat(own.get(heading)) for heading in original),
                    *(row[name] for name in answers),
                    *added_cells(task, row),
                    *(row[name] for name in _ABOUT),
                    stamp(task, row),
                ]

    return [*_apart(original, [*_ANSWERS, *added, *_ABOUT, STAMP, CONFIRM]), *answers, *added, *_ABOUT, STAMP], lines()


def _original_headings(connection: Connection, job_id: int) -> list[str]:
    """Of all the tables that the job saw. A line of JSON may have keys that no other has."""
    stored = select(documents.c.cells).where(seen_by(job_id), documents.c.cells.is_not(None))
    every = connection.scalars(stored.order_by(documents.c.id).execution_options(yield_per=_BATCH))
    return list(dict.fromkeys(heading for cells in every for heading in cells or ()))


def _apart(original: list[str], ours: list[str]) -> list[str]:
    """Ours keep their names, or `correct --from` would take a table's own `id` or `summary` for them."""
    reserved = {name.casefold() for name in ours}
    taken, names = reserved | {name.casefold() for name in original}, []
    for name in original:
        if name.casefold() in reserved:
            while name.casefold() in taken:
                name = f"original_{name}"
            taken.add(name.casefold())
        names.append(name)
    return names


def _flat(cell: object) -> object:
    return to_json(cell) if isinstance(cell, list | dict) else cell
