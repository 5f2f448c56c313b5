"""The vectors of labelled and corrected texts, and the time that embedding takes."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("documents", sa.Column("vector", sa.Text()))
    op.add_column("corrections", sa.Column("vector", sa.Text()))
    op.add_column("attempts", sa.Column("embedding_seconds", sa.Double(), server_default="0", nullable=False))
