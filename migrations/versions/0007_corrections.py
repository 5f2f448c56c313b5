"""A person's corrections, what changed since the last night, and the cells of a table's row."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("jobs", sa.Column("is_sample", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("jobs", sa.Column("compared_with", _ID))
    op.add_column("documents", sa.Column("change", sa.Text()))
    for name in ("cells", "by_person", "model_answers", "leaning"):
        op.add_column("documents", sa.Column(name, sa.JSON()))
    _create(
        "corrections",
        sa.Column("text_digest", sa.Text(), nullable=False, index=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("asked", sa.JSON()),
        sa.Column("answer", sa.JSON()),
        sa.Column("fingerprint", sa.LargeBinary()),
        sa.Column("scores", sa.JSON()),
        sa.Column("corrected_at", sa.DateTime(timezone=True), nullable=False),
    )
    _create(
        "corrected_files",
        sa.Column("text_digest", sa.Text(), nullable=False, index=True),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("member", sa.Text(), nullable=False),
    )
    _create(
        "left_out",
        _owner("left_out", "job_id", "jobs"),
        _owner("left_out", "document_id", "documents"),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("change", sa.Text(), nullable=False),
    )
    _create("gone", _owner("gone", "job_id", "jobs"), sa.Column("path", sa.Text(), nullable=False))


def _create(name: str, *columns: sa.schema.SchemaItem) -> None:
    key = sa.PrimaryKeyConstraint("id", name=f"pk_{name}")
    op.create_table(name, sa.Column("id", _ID, nullable=False), *columns, key, sqlite_autoincrement=True)


def _owner(table: str, name: str, owner: str) -> sa.Column[int]:
    key = sa.ForeignKey(f"{owner}.id", name=f"fk_{table}_{name}", ondelete="CASCADE")
    return sa.Column(name, _ID, key, nullable=False, index=True)
