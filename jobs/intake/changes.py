"""Turns the files of a walk into a job's documents, reading only what is new or changed."""

import hashlib
import json
import os
import socket
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import chain

from jobs.errors import UsageError
from jobs.intake.content import LOCKED, Extracted
from jobs.intake.extract import VERSION, is_document
from jobs.intake.notes import join_notes, lacks_ocr
from jobs.intake.pool import Extractors
from jobs.intake.tables import NO_TABLE, Columns, is_table, scratch_database
from jobs.intake.walk import ORGANIZED, FoundFile, Patterns, printable
from jobs.store import tables
from jobs.store.database import Database, batched
from jobs.store.history import Earlier, last_seen, rows_of_same_task, seen_by_same_task
from jobs.store.mail_headers import MAIL_COLUMNS, MailHeaders
from jobs.store.nights import size_and_time
from jobs.store.states import NotSelected, State
from jobs.store.submission import LeftOut, NewDocument, NewJob
from jobs.task import BYTES_PER_PAGE
from jobs.units import counted


@dataclass(frozen=True)
class Selection:
    new_only: bool = False
    modified_since: datetime | None = None
    patterns: Patterns = field(default_factory=Patterns)
    columns: Columns | None = None  # with these, each row of a table is a document
    keeps_row: Callable[[str], bool] | None = None  # tells by its path whether a row is in the job at all

    def admits(self, entry: FoundFile) -> bool:
        """Return whether the file is to be read, as far as its name tells."""
        return is_document(entry.name) and not (entry.skipped or entry.error or self.patterns.why_left_out(entry.path))

    def reads_rows_of(self, path: str) -> bool:
        return self.columns is not None and is_table(path)


def documents_for(
    database: Database, job: NewJob, entries: Sequence[FoundFile], selection: Selection
) -> Generator[Iterator[NewDocument | LeftOut], None, None]:
    """Yield for each file its document and those of the files inside it. They are read as they are consumed."""
    if selection.columns and not any(is_table(entry.path) for entry in filter(selection.admits, entries)):
        raise UsageError.naming("There is no table to read. " + NO_TABLE)
    ocr_language = job.task.ocr_language
    refused: list[NewDocument] = []
    tried = 0
    with Extractors(ocr=bool(ocr_language), columns=selection.columns) as extractors:
        for batch in batched(entries):
            unread = [_unread(entry, selection, ocr_language) for entry in batch]
            # A table is read afresh each time, as loading its history would take as long.
            files = [file.file for file in unread if not selection.reads_rows_of(file.path)]
            with database.read() as connection:
                stored = last_seen(connection, files) if job.use_cache else {}
                covered = seen_by_same_task(connection, job, files) if selection.new_only else {}
            unread = [_unless_stale(file, covered.get((file.file, ""), ())) for file in unread]
            known = [[file] if file.error else _unchanged(file, stored.get(file.file, ())) for file in unread]
            extracted = extractors.each(entry.source() for entry, rows in zip(batch, known, strict=True) if not rows)
            for entry, file, rows in zip(batch, unread, known, strict=True):
                documents = rows or map(partial(_fresh, file, ocr_language), next(extracted))
                tried += selection.admits(entry) and not file.error
                if selection.reads_rows_of(file.path):
                    yield _rows_of_table(database, job, selection, iter(documents), refused)
                else:
                    yield map(partial(_unless_covered, selection.patterns, covered), documents)
    if refused and len(refused) == tried:
        others = f" {counted(tried - 1, 'other table')} failed too." if tried > 1 else ""
        raise UsageError(f"{refused[0].path}: {refused[0].error}{others}")


def _rows_of_table(
    database: Database, job: NewJob, selection: Selection, documents: Iterator[NewDocument], refused: list[NewDocument]
) -> Iterator[NewDocument | LeftOut]:
    """Return a table's rows. One that fails as a whole is added to `refused`, and listed even with `--new-only`."""
    first = next(documents)
    if first.state is State.FAILED and not first.member:
        refused.append(first)
        return iter([first])
    kept = (row for row in chain([first], documents) if not selection.keeps_row or selection.keeps_row(row.path))
    rows = (_unless_excluded(selection.patterns, _with_row_signature(row)) for row in kept)
    return _only_new_rows(database, job, first.file, rows) if selection.new_only else rows


def _only_new_rows(
    database: Database, job: NewJob, file: str, rows: Iterable[NewDocument]
) -> Iterator[NewDocument | LeftOut]:
    """Leave out the rows that earlier jobs have. No index finds a member, so the history is copied to disk once."""
    schema = "done (member, outcome, id, doubt, cells, PRIMARY KEY (member, outcome, id)) WITHOUT ROWID"
    with scratch_database(schema) as done:
        with database.read() as connection:
            for old in rows_of_same_task(connection, job, tables.documents.c.file == file):
                values = old.member, old.text_digest or old.error or "", old.id, old.reading_doubt
                done.execute("INSERT INTO done VALUES (?, ?, ?, ?, ?)", (*values, json.dumps(old.cells)))
        for row in rows:
            query = "SELECT max(id), doubt, cells FROM done WHERE member = ? AND outcome = ?"
            earlier_id, doubt, cells = done.execute(query, (row.member, row.text_digest or row.error)).fetchone()
            is_current = row.reading_doubt == doubt and cells == json.dumps(row.cells)
            yield LeftOut(None if is_current else row, earlier_id, row.path) if earlier_id else row


def _with_row_signature(row: NewDocument) -> NewDocument:
    """Give a row without text a fixed signature, so that it does not count as changed whenever its file does."""
    return row if row.text_digest or not row.member else replace(row, signature=f"{VERSION}:row:{row.state}")


def _unread(entry: FoundFile, selection: Selection, ocr_language: str) -> NewDocument:
    """Return the file's document before it is read. It has an error if the file is not to be read."""
    has_signature = not entry.load and entry.skipped != ORGANIZED  # each `organize` changes that folder's time
    signature, modified_seconds = _signature(entry.file, ocr_language) if has_signature else ("", 0)
    if signature and selection.reads_rows_of(entry.path):
        signature += ":rows"  # so that a job without --rows does not take these for the file's documents
    file = printable(entry.file)
    note = None if file == entry.file else "Its name is not UTF-8, so some of its bytes are spelled out."
    unread = NewDocument(entry.path, file, State.SKIPPED, signature, modified_seconds, note=note)
    if reason := entry.skipped or selection.patterns.why_left_out(entry.path):
        return replace(unread, error=reason)
    if entry.error:
        return replace(unread, state=State.FAILED, error=entry.error)
    since = selection.modified_since
    is_too_old = since and signature and modified_seconds < int(since.timestamp())
    return replace(unread, error=NotSelected.TOO_OLD.value) if is_too_old else unread


def _unless_stale(unread: NewDocument, earlier: Sequence[Earlier]) -> NewDocument:
    """Have an old file read after all if nothing else can tell whether its earlier answer still holds."""
    if unread.error != NotSelected.TOO_OLD:
        return unread
    signatures = {row.signature for row in earlier if row.error not in list(NotSelected)}
    is_stale = unread.signature not in signatures and size_and_time(unread.signature) in map(size_and_time, signatures)
    return replace(unread, error=None) if is_stale else unread


def _signature(file: str, ocr_language: str) -> tuple[str, int]:
    """Return what must stay the same for a stored text to be reused, and the file's modification time."""
    try:
        status = os.stat(file)  # noqa: PTH116 - a Path for each of a million files is slow
    except OSError:
        return "", 0
    # Where times are kept in whole seconds, a file written just now can change again without showing it.
    times_ns = (status.st_mtime_ns, status.st_ctime_ns)
    unsettled = any(time_ns % 10**9 == 0 and abs(time.time_ns() - time_ns) < 2e9 for time_ns in times_ns)
    signature = f"{VERSION}{ocr_language}:{socket.gethostname()}:{status.st_size}:{status.st_mtime_ns}"
    # A program can set the modification time back, but not these.
    signature += f":{status.st_ino}.{status.st_ctime_ns}"
    return signature + (f":{time.time_ns()}" if unsettled else ""), int(status.st_mtime)


def _member(file: NewDocument, member: str, file_rows: int) -> NewDocument:
    return replace(file, path=f"{file.path}/{member}" if member else file.path, member=member, file_rows=file_rows)


def _unchanged(unread: NewDocument, earlier: Sequence[Earlier]) -> list[NewDocument]:
    """Return the file's stored documents, if all are there and current. A file that gave no text is read again."""
    same = [row for row in earlier if row.signature == unread.signature or _needed_no_ocr(row, unread)]
    if not any(row.text_digest for row in same) or max(row.file_rows for row in same) != len(same):
        return []
    if any(map(_is_worth_another_try, same)):
        return []
    return [
        replace(
            _member(unread, row.member, len(same)),
            state=State.QUEUED if row.text_digest else State(row.state),
            error=None if row.text_digest else row.error,
            text_digest=row.text_digest,
            text_bytes=row.text_bytes,
            page_starts=row.page_starts,
            note=row.note,
            reading_doubt=row.reading_doubt,
            mail=MailHeaders(*(getattr(row, name) for name in MAIL_COLUMNS)),
        )
        for row in same
    ]


def _needed_no_ocr(row: Earlier, unread: NewDocument) -> bool:
    """Return whether the row is of this very file, which was read with OCR off and lost nothing by that."""
    without_ocr = f"{VERSION}:{unread.signature.partition(':')[2]}"
    return bool(row.signature == without_ocr) and not lacks_ocr(row.error, row.note)


def _is_worth_another_try(row: Earlier) -> bool:
    """Return whether a failure may pass. A scan or a locked file must not have a whole mailbox read every night."""
    if row.text_digest:
        return False
    is_lasting = row.error == LOCKED or lacks_ocr(row.error)
    return row.error in list(NotSelected) or (row.state == State.FAILED and not is_lasting)


def _fresh(unread: NewDocument, ocr_language: str, item: Extracted) -> NewDocument:
    note = join_notes(unread.note, item.note)
    member = _member(unread, item.member, item.file_rows)
    row = replace(member, state=item.state, error=item.error, note=note, mail=item.mail)
    if item.cells or item.doubt:
        row = replace(row, cells=item.cells or None, reading_doubt=item.doubt)
    if item.pages:
        # A scan has no text yet to be known by, and may give another in another language.
        digest = hashlib.sha256(f"\0{VERSION} {ocr_language} {item.scan_digest}".encode()).hexdigest()
        text_bytes = sum(len(page.encode()) if isinstance(page, str) else BYTES_PER_PAGE for page in item.pages)
        return replace(row, text_digest=digest, text_bytes=text_bytes, pages=item.pages)
    if item.text:
        encoded = item.text.encode()
        digest = hashlib.sha256(encoded).hexdigest()
        return replace(row, text_digest=digest, text_bytes=len(encoded), text=item.text, page_starts=item.page_starts)
    return row


def _unless_excluded(patterns: Patterns, row: NewDocument) -> NewDocument:
    reason = row.member and patterns.why_left_out(row.path)
    if reason:
        # With no signature, so that a job without the pattern does not take this row for the member.
        return NewDocument(row.path, row.file, State.SKIPPED, error=reason, member=row.member)
    return row


def _unless_covered(
    patterns: Patterns, covered: Mapping[tuple[str, str], Sequence[Earlier]], row: NewDocument
) -> NewDocument | LeftOut:
    row = _unless_excluded(patterns, row)
    covering = [earlier for earlier in covered.get((row.file, row.member), ()) if _covers(earlier, row)]
    if not covering:
        return row
    # The row of a file that was not selected says less than one from a night that read it.
    best = max(covering, key=lambda earlier: (earlier.error not in list(NotSelected), earlier.id))
    return LeftOut(row if best.signature != row.signature else None, best.id, row.path)


def _covers(earlier: Earlier, document: NewDocument) -> bool:
    if document.text_digest:
        return bool(earlier.text_digest == document.text_digest)
    if document.error in list(NotSelected) and earlier.signature == document.signature:
        return True
    is_same_file = size_and_time(earlier.signature) == size_and_time(document.signature)
    return (
        is_same_file and not earlier.text_digest and (earlier.state, earlier.error) == (document.state, document.error)
    )
