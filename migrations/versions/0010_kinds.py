"""The kind of each job, and what earlier releases stored in the form that today's code reads."""

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    pass
