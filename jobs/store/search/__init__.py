"""Searching rows for words: in their paths and answers, and in their documents' texts."""

import re

from sqlalchemy import ColumnElement, Connection, and_, func, true

from jobs.errors import UsageError
from jobs.store.search import text_index
from jobs.store.search.answers import searched_text
from jobs.store.search.words import fold, terms_of_word
from jobs.store.tables import documents

MOST_WORDS = 20
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def has_words(connection: Connection, words: str, in_texts: bool) -> ColumnElement[bool]:
    """Match the rows of `documents` that have every word.

    Whoever may not read the texts must not search `in_texts`, or they could find them out word by word.
    """
    wanted = dict.fromkeys(fold(_UNSTORABLE.sub(" ", words)).split())
    if len(wanted) > MOST_WORDS:
        raise UsageError(f"A search can have at most {MOST_WORDS} words, not {len(wanted):,}.")
    place_in = func.instr if connection.dialect.name == "sqlite" else func.strpos
    conditions = []
    for word in wanted:
        is_found = place_in(searched_text(connection), word) > 0
        if in_texts and (terms := terms_of_word(word)):
            is_found = text_index.has_terms(connection, documents.c.text_digest, terms) | is_found
        conditions.append(is_found)
    return and_(true(), *conditions)
