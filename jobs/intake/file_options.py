"""Which files a job reads, and which columns of its tables, as a person gives them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from jobs.errors import UsageError
from jobs.intake.tables import Columns
from jobs.typed import Flag, check_text, tidy
from jobs.window import parse_since

if TYPE_CHECKING:
    from jobs.intake.changes import Selection

_MAX_HEADING_CHARACTERS = 2000  # a survey's heading is its whole question

Rows = Annotated[
    list[str] | None,
    Flag(
        "Make each row of a CSV, XLSX or JSON Lines file a document, with this column's text. May be repeated.",
        "COLUMN",
    ),
]
IdColumn = Annotated[str | None, Flag("With --rows, the column that names each row. Default: its number.", "COLUMN")]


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
        list[str] | None, Flag("Read only what matches, such as '*.pdf'. May be repeated.", "PATTERN")
    ] = None
    exclude: Annotated[list[str] | None, Flag("Skip what matches, such as 'drafts/'. May be repeated.", "PATTERN")] = (
        None
    )
    modified_since: Annotated[
        str | None, Flag("Skip older files: 2027-01-31, '2027-01-31 18:00', 12h, 7d or 2w.", "WHEN")
    ] = None
    rows: Rows = None
    id_column: IdColumn = None

    def selection(self, new_only: bool = False) -> "Selection":
        from jobs.intake.changes import Selection
        from jobs.intake.walk import Patterns

        since = None if self.modified_since is None else parse_since(self.modified_since, datetime.now(UTC))
        patterns = Patterns(tuple(self.include or ()), tuple(self.exclude or ()))
        return Selection(new_only, since, patterns, columns(self.rows, self.id_column))
