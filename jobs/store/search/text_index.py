"""The index of the texts' words. Its tables differ between the databases, so they are not in `tables.py`.

PostgreSQL has a tsvector for each slice of a text, under a GIN index. SQLite has an FTS4 table that keeps no copy of
the terms. FTS5 would be smaller, but every erasure needs an `optimize`, and in SQLite 3.40 an FTS5 table can be
corrupt after a thousand of those.
"""

import zlib
from collections.abc import Mapping, Sequence

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    bindparam,
    column,
    delete,
    func,
    insert,
    literal,
    select,
    table,
    text,
    update,
)

from jobs.store.search.words import terms_by_slice
from jobs.store.tables import texts

#: The name of the index, and the start of the names of its other tables.
NAME = "text_index"
_INDEX = table(NAME, column("docid"), column("text_digest"), column("terms"))
# The rest is SQLite's. A slice loses its digest with its text, and its checksum once its terms are withdrawn.
_SLICES = table(f"{NAME}_slices", column("id"), column("text_digest"), column("checksum"))
# FTS4 reads here the terms of a row that it is deleting. At all other times the table is empty.
_LEAVING = table(f"{NAME}_leaving", column("rowid"), column("terms"))
_IS_ORPHAN = _SLICES.c.text_digest.is_(None)
_ADD_TSVECTOR = text(
    f"INSERT INTO {NAME} VALUES (:digest, :number, array_to_tsvector(string_to_array(:terms, ' '))) "
    "ON CONFLICT DO NOTHING"
)
_CONTENT = select(texts.c.content).where(texts.c.digest == bindparam("digest"))
_TEXTS_AT_ONCE = 500
_CHARACTERS_AT_ONCE = 4_000_000


def add(connection: Connection, terms: Mapping[str, Sequence[str]]) -> None:
    """Index texts that have just been stored. `terms` has what `terms_by_slice` gives, by digest."""
    slices = [(digest, number, some) for digest in sorted(terms) for number, some in enumerate(terms[digest])]
    if not slices:
        return
    if connection.dialect.name == "postgresql":
        connection.execute(_ADD_TSVECTOR, [{"digest": d, "number": n, "terms": some} for d, n, some in slices])
        return
    last_id = connection.scalar(select(func.max(_SLICES.c.id))) or 0
    numbered = list(enumerate(slices, last_id + 1))
    rows = [{"id": id_, "text_digest": digest, "checksum": _checksum(some)} for id_, (digest, _, some) in numbered]
    connection.execute(insert(_SLICES), rows)
    connection.execute(insert(_INDEX), [{"docid": id_, "terms": some} for id_, (_, _, some) in numbered])


def add_all(connection: Connection) -> None:
    """Fill an empty index from the stored texts, a few at a time."""
    terms: dict[str, list[str]] = {}
    characters = 0
    in_turn = select(texts.c.digest).order_by(texts.c.digest).limit(_TEXTS_AT_ONCE)
    digests: Sequence[str] = [""]
    while digests := connection.scalars(in_turn.where(texts.c.digest > digests[-1])).all():
        for digest in digests:
            terms[digest] = _stored_terms(connection, digest)
            characters += sum(map(len, terms[digest]))
            if characters >= _CHARACTERS_AT_ONCE or digest == digests[-1]:
                add(connection, terms)
                terms, characters = {}, 0


def withdraw(connection: Connection, digests: Select[str]) -> None:
    """Take out the terms of texts that are about to be deleted. On PostgreSQL they go with their text."""
    if connection.dialect.name == "postgresql":
        return
    contents = connection.execute(select(texts).where(texts.c.digest.in_(digests)))
    terms = {(row.digest, _checksum(some)): some for row in contents for some in terms_by_slice(row.content)}
    slices = connection.execute(select(_SLICES).where(_SLICES.c.text_digest.in_(digests)))
    # A newer Unicode may give other terms than were indexed. Such a slice is left for `purge`.
    rows = [{"rowid": id_, "terms": terms[digest, crc]} for id_, digest, crc in slices if (digest, crc) in terms]
    if rows:
        connection.execute(insert(_LEAVING), rows)
        leaving = select(_LEAVING.c.rowid)
        connection.execute(delete(_INDEX).where(_INDEX.c.docid.in_(leaving)))
        connection.execute(update(_SLICES).where(_SLICES.c.id.in_(leaving)).values(checksum=None))
        connection.execute(delete(_LEAVING))


def needs_purge(connection: Connection) -> bool:
    """Return whether SQLite's index still spells out words of deleted texts."""
    return connection.scalar(select(_SLICES.c.id).where(_IS_ORPHAN).limit(1)) is not None


def purge(connection: Connection) -> None:
    """Write SQLite's index afresh, as it only notes that a term is withdrawn until its segments are merged."""
    if connection.scalar(select(_SLICES.c.id).where(_IS_ORPHAN, _SLICES.c.checksum.is_not(None)).limit(1)):
        connection.exec_driver_sql(f"INSERT INTO {NAME} ({NAME}) VALUES ('rebuild')")  # from nothing, so it is emptied
        connection.execute(delete(_SLICES))
        add_all(connection)
    else:
        connection.exec_driver_sql(f"INSERT INTO {NAME} ({NAME}) VALUES ('optimize')")
        connection.execute(delete(_SLICES).where(_IS_ORPHAN))


def has_terms(connection: Connection, digest: ColumnElement[str], terms: Sequence[str]) -> ColumnElement[bool]:
    """Match the texts in one slice of which each of these starts a term. Terms have no ASCII punctuation."""
    if connection.dialect.name == "postgresql":
        from sqlalchemy.dialects.postgresql import TSQUERY  # Importing it would slow every command on SQLite.

        query = literal(" & ".join(f"'{term}':*" for term in terms)).cast(TSQUERY)
        # The subquery hides the word from the planner, which would unpack every tsvector for a common one.
        matches = _INDEX.c.terms.bool_op("@@")(select(query).scalar_subquery())
        return digest.in_(select(_INDEX.c.text_digest).where(matches))
    docids = select(_INDEX.c.docid).where(_INDEX.c.terms.bool_op("MATCH")(" ".join(f"{term}*" for term in terms)))
    # For a common word most of the time goes into the set of digests. Their first 64 bits tell texts apart.
    found = select(func.substr(_SLICES.c.text_digest, 1, 16)).where(_SLICES.c.id.in_(docids))
    return func.substr(digest, 1, 16).in_(found)


def _stored_terms(connection: Connection, digest: str) -> list[str]:
    return terms_by_slice(connection.execute(_CONTENT, {"digest": digest}).scalar_one())


def _checksum(terms: str) -> int:
    return zlib.crc32(terms.encode())
