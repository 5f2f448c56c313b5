"""What every kind of answer defines. `jobs.task` lists the kinds, and `worker.answers` puts them to the model."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from jobs.task.options import TaskOptions

#: Change it with anything that could change a label or a field's choice, so that stored ones are not reused.
SCORER_VERSION = 1
_BETWEEN_PAGES = "\n\n"


def join_pages(pages: Iterable[str]) -> tuple[str, list[int]]:
    """Return the joined text, and the offset of each page in it. An empty page has the offset of the next."""
    texts, starts, offset = [], [], 0
    for page in pages:
        starts.append(offset)
        if page:
            texts.append(page)
            offset += len(page) + len(_BETWEEN_PAGES)
    return _BETWEEN_PAGES.join(texts), starts


def page_at(starts: Sequence[int] | None, offset: int | None) -> int | None:
    """Return the number of the page at an offset, from 1, or None in a text without pages."""
    return bisect_right(starts, offset) if starts and offset is not None else None


#: Answers by the names of their columns. Those of a long document's part also have its `level` and `share`.
Values = Mapping[str, Any]


def with_page(span: Values, row: Values) -> dict[str, Any]:
    """Return the span with its page. None is stored, as documents with other pages may share the answer."""
    return {**span, "page": page_at(row["page_starts"], span["start"])}


def short_name(name: str) -> str:
    """Return an answer's name as a person knows it, such as `total` for `fields.total`."""
    return name.partition(".")[2] or name


@dataclass(frozen=True)
class Correction:
    """A person's answer, with what `Question.correctable` said of it in the job where it was given."""

    name: str
    asked: Any
    answer: Any


@dataclass(frozen=True)
class Change:
    """An answer before and after a correction. It is a confirmation if the two are the same."""

    name: str
    before: str
    after: str


class SheetColumn(NamedTuple):
    heading: str
    answer_name: str  # as in `Question.correctable`


@dataclass(frozen=True)
class AnswerKind(ABC):
    """A kind of answer: how a job asks for it, and how results show it.

    Its dataclass fields are stored with the job, and are all empty if it is not asked for.
    """

    #: `documents` has the columns NAME_key, NAME_reused and NAME_doubt.
    name: ClassVar[str]
    #: The other columns that hold its answer. A row of results shows each, and a search looks in the first.
    columns: ClassVar[tuple[str, ...]]
    #: Further columns that are stored and reused with its answer, but never shown.
    unshown: ClassVar[tuple[str, ...]] = ()
    #: What is kept of a part's answer, for the step that combines.
    part_keys: ClassVar[tuple[str, ...]] = ()
    #: The model writes it token by token, which is another mix of work for the ETA.
    writes: ClassVar[bool] = False
    #: Its parts are combined by asking again, of `text_to_combine`. A step has one text, so only one kind may do so.
    rereads: ClassVar[bool] = False

    @property
    def embeds(self) -> bool:
        """Whether asking it needs the embedding model."""
        return False

    @property
    def depends_on(self) -> tuple[str, ...]:
        """The names of the earlier kinds whose answers decide what it asks. They are asked again whenever it is."""
        return ()

    @property
    def versions(self) -> tuple[int, ...]:
        """The versions of its rules when the job was submitted. Raising one makes `--new-only` ask it again."""
        return ()

    def __bool__(self) -> bool:
        return any(vars(self).values())

    # Asking

    @abstractmethod
    def reuse_key(self) -> list[Any]:
        """Return all that the answer depends on, besides the text and the model."""

    @abstractmethod
    def weight(self, parts: int) -> int:
        """Return the cost of asking it of a text in so many parts, in bytes of input."""

    def combining_weight(self, part_weight: int) -> int:
        """Return the cost of the step that combines a long document's parts, given that of one part."""
        return part_weight // 2 if self.rereads else 0

    def can_combine(self, parts: Sequence[Values]) -> bool:
        """Return whether the parts hold its answers. They leave out one that another job had, which may be gone."""
        return False

    def text_to_combine(self, parts: Sequence[Values]) -> str:
        """Return the text that the model reads in the step that combines the parts."""
        return ""

    # Showing

    @abstractmethod
    def describe(self) -> str:
        """Say what is asked, for the job's status."""

    def review_below(self) -> dict[str, float]:
        """Return, by column, the value under which a row is marked for review."""
        return {}

    @staticmethod
    def describe_doubt(doubt: Any) -> str:
        """Put the value of its column NAME_doubt into sentences."""
        return str(doubt)

    def reconsidered(self, models: Values, row: Values, by_person: Collection[str]) -> Values:
        """Return the changes to its columns that follow when the row's other answers are no longer the model's."""
        return {}

    def fill_in(self, row: Values) -> Values:
        """Return the values that a row of results shows and that are not stored."""
        return {}

    def sheet_columns(self) -> list[SheetColumn]:
        """Return the columns that it adds to a spreadsheet, besides those that every job has."""
        return []

    def sheet_cells(self, row: Values) -> list[object]:
        """Return a row's cells under `sheet_columns`."""
        return []

    @staticmethod
    def searched(stored: Any) -> str:
        """Return the text that a search looks through, given the value of its first column."""
        return str(stored)

    def without_document_text(self, row: Values) -> Values:
        """Return the changes to a row that leave none of the document's own words in it."""
        return {}

    @staticmethod
    def heading(row: Values) -> str:
        """Return the words printed beside the file's name in a listing."""
        return ""

    @staticmethod
    def paragraphs(row: Values, with_parts: bool) -> list[str]:
        """Return the lines printed under the file's name in a listing."""
        return []


@dataclass(frozen=True)
class Question(AnswerKind):
    """A kind of answer that a job's options ask of a document, and that a person can correct."""

    #: Its answer may hold the document's words, which a correction must not keep.
    quotes: ClassVar[bool] = True
    #: Later jobs learn from its corrections.
    teaches: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def parse(cls, options: TaskOptions) -> Self:
        """Check the question's options and make it. It is empty if they do not ask for it."""

    @abstractmethod
    def needs_whole_text(self) -> str | None:
        """Return the name of what rules out `--fast`, if anything does."""

    # Correcting

    @abstractmethod
    def correctable(self) -> dict[str, Any]:
        """Return the names of its answers, each with what tells its question from another of that name."""

    @abstractmethod
    def name_for(self, correction: Correction) -> str | None:
        """Return the name of the answer that a correction gives, if any. It may come from another job."""

    @abstractmethod
    def answer_in(self, row: Values, name: str) -> Any:
        """Return the row's answer of that name, in the form in which a correction holds it."""

    @abstractmethod
    def typed_answer(self, typed: str) -> Any:
        """Parse a person's words into the form in which a correction holds an answer."""

    @abstractmethod
    def shown_answer(self, answer: Any) -> str:
        """Put an answer into words. Two answers that are shown alike count as the same."""

    @abstractmethod
    def corrected(self, row: Values, name: str, answer: Any) -> Values:
        """Return the changes to a row's columns that give it this answer, with no doubt of it."""

    def learned(self, row: Values, leaning: Values) -> Values:
        """Return the changes that learning makes to a row's columns."""
        return {}
