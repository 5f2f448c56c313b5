"""Parsing the options that select a job's files, and the columns of its tables."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from jobs.errors import UsageError
from jobs.intake.tables import Columns
from jobs.task.options import FileOptions, Strings, as_list
from jobs.typed import check_text, tidy
from jobs.window import parse_since

if TYPE_CHECKING:
    from jobs.intake.changes import Selection

_MAX_HEADING_CHARACTERS = 2000  # A survey's heading is its whole question.


def parse_columns(rows: Strings, id_column: str | None) -> Columns | None:
    if not as_list(rows):
        if id_column is not None:
            raise UsageError.naming("{id_column} needs {rows}, with the column that has the text.")
        return None
    columns = Columns(tuple(dict.fromkeys(map(tidy, as_list(rows)))), None if id_column is None else tidy(id_column))
    for name in columns.names:
        if not name:
            raise UsageError.naming("{rows} and {id_column} each need the name of a column, as it is in the header.")
        check_text(name, "The column", _MAX_HEADING_CHARACTERS)
    return columns


def with_label_column(selection: "Selection", typed: str) -> "Selection":
    """Add the column in which `eval` finds the right labels. The model must never see it."""
    from jobs.intake.tables.header import heading_of

    name = heading_of(typed)
    if not selection.columns:
        raise UsageError("--label-column needs --rows, with the column that has the text.")
    if not name:
        raise UsageError("--label-column needs the name of a column, as it is in the header.")
    check_text(name, "The column", _MAX_HEADING_CHARACTERS)
    if name.casefold() in (heading_of(text).casefold() for text in selection.columns.texts):
        raise UsageError(
            f"The column {name!r} has the right labels, so the model must not read it. Drop it from --rows."
        )
    return replace(selection, columns=replace(selection.columns, label=name))


def parse_selection(options: FileOptions, new_only: bool = False) -> "Selection":
    from jobs.intake.changes import Selection
    from jobs.intake.walk import Patterns

    since = options.get("modified_since")
    earliest = None if since is None else parse_since(since, datetime.now(UTC))
    patterns = Patterns(tuple(as_list(options.get("include"))), tuple(as_list(options.get("exclude"))))
    return Selection(new_only, earliest, patterns, parse_columns(options.get("rows"), options.get("id_column")))
