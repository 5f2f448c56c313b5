"""The way from a command line to a queued job, which `submit` and `run` share."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from jobs.cli.models import prepare_model
from jobs.cli.progress import Bar
from jobs.cli.terminal import counted, gigabytes, say
from jobs.cli.views import describe_documents
from jobs.errors import NightmillError
from jobs.intake.extract import SUFFIXES, is_document
from jobs.intake.plan import Selection, documents_for
from jobs.intake.walk import Found, printable, walk
from jobs.reporting.status import count_documents, count_reused
from jobs.settings import Settings
from jobs.store import removal, submission
from jobs.store.database import Database
from jobs.store.records import NewDocument, NewJob
from jobs.store.schema import open_database
from jobs.store.states import State
from jobs.window import parse_since

_MOST_FAILURES_SHOWN = 10


def queue_job(
    settings: Settings, paths: list[Path], job: NewJob, new_only: bool, modified_since: str | None, works_here: bool
) -> tuple[Database, int]:
    """Everything that can be refused quickly is checked before a model is downloaded."""
    from worker.models.catalogue import model_name, parse_model

    selection = Selection(new_only, None if modified_since is None else parse_since(modified_since, datetime.now(UTC)))
    name = model_name(parse_model(settings.model))
    found = _find(paths)
    database = open_database(settings)
    removal.sweep(database)
    digest = _check_model(settings, in_fleet=not works_here and not database.is_sqlite)
    source = ", ".join(printable(str(path.resolve())) for path in paths)
    job = replace(job, source=source, model=name, model_digest=digest)
    with Bar() as bar:
        job_id = submission.submit(
            database, job, _tell(documents_for(database, job, found, selection), len(found), bar)
        )
    with database.read() as connection:
        counts, reused = count_documents(connection, job_id), count_reused(connection, job_id)
    left_out = len(found) - counts["total"]
    say(
        f"Job {job_id}: {describe_documents(counts, reused) or 'nothing new'}."
        + (f" Left out {counted(left_out, 'file')} that earlier jobs have." if left_out else "")
    )
    return database, job_id


def _find(paths: list[Path]) -> list[Found]:
    found = walk(paths)
    if not any(is_document(entry.path) and not entry.hidden for entry in found):
        reason = next((entry.error for entry in found if entry.error), f"No {' or '.join(SUFFIXES)} file is there.")
        raise NightmillError(f"Nothing to read in {', '.join(map(str, paths))}. {reason}")
    return found


def _check_model(settings: Settings, in_fleet: bool) -> str | None:
    """The model's digest, if it is here. In a fleet this machine may only submit, and need not have it or fit it."""
    from worker.host.topology import read_machine
    from worker.models import library
    from worker.models.catalogue import better_than_default, check_fit, model_name, parse_model
    from worker.models.digest import model_digest

    model, memory_bytes = parse_model(settings.model), read_machine().memory_bytes
    if in_fleet and not library.find(model, settings.model_dir):
        say(f"{model_name(model)} is not on this machine, so it is left to the workers to find or fetch.")
        return None
    path = prepare_model(settings, model)
    if not in_fleet:
        check_fit(model_name(model), library.size_bytes(path), memory_bytes)
    if settings.model is None and (better := better_than_default(memory_bytes)):
        say(
            f"This machine has room for a better model than the default: --model {better.name} "
            f"(slower; a download of {gigabytes(better.file_bytes)})."
        )
    with Bar() as bar:
        return model_digest(path, settings.home, bar.show)


def _tell(documents: Iterable[NewDocument | None], total: int, bar: Bar) -> Iterator[NewDocument | None]:
    """The user hears of unreadable files while still at the desk."""
    failures = 0
    for done, document in enumerate(documents, 1):
        bar.show("Reading files", done, total)
        if document and document.state is State.FAILED:
            failures += 1
            if failures <= _MOST_FAILURES_SHOWN:
                say(f"{document.path}: {document.error}")
        yield document
    if failures > _MOST_FAILURES_SHOWN:
        say(f"`nightmill results` lists the other {counted(failures - _MOST_FAILURES_SHOWN, 'unreadable file')}.")
