"""What the reader of a format hands back, or raises."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from jobs.errors import NightmillError
from jobs.store.states import State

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
    """A file inside a file. It is unpacked only when its turn comes, so that a fault in it is its own."""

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
