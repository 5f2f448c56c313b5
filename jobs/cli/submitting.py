"""The way from a command line to a queued job, for every command that makes one."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from jobs.cli.looking import read_status
from jobs.cli.models import prepare_model
from jobs.cli.progress import Bar
from jobs.cli.terminal import say, show_pairs
from jobs.errors import NightmillError
from jobs.intake.extract import is_document
from jobs.intake.ocr import check_ocr
from jobs.intake.plan import Selection, documents_for
from jobs.intake.walk import Found, printable, walk
from jobs.reporting.export import to_json
from jobs.reporting.forecast import Demand, Forecaster, Outlook
from jobs.reporting.units import counted, gigabytes
from jobs.reporting.words import describe_documents, describe_outlook
from jobs.settings import Settings
from jobs.store import removal, submission
from jobs.store.database import Database
from jobs.store.preview import preview
from jobs.store.records import LeftOut, NewDocument, NewJob
from jobs.store.schema import open_database
from jobs.store.states import State

_MOST_REASONS_SHOWN = 10


def find_files(paths: list[Path], selection: Selection) -> list[Found]:
    found = walk(paths)
    if not any(map(selection.admits, found)):
        reason = next((entry.error for entry in found if entry.error), "No file there is of a kind that is read.")
        if any(is_document(entry.path) and not entry.skipped for entry in found):
            reason = "--include and --exclude leave no document."
        raise NightmillError(f"Nothing to read in {', '.join(map(str, paths))}. {reason}")
    return found


def prepare_job(
    settings: Settings, paths: list[Path], job: NewJob, works_here: bool, fetch: bool = True
) -> tuple[Database, NewJob]:
    """Everything that can be refused quickly is checked before a model is downloaded."""
    from worker.host.topology import read_machine
    from worker.models import library
    from worker.models.catalogue import better_than_default, check_fit, model_name, parse_model
    from worker.models.digest import model_digest

    model = parse_model(settings.model)
    job = replace(job, source=", ".join(printable(str(path.resolve())) for path in paths), model=model_name(model))
    database = open_database(settings)
    removal.sweep(database)
    # In a fleet this machine may only submit, and need not have the model, the memory or Tesseract.
    in_fleet = not works_here and not database.is_sqlite
    if job.task.ocr_language and not in_fleet:
        check_ocr(job.task.ocr_language)
    if (in_fleet or not (fetch or isinstance(model, Path))) and not library.find(model, settings.model_dir):
        say(f"{job.model} is not on this machine{', so it is left to the workers to find or fetch' * in_fleet}.")
        return database, job
    path, memory_bytes = prepare_model(settings, model), read_machine().memory_bytes
    if not in_fleet:
        check_fit(job.model, library.size_bytes(path), memory_bytes)
    if settings.model is None and (better := better_than_default(memory_bytes)):
        say(
            f"This machine has room for a better model than the default: --model {better.name} "
            f"(slower; a download of {gigabytes(better.file_bytes)})."
        )
    with Bar() as bar:
        return database, replace(job, model_digest=model_digest(path, settings.home, bar.show))


def queue_job(database: Database, job: NewJob, found: Sequence[Found], selection: Selection) -> int:
    account = Account()
    with Bar() as bar:
        by_file = documents_for(database, job, found, selection)
        job_id = submission.submit(database, job, chain.from_iterable(account.watch(by_file, len(found), bar)))
    status = read_status(database, job_id)
    say(f"Job {job_id}: {account.sum_up(status.documents, status.reused_documents)}")
    account.tell(f"`nightmill results {job_id}` lists every file.")
    if outlook := describe_outlook(status):
        say(f"It should be {outlook}.")
    return job_id


def preview_job(database: Database, job: NewJob, found: Sequence[Found], selection: Selection, json: bool) -> None:
    account = Account()
    with Bar() as bar:
        by_file = account.watch(documents_for(database, job, found, selection), len(found), bar)
        seen = preview(database, job, chain.from_iterable(by_file))
    account.tell("A real submit lists every file.")
    demand = Demand(job.model, bool(job.task.sentences), seen.weight, job.priority, job.not_before)
    with database.read() as connection:
        outlook = Forecaster(connection).outlook(demand) if seen.weight else Outlook(0.0)
    if json:
        print(
            to_json({"documents": seen.documents, "reused_documents": seen.reused_documents} | vars(outlook), indent=2)
        )
        return
    unknown = f"not known, as no job has run with {job.model} yet. `nightmill try` projects it."
    show_pairs(
        [
            ("Would have", account.sum_up(seen.documents, seen.reused_documents)),
            ("Outlook", describe_outlook(outlook) or (unknown if seen.weight else "nothing to do")),
        ]
    )


class Account:
    """What could not be read, by reason, so that the user hears of it while still at the desk."""

    def __init__(self) -> None:
        self.left_out = 0
        self._counts: Counter[tuple[str, str]] = Counter()
        self._first_paths: dict[tuple[str, str], str] = {}

    def watch(
        self, by_file: Iterable[list[NewDocument | LeftOut]], files: int, bar: Bar
    ) -> Iterator[list[NewDocument | LeftOut]]:
        for done, items in enumerate(by_file, 1):
            bar.show("Reading files", done, files)
            for item in items:
                self._note(item)
            yield items

    def _note(self, item: NewDocument | LeftOut) -> None:
        if isinstance(item, LeftOut):
            self.left_out += 1
            return
        is_archive = item.state is State.SKIPPED and item.file_rows > 1 and not item.member  # no text, and no news
        if not is_archive and (reason := item.error or item.note):
            self._counts[item.state, reason] += 1
            self._first_paths.setdefault((item.state, reason), item.path)

    def sum_up(self, counts: dict[str, int], reused: int) -> str:
        left_out = f" Left out {counted(self.left_out, 'file')} that earlier jobs have." if self.left_out else ""
        return f"{describe_documents(counts, reused) or 'nothing new'}.{left_out}"

    def tell(self, where_the_rest_are: str) -> None:
        reasons = sorted(self._counts, key=lambda key: (key[0], -self._counts[key]))
        for key in reasons[:_MOST_REASONS_SHOWN]:
            others = self._counts[key] - 1
            say(f"  {key[0]:<7}  {self._first_paths[key]}{f' and {others:,} more' if others else ''}: {key[1]}")
        if len(reasons) > _MOST_REASONS_SHOWN:
            say(f"  There are {counted(len(reasons) - _MOST_REASONS_SHOWN, 'more reason')}. {where_the_rest_are}")
