"""From the files that were found to a job's documents, reading only what is new or changed."""

import hashlib
import os
import socket
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import chain

from jobs.errors import UsageError
from jobs.intake.content import LOCKED
from jobs.intake.extract import VERSION, Extracted, is_document
from jobs.intake.pool import Extractors
from jobs.intake.tables import NO_TABLE, Columns, is_table
from jobs.intake.tables.earlier import only_new
from jobs.intake.walk import FoundFile, Patterns, printable
from jobs.store.database import Database, batched
from jobs.store.history import Earlier, last_seen, seen_by_same_task
from jobs.store.nights import NotSelected, size_and_time
from jobs.store.states import State
from jobs.store.submission import LeftOut, NewDocument, NewJob
from jobs.task import BYTES_PER_PAGE
from jobs.units import counted

_BATCH = 500


@dataclass(frozen=True)
class Selection:
    new_only: bool = False
    modified_since: datetime | None = None
    patterns: Patterns = field(default_factory=Patterns)
    columns: Columns | None = None  # with these, each row of a table is a document

    def admits(self, found: FoundFile) -> bool:
        """As far as its name tells, the file is to be read."""
        return is_document(found.name) and not (found.skipped or found.error or self.patterns.why_left_out(found.path))

    def reads_rows_of(self, path: str) -> bool:
        return self.columns is not None and is_table(path)


def documents_for(
    database: Database, job: NewJob, found: Sequence[FoundFile], selection: Selection
) -> Generator[Iterator[NewDocument | LeftOut], None, None]:
    """For each file found, its own document and those of the files inside it, which are read as they are taken."""
    if selection.columns and not any(is_table(entry.path) for entry in filter(selection.admits, found)):
        raise UsageError(f"There is no table to read. {NO_TABLE}")
    ocr_language = job.task.ocr_language
    refused: list[NewDocument] = []
    tried = 0
    with Extractors(ocr=bool(ocr_language), columns=selection.columns) as extractors:
        for batch in batched(found, _BATCH):
            blanks = [_blank(entry, selection, ocr_language) for entry in batch]
            # A table is read afresh each time, as its history is as long as it is.
            files = [blank.file for blank in blanks if not selection.reads_rows_of(blank.path)]
            with database.read() as connection:
                stored = last_seen(connection, files) if job.use_cache else {}
                covered = seen_by_same_task(connection, job, files) if selection.new_only else {}
            blanks = [_unless_stale(blank, covered.get((blank.file, ""), ())) for blank in blanks]
            known = [[blank] if blank.error else _unchanged(blank, stored.get(blank.file, ())) for blank in blanks]
            extracted = extractors.each(entry.source() for entry, rows in zip(batch, known, strict=True) if not rows)
            for entry, blank, rows in zip(batch, blanks, known, strict=True):
                documents = rows or map(partial(_fresh, blank, ocr_language), next(extracted))
                tried += selection.admits(entry) and not blank.error
                if selection.reads_rows_of(blank.path):
                    yield _rows_of_table(database, job, selection, iter(documents), refused)
                else:
                    yield map(partial(_sift, selection.patterns, covered), documents)
    if refused and len(refused) == tried:
        others = f" {counted(tried - 1, 'other table')} failed too." if tried > 1 else ""
        raise UsageError(f"{refused[0].path}: {refused[0].error}{others}")


def _rows_of_table(
    database: Database, job: NewJob, selection: Selection, documents: Iterator[NewDocument], refused: list[NewDocument]
) -> Iterator[NewDocument | LeftOut]:
    """Adds to `refused` a table that fails as a whole. It is listed every night, as its new rows go unread."""
    first = next(documents)
    if first.state is State.FAILED and not first.member:
        refused.append(first)
        return iter([first])
    rows = (_unless_excluded(selection.patterns, _on_its_own(row)) for row in chain([first], documents))
    return only_new(database, job, first.file, rows) if selection.new_only else rows


def _on_its_own(row: NewDocument) -> NewDocument:
    """Without a text, a document is compared by its signature. A row has not changed just because its file has."""
    return row if row.text_digest or not row.member else replace(row, signature=f"{VERSION}:row:{row.state}")


def _blank(found: FoundFile, selection: Selection, ocr_language: str) -> NewDocument:
    """The file before it is read. It has an error if it is not to be."""
    signature, modified_seconds = ("", 0) if found.load else _signature(found.file, ocr_language)
    if signature and selection.reads_rows_of(found.path):
        signature += ":rows"  # so that a job without --rows does not take these for the file's documents
    file = printable(found.file)
    note = None if file == found.file else "Its name is not UTF-8, so some of its bytes are spelled out."
    blank = NewDocument(found.path, file, State.SKIPPED, signature, modified_seconds, note=note)
    if reason := found.skipped or selection.patterns.why_left_out(found.path):
        return replace(blank, error=reason)
    if found.error:
        return replace(blank, state=State.FAILED, error=found.error)
    since = selection.modified_since
    if since and signature and modified_seconds < int(since.timestamp()):
        return replace(blank, error=NotSelected.TOO_OLD.value)
    return blank


def _unless_stale(blank: NewDocument, earlier: Sequence[Earlier]) -> NewDocument:
    """Have an old file read after all if nothing else can tell whether its earlier answer still holds."""
    if blank.error != NotSelected.TOO_OLD:
        return blank
    signatures = {row.signature for row in earlier if row.error not in list(NotSelected)}
    is_stale = blank.signature not in signatures and size_and_time(blank.signature) in map(size_and_time, signatures)
    return replace(blank, error=None) if is_stale else blank


def _signature(file: str, ocr_language: str) -> tuple[str, int]:
    """What must be unchanged for a stored text to stand for the file. Taken before the file is read."""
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


def _member(blank: NewDocument, member: str, file_rows: int) -> NewDocument:
    return replace(blank, path=f"{blank.path}/{member}" if member else blank.path, member=member, file_rows=file_rows)


def _unchanged(blank: NewDocument, earlier: Sequence[Earlier]) -> list[NewDocument]:
    """The file's documents as they are stored, if they all are. A file that gave no text is tried again."""
    same = [row for row in earlier if row.signature == blank.signature]
    if not any(row.text_digest for row in same) or max(row.file_rows for row in same) != len(same):
        return []
    if any(map(_is_worth_another_try, same)):
        return []
    return [
        replace(
            _member(blank, row.member, len(same)),
            state=State.QUEUED if row.text_digest else State(row.state),
            error=None if row.text_digest else row.error,
            text_digest=row.text_digest,
            text_bytes=row.text_bytes,
            page_starts=row.page_starts,
            note=row.note,
            reading_doubt=row.reading_doubt,
        )
        for row in same
    ]


def _is_worth_another_try(row: Earlier) -> bool:
    """A scan or a locked file would fail again, and one of them should not have a whole mailbox read every night."""
    if row.text_digest:
        return False
    is_lasting = row.error == LOCKED or "--ocr" in (row.error or "")
    return row.error in list(NotSelected) or (row.state == State.FAILED and not is_lasting)


def _fresh(blank: NewDocument, ocr_language: str, item: Extracted) -> NewDocument:
    note = " ".join(filter(None, (blank.note, item.note))) or None
    row = replace(_member(blank, item.member, item.file_rows), state=item.state, error=item.error, note=note)
    if item.cells or item.doubt:
        row = replace(row, cells=item.cells or None, reading_doubt=item.doubt)
    if item.pages:
        # A scan has no text yet to be known by, and may give another in another language.
        digest = hashlib.sha256(f"\0{VERSION} {ocr_language} {item.scan_digest}".encode()).hexdigest()
        text_bytes = sum(len(page.encode()) if isinstance(page, str) else BYTES_PER_PAGE for page in item.pages)
        return replace(row, text_digest=digest, text_bytes=text_bytes, pages=item.pages)
    if encoded := item.text.encode():
        digest = hashlib.sha256(encoded).hexdigest()
        return replace(row, text_digest=digest, text_bytes=len(encoded), text=item.text, page_starts=item.page_starts)
    return row


def _unless_excluded(patterns: Patterns, row: NewDocument) -> NewDocument:
    if row.member and (reason := patterns.why_left_out(row.path)):
        # With no signature, so that a job without the pattern does not take this row for the member.
        return NewDocument(row.path, row.file, State.SKIPPED, error=reason, member=row.member)
    return row


def _sift(
    patterns: Patterns, covered: Mapping[tuple[str, str], Sequence[Earlier]], row: NewDocument
) -> NewDocument | LeftOut:
    row = _unless_excluded(patterns, row)
    covering = [one for one in covered.get((row.file, row.member), ()) if _covers(one, row)]
    if not covering:
        return row
    # The row of a file that was not selected says less than one from a night that read it.
    best = max(covering, key=lambda earlier: (earlier.error not in list(NotSelected), earlier.id))
    return LeftOut(row if best.signature != row.signature else None, best.id, row.path)


def _covers(earlier: Earlier, document: NewDocument) -> bool:
    if document.text_digest:
        return earlier.text_digest == document.text_digest
    if document.error in list(NotSelected) and earlier.signature == document.signature:
        return True
    is_same_file = size_and_time(earlier.signature) == size_and_time(document.signature)
    return (
        is_same_file and not earlier.text_digest and (earlier.state, earlier.error) == (document.state, document.error)
    )
