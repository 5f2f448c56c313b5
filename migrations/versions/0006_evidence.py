"""A summary's sentences with their evidence, fields, and where a text's pages begin."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for column in (
        sa.Column("page_starts", sa.JSON()),
        sa.Column("summary_sentences", sa.JSON()),
        sa.Column("fields", sa.JSON()),
        sa.Column("fields_doubt", sa.Text()),
        sa.Column("fields_key", sa.Text()),
        sa.Column("fields_reused", sa.Boolean(), server_default=sa.false(), nullable=False),
    ):
        op.add_column("documents", column)
    op.create_index("ix_documents_fields_key", "documents", ["fields_key"])
    op.add_column("scan_notes", sa.Column("page_starts", sa.JSON()))
