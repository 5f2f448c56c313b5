"""Writing a new job: in short transactions, hidden until it is whole."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, exists, func, insert, select, update
from sqlalchemy.exc import DBAPIError, IntegrityError

from jobs.errors import NightmillError
from jobs.store import corrections, nights, outbox, removal
from jobs.store.database import BATCH_ROWS, Database, clock, insert_missing, insert_row, insert_rows
from jobs.store.mail_headers import NO_MAIL, MailHeaders
from jobs.store.reuse import NO_ANSWERS, known_answers
from jobs.store.search import text_index
from jobs.store.search.answers import with_searched
from jobs.store.search.words import terms_by_slice
from jobs.store.second import passes
from jobs.store.states import HELD, JobKind, JobState, State, StepKind
from jobs.store.tables import documents, fast_jobs, jobs, left_out, pages, steps, texts
from jobs.task import OCR_PAGE_WEIGHT, Task

_BATCH_CHARACTERS = 4_000_000
TOUCH_SECONDS = 60.0


class TextGone(NightmillError):
    """An unchanged file was not read again, and the job that had its text has been deleted since."""


class Order(StrEnum):
    PATH = "path"
    NEWEST = "newest"
    SHORTEST = "shortest"


@dataclass(frozen=True)
class NewJob:
    task: Task
    priority: int = 0
    not_before: datetime | None = None
    order: Order = Order.PATH
    use_cache: bool = True
    source: str = ""
    model: str = ""
    model_digest: str | None = None  # None where the model is not on the machine that submits
    notify: tuple[str, ...] = field(default=(), repr=False)  # Apprise URLs
    kind: JobKind = JobKind.FOLDER
    may_download: bool = True  # whether a worker that lacks the model may fetch it


@dataclass(frozen=True)
class NewDocument:
    """A file as intake found it: with a text, or with the reason it has none."""

    path: str
    file: str  # absolute
    state: State
    signature: str = ""
    modified_seconds: int = 0
    error: str | None = None
    text_digest: str | None = None
    text_bytes: int = 0  # in UTF-8; a guess for a scan
    text: str | None = field(default=None, repr=False)  # None if it is stored already
    pages: tuple[str | bytes, ...] = field(default=(), repr=False)  # of a scan: each page's text, or its picture
    page_starts: list[int] | None = field(default=None, repr=False)  # of a text that has pages and is no scan
    member: str = ""
    file_rows: int = 1
    note: str | None = None
    reading_doubt: str | None = None
    cells: dict[str, Any] | None = field(default=None, repr=False)  # of a table's row, by heading
    mail: MailHeaders = field(default=NO_MAIL, repr=False)

    def weight(self, task: Task, share: float = 1.0) -> int:
        scanned = sum(isinstance(page, bytes) for page in self.pages)
        return task.weight(round(share * self.text_bytes)) + OCR_PAGE_WEIGHT * scanned


@dataclass(frozen=True)
class LeftOut:
    """A file that an earlier job has."""

    touched: NewDocument | None = None  # as it is now, if it was read again and gave the same
    document_id: int | None = None  # its row there
    path: str = ""  # in this job. The other may have been on a folder above or below.


def submit(
    database: Database,
    job: NewJob,
    items: Iterable[NewDocument | LeftOut],
    on_stored: Callable[[Database, int], None] = lambda database, job_id: None,
    on_publish: Callable[[Connection, int], None] = lambda connection, job_id: None,
) -> int:
    """Store a job and return its id.

    `on_stored` gets the job while it is whole but still hidden, and `on_publish` the transaction that shows it.
    """
    with database.write() as connection:
        now = clock(connection)
        names = ("source", "model", "priority", "not_before", "use_cache", "kind", "may_download")
        asked = {name: getattr(job, name) for name in names}
        begun = {"state": JobState.SUBMITTING, "submitted_at": now, "touched_at": now}
        job_id = insert_row(connection, jobs, **asked, **begun, **job.task.columns())
        outbox.subscribe(connection, job_id, job.notify)
    repeated: dict[str, int] = {}
    try:
        with _kept_alive(database, job_id):
            for batch in batches(items):
                terms = _terms_of_new_texts(database, batch)
                with database.write() as connection:
                    _touch(connection, job_id)
                    _store_texts(connection, batch, terms)
                    _add(connection, job_id, job, [item for item in batch if isinstance(item, NewDocument)], repeated)
                    _leave_out(connection, job_id, [item for item in batch if isinstance(item, LeftOut)])
            nights.compare(database, job_id)
            corrections.mark_dropped(database, job_id)
            on_stored(database, job_id)
        _publish(database, job_id, job, on_publish)
    except BaseException as error:
        with suppress(DBAPIError):  # it stays hidden, and a worker clears it away later
            removal.discard_submit(database, job_id)
        if isinstance(error, IntegrityError):
            raise TextGone("A text was deleted while this submit relied on it. Submit again.") from error
        raise
    return job_id


@contextmanager
def _kept_alive(database: Database, job_id: int) -> Iterator[None]:
    """Touch the job now and then, as one large archive can take longer to read than a silent submit may live."""
    over = threading.Event()

    def touch() -> None:
        while not over.wait(TOUCH_SECONDS):
            with suppress(DBAPIError, NightmillError), database.write() as connection:
                _touch(connection, job_id)

    thread = threading.Thread(target=touch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def batches(items: Iterable[NewDocument | LeftOut]) -> Iterator[list[NewDocument | LeftOut]]:
    """Yield the items in batches. Each is emptied before the next is read, so that long texts do not add up."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        if isinstance(item, NewDocument):
            size += len(item.text or "") + sum(map(len, item.pages))
        if len(batch) >= BATCH_ROWS or size >= _BATCH_CHARACTERS:
            yield batch
            del batch[:], item
            size = 0
    if batch:
        yield batch


def _touch(connection: Connection, job_id: int, **changes: Any) -> None:
    still_ours = update(jobs).where(jobs.c.id == job_id, jobs.c.state == JobState.SUBMITTING)
    if not connection.execute(still_ours.values(touched_at=clock(connection), **changes)).rowcount:
        raise NightmillError(
            f"Job {job_id} was deleted while it was being submitted, or stood still for so long that it was taken "
            "for dead. Nothing is queued."
        )


def _add(connection: Connection, job_id: int, job: NewJob, batch: list[NewDocument], repeated: dict[str, int]) -> None:
    if not batch:
        return
    digests = {new.text_digest for new in batch if new.text_digest}
    # A copy of a text that the job already has gets no step: it shares the outcome of the first.
    firsts = _rows_in_job(connection, job_id, digests, repeated) if job.use_cache else {}
    covered = set(firsts)
    known = _known(connection, job, digests - covered) | _known(connection, job, covered, list(firsts.values()))
    now = clock(connection)
    answered = {
        digest: answers | {"state": State.SUCCEEDED, "reused": True, "finished_at": now}
        for digest, answers in known.items()
        if not job.task.less(answers).questions
    }
    change = nights.Change.NEW if job.kind.rules.has_files else None
    rows = [_document_row(job_id, new, change) | answered.get(new.text_digest or "", {}) for new in batch]
    rows = list(map(with_searched, rows))
    # Most columns are empty in every row, and each that is named costs time in all of them.
    used = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    ids = insert_rows(connection, documents, [{name: row[name] for name in used} for row in rows])
    new_steps = []
    for document_id, new in zip(ids, batch, strict=True):
        if new.text_digest and not (job.use_cache and (new.text_digest in covered or new.text_digest in answered)):
            covered.add(new.text_digest)
            asked = job.task.less(known.get(new.text_digest, {}))
            new_steps.append(_step_row(job_id, job, document_id, new) | {"weight": new.weight(asked)})
    if new_steps:
        connection.execute(insert(steps), new_steps)
    if answered:
        corrections.refresh(connection, corrections.overlaid(documents.c.id.in_(ids)))


def _rows_in_job(connection: Connection, job_id: int, digests: set[str], repeated: dict[str, int]) -> dict[str, int]:
    """Return the id of the first row for each of these texts that the job has.

    They are kept in `repeated`, as looking a text up means going through all its copies.
    """
    remembered = {repeated[digest]: digest for digest in digests if digest in repeated}
    forgotten = select(documents.c.id).where(documents.c.id.in_(remembered), documents.c.text_digest.is_(None))
    for document_id in connection.scalars(forgotten) if remembered else ():
        del repeated[remembered[document_id]]
    # PostgreSQL has no statistics of a new job, and without the `+ 0` would go through all its rows for each text.
    unknown = [digest for digest in digests if digest not in repeated]
    in_job = (documents.c.text_digest.in_(unknown), documents.c.job_id + 0 == job_id)
    firsts = select(documents.c.text_digest, func.min(documents.c.id)).where(*in_job).group_by(documents.c.text_digest)
    repeated.update(connection.execute(firsts).all())
    return {digest: repeated[digest] for digest in digests if digest in repeated}


def _known(
    connection: Connection, job: NewJob, digests: Collection[str], among: Sequence[int] = ()
) -> dict[str, dict[str, Any]]:
    if not (job.use_cache and job.model_digest):
        return {}
    return known_answers(connection, job.task, job.model_digest, digests, among)


def _new_texts(connection: Connection, batch: list[NewDocument | LeftOut]) -> dict[str, NewDocument]:
    """Return a document for each text of the batch that is not stored, in the order of their digests."""
    read = (item for item in batch if isinstance(item, NewDocument))
    fresh = {new.text_digest: new for new in read if new.text_digest and (new.text or new.pages)}
    stored = set(connection.scalars(select(texts.c.digest).where(texts.c.digest.in_(fresh)))) if fresh else set()
    return {digest: fresh[digest] for digest in sorted(fresh.keys() - stored)}


def _terms_of_new_texts(database: Database, batch: list[NewDocument | LeftOut]) -> dict[str, list[str]]:
    """Work out the terms for the index before the transaction, which on SQLite holds up the workers."""
    with database.read() as connection:
        fresh = _new_texts(connection, batch)
    return {digest: terms_by_slice(new.text or "") for digest, new in fresh.items()}


def _store_texts(connection: Connection, batch: list[NewDocument | LeftOut], terms: dict[str, list[str]]) -> None:
    removal.lock_texts(connection, shared=True)
    fresh = _new_texts(connection, batch)
    if not fresh:
        return
    rows = [{"digest": digest, "content": new.text or ""} for digest, new in fresh.items()]
    connection.execute(insert_missing(connection, texts), rows)
    # A text that was deleted a moment ago has no terms yet.
    text_index.add(connection, {key: terms.get(key) or terms_by_slice(new.text or "") for key, new in fresh.items()})
    for digest, new in fresh.items():
        for number, page in enumerate(new.pages, 1):
            if page:  # another submit may be storing the same scan
                column = "content" if isinstance(page, str) else "picture"
                row = {"text_digest": digest, "number": number, column: page}
                connection.execute(insert_missing(connection, pages), row)


def _leave_out(connection: Connection, job_id: int, batch: list[LeftOut]) -> None:
    unchanged = {"job_id": job_id, "change": nights.Change.UNCHANGED}
    rows = [unchanged | {"document_id": item.document_id, "path": item.path} for item in batch if item.document_id]
    if rows:
        connection.execute(insert(left_out), rows)
    # The stored text stands for a file whose time has changed, so that it is not extracted every night.
    for new, document_id in ((item.touched, item.document_id) for item in batch if item.touched):
        same = (documents.c.file == new.file, documents.c.member == new.member)
        by_id = new.cells or not new.text_digest  # no index finds a table's row by its text
        outcome = documents.c.id == document_id if by_id else documents.c.text_digest == new.text_digest
        names = ("signature", "file_rows", "page_starts", "note", "reading_doubt", "cells")
        values = {name: getattr(new, name) for name in names} | new.mail._asdict()
        connection.execute(update(documents).where(*same, outcome).values(values))


def _document_row(job_id: int, new: NewDocument, change: nights.Change | None) -> dict[str, Any]:
    names = ("path", "file", "member", "file_rows", "signature", "state", "error", "note", "text_digest", "text_bytes")
    blank = NO_ANSWERS | {"job_id": job_id, "reused": False, "finished_at": None, "change": change}
    found = {name: getattr(new, name) for name in (*names, "reading_doubt", "page_starts", "cells")}
    return blank | found | new.mail._asdict()


def _step_row(job_id: int, job: NewJob, document_id: int, new: NewDocument) -> dict[str, Any]:
    rank = {Order.PATH: 0, Order.NEWEST: -new.modified_seconds, Order.SHORTEST: new.text_bytes}[job.order]
    state = HELD if job.task.agreement else State.QUEUED
    step = {"job_id": job_id, "document_id": document_id, "kind": StepKind.READ, "state": state, "alone": False}
    return step | {"rank": rank}


def _publish(database: Database, job_id: int, job: NewJob, on_publish: Callable[[Connection, int], None]) -> None:
    with database.write() as connection:
        on_publish(connection, job_id)
        if connection.scalar(exists().where(steps.c.job_id == job_id).select()):
            _touch(connection, job_id, state=JobState.QUEUED)
            if job.task.agreement:
                connection.execute(insert(fast_jobs).values(job_id=job_id, progress={}, is_settled=False))
        elif passes.begin_next(connection, job_id):
            _touch(connection, job_id, state=JobState.QUEUED)
        else:
            _touch(connection, job_id, state=JobState.FINISHED, finished_at=clock(connection))


@dataclass(frozen=True)
class Preview:
    documents: dict[str, int]
    reused_documents: int
    weight: int


def preview(database: Database, job: NewJob, items: Iterable[NewDocument | LeftOut]) -> Preview:
    """Count what a submit would queue, and write nothing."""
    counts = {state.value: 0 for state in State}
    weight = 0
    is_answered: dict[str, bool] = {}  # by digest, for the texts that were seen
    for batch in batches(items):
        new = [item for item in batch if isinstance(item, NewDocument)]
        unseen = {item.text_digest for item in new if item.text_digest and item.text_digest not in is_answered}
        with database.read() as connection:
            known = _known(connection, job, unseen)
        for item in new:
            if item.text_digest and not (job.use_cache and item.text_digest in is_answered):
                task = job.task.less(known.get(item.text_digest, {}))
                is_answered[item.text_digest] = not task.questions
                weight += item.weight(task) if task.questions else 0
            counts[State.SUCCEEDED if is_answered.get(item.text_digest or "") else item.state] += 1
    return Preview({"total": sum(counts.values())} | counts, counts[State.SUCCEEDED], weight)
