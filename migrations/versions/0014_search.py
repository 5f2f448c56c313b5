"""The index of the texts' words, and what a search sees of each row. Both are filled from what is stored."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from jobs.store.search import text_index
from jobs.store.search.answers import with_searched

revision = "0014"
down_revision = "0013"

_SEARCHED = [f"{name}_searched" for name in ("path", "label", "summary", "fields", "reply")]
_INDEX = {
    "sqlite": (
        "CREATE TABLE text_index_slices (id INTEGER PRIMARY KEY, "
        "text_digest TEXT REFERENCES texts (digest) ON DELETE SET NULL, checksum INTEGER)",
        "CREATE INDEX text_index_slices_text_digest ON text_index_slices (text_digest)",
        "CREATE TABLE text_index_leaving (terms TEXT)",
        "CREATE VIRTUAL TABLE text_index USING fts4(terms, content=text_index_leaving, matchinfo=fts3)",
    ),
    "postgresql": (
        # Finding the terms of the longest texts can take longer than a transaction may otherwise stand idle.
        "SET LOCAL idle_in_transaction_session_timeout = '10min'",
        "CREATE TABLE text_index (text_digest text REFERENCES texts (digest) ON DELETE CASCADE, "
        "number integer, terms tsvector NOT NULL, PRIMARY KEY (text_digest, number))",
        # The planner's statistics would quote words, and keep them once the table is empty.
        "ALTER TABLE text_index ALTER terms SET STATISTICS 0",
    ),
}


def upgrade() -> None:
    connection = op.get_bind()
    for name in _SEARCHED:
        op.add_column("documents", sa.Column(name, sa.Text()))
    _fill_rows(connection)
    for statement in _INDEX[connection.dialect.name]:
        op.execute(statement)
    text_index.add_all(connection)
    if connection.dialect.name == "postgresql":  # It is quicker to build once the rows are there.
        op.execute("CREATE INDEX text_index_terms ON text_index USING gin (terms)")


def _fill_rows(connection: sa.Connection) -> None:
    sources: list[sa.ColumnClause[Any]] = [sa.column(name) for name in ("id", "path", "label", "summary", "reply")]
    sources += [sa.column(name, sa.JSON()) for name in ("labels", "fields")]
    documents = sa.table("documents", *sources, *map(sa.column, _SEARCHED))
    in_turn = sa.select(*sources).order_by(documents.c.id).limit(500)
    last_id = 0
    while rows := connection.execute(in_turn.where(documents.c.id > last_id)).all():
        last_id = rows[-1].id
        filled = (with_searched(row._asdict()) for row in rows)
        changes = [
            {"row": row["id"]} | {name: row[name] for name in _SEARCHED}
            for row in filled
            if any(row[name] for name in _SEARCHED)
        ]
        if changes:
            connection.execute(documents.update().where(documents.c.id == sa.bindparam("row")), changes)
