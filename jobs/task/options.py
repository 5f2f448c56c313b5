"""A job's options. The command line, Python and HTTP all take their names, types and help from here.

A new entry in `TaskOptions` is stored with the job, and is found in `Task.extra_options` unless a field of the task or
of a question has its name. In a help text, `{name}` stands for another option, as it does in an error.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, get_args, get_type_hints

MAX_PRIORITY = 1000

Strings = str | Sequence[str] | None


@dataclass(frozen=True)
class Flag:
    """How an option is shown and checked."""

    help: str
    metavar: str | None = None
    default: object = None
    bounds: tuple[int, int] | tuple[None, None] = (None, None)
    local: bool = False  # It concerns this machine or its network, so HTTP refuses it. So does any that takes a Path.
    stored: bool = True  # False if the job keeps only the other options that it implies.
    joined_by: str | None = None  # If it is repeated on the command line, its values are joined into one.


class TaskOptions(TypedDict, total=False):
    """What is asked of each document."""

    summarize: Annotated[
        bool, Flag("Summarize each document. A job with no labels or fields does so anyway.", stored=False)
    ]
    summary_style: Annotated[
        Literal["quoted", "checked", "written"] | None,
        Flag(
            "The document's own sentences; the model's where the document supports them; or the model's. "
            "Default: quoted, but written with {language} or {instructions}.",
            "quoted|checked|written",
        ),
    ]
    sentences: Annotated[int | None, Flag("The most sentences in a summary. Default: 2.", "N")]
    instructions: Annotated[str | None, Flag("What a summary should dwell on.", "TEXT")]
    language: Annotated[
        str | None, Flag("The summaries' language, such as Korean or ko. Default: each document's.", "NAME")
    ]
    labels: Annotated[
        str | Sequence[str] | Mapping[str, str | None] | None,
        Flag("Give each document one of these labels.", "A,B,C", joined_by=","),
    ]
    labels_file: Annotated[
        str | Path | None,
        Flag("Labels with descriptions: TOML, CSV, XLSX, JSON, or `label: description` lines.", "FILE", stored=False),
    ]
    multi_label: Annotated[bool, Flag("Give each document every label that fits.")]
    min_confidence: Annotated[
        float | str | None, Flag("Mark a row for review if its confidence is lower: 0.8, or 80%. With 0, none is.", "P")
    ]
    learn: Annotated[bool, Flag("Learn from the labels that people have corrected or confirmed, as is the default.")]
    no_learn: Annotated[bool, Flag("Learn nothing from the labels that people gave other documents.", stored=False)]
    fields: Annotated[
        str | Sequence[str | Mapping[str, Any]] | Mapping[str, Any] | None,
        Flag(
            "Find this in each document: text, id, date, money, number, yes-no or A,B. For a list, add a plus: text+. "
            "May be repeated.",
            "NAME:TYPE",
        ),
    ]
    fields_file: Annotated[
        str | Path | None,
        Flag("Fields with types and descriptions: TOML, JSON, YAML, CSV or XLSX.", "FILE", stored=False),
    ]
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None,
        Flag("How to read 03/04/27 in a document whose other dates do not tell.", "dmy|mdy|ymd"),
    ]
    fast: Annotated[bool, Flag("For labels alone: read only as much as the answer needs.", stored=False)]
    agreement: Annotated[
        float | str | None, Flag("With {fast}, the share of labels that must match a full read. Default: 0.95.", "P")
    ]
    max_input_tokens: Annotated[int | None, Flag("Read only the first N tokens of each document. Default: all.", "N")]
    ocr: Annotated[
        bool, Flag("Insist on OCR of scans and pictures. Default: where Tesseract is installed.", stored=False)
    ]
    no_ocr: Annotated[bool, Flag("Read no scans or pictures, even where Tesseract is installed.", stored=False)]
    ocr_language: Annotated[
        str | None, Flag("Tesseract's names for their languages, such as kor+eng. Default: eng.", "NAMES")
    ]
    model: Annotated[
        str | Path | None,
        Flag(
            "A catalogue name, a GGUF file, or OWNER/REPOSITORY:FILE.gguf. Default: granite-1b.", "MODEL", stored=False
        ),
    ]
    second_opinion: Annotated[
        str | Path | None,
        Flag("Afterwards, have this larger model answer the doubtful rows again, most doubtful first.", "MODEL"),
    ]


class FileOptions(TypedDict, total=False):
    """Which files are read, and which columns of their tables."""

    include: Annotated[Strings, Flag("Read only what matches, such as '*.pdf'. May be repeated.", "PATTERN")]
    exclude: Annotated[Strings, Flag("Skip what matches, such as 'drafts/'. May be repeated.", "PATTERN")]
    modified_since: Annotated[
        str | datetime | date | timedelta | None,
        Flag("Skip older files: 2027-01-31, '2027-01-31 18:00', 12h, 7d or 2w.", "WHEN", local=True),
    ]
    rows: Annotated[
        Strings,
        Flag(
            "Make each row of a CSV, XLSX or JSON Lines file a document, with this column's text. May be repeated.",
            "COLUMN",
        ),
    ]
    id_column: Annotated[
        str | None, Flag("With {rows}, the column that names each row. Default: its number.", "COLUMN")
    ]


class SampleOptions(TaskOptions, FileOptions, total=False):
    """The options of `try` and `eval`."""


class Options(SampleOptions, total=False):
    """The options of `run`. Each is the command line's option of that name, but `fields` is `--field`."""

    priority: Annotated[
        int, Flag("A higher number goes first. Default: 0.", "N", default=0, bounds=(-MAX_PRIORITY, MAX_PRIORITY))
    ]
    order: Annotated[
        Literal["path", "newest", "shortest"],
        Flag("Which documents come first. Default: path.", "path|newest|shortest", default="path"),
    ]
    new_only: Annotated[
        bool, Flag("Leave out files that a job with the same task has done, failed or queued.", local=True)
    ]
    no_cache: Annotated[bool, Flag("Read and answer every file afresh, duplicates too.")]
    notify: Annotated[
        Strings,
        Flag(
            "Tell this Apprise URL when the job ends or stalls, or a window closes. May be repeated.", "URL", local=True
        ),
    ]


class SubmitOptions(Options, total=False):
    """The options of a job that is queued for the workers."""

    at: Annotated[
        str | datetime | None, Flag("Start no sooner than 22:00, '22:00 Asia/Seoul' or '2027-01-31 22:00'.", "TIME")
    ]


class SubmitOrDryRunOptions(SubmitOptions, total=False):
    """The options of `submit` on the command line and over HTTP. In Python, a dry run is a function of its own."""

    dry_run: Annotated[bool, Flag("Show what would be queued, and its time and energy. Store and download nothing.")]


class Declaration(NamedTuple):
    hint: Any
    flag: Flag

    @property
    def default(self) -> object:
        return False if self.hint is bool else self.flag.default

    @property
    def is_local(self) -> bool:
        return self.flag.local or Path in (self.hint, *get_args(self.hint))

    @property
    def is_file(self) -> bool:
        return self.flag.metavar == "FILE"

    def help(self, spell: Callable[[str], str]) -> str:
        """Return the help text, with the options that it names spelled for one interface."""
        return self.flag.help.format_map({name: spell(name) for name in SubmitOrDryRunOptions.__annotations__})


@cache
def declarations(group: type = SubmitOrDryRunOptions) -> dict[str, Declaration]:
    """Return the options of a group by name, in the order of the help."""
    hints = get_type_hints(group, include_extras=True)
    return {name: Declaration(*get_args(hint)) for name, hint in hints.items()}


def as_list(value: Strings) -> list[str]:
    """Return the values of an option that takes one string or several."""
    return [value] if isinstance(value, str) else list(value or ())
