"""Sending a job's results to the terminal or a file."""

import sys
from enum import StrEnum
from pathlib import Path

from jobs.cli.views import write_listing
from jobs.errors import UsageError
from jobs.reporting.export import write_csv, write_jsonl
from jobs.reporting.results import result_rows
from jobs.store.database import Database


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


_WRITERS = {Format.TABLE: write_listing, Format.JSONL: write_jsonl, Format.CSV: write_csv}
_BY_SUFFIX = {".csv": Format.CSV, ".txt": Format.TABLE}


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


def write_results(database: Database, job_id: int, form: Format | None, file: Path | None) -> None:
    with database.read() as connection:
        rows = result_rows(connection, job_id)
        if file is None:
            _WRITERS[form or Format.TABLE](rows, sys.stdout)
            return
        form = form or _BY_SUFFIX.get(file.suffix.lower(), Format.JSONL)
        # Without a byte order mark, Excel reads CSV in the system's old code page.
        with file.open("w", encoding="utf-8-sig" if form is Format.CSV else "utf-8", newline="") as out:
            _WRITERS[form](rows, out)
