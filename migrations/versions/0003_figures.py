"""Energy's scope and idle part, token times, the night's timeline, and benchmarks."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    for table in ("attempts", "shifts"):
        op.add_column(table, sa.Column("energy_scope", sa.Text()))
        op.add_column(table, sa.Column("above_idle_joules", sa.Double()))
        # Until now every source was of the CPU.
        op.execute(f"UPDATE {table} SET energy_scope = 'cpu' WHERE energy_source IS NOT NULL")
    op.add_column("attempts", sa.Column("first_token_seconds", sa.Double()))
    op.add_column("attempts", sa.Column("last_token_seconds", sa.Double()))
    op.add_column("readings", sa.Column("scope", sa.Text(), server_default="cpu", nullable=False))
    op.add_column("readings", sa.Column("idle_watts", sa.Double()))
    op.add_column("meters", sa.Column("idle_source", sa.Text()))
    op.add_column("meters", sa.Column("idle_watts", sa.Double()))
    op.add_column("workers", sa.Column("cpus", sa.JSON()))
    op.create_table(
        "timeline",
        sa.Column("id", ID, nullable=False),
        sa.Column("shift_id", ID, nullable=False),
        *(sa.Column(name, sa.Double(), server_default="0", nullable=False) for name in ("since", "until")),
        sa.Column("prompt_tokens", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("decoded_tokens", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("prefill_seconds", sa.Double(), server_default="0", nullable=False),
        sa.Column("decode_seconds", sa.Double(), server_default="0", nullable=False),
        sa.Column("temperature_celsius", sa.Double()),
        sa.Column("clock_mhz", sa.Double()),
        sa.ForeignKeyConstraint(["shift_id"], ["shifts.id"], name="fk_timeline_shift_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_timeline"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_timeline_shift_id", "timeline", ["shift_id"])
    op.create_table(
        "benches",
        sa.Column("id", ID, nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("result", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_benches"),
        sqlite_autoincrement=True,
    )
