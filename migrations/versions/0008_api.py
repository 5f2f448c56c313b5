"""Chat's tokens and energy, and the files and batches of the OpenAI API."""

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


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), server_default="0", nullable=False)
