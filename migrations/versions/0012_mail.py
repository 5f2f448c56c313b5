"""The sender, recipients, date and subject of each mail. Rows that are stored already stay without them."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("documents", sa.Column("mail_from", sa.Text()))
    op.add_column("documents", sa.Column("mail_to", sa.Text()))
    op.add_column("documents", sa.Column("mail_date", sa.DateTime(timezone=True)))
    op.add_column("documents", sa.Column("mail_subject", sa.Text()))
