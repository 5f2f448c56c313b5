"""The second pass of a job, in which another model answers the doubtful rows."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("second_model", sa.Text()))
    op.add_column("shifts", sa.Column("second_model", sa.Text()))
    op.add_column("steps", sa.Column("is_second", sa.Boolean(), server_default=sa.false(), nullable=False))
    for name in ("second_opinion", "second_model", "second_key", "second_error"):
        op.add_column("documents", sa.Column(name, sa.Text()))
    op.add_column("documents", sa.Column("first_answers", sa.JSON()))
    for name, columns in (("second_opinion", ["job_id", "second_opinion"]), ("second_key", ["second_key"])):
        has_one = sa.text(f"{name} IS NOT NULL")
        op.create_index(f"ix_documents_{name}", "documents", columns, sqlite_where=has_one, postgresql_where=has_one)
