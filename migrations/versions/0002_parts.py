"""Documents of many steps, scans, files inside files, and the task's further options."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("jobs", sa.Column("options", sa.JSON()))
    for column in (
        sa.Column("member", sa.Text(), server_default="", nullable=False),
        sa.Column("file_rows", sa.BigInteger(), server_default="1", nullable=False),
        sa.Column("note", sa.Text()),
        sa.Column("labels", sa.JSON()),
        sa.Column("label_doubt", sa.Text()),
        sa.Column("part_summaries", sa.JSON()),
        sa.Column("summary_doubt", sa.Text()),
        sa.Column("read_tokens", sa.BigInteger()),
        sa.Column("read_share", sa.Double()),
    ):
        op.add_column("documents", column)
    # Bytes predict tokens across languages far better than characters do. Only estimates depend on the difference.
    op.alter_column("documents", "characters", new_column_name="text_bytes")
    # Until now a document was read whole or not at all.
    op.execute("UPDATE documents SET read_share = 1 WHERE state = 'succeeded'")
    op.add_column("attempts", sa.Column("ocr_seconds", sa.Double(), server_default="0", nullable=False))
    op.drop_index("ix_steps_claim", "steps")
    op.create_index("ix_steps_claim", "steps", ["job_id", "state", "alone", "rank", "document_id", "id"])
    op.create_table(
        "parts",
        sa.Column("step_id", ID, nullable=False, autoincrement=False),
        sa.Column("level", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("number", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("share", sa.Double(), server_default="0", nullable=False),
        sa.Column("content", sa.Text()),
        sa.Column("answer", sa.JSON()),
        sa.ForeignKeyConstraint(["step_id"], ["steps.id"], name="fk_parts_step_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("step_id", name="pk_parts"),
    )
    op.create_table(
        "pages",
        sa.Column("text_digest", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("content", sa.Text()),
        sa.Column("picture", sa.LargeBinary()),
        sa.ForeignKeyConstraint(["text_digest"], ["texts.digest"], name="fk_pages_text_digest", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("text_digest", "number", name="pk_pages"),
    )
    op.create_table(
        "scan_notes",
        sa.Column("text_digest", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["text_digest"], ["texts.digest"], name="fk_scan_notes_text_digest", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("text_digest", name="pk_scan_notes"),
    )
