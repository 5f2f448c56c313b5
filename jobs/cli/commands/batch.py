"""`nightmill batch`."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from jobs.cli import options
from jobs.cli.terminal import say, show_json
from jobs.errors import NightmillError, UsageError
from jobs.files import is_stream
from jobs.notify.notifier import urls_to_notify
from jobs.openai.batch_output import file_content
from jobs.openai.files import STATES, Kind
from jobs.results.export import to_json
from jobs.results.outputs import check_output, open_output
from jobs.settings import Settings, load_settings
from jobs.stats.phrases import describe_documents, describe_done, describe_forecast
from jobs.stats.status import Status, read_status
from jobs.store.database import Database
from jobs.store.schema import open_database
from jobs.store.states import JobKind
from jobs.store.submission import NewJob
from jobs.task import Task
from jobs.units import counted


def batch(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", parser=options.path, help="Requests, in OpenAI's batch format.")
    ] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", parser=options.path, help="Write the responses here. Default: stdout.")
    ] = None,
    errors: Annotated[
        Path | None,
        Option(metavar="FILE", parser=options.path, help="Write the failed ones here. Default: beside the output."),
    ] = None,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Use this model, whichever the lines name.")
    ] = None,
    priority: int = 0,
    notify: list[str] | None = None,
    cores: options.Cores = None,
    queue: Annotated[bool, Option("--queue", help="Only queue it for the workers, and print the job's id.")] = False,
    job: Annotated[
        str | None,
        Option("--job", metavar="JOB", help="In place of FILE: finish this batch if need be, and write its output."),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the job's status as JSON.")] = False,
) -> None:
    """Answer a file of OpenAI requests here, with no server, and write the responses."""
    if (file is None) == (job is None):
        raise UsageError("Give a FILE of requests, or --job with a batch that is queued already.")
    if job is not None and (model is not None or priority or notify or queue):
        raise UsageError("A batch that is queued already takes no --model, --priority, --notify or --queue.")
    if queue and (output or errors or cores):
        raise UsageError("--queue takes no --output, --errors or --cores. Give them later, with --job.")
    if json and not (output or queue):
        raise UsageError("--json needs --output, as the responses would go to stdout too.")
    settings = load_settings(model=model, cores=cores)
    if output and not errors and not is_stream(output):
        errors = output.with_name(f"{output.stem}.errors.jsonl")
    if file:
        _check_outputs(settings, file, output, errors)
        new = NewJob(Task(), priority, notify=urls_to_notify(notify, settings.notify))
        database, status = _submit(settings, file, new, replaces_model=model is not None, works_here=not queue)
    else:
        database, job_id = options.open_job(job or "")
        status = read_status(database, job_id)
        if status.kind != JobKind.BATCH:
            raise NightmillError(f"Job {job_id} is no batch. `nightmill results {job_id}` shows its answers.")
        _check_outputs(settings, Path(status.source), output, errors)
    if queue:
        say(f"Once it has ended, `nightmill batch --job {status.id} --output FILE` writes the responses.")
        print(to_json(status, indent=2) if json else status.id)
        return
    status = status if status.ended else _work(settings, database, status.id, json)
    _write(database, status, output, errors)
    if json:
        show_json(status)
    raise Exit(status.exit_code)


def _check_outputs(settings: Settings, source: Path, output: Path | None, errors: Path | None) -> None:
    """Refuse output files that cannot be written, before any work is done."""
    for option, file in (("{output}", output), ("{errors}", errors)):
        if file and _is_same_file(file, source):
            raise UsageError.naming(option + " would overwrite {}, which has the requests. Name another file.", file)
        check_output(settings, file, option=option)
    if output and errors and _is_same_file(output, errors):
        raise UsageError("--output and --errors need a file each.")


def _is_same_file(file: Path, other: Path) -> bool:
    if os.path.exists(file) and os.path.exists(other):  # noqa: PTH110 - Path.exists raises on a name that is too long
        return file.is_file() and file.samefile(other)
    return os.path.realpath(file) == os.path.realpath(other)


@contextmanager
def _source(file: Path) -> Iterator[tuple[str, Callable[[], BufferedReader]]]:
    from jobs.intake.walk import printable
    from jobs.openai.batch_input import check_size

    if not file.exists() or file.is_dir():
        raise UsageError(f"{file} {'is a folder, not a file of requests' if file.exists() else 'does not exist'}.")
    with file.open("rb") as given, nullcontext(given) if given.seekable() else tempfile.TemporaryFile() as kept:
        if kept is not given:  # A pipe can be read only once.
            shutil.copyfileobj(given, kept)
            kept.flush()
        handle = kept.fileno()
        check_size(os.fstat(handle).st_size)

        def from_start() -> BufferedReader:
            os.lseek(handle, 0, os.SEEK_SET)
            return open(handle, "rb", closefd=False)

        yield printable(str(file.resolve() if kept is given else file)), from_start


def _submit(
    settings: Settings, file: Path, job: NewJob, replaces_model: bool, works_here: bool
) -> tuple[Database, Status]:
    from jobs.cli.progress import Bar
    from jobs.openai.batch_input import Intake
    from worker.models.catalogue import parse_any_model

    parse_any_model(settings.model)  # A mistyped name is refused before any line is blamed for it.
    with _source(file) as (name, open_file):
        intake, faults = Intake(settings, name, open_file, replaces_model=replaces_model), 0
        for faults, fault in enumerate(intake.faults(), 1):  # noqa: B007 - the count is used below
            advice = " Or give --model, which overrides the lines." if fault.param == "body.model" else ""
            say(f"{f'Line {fault.line}: ' if fault.line else ''}{fault.message}{advice}")
        if faults:
            raise NightmillError(f"{file} has {counted(faults, 'error')}. Nothing is queued.")
        with Bar() as bar:
            database = open_database(settings)
            job_id = intake.queue(database, job, bar, works_here)
    status = read_status(database, job_id)
    say(f"Job {job_id}: {counted(status.documents['total'], 'request')} queued.")
    if forecast := describe_forecast(replace(status, eta_needs_worker=False) if works_here else status):
        say(f"It should be {forecast}.")
    return database, status


def _work(settings: Settings, database: Database, job_id: int, json: bool) -> Status:
    from jobs.actions.work import Unfinished, work_until_done
    from jobs.cli.progress import Bar

    try:
        with Bar() as bar:
            return work_until_done(settings, database, job_id, bar)
    except Unfinished as error:
        if json:
            show_json(error.status)
        reason = f"Stopped, with {describe_done(error.status)} done and kept." if error.stopped_by else error
        advice = f"To go on: `nightmill batch --job {job_id} --output FILE`."
        raise Unfinished(f"{reason} {advice}", error.status, error.stopped_by) from None


def _write(database: Database, status: Status, output: Path | None, errors: Path | None) -> None:
    with open_output(database, output, "wb") if output else nullcontext(sys.stdout.buffer) as out:
        out.writelines(file_content(database, status.id, Kind.OUTPUT))
        out.flush()
    failed = sum(status.documents[state] for state in STATES[Kind.ERRORS])
    if errors and (failed or errors.exists()):  # An earlier run's errors must not pass for this one's.
        with open_output(database, errors, "wb", "{errors}") as out:
            out.writelines(file_content(database, status.id, Kind.ERRORS))
    say(f"Job {status.id} is {status.state}: {describe_documents(status.documents)}.")
    if output:
        say(f"The responses are in {output}.")
    if failed and errors:
        say(f"The errors are in {errors}.")
    elif failed:
        say(f"`nightmill results {status.id} --state failed,cancelled` shows the errors.")
