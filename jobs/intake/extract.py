"""Extracts the texts that the model reads from a file and from the files inside it."""

import errno
import hashlib
import io
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from jobs.intake.content import (
    DAMAGED,
    MAX_NESTING,
    MAX_PAGE_BYTES,
    MAX_UNPACKED_BYTES,
    OUT_OF_MEMORY,
    Content,
    Extracted,
    InMemory,
    Member,
    Scan,
    Skipped,
    UnpackBudget,
    Unreadable,
    check_length,
    check_size,
)
from jobs.intake.formats import CONTAINERS, format_of, reader
from jobs.intake.handed import Names
from jobs.intake.normalize import normalize, normalize_pages
from jobs.intake.notes import check_readable_without_ocr, doubt_on, join_notes, note_on, note_on_scans
from jobs.intake.tables import Columns, is_table
from jobs.store.mail_headers import NO_MAIL
from jobs.task.question import join_pages

#: Raise it when a file could give another text, so that unchanged files are read afresh.
VERSION = 5


def is_document(name: str) -> bool:
    return format_of(name) is not None


def extract(file: Path, ocr: bool = False) -> list[Extracted]:
    """Return an item for the file, then one for each file inside it. A bad file gives an error, and never raises."""
    return list(Extraction(ocr).of(file))


@dataclass
class Extraction:
    """The reading of one file. It holds one text at a time, however many the file has."""

    ocr: bool
    on_member: Callable[[str], None] | None = None  # told of each member before it is touched
    given_up: Mapping[str, str] = field(default_factory=dict)  # members not to touch again, with the reasons
    columns: Columns | None = None  # with these, each row of a table is a member
    _budget: UnpackBudget = field(default_factory=UnpackBudget)
    _names: Names = field(default_factory=Names)

    def of(self, file: Path | InMemory) -> Iterator[Extracted]:
        with ExitStack() as opened:
            source = Member(file.name, lambda: self._load(file, opened), _why_skip(file))
            if self.columns and is_table(file.name) and not source.skipped:
                yield from _rows(file, self.columns, opened)
            else:
                yield from self._items("", source, depth=0)

    def _items(self, path: str, source: Member, depth: int) -> Iterator[Extracted]:
        members: list[Member] = []
        yield replace(self._read(path, source, depth, members), file_rows=1 + self._budget.members)
        for member in members:
            inner = self._names.path_for(member.name, path)
            if self.on_member:
                self.on_member(inner)
            yield from self._items(inner, member, depth + 1)

    def _read(self, path: str, source: Member, depth: int, members: list[Member]) -> Extracted:
        """Read one file, and add the files inside it to `members`. They are read even if its text cannot be."""
        note, mail = None, NO_MAIL
        try:
            module = self._format_for(path, source, depth)
            with _any_fault_is_damage():
                content, digest = self._content(source, module)
                self._budget.admit(len(content.members))
                members += content.members
                note, mail = note_on(content), content.mail
                return replace(self._item(path, content, digest, note), mail=mail)
        except Unreadable as error:
            return Extracted(path, error.state, str(error), note=None if note == str(error) else note, mail=mail)

    def _format_for(self, path: str, source: Member, depth: int) -> str:
        if path in self.given_up:
            raise Unreadable(self.given_up[path])
        if source.skipped:
            raise Skipped(source.skipped)
        if not (module := format_of(source.name)):
            raise Skipped("Files of this kind are not read. If it is a document, save it as PDF, DOCX or text.")
        if depth > MAX_NESTING:
            raise Unreadable(f"It is packed more than {MAX_NESTING} levels deep. Unpack it and submit the folder.")
        return module

    def _content(self, source: Member, module: str) -> tuple[Content, str]:
        """Return the member's content, and the SHA-256 of its bytes if it has scans."""
        loaded = source.load()
        if isinstance(loaded, Content):
            return loaded, ""
        data = io.BytesIO(loaded) if module in CONTAINERS else loaded
        content = reader(module)(data, self._budget) if loaded else Content()
        has_scans = any(isinstance(page, Scan) for page in content.pages)
        return content, hashlib.sha256(loaded).hexdigest() if has_scans else ""

    def _item(self, path: str, content: Content, digest: str, note: str | None) -> Extracted:
        texts = [page if isinstance(page, str) else page.stamp for page in content.pages]
        check_length(sum(map(len, texts)) + 2 * (len(texts) - 1))
        if self.ocr and any(isinstance(page, Scan) for page in content.pages):
            pages = tuple(normalize(page) if isinstance(page, str) else self._scan(page) for page in content.pages)
            return Extracted(path, pages=pages, scan_digest=digest, note=note, doubt=doubt_on(content))
        check_readable_without_ocr(content)
        text, starts = join_pages(normalize_pages(texts))
        if not text:
            raise _nothing_in(content)
        unread_scans = note_on_scans(content)
        note, doubt = join_notes(unread_scans, note), join_notes(unread_scans, doubt_on(content))
        return Extracted(path, text=text, note=note, doubt=doubt, page_starts=starts if content.has_pages else None)

    def _scan(self, page: Scan) -> bytes:
        data = page.load()
        check_size(len(data), MAX_PAGE_BYTES, "One of its pages is")
        self._budget.unpack(len(data))
        return data

    def _load(self, file: Path | InMemory, opened: ExitStack) -> bytes | Content:
        """Return the file's bytes. An archive or a mailbox stays open, so that members are read one by one."""
        with _disk_faults():
            stream, size_bytes = _open(file, opened)
            if not size_bytes or (module := format_of(file.name)) not in CONTAINERS:
                check_size(size_bytes)
                return stream.read()
        check_size(size_bytes, MAX_UNPACKED_BYTES)
        return reader(str(module))(stream, self._budget)


def _rows(file: Path | InMemory, columns: Columns, opened: ExitStack) -> Iterator[Extracted]:
    from jobs.intake.tables.reading import items

    try:
        with _disk_faults():
            stream, size_bytes = _open(file, opened)
        check_size(size_bytes, MAX_UNPACKED_BYTES)
        with _any_fault_is_damage():
            yield from items(file.name, stream, columns)
    except Unreadable as error:
        yield Extracted("", error.state, str(error))


def _open(file: Path | InMemory, opened: ExitStack) -> tuple[BinaryIO, int]:
    """Return the open file and its size in bytes."""
    if isinstance(file, InMemory):
        return io.BytesIO(file.data), len(file.data)
    # Without O_NONBLOCK, a pipe that has just taken the file's place would block for ever.
    stream = opened.enter_context(os.fdopen(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb"))
    status = os.fstat(stream.fileno())
    if not stat.S_ISREG(status.st_mode):
        raise Skipped("It is not a regular file.")
    return stream, status.st_size


@contextmanager
def _disk_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise Unreadable("It is a link that leads back to itself. Mend or remove the link.") from error
        raise Unreadable(f"Cannot read it: {error.strerror}.") from error


def _nothing_in(content: Content) -> Unreadable:
    if content.note:
        return Unreadable(content.note)
    if len(content.members) > 1:
        return Skipped(f"The {len(content.members):,} files in it have rows of their own.")
    return Skipped("The 1 file in it has a row of its own." if content.members else "It has no text.")


@contextmanager
def _any_fault_is_damage() -> Iterator[None]:
    """Turn a parser's error into Unreadable. Parsers raise anything, and their messages may quote the file."""
    try:
        yield
    except (Unreadable, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except MemoryError:
        raise Unreadable(OUT_OF_MEMORY) from None
    except BaseException as error:  # a panic in Rust is no Exception
        raise Unreadable(DAMAGED) from error


def _why_skip(file: Path | InMemory) -> str | None:
    if isinstance(file, InMemory):
        return None
    try:
        mode = file.stat().st_mode
    except OSError:
        return None  # `_load` gives the reason, if it is a document
    if stat.S_ISDIR(mode):
        return "It is a folder, or a link to one; links to folders are not followed."
    return None if stat.S_ISREG(mode) else "It is not a regular file."
