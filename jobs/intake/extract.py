"""From a file to the texts that the model reads: its own, and those of the files inside it."""

import errno
import hashlib
import os
import stat
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from jobs.intake.content import DAMAGED, Content, Member, Scan, Skipped, Unreadable
from jobs.intake.formats import format_of, reader
from jobs.intake.limits import MAX_NESTING, MAX_PAGE_BYTES, MAX_TEXT_CHARACTERS, OUT_OF_MEMORY, UnpackBudget, check_size
from jobs.intake.normalize import normalize, normalize_pages
from jobs.paging import join_pages
from jobs.store.states import State

#: Raise it when a file could give another text, so that unchanged files are read afresh.
VERSION = 3
_MAX_NAME_CHARACTERS = 500


@dataclass(frozen=True)
class Extracted:
    member: str = ""  # the path inside the file, or "" for the file itself
    state: State = State.QUEUED
    error: str | None = None
    text: str = ""
    pages: tuple[str | bytes, ...] = ()  # in place of `text` when some need OCR; those are the bytes
    scan_digest: str = ""  # with `pages`: the SHA-256 of the file or member
    note: str | None = None  # what was not read, though the rest was
    page_starts: list[int] | None = None  # in `text`


def is_document(name: str) -> bool:
    return format_of(name) is not None


def extract(file: Path, ocr: bool = False) -> list[Extracted]:
    """The file itself, then every file inside it. A bad file gives an item with the reason, and never raises."""
    return Extraction(ocr).of(file)


@dataclass
class Extraction:
    """The reading of one file."""

    ocr: bool
    on_member: Callable[[str], None] | None = None  # told of each member before it is touched
    given_up: Mapping[str, str] = field(default_factory=dict)  # members not to touch again, with the reasons
    _budget: UnpackBudget = field(default_factory=UnpackBudget)
    _paths: set[str] = field(default_factory=set)
    _repeats: Counter[str] = field(default_factory=Counter)

    def of(self, file: Path) -> list[Extracted]:
        return list(self._items("", Member(file.name, lambda: _load(file), _why_skip(file)), depth=0))

    def _items(self, path: str, source: Member, depth: int) -> Iterator[Extracted]:
        members: Sequence[Member] = ()
        try:
            read = self._reader_for(path, source, depth)
            with _any_fault_is_damage():
                loaded = source.load()
                data, content = (b"", loaded) if isinstance(loaded, Content) else (loaded, Content())
                if data:
                    content = read(data, self._budget)
                self._budget.admit(len(content.members))
                members = content.members
                item = self._item(path, data, content)
        except Unreadable as error:
            item = Extracted(path, error.state, str(error))
        yield item
        for member in members:
            inner = self._path_for(path, member.name)
            if self.on_member:
                self.on_member(inner)
            yield from self._items(inner, member, depth + 1)

    def _reader_for(self, path: str, source: Member, depth: int) -> Callable[[bytes, UnpackBudget], Content]:
        if path in self.given_up:
            raise Unreadable(self.given_up[path])
        if source.skipped:
            raise Skipped(source.skipped)
        if not (module := format_of(source.name)):
            raise Skipped("Files of this kind are not read. If it is a document, save it as PDF, DOCX or text.")
        if depth > MAX_NESTING:
            raise Unreadable(f"It is packed more than {MAX_NESTING} levels deep. Unpack it and submit the folder.")
        return reader(module)

    def _item(self, path: str, data: bytes, content: Content) -> Extracted:
        texts = [page if isinstance(page, str) else page.stamp for page in content.pages]
        if (characters := sum(map(len, texts)) + 2 * (len(texts) - 1)) > MAX_TEXT_CHARACTERS:
            raise Unreadable(
                f"It has {characters:,} characters; the limit is {MAX_TEXT_CHARACTERS:,}. Split it into smaller files."
            )
        scans = sum(isinstance(page, Scan) for page in content.pages)
        if scans and self.ocr:
            pages = tuple(normalize(page) if isinstance(page, str) else self._scan(page) for page in content.pages)
            return Extracted(path, pages=pages, scan_digest=hashlib.sha256(data).hexdigest(), note=content.note)
        if scans and not any(isinstance(page, str) and page.strip() for page in content.pages):
            raise Unreadable("It is a scan or a picture. Use --ocr to read it.")
        text, starts = join_pages(normalize_pages(texts))
        if not text:
            raise _nothing_in(content)
        unread = "is a scan and was" if scans == 1 else "are scans and were"
        notes = [scans and f"{scans} of {len(texts)} pages {unread} not read. Use --ocr.", content.note]
        note = " ".join(note for note in notes if note) or None
        return Extracted(path, text=text, note=note, page_starts=starts if content.has_pages else None)

    def _scan(self, page: Scan) -> bytes:
        data = page.load()
        check_size(len(data), MAX_PAGE_BYTES, "One of its pages is")
        self._budget.unpack(len(data))
        return data

    def _path_for(self, parent: str, name: str) -> str:
        """Names come from the file: they may repeat, climb out with "..", or hold anything."""
        parts = (" ".join(normalize(part).split()) for part in name[-_MAX_NAME_CHARACTERS:].split("/"))
        name = "/".join(part for part in parts if part not in ("", ".", "..")) or "unnamed"
        path = wanted = f"{parent}/{name}" if parent else name
        while path in self._paths:
            self._repeats[wanted] += 1
            suffix = Path(wanted).suffix
            path = f"{wanted.removesuffix(suffix)} ({self._repeats[wanted] + 1}){suffix}"
        self._paths.add(path)
        return path


def _nothing_in(content: Content) -> Unreadable:
    if content.note:
        return Unreadable(content.note)
    if len(content.members) > 1:
        return Skipped(f"The {len(content.members):,} files in it have rows of their own.")
    return Skipped("The 1 file in it has a row of its own." if content.members else "It has no text.")


@contextmanager
def _any_fault_is_damage() -> Iterator[None]:
    """Parsers raise anything at all on a bad file, and their messages may quote it."""
    try:
        yield
    except (Unreadable, KeyboardInterrupt, SystemExit):
        raise
    except MemoryError:
        raise Unreadable(OUT_OF_MEMORY) from None
    except BaseException as error:  # a panic in Rust is no Exception
        raise Unreadable(DAMAGED) from error


def _why_skip(file: Path) -> str | None:
    try:
        mode = file.stat().st_mode
    except OSError:
        return None  # `_load` gives the reason, if it is a document
    if stat.S_ISDIR(mode):
        return "It is a folder, or a link to one; links to folders are not followed."
    return None if stat.S_ISREG(mode) else "It is not a regular file."


def _load(file: Path) -> bytes:
    try:
        # Without O_NONBLOCK, a pipe that has just taken the file's place would block for ever.
        with open(file, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as stream:
            status = os.fstat(stream.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise Skipped("It is not a regular file.")
            check_size(status.st_size)
            return stream.read()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise Unreadable("It is a link that leads back to itself. Mend or remove the link.") from error
        raise Unreadable(f"Cannot read it: {error.strerror}.") from error
