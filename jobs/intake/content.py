"""What a format's reader returns or raises, what extraction makes of it, and the limits on both."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from jobs.errors import NightmillError
from jobs.store.mail_headers import NO_MAIL, MailHeaders
from jobs.store.states import State

# A file past one of these limits is refused. docs/formats.md lists them.
MAX_FILE_BYTES = 500_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
MAX_MEMBERS = 50_000
MAX_NESTING = 8
MAX_TEXT_CHARACTERS = 50_000_000  # a text is one value in the database
MAX_PAGE_BYTES = 100_000_000  # and so is a scanned page
MAX_PIXELS = 150_000_000
MAX_OCR_PIXELS = 40_000_000  # A2 at 300 dpi; a larger page is scaled down, not refused
MAX_MEMORY_BYTES = 4_000_000_000
MAX_SECONDS = 300

OUT_OF_MEMORY = f"Reading it takes more than {MAX_MEMORY_BYTES / 1e9:.0f} GB of memory. Split it into smaller files."
DAMAGED = "It is damaged, or not the kind of file that its name says. Open it and save it again, or get another copy."
LOCKED = "It is protected by a password. Save a copy without one."


class Unreadable(NightmillError):
    """A document that should have been read, and could not be."""

    state = State.FAILED


class Skipped(Unreadable):
    """A file with nothing in it for Nightmill."""

    state = State.SKIPPED


class Omitted(StrEnum):
    """What a file may hold beside the text that is read. The row's note names it in these words."""

    STRUCK = "deleted or struck-out text"
    HIDDEN_TEXT = "hidden text"
    HIDDEN_WORDS = "a few hidden words"  # such as the preview of a mail
    HIDDEN_SHEETS = "hidden sheets"
    HIDDEN_CELLS = "hidden rows or columns"
    FORMULAS = "the values of formulas that were saved without any"
    NUMBER_FORMATS = "number formats, text boxes and the marks of what is hidden or struck out, as it is so large"
    COMMENTS = "comments"
    PICTURES = "pictures"  # only those that are large enough to hold content
    CHARTS = "charts"
    OBJECTS = "embedded objects"
    CLUTTER = "menus and the like around the page's text"
    MEMBERS = "files in it of kinds that are not read"


@dataclass(frozen=True)
class InMemory:
    """A file that is on no disk."""

    name: str  # which tells its format
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Member:
    """A file inside a file. It is unpacked only when its turn comes, so that a fault in it fails no other."""

    name: str
    load: Callable[[], "bytes | Content"]  # a mail inside a mail is parsed with it, and has no bytes of its own
    skipped: str | None = None  # why it is not to be read


@dataclass(frozen=True)
class Scan:
    """A page that only OCR can read."""

    load: Callable[[], bytes]  # as a one-page PDF or an image
    stamp: str = ""  # the little on it that is text
    has_broken_font: bool = False  # it is no picture, but its text comes out as gibberish


@dataclass(frozen=True)
class Content:
    pages: Sequence[str | Scan] = ()  # not yet normalized; a format without pages has one
    members: Sequence[Member] = ()
    note: str | None = None  # why its text may be incomplete or wrong
    has_pages: bool = False  # even if only one
    omitted: Collection[Omitted] = frozenset()
    mail: MailHeaders = NO_MAIL


@dataclass(frozen=True)
class Extracted:
    """The text of one file, member or table row, or the reason why it has none."""

    member: str = ""  # the path inside the file, or "" for the file itself
    state: State = State.QUEUED
    error: str | None = None
    text: str = ""
    pages: tuple[str | bytes, ...] = ()  # in place of `text` when some need OCR; those are the bytes
    scan_digest: str = ""  # with `pages`: the SHA-256 of the file or member
    note: str | None = None  # what was not read, though the rest was
    doubt: str | None = None  # the part of `note` that marks the row for review
    page_starts: list[int] | None = None  # offsets in `text`
    file_rows: int = field(default=1, compare=False)  # how many items the file is known by now to have
    cells: dict[str, Any] | None = None  # a table row's cells, by heading
    mail: MailHeaders = NO_MAIL


def check_size(size_bytes: int, limit_bytes: int = MAX_FILE_BYTES, what: str = "It is") -> None:
    if size_bytes > limit_bytes:
        raise Unreadable(
            f"{what} {size_bytes / 1e6:,.0f} MB; the limit is {limit_bytes / 1e6:,.0f} MB. Split it into smaller files."
        )


def check_length(characters: int, what: str = "It has") -> None:
    if characters > MAX_TEXT_CHARACTERS:
        raise Unreadable(
            f"{what} {characters:,} characters; the limit is {MAX_TEXT_CHARACTERS:,}. Split it into smaller files."
        )


@dataclass
class UnpackBudget:
    """What one file has used, at all depths together: limits for each level alone would multiply."""

    unpacked_bytes: int = 0
    members: int = 0

    def unpack(self, size_bytes: int) -> None:
        check_size(self.unpacked_bytes + size_bytes, MAX_UNPACKED_BYTES, "Unpacked, the file comes to at least")
        self.unpacked_bytes += size_bytes

    def check_members(self, members: int) -> None:
        if self.members + members > MAX_MEMBERS:
            raise Unreadable(f"There are more than {MAX_MEMBERS:,} files in it. Unpack it and submit the folder.")

    def admit(self, members: int) -> None:
        self.check_members(members)
        self.members += members
