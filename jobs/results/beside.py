"""Results beside the columns of the tables that their rows came from."""

from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import Connection, select

from jobs.errors import UsageError
from jobs.results.export import CONFIRM, STAMP, Layout, stamp, to_json, unasked_columns
from jobs.results.row import Place, columns_in
from jobs.store.database import BATCH_ROWS, batched
from jobs.store.nights import seen_by
from jobs.store.tables import documents
from jobs.task import Task


def beside_table(
    connection: Connection, job_id: int, rows: Iterable[dict[str, Any]], task: Task
) -> tuple[list[str], Iterator[list[object]]]:
    """Return the headings and the lines. A document that is no table's row has only its answers."""
    original = _original_headings(connection, job_id)
    if not original:
        raise UsageError.naming(
            "Job {} has no rows of a table, so there are no columns to add. Submit it with {rows}.", job_id
        )
    # A table's row is known by its own cells, so `path` and `id` come last.
    names = sorted(columns_in(Place.BESIDE), key=lambda name: name in ("path", "id"))
    layout = Layout(task, [name for name in names if name not in unasked_columns(task)])

    def lines() -> Iterator[list[object]]:
        for batch in batched(rows):
            stored = select(documents.c.id, documents.c.cells).where(documents.c.id.in_([row["id"] for row in batch]))
            cells_by_id = dict(connection.execute(stored).all())
            for row in batch:
                cells = cells_by_id.get(row["id"]) or {}
                yield [*(_flat(cells.get(heading)) for heading in original), *layout.cells(row), stamp(task, row)]

    reserved = [*Layout(task, names).headings, STAMP, CONFIRM]
    return [*_rename_clashes(original, reserved), *layout.headings, STAMP], lines()


def _original_headings(connection: Connection, job_id: int) -> list[str]:
    """Return the headings of all the tables that the job saw. A line of JSON may have keys that no other has."""
    stored = select(documents.c.cells).where(seen_by(job_id), documents.c.cells.is_not(None))
    every = connection.scalars(stored.order_by(documents.c.id).execution_options(yield_per=BATCH_ROWS))
    return list(dict.fromkeys(heading for cells in every for heading in cells or ()))


def _rename_clashes(original: list[str], ours: list[str]) -> list[str]:
    """Rename a table's own `id` or `summary`, which `correct --from` would take for ours."""
    reserved = {name.casefold() for name in ours}
    taken = reserved | {name.casefold() for name in original}
    names = []
    for name in original:
        if name.casefold() in reserved:
            while name.casefold() in taken:
                name = f"original_{name}"
            taken.add(name.casefold())
        names.append(name)
    return names


def _flat(cell: object) -> object:
    return to_json(cell) if isinstance(cell, list | dict) else cell
