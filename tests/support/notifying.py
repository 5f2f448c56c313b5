"""For the tests of notifications: one round of the notifier, and a job that stands still."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import update

from jobs.notify.notifier import Notifier
from jobs.settings import Settings
from jobs.store.tables import subscriptions


def go_round(database, night=None, **settings):
    notifier = Notifier(database, Settings(**settings))
    notifier.night = night
    notifier.look()
    notifier.deliver()


def change(database, table, **values):
    with database.write() as connection:
        connection.execute(update(table).values(values))


def stalls_if_left(database, hook):
    """Whether a message comes once a long time has passed."""
    before = len(hook.messages)
    go_round(database)
    assert len(hook.messages) == before
    change(database, subscriptions, stuck_since=datetime.now(UTC) - timedelta(hours=1))
    go_round(database)
    go_round(database)
    return len(hook.messages) - before
