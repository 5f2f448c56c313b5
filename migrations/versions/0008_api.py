"""Chat's tokens and energy, and the files and batches of the OpenAI API."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("jobs", _count("open_chats"))
    for name in ("reply", "reply_doubt", "reply_key"):
        op.add_column("documents", sa.Column(name, sa.Text()))
    op.add_column("documents", sa.Column("response", sa.JSON()))
    op.add_column("documents", sa.Column("reply_reused", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.create_table(
        "chats",
        sa.Column("id", _ID, nullable=False, autoincrement=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        *map(_count, ("answers", "prompt_tokens", "cached_tokens", "output_tokens")),
        sa.Column("engine_seconds", sa.Double(), server_default="0", nullable=False),
        sa.Column("energy_joules", sa.Double(), server_default="0", nullable=False),
        sa.Column("energy_source", sa.Text()),
        sa.Column("energy_scope", sa.Text()),
        sa.Column("above_idle_joules", sa.Double()),
        sa.PrimaryKeyConstraint("id", name="pk_chats"),
    )
    _create_of_job(
        "files",
        sa.Column("filename", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("bytes", sa.BigInteger()),
        sa.Column("touched_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "file_chunks",
        sa.Column("file_id", _ID, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("file_id", "number", name="pk_file_chunks"),
        sa.ForeignKeyConstraint(["file_id"], ["files.id"], name="fk_file_chunks_file_id", ondelete="CASCADE"),
    )
    _create_of_job(
        "batches",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("state", "input_file", "endpoint")),
        sa.Column("model", sa.Text()),
        *map(_count, ("priority", "attempt")),
        *(sa.Column(name, sa.JSON()) for name in ("metadata", "errors", "outcome")),
        *(sa.Column(name, sa.DateTime(timezone=True)) for name in ("touched_at", "queued_at", "ended_at")),
    )
    op.create_index("ix_batches_state", "batches", ["state"])


def _create_of_job(table: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        table,
        sa.Column("id", _ID, nullable=False),
        *columns,
        sa.Column("job_id", _ID),
        sa.Column("job_finished_at", sa.DateTime(timezone=True)),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=f"fk_{table}_job_id", ondelete="CASCADE"),
        sqlite_autoincrement=True,
    )
    op.create_index(f"ix_{table}_job_id", table, ["job_id"])


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), server_default="0", nullable=False)
