"""What a search sees of a row: its path, and its answers as they are shown.

Working that out for every row would take seconds, so it is stored, folded, in the columns `NAME_searched`. Those are
null where the value is a text that needs no more than ASCII's lower case, as most English and Korean ones do.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, Connection, Text, case, func

from jobs.store.search.words import fold, ungrouped_numbers
from jobs.store.tables import documents
from jobs.task import KINDS

#: The columns that are searched, by the name of the column that has their folded form.
SEARCHED = {"path_searched": "path"} | {f"{kind.name}_searched": kind.columns[0] for kind in KINDS}
_READERS = {kind.columns[0]: kind.searched for kind in KINDS}


def with_searched(values: Mapping[str, Any]) -> dict[str, Any]:
    """Add the folded forms to values for `documents`. Every write of a path or an answer must go through this."""
    return {**values, **{name: _folded(values, source) for name, source in SEARCHED.items() if source in values}}


def _folded(values: Mapping[str, Any], source: str) -> str | None:
    stored = values[source]
    if not stored:
        return None
    shown = _READERS.get(source, str)(stored)
    if source == "label":  # With `--multi-label` there may be more.
        shown = " ".join(values.get("labels") or [shown])
    if not isinstance(stored, str):
        return fold(" ".join([shown, *ungrouped_numbers(shown)]))
    folded = fold(shown)
    return None if folded.encode() == stored.encode().lower() else folded


def searched_text(connection: Connection, is_moved: ColumnElement[bool] | None = None) -> ColumnElement[str]:
    """Return all that a search sees of a row of `documents`, folded. That is not the old path of a moved file."""

    def lowered(name: str) -> ColumnElement[str]:
        # In its other collations, PostgreSQL lowers more than ASCII, and slowly.
        return func.lower(documents.c[name] if connection.dialect.name == "sqlite" else documents.c[name].collate("C"))

    whole: ColumnElement[str] = func.coalesce(lowered("error"), "", type_=Text)
    for name, source in SEARCHED.items():
        plain = [lowered(source)] if isinstance(documents.c[source].type, Text) else []
        part: ColumnElement[str] = func.coalesce(documents.c[name], *plain, "", type_=Text)
        if source == "path" and is_moved is not None:
            part = case((is_moved, ""), else_=part)
        whole = whole + " " + part
    return whole
