"""Sending a job's results to the terminal or a file."""

import os
import stat
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Any, TextIO

from jobs.cli.views import write_listing
from jobs.errors import UsageError
from jobs.reporting.export import harmless, write_csv, write_jsonl
from jobs.reporting.filters import Filter
from jobs.reporting.results import result_rows
from jobs.store.database import Database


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
        rows = result_rows(connection, job_id, wanted)
        if form is Format.XLSX:
            _write_workbook(rows, file)
        elif file is None:
            _write(rows, form, sys.stdout, with_parts)
        else:
            with file.open("w", encoding="utf-8", newline="") as out:
                _write(rows, form, out, with_parts)


def _write(rows: Iterable[dict[str, Any]], form: Format, out: TextIO, with_parts: bool) -> None:
    if form is Format.TABLE:
        write_listing(rows, out, with_parts)
        return
    if form is Format.CSV and out.isatty():
        rows = ({key: harmless(cell) if isinstance(cell, str) else cell for key, cell in row.items()} for row in rows)
    status = os.fstat(out.fileno())
    # Without a byte order mark, Excel reads CSV in the system's old code page. A pipe's reader does not want one.
    if form is Format.CSV and stat.S_ISREG(status.st_mode) and not status.st_size:
        out.write("\ufeff")
    (write_csv if form is Format.CSV else write_jsonl)(rows, out)


def _write_workbook(rows: Iterable[dict[str, Any]], file: Path | None) -> None:
    from jobs.reporting.workbook import write_xlsx

    if file:
        with file.open("wb") as out:
            write_xlsx(rows, out)
    elif sys.stdout.isatty():
        raise UsageError("A workbook is not for the terminal. Add --output FILE.xlsx.")
    else:
        write_xlsx(rows, sys.stdout.buffer)
