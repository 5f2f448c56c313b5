"""Undone corrections, partly read documents, files that are missing for a night, and who may download a model."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

# Words of the notes that earlier releases wrote when they left out content.
_PARTLY_READ = (
    *("not read", "could not be", "end is missing", "fewer cells", "hidden sheets", "hidden rows", "formulas that"),
    *("number formats", "comments", "pictures", "charts", "embedded objects", "hidden text"),
)


def upgrade() -> None:
    op.add_column("corrections", sa.Column("undone_at", sa.DateTime(timezone=True)))
    op.add_column("jobs", sa.Column("may_download", sa.Boolean(), server_default=sa.true(), nullable=False))
    op.add_column("workers", sa.Column("models", sa.JSON()))
    op.add_column("left_out", sa.Column("missing_since", sa.DateTime(timezone=True)))
    op.add_column("documents", sa.Column("reading_doubt", sa.Text()))
    documents = sa.table("documents", *map(sa.column, ("note", "reading_doubt", "text_digest")))
    is_partly_read = sa.or_(*(documents.c.note.like(f"%{words}%") for words in _PARTLY_READ))
    marked = sa.update(documents).where(documents.c.text_digest.is_not(None), is_partly_read)
    op.execute(marked.values(reading_doubt=documents.c.note))
