"""Sending a job's results to a file or standard output, in any format."""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote

from sqlalchemy import Connection, select

from jobs.errors import UsageError
from jobs.results.beside import beside_table
from jobs.results.changes import gone_paths
from jobs.results.export import LINK, harmless, sheet_table, to_json, write_csv
from jobs.results.filters import Filter
from jobs.results.outputs import open_output
from jobs.results.row import FULL_READ, Rows, describe_answerer, has_mail, note_beside_review, result_rows
from jobs.results.totals import TOTAL_COLUMNS, Totals
from jobs.store import nights
from jobs.store.database import Database, batched
from jobs.store.queries import job_row
from jobs.store.tables import documents
from jobs.task import KINDS, Task


def write_plain_listing(rows: Iterable[dict[str, Any]], out: TextIO, with_parts: bool = False) -> None:
    """Write a heading for each file with its answers below, which reads better than a column of prose."""
    for row in rows:
        out.write(f"{harmless(row['path'])}  {harmless(verdict(row))}".rstrip() + "\n")
        out.writelines(f"    {body.rstrip()}\n" for body in paragraphs(row, with_parts))


def paragraphs(row: dict[str, Any], with_parts: bool) -> list[str]:
    texts = [row["error"], *(text for kind in KINDS for text in kind.paragraphs(row, with_parts))]
    note = note_beside_review(row)
    texts += [note and f"Note: {note}", row["review"] and f"Review: {row['review']}"]
    return list(map(harmless, filter(None, texts)))


def verdict(row: dict[str, Any]) -> str:
    if row["state"] != "succeeded":
        return str(row["state"])
    words = list(filter(None, (kind.heading(row) for kind in KINDS)))
    if row["answered_by"] != FULL_READ:
        words.append(f"by {describe_answerer(row['answered_by'])}")
    if 0 < (row["read_share"] or 0) < 1:
        words.append(f"first {min(0.99, max(0.01, row['read_share'])):.0%} read")
    if row["change"] in (nights.Change.CHANGED, nights.Change.MOVED):
        words.append(row["change"])
    return "  ".join([*words, "reused"] if row["reused"] else words)


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"
    XLSX = "xlsx"


@dataclass(frozen=True)
class View:
    wanted: Filter = field(default_factory=Filter)
    gone: bool = False
    with_columns: bool = False
    with_parts: bool = False

    def subject(self, connection: Connection, job_id: int) -> tuple[int, Filter]:
        """Return the job to read, and its filter. A moved file has changed, even if `--new-only` left it out."""
        job_id = nights.newest(connection, job_id) if self.wanted.present else job_id
        return job_id, replace(self.wanted, present=self.wanted.present or self.wanted.changed)


WriteListing = Callable[[Iterable[dict[str, Any]], TextIO, bool], None]
_ALL = View()
_BY_SUFFIX = {".csv": Format.CSV, ".xlsx": Format.XLSX, ".txt": Format.TABLE}


def write_results(
    database: Database,
    job_id: int,
    form: Format | None,
    file: Path | None,
    view: View = _ALL,
    write_listing: WriteListing = write_plain_listing,
) -> int:
    """Write the rows. Return how many a condition left out for having no value to compare."""
    form = _format(form, file)
    form = Format.CSV if view.with_columns and form is Format.TABLE else form
    with database.read() as connection:
        job_id, wanted = view.subject(connection, job_id)
        task = Task.of_job(job_row(connection, job_id))
        rows = Rows(iter(())) if view.gone else result_rows(connection, job_id, wanted)
        gone = gone_paths(connection, job_id) if view.gone or wanted.changed else []
        table = beside_table(connection, job_id, rows, task) if view.with_columns else None
        if view.gone:
            table = ["path", "change"], iter([[path, "gone"] for path in gone])
        with _open_destination(database, file, form) as out:
            if form is Format.TABLE:
                write_listing(rows, out, view.with_parts)
                out.writelines(f"{harmless(path)}  gone\n" for path in gone)
            elif table or form is Format.CSV:
                _write_table(form, *(table or sheet_table(rows, task)), out)
            elif form is Format.XLSX:
                from jobs.results.workbook import write_xlsx

                write_xlsx(_with_links(connection, rows), out, task, gone, has_mail(connection, job_id))
            else:
                out.writelines(to_json(row) + "\n" for row in rows)
    return rows.uncompared


def write_totals(
    database: Database, found: Totals, form: Format | None, file: Path | None, show: Callable[[Totals, TextIO], None]
) -> None:
    """Write a line for each group and currency. `show` writes the table for a person."""
    form = _format(form, file)
    with _open_destination(database, file, form) as out:
        if form is Format.TABLE:
            show(found, out)
        else:
            _write_table(
                form, TOTAL_COLUMNS, ([getattr(line, name) for name in TOTAL_COLUMNS] for line in found.lines), out
            )


def _format(form: Format | None, file: Path | None) -> Format:
    form = form or (_BY_SUFFIX.get(file.suffix.lower(), Format.JSONL) if file else Format.TABLE)
    if form is Format.XLSX and file is None and sys.stdout.isatty():
        raise UsageError("A workbook is not for the terminal. Add --output FILE.xlsx.")
    return form


def _write_table(form: Format, headings: Sequence[str], lines: Iterable[Sequence[object]], out: Any) -> None:
    if form is Format.XLSX:
        from jobs.results.workbook import write_table

        write_table(headings, lines, out)
    elif form is Format.CSV:
        write_csv(headings, lines, out)
    else:
        out.writelines(to_json(dict(zip(headings, line, strict=True))) + "\n" for line in lines)


def _with_links(connection: Connection, rows: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Give each row the address of its file. One that was handed in or forgotten has no place on a disk."""
    for batch in batched(rows):
        stored = select(*documents.c["id", "file"]).where(documents.c.id.in_([row["id"] for row in batch]))
        files = {row.id: row.file for row in connection.execute(stored)}
        for row in batch:
            file = files[row["id"]]
            yield row if file.startswith("/@") else row | {LINK: f"file://{quote(file)}"}


@contextmanager
def _open_destination(database: Database, file: Path | None, form: Format) -> Iterator[Any]:
    is_binary = form is Format.XLSX
    standard: Any = nullcontext(sys.stdout.buffer if is_binary else sys.stdout)
    with open_output(database, file, "wb" if is_binary else "w") if file else standard as out:
        status = os.fstat(out.fileno())
        # Without a byte order mark, Excel reads CSV in the system's old code page. A pipe's reader does not want one.
        if form is Format.CSV and stat.S_ISREG(status.st_mode) and not status.st_size:
            out.write("\ufeff")
        yield out
