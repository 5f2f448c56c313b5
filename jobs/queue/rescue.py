"""Taking steps back from shifts whose heartbeat has stopped."""

from jobs.store import queries, shifts
from jobs.store.database import Database
from jobs.store.records import LiveShift


def rescue_once(database: Database, lease_seconds: float) -> list[LiveShift]:
    """End the silent shifts of any worker, and return them. Age alone is never a reason."""
    with database.read() as connection:
        silent = [shift for shift in queries.live_shifts(connection) if shift.silent_seconds > lease_seconds]
    return [shift for shift in silent if shifts.end(database, shift.id, "the child stopped responding")]
