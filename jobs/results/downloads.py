"""A job's results as a stream of bytes, for a caller that may take its time to read them."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from tempfile import TemporaryFile
from typing import Any

from jobs.results.changes import gone_paths
from jobs.results.export import LINK, sheet_table, to_json, write_csv_lines
from jobs.results.files import Format
from jobs.results.filters import Filter
from jobs.results.row import has_mail, rows_as_seen
from jobs.results.selection import choose
from jobs.store.database import Database, batched
from jobs.store.queries import find_job, job_row
from jobs.task import Task

_PIECE_BYTES = 1 << 18


def download(
    database: Database, job_id: int, form: Format, wanted: Filter, link: Callable[[int], str]
) -> tuple[Iterator[bytes], int]:
    """Return the file's pieces and its count of rows. `link` gives the address for a row's id.

    The rows are chosen at once, and then read in short transactions, so that a slow caller holds no connection.
    """
    with database.read() as connection:
        task = Task.of_job(job_row(connection, job_id))
        ids = choose(connection, job_id, task, wanted).ids
        gone = gone_paths(connection, job_id) if wanted.changed else []
        with_mail = form is Format.XLSX and has_mail(connection, job_id)

    def batches() -> Iterator[list[dict[str, Any]]]:
        for batch in batched(ids):
            with database.read() as connection:
                find_job(connection, str(job_id))  # If it is deleted meanwhile, the file must not pass for whole.
                rows = rows_as_seen(connection, job_id, task, wanted, batch)
            yield rows

    if form is Format.CSV:
        return _csv(batches(), task), len(ids)
    if form is Format.JSONL:
        return ("".join(f"{to_json(row)}\n" for row in rows).encode() for rows in batches()), len(ids)

    from jobs.results.workbook import write_xlsx

    def workbook() -> Iterator[bytes]:
        with TemporaryFile() as file:
            linked = (row | {LINK: link(row["id"])} for row in chain.from_iterable(batches()))
            write_xlsx(linked, file, task, gone, with_mail)
            file.seek(0)
            yield from iter(partial(file.read, _PIECE_BYTES), b"")

    return workbook(), len(ids)


def _csv(batches: Iterator[list[dict[str, Any]]], task: Task) -> Iterator[bytes]:
    def encoded(lines: Any, encoding: str) -> bytes:
        write_csv_lines(lines, text := io.StringIO())
        return text.getvalue().encode(encoding)

    yield encoded([sheet_table((), task)[0]], "utf-8-sig")  # Excel needs the byte order mark.
    yield from (encoded(sheet_table(rows, task)[1], "utf-8") for rows in batches)
