"""Submitting a job: find its files, check its model, read the files and queue them."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from jobs.actions import SILENT, Progress
from jobs.errors import NightmillError, UsageError
from jobs.intake.changes import Selection, documents_for
from jobs.intake.extract import is_document
from jobs.intake.handed import Handed
from jobs.intake.ocr import check_ocr, has_ocr
from jobs.intake.walk import FoundFile, printable, walk
from jobs.notify.notifier import tell_of_end
from jobs.results.changes import count_changes, count_missing, describe_changes
from jobs.review.learning import learn
from jobs.settings import Settings
from jobs.stats.forecast import Demand, Forecast, Forecaster
from jobs.stats.phrases import describe_documents, describe_forecast
from jobs.stats.second import USUAL_DOUBT
from jobs.stats.status import Status, read_status
from jobs.store import removal, submission
from jobs.store.database import Database, network_disk_warning
from jobs.store.nights import MISSING_DAYS
from jobs.store.queries import job_ids
from jobs.store.schema import open_database
from jobs.store.states import State
from jobs.store.submission import LeftOut, NewDocument, NewJob, TextGone
from jobs.task import DEFAULT_OCR_LANGUAGE, Task
from jobs.units import counted, gigabytes
from worker.host.placement import place
from worker.host.topology import read_machine
from worker.models import library
from worker.models.catalogue import EMBEDDING, HubModel, better_than_default, check_fit, model_name, parse_model
from worker.models.library import model_digest

_MOST_REASONS_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class DryRun(Forecast):
    """The keys of `nightmill submit --dry-run --json`. The forecast is None until a job has run with the model."""

    documents: dict[str, int]
    reused_documents: int


def submit(
    settings: Settings,
    source: list[Path] | Handed,
    job: NewJob,
    selection: Selection,
    progress: Progress = SILENT,
    works_here: bool = False,
    fetch: bool = True,
    schedule: Callable[..., object] = operator.call,
) -> Status:
    """Store the source's texts and queue a job for them. Without `fetch`, nothing downloads a model.

    A job that has nothing left to do ends at once, and no worker would announce that. `schedule` is given the call
    that does, which may be slow.
    """
    files = find_files(source, selection)
    with closing(open_database(settings)) as database:
        job = prepare_job(settings, database, source, job, progress, works_here, fetch)
        status = queue_job(database, job, files, selection, progress, works_here)
        if settings.keep_nights and (old := removal.retire_nights(database, status.id, settings.keep_nights)):
            kept = counted(settings.keep_nights, "night")
            progress.say(f"Deleted {counted(len(old), 'older job')} of this folder, to keep {kept}.")
    if status.ended and job.notify and not works_here:
        schedule(_announce_end, settings, status.id, progress)
    return status


def _announce_end(settings: Settings, job_id: int, progress: Progress) -> None:
    with closing(open_database(settings)) as database:
        for failure in tell_of_end(database, settings, job_id):
            progress.say(failure)


def dry_run(
    settings: Settings, source: list[Path] | Handed, job: NewJob, selection: Selection, progress: Progress = SILENT
) -> tuple[DryRun, str]:
    """Return what `submit` would queue and when it would end, and a sentence on its files. Store nothing."""
    files = find_files(source, selection)
    account = FileAccount(progress)
    with closing(open_database(settings)) as database:
        job = prepare_job(settings, database, source, job, progress, works_here=False, fetch=False)
        with closing(documents_for(database, job, files, selection)) as by_file:
            preview = submission.preview(database, job, chain.from_iterable(account.watch(by_file, len(files))))
        account.report("A real submit lists every file.")
        account.report_scans(job.task)
        demand = Demand(job.model, job.task.writes, preview.weight, job.priority, job.not_before)
        demand = demand.followed_by(job.task.second_opinion, USUAL_DOUBT * preview.weight)
        with database.read() as connection:
            forecast = Forecaster(connection).forecast(demand) if preview.weight else Forecast(0.0)
    outcome = DryRun(documents=preview.documents, reused_documents=preview.reused_documents, **vars(forecast))
    return outcome, account.sum_up(preview.documents, preview.reused_documents)


def find_files(source: list[Path] | Handed, selection: Selection) -> list[FoundFile]:
    files = source.files if isinstance(source, Handed) else walk(source)
    if not any(map(selection.admits, files)):
        where = f"the {source.noun}" if isinstance(source, Handed) else ", ".join(map(str, source))
        if any(is_document(entry.name) and not entry.skipped for entry in files):
            raise NightmillError.naming("Nothing to read in {}. {include} and {exclude} leave no document.", where)
        reason = next((entry.error for entry in files if entry.error), "No file there is of a kind that is read.")
        raise NightmillError(f"Nothing to read in {where}. {reason}")
    return files


def prepare_job(
    settings: Settings,
    database: Database,
    source: list[Path] | Handed,
    job: NewJob,
    progress: Progress,
    works_here: bool,
    fetch: bool = True,
) -> NewJob:
    """Fill in the job's source, model and OCR. What can be refused quickly is checked before a model is downloaded."""
    model = parse_model(settings.model)
    second = parse_model(job.task.second_opinion) if job.task.second_opinion else None
    if second and model_name(second) == model_name(model):
        raise UsageError.naming("{second_opinion} must name another model than the job's own.")
    machine = read_machine()
    paths = [source.folder] if isinstance(source, Handed) else source
    shown = ", ".join(printable(str(path.resolve())) for path in paths)
    job = replace(job, source=shown, model=model_name(model), may_download=fetch)
    removal.sweep(database)
    if warning := network_disk_warning(settings):
        progress.say(warning)
    if works_here:
        place(machine, settings.cores)  # This refuses cores that are not there.
    # In a fleet this machine may only submit, and need not have the model, the memory or Tesseract.
    in_fleet = not works_here and not database.is_sqlite
    if job.task.is_ocr_optional or not in_fleet:
        language = prepare_ocr(job.task.ocr_language, job.task.is_ocr_optional)
        job = replace(job, task=replace(job.task, ocr_language=language))
    prepare = partial(_prepared_digest, settings, job.task, progress, in_fleet, fetch)
    job = replace(job, model_digest=prepare(model))
    if second:
        task = replace(job.task, second_opinion=model_name(second), second_digest=prepare(second) or "")
        job = replace(job, task=task)
    elif job.model_digest:
        _advise_on_model(settings, database, machine.memory_bytes, progress)
    if job.task.embeds and _is_prepared_here(settings, EMBEDDING, progress, in_fleet, fetch):
        prepare_embedding(settings, progress)
    return job


def _prepared_digest(
    settings: Settings, task: Task, progress: Progress, in_fleet: bool, fetch: bool, model: HubModel | Path
) -> str | None:
    """Fetch and check a language model, and return its digest. Return None if it is left to the workers."""
    if not _is_prepared_here(settings, model, progress, in_fleet, fetch):
        return None
    path = prepare_model(settings, model, progress, task)
    if not in_fleet:
        check_fit(model_name(model), library.size_bytes(path), read_machine().memory_bytes)
    return model_digest(path, settings.home, progress.show)


def _is_prepared_here(
    settings: Settings, model: HubModel | Path, progress: Progress, in_fleet: bool, fetch: bool
) -> bool:
    """Return whether this submit fetches and checks the model. If it does not, tell the user."""
    if library.find(model, settings.model_dir) or (not in_fleet and (fetch or isinstance(model, Path))):
        return True
    remedy = ", so it is left to the workers to find or fetch" if in_fleet else ""
    progress.say(f"{model_name(model)} is not on this machine{remedy}.")
    return False


def _advise_on_model(settings: Settings, database: Database, memory_bytes: int, progress: Progress) -> None:
    better = better_than_default(memory_bytes)
    # The advice is given only once, or cron would mail it every night.
    if settings.model is None and better and _is_first_job(database):
        progress.say(
            f"This machine has room for a better model than the default: --model {better.name} "
            f"(slower; a download of {gigabytes(better.file_bytes)})."
        )


def _is_first_job(database: Database) -> bool:
    with database.read() as connection:
        return not job_ids(connection)


def prepare_ocr(asked: str, is_optional: bool) -> str:
    """Return the languages that OCR reads on this machine, or "" for no OCR. Refuse one that Tesseract lacks."""
    if is_optional:
        return DEFAULT_OCR_LANGUAGE if has_ocr(DEFAULT_OCR_LANGUAGE) else ""
    if asked:
        check_ocr(asked)
    return asked


def prepare_model(settings: Settings, model: HubModel | Path, progress: Progress, task: Task | None = None) -> Path:
    """Fetch the model if need be, and refuse now a file or a task that a worker would refuse in the night."""
    from worker.answers import checks  # It loads llama.cpp, which a machine that only submits need not have.

    path = library.fetch(model, settings, progress.say, progress.show)
    with _suggesting_a_new_download(model, path):
        opened = checks.open_usable(path)
    with opened:
        if task:
            checks.check_room(settings, opened, task)
    return path


def prepare_embedding(settings: Settings, progress: Progress) -> Path:
    """Fetch the embedding model if need be, and refuse now a file that a worker could not load in the night."""
    from worker.engine.model import Model  # It loads llama.cpp too.

    path = library.fetch_embedding(settings, progress.say, progress.show)
    with _suggesting_a_new_download(EMBEDDING, path):
        Model.check_file(path)
    return path


@contextmanager
def _suggesting_a_new_download(model: HubModel | Path, path: Path) -> Iterator[None]:
    try:
        yield
    except NightmillError as error:
        if isinstance(model, Path):
            raise
        raise NightmillError(f"{error} To fetch it afresh, remove {path.parent}.") from error


def queue_job(
    database: Database,
    job: NewJob,
    files: Sequence[FoundFile],
    selection: Selection,
    progress: Progress,
    works_here: bool,
) -> Status:
    for is_last_try in (False, False, True):
        account = FileAccount(progress)
        try:
            # A traceback that is held, as in a notebook, would otherwise keep the reader processes alive.
            with closing(documents_for(database, job, files, selection)) as by_file:
                documents = chain.from_iterable(account.watch(by_file, len(files)))
                job_id = submission.submit(database, job, documents, partial(learn, progress.say))
            break
        except TextGone:
            if is_last_try:
                raise
            progress.say("A job with some of these files was deleted meanwhile, so they are read afresh.")
    status = read_status(database, job_id)
    progress.say(f"Job {status.id}: {account.sum_up(status.documents, status.reused_documents)}")
    with database.read() as connection:
        changes = count_changes(connection, job_id)
        missing, example = count_missing(connection, job_id)
    if changes:
        progress.say(f"Since the last job on this folder: {describe_changes(changes)}.")
    if missing:
        progress.say(
            f"A folder or table is empty that had {counted(missing, 'document')}, such as {example}. In case that is a "
            f"fault, their answers are kept for {MISSING_DAYS} days. If they have gone for good, remove it."
        )
    account.report(f"`nightmill results {status.id}` lists every file.")
    account.report_scans(job.task)
    if forecast := describe_forecast(replace(status, eta_needs_worker=False) if works_here else status):
        progress.say(f"It should be {forecast}.")
    return status


class FileAccount:
    """Counts the files that could not be read, by reason, so that the user hears of them at once."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._left_out = self._scans = 0
        self._counts: Counter[tuple[str, str]] = Counter()
        self._first_paths: dict[tuple[str, str], str] = {}

    def watch(
        self, by_file: Iterable[Iterable[NewDocument | LeftOut]], files: int
    ) -> Iterator[Iterator[NewDocument | LeftOut]]:
        for done, items in enumerate(by_file, 1):
            self._progress.show("Reading files", done, files)
            yield map(self._count, items)

    def _count(self, item: NewDocument | LeftOut) -> NewDocument | LeftOut:
        if isinstance(item, LeftOut):
            self._left_out += 1
            return item
        self._scans += bool(item.pages)
        # An archive's own row never has text, which is not worth reporting.
        is_archive = item.state is State.SKIPPED and item.file_rows > 1 and not item.member
        reason = item.error or item.note
        if reason and not is_archive:
            self._counts[item.state, reason] += 1
            self._first_paths.setdefault((item.state, reason), item.path)
        return item

    def sum_up(self, counts: dict[str, int], reused: int) -> str:
        left_out = f" Left out {counted(self._left_out, 'document')} that earlier jobs have." if self._left_out else ""
        return f"{describe_documents(counts, reused) or 'nothing new'}.{left_out}"

    def report_scans(self, task: Task) -> None:
        """Tell of OCR that nobody asked for, as a folder of photos can take it all night."""
        if self._scans and task.is_ocr_optional:
            self._progress.say(
                f"OCR reads {counted(self._scans, 'file')} with scans or pictures, as English. "
                "Give --ocr-language for other languages, or --no-ocr to leave them out."
            )

    def report(self, where_the_rest_are: str) -> None:
        reasons = sorted(self._counts, key=lambda key: (key[0], -self._counts[key]))
        for key in reasons[:_MOST_REASONS_SHOWN]:
            others = self._counts[key] - 1
            paths = f"{self._first_paths[key]}{f' and {others:,} more' if others else ''}"
            self._progress.say(f"  {key[0]:<7}  {paths}: {key[1]}")
        if len(reasons) > _MOST_REASONS_SHOWN:
            more = counted(len(reasons) - _MOST_REASONS_SHOWN, "more reason")
            self._progress.say(f"  There are {more}. {where_the_rest_are}")
