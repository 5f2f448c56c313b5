"""Commands that change or remove what was queued."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument

from jobs.actions.control import Command, control_job
from jobs.cli import options
from jobs.cli.options import open_job
from jobs.cli.terminal import say
from jobs.errors import NightmillError
from jobs.intake.walk import stored_names
from jobs.notify.notifier import tell_of_end
from jobs.settings import load_settings
from jobs.stats.phrases import describe_outcome
from jobs.stats.status import read_status
from jobs.store import control, corrections, removal
from jobs.store.database import REVISION, Database, libpq_url
from jobs.store.erasure import erase
from jobs.store.forget import forget as forget_files
from jobs.store.schema import open_database
from jobs.units import counted


def _erase(database: Database) -> None:
    if not erase(database):
        say(
            "Another program is reading the database, so deleted text stays in its files for now. "
            "The next `forget` or `delete` after that program has ended erases it."
        )


def _control(command: Command, job: str) -> None:
    database, job_id = open_job(job)
    status, has_ended_it = control_job(database, job_id, command)
    say(f"Job {job_id} is {status.state}: {describe_outcome(status, with_reuse=False)}.")
    if has_ended_it:
        say(*tell_of_end(database, load_settings(), job_id))


def cancel(job: options.Job) -> None:
    """Stop a job and cancel its remaining documents. What is finished is kept."""
    _control("cancel", job)


def pause(job: options.Job) -> None:
    """Stop work on a job until it is resumed."""
    _control("pause", job)


def resume(job: options.Job) -> None:
    """Let a paused job go on."""
    _control("resume", job)


def retry(job: options.Job) -> None:
    """Queue a job's failed documents, and its failed second opinions, again."""
    database, job_id = open_job(job)
    say(f"Job {job_id}: {counted(control.retry(database, job_id), 'failed document')} queued again.")
    if unread := read_status(database, job_id).documents["failed"]:
        say(f"{counted(unread, 'file')} could not be read at submit. Once mended, submit the folder again.")


def delete(job: options.Job) -> None:
    """Remove a job, with its results and its stored text."""
    database, job_id = open_job(job, to_delete=True)
    with database.read() as connection:
        kept = corrections.count_in_job(connection, job_id)
    relied_on = removal.count_relied_on(database, job_id)
    removal.delete_job(database, job_id)
    _erase(database)
    say(f"Job {job_id} is deleted.")
    if relied_on:
        say(f"Kept {counted(relied_on, 'row')} that later nights rely on. To remove any: `nightmill forget PATH`.")
    if kept:
        say(f"Kept {counted(kept, 'correction')}, with no document text. To remove any: `nightmill forget PATH`.")


def forget(
    path: Annotated[Path, Argument(metavar="PATH", help="A file or a folder. It need not exist.", parser=options.path)],
) -> None:
    """Remove a file's name, text, results and corrections from every job. The file itself is not touched."""
    database = open_database(load_settings())
    forgotten = forget_files(database, stored_names(path))
    removal.sweep(database)
    _erase(database)
    if not (forgotten.rows or forgotten.corrections or forgotten.copies):
        raise NightmillError(f"No job has any text from {os.path.realpath(path)}.")
    counts = {"row": forgotten.rows, "correction": forgotten.corrections}
    what = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    say(f"Forgot {what or 'the name'}.")
    if renamed := forgotten.other_names:
        say(f"That includes {counted(len(renamed), 'other name')} from a rename, such as {min(renamed)}.")
    if copies := forgotten.copies:
        others = counted(len(copies), "other file")
        say(f"The same text, with any corrections, is still stored for {others}, such as {min(copies)}.")


def migrate() -> None:
    """Create or upgrade the database's tables. Any command that uses them also does, when it has to."""
    open_database(load_settings())
    say(f"The database is at revision {REVISION}.")


def database_url() -> None:
    """Print PostgreSQL's URL, password included, as `pg_dump` and `psql` take it."""
    print(libpq_url(load_settings()))
