"""The vectors of labelled and corrected texts, the time that embedding takes, and what a job learns of vectors.

A skim now gives its document a vector, and has no row of its own.
"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("documents", sa.Column("vector", sa.Text()))
    op.add_column("corrections", sa.Column("vector", sa.Text()))
    op.add_column("attempts", sa.Column("embedding_seconds", sa.Double(), server_default="0", nullable=False))
    op.create_table(
        "lessons",
        sa.Column("job_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False),
        sa.Column("lesson", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_lessons_job_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job_id", name="pk_lessons"),
    )
    # A leaning corrects the scores that it was fitted to, and these documents will get scores of another kind.
    op.execute("UPDATE documents SET leaning = NULL WHERE leaning IS NOT NULL AND state != 'succeeded'")
    op.drop_table("skims")
    # SQLite before 3.35 can only copy the table. That is safe here, as no other table refers to it.
    with op.batch_alter_table("guesses") as guesses:
        guesses.drop_column("skim_tokens")
