"""`--fast`: its rounds, skims and guesses, and how each document was answered."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _table(name: str, key: str, owner: str, *columns: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column(key, ID, autoincrement=False, nullable=False),
        *columns,
        sa.ForeignKeyConstraint([key], [f"{owner}.id"], name=f"fk_{name}_{key}", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint(key, name=f"pk_{name}"),
    )


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), server_default="0", nullable=False)


def upgrade() -> None:
    op.add_column("documents", sa.Column("shortcut", sa.Text()))
    _table(
        "fast_jobs",
        "job_id",
        "jobs",
        sa.Column("progress", sa.JSON(), nullable=False),
        sa.Column("planner_shift_id", ID),
        _count("crashes"),
        sa.Column("is_settled", sa.Boolean(), nullable=False),
    )
    _table(
        "skims",
        "step_id",
        "steps",
        _count("most_tokens"),
        sa.Column("scores", sa.JSON(none_as_null=True)),
        sa.Column("read_tokens", sa.BigInteger()),
        sa.Column("read_share", sa.Double()),
    )
    _table(
        "guesses",
        "document_id",
        "documents",
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("certainty", sa.Double(), server_default="0", nullable=False),
        sa.Column("shortcut", sa.Text(), nullable=False),
        _count("skim_tokens"),
        _count("drawn_rows"),
    )
