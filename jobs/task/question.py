"""What every kind of answer defines. `jobs.task` lists the kinds, and `worker.answers` puts them to the model."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from jobs.task.options import TaskOptions

#: Change it with anything that could change a label or a field's choice, so that stored ones are not reused.
SCORER_VERSION = "scorer 1"
_BETWEEN = "\n\n"


def join_pages(pages: Iterable[str]) -> tuple[str, list[int]]:
    """The text, and the offset of each page in it. An empty page has that of the next."""
    texts, starts, offset = [], [], 0
    for page in pages:
        starts.append(offset)
        if page:
            texts.append(page)
            offset += len(page) + len(_BETWEEN)
    return _BETWEEN.join(texts), starts


def page_at(starts: Sequence[int] | None, offset: int | None) -> int | None:
    """From 1. None in a text without pages."""
    return bisect_right(starts, offset) if starts and offset is not None else None


#: Answers by the names of their columns. Those of a long document's part also have its `level` and `share`.
Values = Mapping[str, Any]


def with_page(span: Values, row: Values) -> dict[str, Any]:
    """A stored span has no page yet, as documents with other pages or none may share the answer."""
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
class Question(ABC):
    """A kind of answer as a job asks for it. Its fields are stored with the job, all empty if it is not asked."""

    #: `documents` has the columns NAME_key, NAME_reused and NAME_doubt.
    name: ClassVar[str]
    #: The other columns that hold its answer. A row of results shows each, and a search looks in the first.
    columns: ClassVar[tuple[str, ...]]
    #: Further columns that are stored and reused with its answer, but never shown.
    unshown: ClassVar[tuple[str, ...]] = ()
    #: What is kept of a part's answer, for the step that combines.
    part_keys: ClassVar[tuple[str, ...]]
    #: The model writes it token by token, which is another mix of work for the ETA.
    writes: ClassVar[bool] = False
    #: Its parts are combined by asking again, of `text_to_combine`. A step has one text, so only one kind may do so.
    rereads: ClassVar[bool] = False
    #: Its answer may hold the document's words, which a correction must not keep.
    quotes: ClassVar[bool] = True
    #: Later jobs learn from its corrections.
    teaches: ClassVar[bool] = False

    @property
    def embeds(self) -> bool:
        """Whether asking it needs the embedding model."""
        return False

    def __bool__(self) -> bool:
        return any(vars(self).values())

    @classmethod
    @abstractmethod
    def parse(cls, options: TaskOptions) -> Self:
        """Check the question's options and make it. It is empty if they do not ask for it."""

    @abstractmethod
    def reuse_key(self) -> list[Any]:
        """All that the answer depends on, besides the text and the model."""

    @abstractmethod
    def weight(self, parts: int) -> int:
        """What asking it of a text in so many parts costs, in bytes of input."""

    @abstractmethod
    def can_combine(self, parts: Sequence[Values]) -> bool:
        """Parts leave out an answer that another job has, and that job may since have been deleted."""

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def needs_whole_text(self) -> str | None:
        """The name of what rules out `--fast`, if anything does."""

    @abstractmethod
    def answer_in(self, row: Values, name: str) -> Any:
        """One of the `correctable`, as a correction holds it."""

    @abstractmethod
    def typed_answer(self, typed: str) -> Any:
        """The same, from a person's words."""

    @abstractmethod
    def shown_answer(self, answer: Any) -> str:
        """Two that are shown alike are the same answer."""

    @abstractmethod
    def corrected(self, row: Values, name: str, answer: Any) -> Values:
        """The changes to a row's columns that give it this answer, with no doubt of it."""

    def correctable(self) -> dict[str, Any]:
        """The names of what a person can correct, each with what tells its question from another of that name."""
        return {self.name: None}

    def name_for(self, correction: Correction) -> str | None:
        """Which of the `correctable` it answers, though it may come from another job."""
        return self.name

    def learned(self, row: Values, leaning: Values) -> Values:
        """The changes that learning makes to a row's columns."""
        return {}

    def text_to_combine(self, parts: Sequence[Values]) -> str:
        """What the model reads in the step that combines."""
        return ""

    def review_below(self) -> dict[str, float]:
        """By column, the value under which a row is marked for review."""
        return {}

    def fill_in(self, row: Values) -> Values:
        """What a row of results shows that is not stored."""
        return {}

    def sheet_columns(self) -> list[str]:
        """Those that it adds to a spreadsheet, after the ones that every job has."""
        return []

    def sheet_names(self) -> list[str]:
        """For each of those columns, which of the `correctable` it shows."""
        return []

    def sheet_cells(self, row: Values) -> list[object]:
        return []

    @staticmethod
    def searched(stored: Any) -> str:
        """What a search looks through, of its first column."""
        return str(stored)

    def without_document_text(self, row: Values) -> Values:
        """The changes to a row that leave none of the document's own words in it."""
        return {}

    @staticmethod
    def heading(row: Values) -> str:
        """What stands beside the file's name in a listing."""
        return ""

    @staticmethod
    def paragraphs(row: Values, with_parts: bool) -> list[str]:
        """What stands below it."""
        return []
