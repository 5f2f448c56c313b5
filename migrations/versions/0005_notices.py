"""Who is to hear of a job, and the messages that are still to be sent."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
INSTANT = sa.DateTime(timezone=True)


def _table(name: str, *columns: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("id", ID, nullable=False),
        *columns,
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=f"fk_{name}_job_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=f"pk_{name}"),
        sqlite_autoincrement=True,
    )


def upgrade() -> None:
    _table(
        "subscriptions",
        sa.Column("job_id", ID, nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("told_finished_at", INSTANT),
        sa.Column("stuck_since", INSTANT),
        sa.Column("told_stall", sa.Text()),
        sa.Column("digest_at", INSTANT),
        sa.Column("digest_joules", sa.Double(), server_default="0", nullable=False),
        sa.Column("digest_machine_seconds", sa.Double(), server_default="0", nullable=False),
    )
    op.create_index("ix_subscriptions_job_id_url", "subscriptions", ["job_id", "url"], unique=True)
    _table(
        "notices",
        sa.Column("job_id", ID),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("tone", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("tries", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("written_at", INSTANT, nullable=False),
        sa.Column("due_at", INSTANT, nullable=False),
    )
