"""The one way to write a file that the user names: an export, a report, a plot or a batch's responses."""

import os
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select

from jobs.errors import UsageError
from jobs.files import replacing
from jobs.intake.formats import format_of
from jobs.intake.option_files import labels_in_file, text_in
from jobs.intake.walk import stored_names
from jobs.settings import Settings
from jobs.store.database import Database
from jobs.store.queries import sources_in
from jobs.store.schema import open_database
from jobs.store.tables import documents, jobs

_MODEL_SUFFIXES = (".gguf", ".packed", ".safetensors")
_DATABASE_ENDINGS = ("", "-wal", "-shm", "-journal")
_REPORT_MARK = b'<meta name="generator" content="Nightmill">'


@contextmanager
def open_output(database: Database, file: Path, mode: str = "w", option: str = "{output}") -> Iterator[Any]:
    """Open the file as `replacing` does, unless that would overwrite something that Nightmill reads."""
    _check_folder(file, option)
    _check(database, file, (), option)
    with replacing(file, mode) as out:
        yield out


def check_output(
    settings: Settings, file: Path | None, inputs: Iterable[Path | None] = (), option: str = "{output}"
) -> None:
    """Refuse before a long job what `open_output` would refuse after it. `inputs` are what the job will read."""
    if file is not None:
        _check_folder(file, option)  # A mistyped path should not create a database.
        with closing(open_database(settings)) as database:
            _check(database, file, [os.path.realpath(path) for path in inputs if path], option)


def _check_folder(file: Path, option: str) -> None:
    if file.is_dir() or not file.absolute().parent.is_dir():
        raise UsageError.naming(option + " needs a file in a folder that exists, not {}.", file)


def _check(database: Database, file: Path, inputs: Iterable[str], option: str) -> None:
    reason = _why_protected(database, file, inputs)
    if reason:
        raise UsageError.naming(option + " would overwrite {}, which {}. Name another file.", file, reason)


def _why_protected(database: Database, file: Path, inputs: Iterable[str]) -> str | None:
    target = Path(os.path.realpath(file))
    # Compare names before opening anything: closing a file of SQLite's would drop this process's locks on it.
    if database.file and str(target) in (os.path.realpath(database.file) + end for end in _DATABASE_ENDINGS):
        return "is the database"
    if not file.is_file():
        return None
    if database.file and _is_among(file, [str(database.file)]):
        return "is the database"
    with file.open("rb") as opened:
        head = opened.read(200)
    if head.startswith(b"SQLite format 3\0"):
        return "is a database"
    if head.startswith(b"GGUF") or target.suffix.lower() in _MODEL_SUFFIXES:
        return "is a model"
    if _REPORT_MARK in head:  # A later submit may have listed an earlier report.
        return None
    with database.read() as connection:
        if _holds_options(connection, target):
            return "holds labels, fields or settings"
        if _is_source(connection, file, inputs):
            return "is one of the documents or other inputs of a job"
    return None


def _holds_options(connection: Connection, file: Path) -> bool:
    """Return whether the file is TOML or lists a job's labels. A job does not record where its options came from."""
    with suppress(UsageError, ValueError, RecursionError):
        if tomllib.loads(text_in(file, "")):
            return True
    with suppress(UsageError):
        listed = labels_in_file(file).keys()
        return any(len(listed & set(labels)) > 1 for labels in connection.scalars(select(jobs.c.labels)))
    return False


def _is_source(connection: Connection, file: Path, inputs: Iterable[str]) -> bool:
    """Return whether any job has listed the file, or would if it were submitted again."""
    roots = set(inputs)
    second_model = jobs.c.options["second_opinion"].as_string()
    for source, *models in connection.execute(select(jobs.c.source, jobs.c.model, second_model).distinct()):
        roots.update(path for path in (*sources_in(source), *models) if path and path.startswith("/"))
    # A document has no row if it came after the last submit, or was forgotten.
    places = [Path(name) for name in stored_names(file)]
    if any(format_of(place.name) and not roots.isdisjoint(map(str, place.parents)) for place in places):
        return True
    with connection.scalars(select(documents.c.file).distinct()) as listed:
        return _is_among(file, chain(roots, listed))


def _is_among(file: Path, paths: Iterable[str]) -> bool:
    """Compare inodes, as links, mounts and disks that ignore case give one file many names."""
    status, names = file.stat(), stored_names(file)
    for path in paths:
        with suppress(OSError, ValueError):
            if path in names or os.path.samestat(status, os.stat(path)):  # noqa: PTH116 - a million Paths are slow
                return True
    return False
