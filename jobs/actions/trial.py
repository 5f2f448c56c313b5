"""Doing a few documents now, to project what all would take. The field names are the keys of `try --json`."""

import hashlib
import random
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from jobs.actions import SILENT, Progress
from jobs.actions.submit import FileAccount, find_files, prepare_job
from jobs.actions.work import Unfinished, work_until_done
from jobs.errors import NightmillError
from jobs.intake.changes import Selection, documents_for
from jobs.results.row import result_rows
from jobs.review.learning import learn
from jobs.settings import Settings
from jobs.stats.figures import Stats, job_stats
from jobs.stats.label_warnings import LabelWarning
from jobs.stats.status import Status
from jobs.store import removal, submission
from jobs.store.schema import open_database
from jobs.store.states import JobKind
from jobs.store.submission import LeftOut, NewDocument, NewJob
from jobs.task import BYTES_PER_PAGE, PART_TOKENS, Task
from jobs.task.options import MAX_PRIORITY
from jobs.task.question import join_pages
from worker.host.placement import place
from worker.host.topology import read_machine
from worker.models.memory_fit import divided_for

# Once the survey of sizes has its sample, it ends at either of these limits.
_MOST_SURVEYED_FILES = 1000
_MOST_SURVEY_SECONDS = 20
_TRIAL_PAGES = 2


@dataclass(frozen=True)
class Survey:
    sample: list[NewDocument]
    files: int
    surveyed_files: int
    documents: int  # in those files, as is the weight
    weight: int


@dataclass(frozen=True)
class Projection:
    files: int
    surveyed_files: int
    documents: int
    children: int
    seconds: float
    energy_joules: float
    energy_source: str
    energy_scope: str


@dataclass(frozen=True)
class Trial:
    rows: list[dict[str, Any]]
    projection: Projection | None
    label_warnings: list[LabelWarning]


def try_task(
    settings: Settings,
    paths: list[Path],
    task: Task,
    selection: Selection,
    count: int = 5,
    seed: int = 1,
    progress: Progress = SILENT,
) -> tuple[Trial, Status]:
    """Do `count` random documents in a job that is not kept."""
    if task.agreement:
        progress.say("--fast needs the whole folder, so this tries and projects a full read.")
    files = list(filter(selection.admits, find_files(paths, selection)))
    account = FileAccount(progress)
    random.Random(seed).shuffle(files)
    # A trial is for now, so it goes before every job and reads only the start of a long document.
    short = replace(task, agreement=0.0, max_input_tokens=min(task.max_input_tokens or PART_TOKENS, PART_TOKENS))
    with closing(open_database(settings)) as database:
        job = NewJob(short, priority=MAX_PRIORITY + 1, use_cache=False, kind=JobKind.SAMPLE)
        job = prepare_job(settings, database, paths, job, progress, works_here=True)
        with closing(documents_for(database, job, files, selection)) as by_file:
            watched = account.watch(by_file, min(len(files), _MOST_SURVEYED_FILES))
            seen = survey(watched, len(files), task, count, random.Random(seed))
        account.report("`nightmill submit` lists every file.")
        if not seen.sample:
            raise NightmillError(f"Nothing in {', '.join(map(str, paths))} could be read.")
        job_id = submission.submit(database, job, seen.sample, partial(learn, progress.say))
        try:
            status = work_until_done(settings, database, job_id, progress)
            with database.read() as connection:
                rows, stats = list(result_rows(connection, job_id)), job_stats(connection, job_id)
        except Unfinished as error:  # Its advice on how to go on does not hold, as the job is deleted.
            error.args = ("Stopped." if error.stopped_by else error.status.error or str(error),)
            raise
        finally:
            removal.delete_job(database, job_id)
            database.scrub()
    children = divided_for(settings, [settings.model], place(read_machine(), settings.cores))
    return Trial(rows, project(seen, task, rows, stats, len(children)), stats.label_warnings), status


def survey(
    by_file: Iterable[Iterable[NewDocument | LeftOut]], files: int, task: Task, count: int, chance: random.Random
) -> Survey:
    """Draw a sample and weigh the files, which must come in random order. A repeated text is weighed once."""
    deadline = time.monotonic() + _MOST_SURVEY_SECONDS
    weights: dict[str | None, int] = {}
    firsts: list[NewDocument] = []
    spares: list[NewDocument] = []  # These come last, so that one archive does not make up the whole sample.
    surveyed = documents = 0
    for items in by_file:
        new: list[NewDocument] = []  # Only a random few are kept, as a large archive would not fit in memory.
        before = len(weights)
        for item in items:
            if isinstance(item, NewDocument) and item.text_digest:
                documents += 1
                if item.text_digest not in weights:
                    weights[item.text_digest] = item.weight(task)
                    new.insert(chance.randrange(len(weights) - before), item)
                    del new[count:]
        firsts = [*firsts, *new[:1]][:count]
        spares = [*spares, *new[1:]][:count]
        surveyed += 1
        if len(firsts) == count and (surveyed >= _MOST_SURVEYED_FILES or time.monotonic() > deadline):
            break
    sample = sorted(map(_for_trial, [*firsts, *spares][:count]), key=lambda item: item.path)
    return Survey(sample, files, surveyed, documents, sum(weights.values()))


def _for_trial(document: NewDocument) -> NewDocument:
    if len(document.pages) <= _TRIAL_PAGES:
        return document
    pages = document.pages[:_TRIAL_PAGES]
    start = replace(
        document,
        text_digest=hashlib.sha256(f"\0start of {document.text_digest}".encode()).hexdigest(),
        text_bytes=_TRIAL_PAGES * BYTES_PER_PAGE,
        note=f"Only the first {_TRIAL_PAGES} of its {len(document.pages)} pages were tried.",
    )
    texts = [page for page in pages if isinstance(page, str)]
    if len(texts) < len(pages) or not any(texts):
        return replace(start, pages=pages)
    text, starts = join_pages(texts)
    return replace(start, pages=(), text=text, page_starts=starts)


def project(seen: Survey, task: Task, rows: list[dict[str, Any]], trial: Stats, children: int) -> Projection | None:
    """Scale the sample's time and energy up to all files. Return None if the model read none of its `rows`."""
    uncut = replace(task, max_input_tokens=0)
    shares = [row["read_share"] for row in rows]
    read = sum(item.weight(uncut, share) for item, share in zip(seen.sample, shares, strict=True) if share)
    if not read:
        return None
    unseen = seen.files / seen.surveyed_files
    scale = unseen * seen.weight / read
    return Projection(
        files=seen.files,
        surveyed_files=seen.surveyed_files,
        documents=round(seen.documents * unseen),
        children=children,
        seconds=scale * trial.busy_seconds / children,
        energy_joules=scale * (trial.energy_joules - trial.overhead_joules) + trial.overhead_joules,
        energy_source=trial.energy_source,
        energy_scope=trial.energy_scope,
    )
