"""The way from a command line to a queued job, which `submit` and `run` share."""

from collections.abc import Iterator
from pathlib import Path

from jobs.cli.models import prepare_model
from jobs.cli.progress import Bar
from jobs.cli.terminal import counted, gigabytes, say
from jobs.cli.views import describe_documents
from jobs.errors import NightmillError
from jobs.intake.extract import SUFFIXES, is_document, read_document
from jobs.intake.walk import Found, printable, walk
from jobs.reporting.status import count_documents
from jobs.settings import Settings
from jobs.store import submission
from jobs.store.database import Database
from jobs.store.records import NewDocument
from jobs.store.schema import open_database
from jobs.store.states import State
from jobs.task import Task

_MOST_FAILURES_SHOWN = 10


def queue_job(settings: Settings, paths: list[Path], task: Task) -> tuple[Database, int]:
    """Everything that can be refused quickly is checked before a model is downloaded."""
    from worker.models.catalogue import model_name, parse_model

    model = parse_model(settings.model)
    found = walk(paths)
    if not any(is_document(entry.path) and not entry.hidden for entry in found):
        reason = next((entry.error for entry in found if entry.error), f"No {' or '.join(SUFFIXES)} file is there.")
        raise NightmillError(f"Nothing to read in {', '.join(map(str, paths))}. {reason}")
    database = open_database(settings)
    prepare_model(settings, model)
    if settings.model is None:
        _suggest_better_model()
    source = ", ".join(printable(str(path.resolve())) for path in paths)
    with Bar() as bar:
        job_id = submission.submit(database, source, model_name(model), task, _read(found, bar))
    with database.read() as connection:
        say(f"Job {job_id}: {describe_documents(count_documents(connection, job_id))}.")
    return database, job_id


def _read(found: list[Found], bar: Bar) -> Iterator[NewDocument]:
    failures = 0
    for done, entry in enumerate(found):
        bar.show("Reading files", done, len(found))
        document = read_document(entry)
        failures += document.state is State.FAILED
        if document.state is State.FAILED and failures <= _MOST_FAILURES_SHOWN:
            say(f"{document.path}: {document.error}")
        yield document
    if failures > _MOST_FAILURES_SHOWN:
        say(f"`nightmill results` lists the other {counted(failures - _MOST_FAILURES_SHOWN, 'unreadable file')}.")


def _suggest_better_model() -> None:
    from worker.host.topology import read_machine
    from worker.models.catalogue import better_than_default

    if better := better_than_default(read_machine().memory_bytes):
        say(
            f"This machine has room for a better model than the default: --model {better.name} "
            f"(slower; a download of {gigabytes(better.file_bytes)})."
        )
