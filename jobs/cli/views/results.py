"""Sending a job's results to the terminal or a file."""

import os
import stat
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Any, TextIO

from jobs.errors import UsageError
from jobs.files import replacing
from jobs.render.export import harmless, write_csv, write_jsonl
from jobs.render.words import describe_answerer
from jobs.reporting.filters import Filter
from jobs.reporting.results import FULL_READ, result_rows
from jobs.store.database import Database
from jobs.store.queries import job_row
from jobs.task import KINDS, Task


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"
    XLSX = "xlsx"


_BY_SUFFIX = {".csv": Format.CSV, ".xlsx": Format.XLSX, ".txt": Format.TABLE}


def check_output(file: Path | None, sources: list[Path]) -> None:
    """Before the night's work and not after it."""
    from jobs.intake.extract import is_document

    if file is None:
        return
    if file.is_dir() or not file.absolute().parent.is_dir():
        raise UsageError(f"--output needs a file in a folder that exists, not {file}.")
    is_source = any(file.resolve().is_relative_to(source.resolve()) for source in sources)
    if is_source and file.exists() and is_document(file.name):
        raise UsageError(f"--output would overwrite {file}, which is one of the documents.")


def write_results(
    database: Database,
    job_id: int,
    form: Format | None,
    file: Path | None,
    wanted: Filter | None = None,
    with_parts: bool = False,
) -> None:
    form = form or (_BY_SUFFIX.get(file.suffix.lower(), Format.JSONL) if file else Format.TABLE)
    with database.read() as connection:
        rows, task = result_rows(connection, job_id, wanted), Task.of_job(job_row(connection, job_id))
        if form is Format.XLSX:
            _write_workbook(rows, task, file)
        elif file is None:
            _write(rows, task, form, sys.stdout, with_parts)
        else:
            with replacing(file) as out:
                _write(rows, task, form, out, with_parts)


def _write(rows: Iterable[dict[str, Any]], task: Task, form: Format, out: TextIO, with_parts: bool) -> None:
    if form is Format.TABLE:
        write_listing(rows, out, with_parts)
    elif form is Format.JSONL:
        write_jsonl(rows, out)
    else:
        status = os.fstat(out.fileno())
        # Without a byte order mark, Excel reads CSV in the system's old code page. A pipe's reader does not want one.
        if stat.S_ISREG(status.st_mode) and not status.st_size:
            out.write("\ufeff")
        write_csv(rows, out, task)


def _write_workbook(rows: Iterable[dict[str, Any]], task: Task, file: Path | None) -> None:
    from jobs.render.workbook import write_xlsx

    if file:
        with replacing(file, "wb") as out:
            write_xlsx(rows, out, task)
    elif sys.stdout.isatty():
        raise UsageError("A workbook is not for the terminal. Add --output FILE.xlsx.")
    else:
        write_xlsx(rows, sys.stdout.buffer, task)


def write_listing(rows: Iterable[dict[str, Any]], out: TextIO, with_parts: bool = False) -> None:
    """A heading for each file and its answer below, which reads better than a column of prose."""
    from rich.console import Console
    from rich.text import Text

    screen = Console(file=out, highlight=False)
    for row in rows:
        heading = Text.assemble((harmless(row["path"]), "bold"), "  ", (harmless(_verdict(row)), "cyan"))
        heading.rstrip()
        screen.print(heading, soft_wrap=True)
        paragraphs = [row["error"], *(text for kind in KINDS for text in kind.paragraphs(row, with_parts))]
        paragraphs += [row["note"] and f"Note: {row['note']}", row["review"] and f"Review: {row['review']}"]
        for body in map(harmless, filter(None, paragraphs)):
            lines = Text(body).wrap(screen, screen.width - 4, overflow="fold") if screen.is_terminal else [body]
            out.writelines(f"    {str(line).rstrip()}\n" for line in lines)


def _verdict(row: dict[str, Any]) -> str:
    if row["state"] != "succeeded":
        return str(row["state"])
    words = list(filter(None, (kind.heading(row) for kind in KINDS)))
    if row["answered_by"] != FULL_READ:
        words.append(f"by {describe_answerer(row['answered_by'])}")
    if 0 < (row["read_share"] or 0) < 1:
        words.append(f"first {min(0.99, max(0.01, row['read_share'])):.0%} read")
    return "  ".join([*words, "reused"] if row["reused"] else words)
