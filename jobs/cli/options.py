"""Arguments and options that several commands share."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from jobs.errors import UsageError
from jobs.intake.tables import Columns
from jobs.settings import load_settings
from jobs.store.database import Database
from jobs.store.queries import find_job
from jobs.store.schema import open_database
from jobs.store.submission import MAX_PRIORITY, Order
from jobs.typed import check_text, tidy
from jobs.window import parse_since

if TYPE_CHECKING:
    from jobs.intake.changes import Selection

_MAX_HEADING_CHARACTERS = 2000  # a survey's heading is its whole question


def path(typed: str) -> Path:
    if not typed:  # an unset shell variable, which Path would take for the working directory
        raise BadParameter("it is empty.")
    if re.match(r"[\w+]+://", typed):  # not quoted, as it may hold a secret
        raise BadParameter("it is a URL. Each URL to notify needs a --notify of its own.")
    return Path(typed)


Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Folders or files to read.", parser=path)]
Job = Annotated[str, Argument(metavar="JOB", help="A job's id, or `last`.")]
AnyJob = Annotated[str | None, Argument(metavar="[JOB]", help="A job's id, or `last`. Without it, every job.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Cores = Annotated[
    str | None,
    Option(metavar="CPUS", help="The CPU numbers to use, such as 0-7. With 0-3/4-7, exactly two children."),
]
Output = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write the results here. The ending .csv, .xlsx, .txt or .jsonl sets the format."),
]
PricePerKwh = Annotated[str | None, Option(metavar="PRICE", help="The price of energy, for the cost.")]
PricePerHour = Annotated[
    str | None, Option(metavar="PRICE", help="The price of one machine for an hour. The two add up.")
]
Notify = Annotated[
    list[str] | None,
    Option(
        metavar="URL", help="Tell this Apprise URL when the job ends or stalls, or a window closes. May be repeated."
    ),
]
Priority = Annotated[
    int, Option(metavar="N", min=-MAX_PRIORITY, max=MAX_PRIORITY, help="A higher number goes first. Default: 0.")
]
Ordering = Annotated[Order, Option(metavar="path|newest|shortest", help="Which documents come first. Default: path.")]
Seed = Annotated[int, Option(metavar="N", help="Another number draws other documents. Default: 1.")]
NoCache = Annotated[bool, Option("--no-cache", help="Read and answer every file afresh, duplicates too.")]
NewOnly = Annotated[
    bool, Option("--new-only", help="Leave out files that a job with the same task has done, failed or queued.")
]
Rows = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN",
        help="Make each row of a CSV, XLSX or JSON Lines file a document, with this column's text. May be repeated.",
    ),
]
IdColumn = Annotated[
    str | None, Option(metavar="COLUMN", help="With --rows, the column that names each row. Default: its number.")
]


def columns(rows: list[str] | None, id_column: str | None) -> Columns | None:
    if not rows:
        if id_column is not None:
            raise UsageError("--id-column needs --rows, with the column that has the text.")
        return None
    chosen = Columns(tuple(dict.fromkeys(map(tidy, rows))), None if id_column is None else tidy(id_column))
    for name in chosen.names:
        if not name:
            raise UsageError("--rows and --id-column each need the name of a column, as it is in the header.")
        check_text(name, "The column", _MAX_HEADING_CHARACTERS)
    return chosen


@dataclass(frozen=True)
class FileOptions:
    include: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Read only what matches, such as '*.pdf'. May be repeated.")
    ] = None
    exclude: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Skip what matches, such as 'drafts/'. May be repeated.")
    ] = None
    modified_since: Annotated[
        str | None, Option(metavar="WHEN", help="Skip older files: 2027-01-31, '2027-01-31 18:00', 12h, 7d or 2w.")
    ] = None
    rows: Rows = None
    id_column: IdColumn = None

    def selection(self, new_only: bool = False) -> "Selection":
        from jobs.intake.changes import Selection
        from jobs.intake.walk import Patterns

        since = None if self.modified_since is None else parse_since(self.modified_since, datetime.now(UTC))
        patterns = Patterns(tuple(self.include or ()), tuple(self.exclude or ()))
        return Selection(new_only, since, patterns, columns(self.rows, self.id_column))


def open_job(job: str, to_delete: bool = False) -> tuple[Database, int]:
    database = open_database(load_settings())
    with database.read() as connection:
        return database, find_job(connection, job, to_delete)
