"""Searching rows for words: in their paths and answers, and in their documents' texts."""

import re
from collections.abc import Iterable

from sqlalchemy import ColumnElement, Connection, and_, bindparam, func, select, true

from jobs.errors import UsageError
from jobs.store.search import text_index
from jobs.store.search.answers import searched_text
from jobs.store.search.words import fold, terms_of_word
from jobs.store.tables import documents, left_out

MOST_WORDS = 20
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def has_words(connection: Connection, words: str, in_texts: bool, seen_by: int | None = None) -> ColumnElement[bool]:
    """Match the rows of `documents` that have every word.

    Whoever may not read the texts must not search `in_texts`, or they could find them out word by word.
    With `seen_by`, the paths are those at which that job saw the files.
    """
    wanted = dict.fromkeys(fold(_UNSTORABLE.sub(" ", words)).split())
    if len(wanted) > MOST_WORDS:
        raise UsageError(f"A search can have at most {MOST_WORDS} words, not {len(wanted):,}.")
    place_in = func.instr if connection.dialect.name == "sqlite" else func.strpos
    moved = {} if seen_by is None else _moved_paths(connection, seen_by)
    searched = searched_text(connection, _is_among(moved) if moved else None)
    conditions = []
    for word in wanted:
        is_found = place_in(searched, word) > 0
        if ids := [id_ for id_, path in moved.items() if word in path]:
            is_found = _is_among(ids) | is_found
        if in_texts and (terms := terms_of_word(word)):
            is_found = text_index.has_terms(connection, documents.c.text_digest, terms) | is_found
        conditions.append(is_found)
    return and_(true(), *conditions)


def _moved_paths(connection: Connection, job_id: int) -> dict[int, str]:
    """Return the folded paths of the files that the job found elsewhere than their rows say, by row."""
    paths = select(*left_out.c["document_id", "path"]).join_from(left_out, documents)
    moved = paths.where(left_out.c.job_id == job_id, left_out.c.path != documents.c.path)
    return {id_: fold(path) for id_, path in connection.execute(moved)}


def _is_among(ids: Iterable[int]) -> ColumnElement[bool]:
    # The ids are written out, as a renamed folder may have more files than a statement may have parameters.
    return documents.c.id.in_(bindparam(None, list(ids), expanding=True, literal_execute=True))
