"""The outlook that commands show beside their own figures: the next night, the queue and the cost so far."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from jobs.cli.terminal import Pairs
from jobs.errors import NightmillError
from jobs.settings import Settings, load_settings
from jobs.stats.figures import Figures, Prices, Stats, job_figures, job_stats
from jobs.stats.phrases import describe_line, describe_night, describe_tonight, describe_waiting
from jobs.stats.status import Status, job_status
from jobs.stats.tonight import Night, next_night, telling_job, waiting_jobs
from jobs.store.database import Database, sqlite_file
from jobs.store.states import ENDED_JOB

_REFRESH_SECONDS = 10
_REST_RATIO = 200  # adding up a large job's attempts takes time from the children


def of_job(stats: Stats, prices: Prices | None) -> Pairs:
    settings, pairs = load_settings(), Pairs()
    with suppress(DBAPIError, NightmillError), _reading(settings) as connection:
        night = next_night(connection, stats.model, settings.window)
        if stats.state not in ENDED_JOB:
            status = job_status(connection, stats.id)
            pairs += _of_waiting([status], night, prices or Prices())
        pairs.append(("A night", describe_night(stats, night)))
    return pairs


def of_queue(prices: Prices | None) -> Pairs:
    settings, pairs = load_settings(), Pairs()
    with suppress(DBAPIError, NightmillError), _reading(settings) as connection:
        night = next_night(connection, None, settings.window)
        pairs += _of_waiting(waiting_jobs(connection), night, prices or Prices())
    return pairs


def of_model(settings: Settings, model: str) -> Pairs:
    """Return the outlook for a model. Before the first job there is no database, and none is made."""
    holds, pairs = None, Pairs()
    file = sqlite_file(settings)
    if file is None or file.exists():
        try:
            with _reading(settings) as connection:
                night, prices = next_night(connection, model, settings.window), Prices.of(settings)
                pairs += _of_waiting(
                    [status for status in waiting_jobs(connection) if status.model == model], night, prices
                )
                if job_id := telling_job(connection, model):
                    holds = describe_night(job_stats(connection, job_id, prices), night)
        except (DBAPIError, NightmillError):
            holds = "not known, as the database could not be read. `nightmill doctor` checks it."
    return [*pairs, ("A night", holds or "not known until a job has run. `nightmill try FOLDER` projects a folder.")]


class JobLine:
    """A job's progress in words. Its cost and the night are slow to look up, so they are cached for a while."""

    def __init__(self) -> None:
        self._known: tuple[Figures | None, Night | None] = (None, None)
        self._due_at = 0.0

    def describe(self, status: Status) -> str:
        started = time.monotonic()
        if started >= self._due_at:
            # Neither a settings file that is being edited nor a slip of the database may end the night's work.
            with suppress(DBAPIError, NightmillError), _reading(settings := load_settings()) as connection:
                spent = job_figures(connection, status.id, Prices.of(settings))
                self._known = (spent, next_night(connection, status.model, settings.window))
            self._due_at = started + max(_REFRESH_SECONDS, _REST_RATIO * (time.monotonic() - started))
        return describe_line(status, *self._known)


def _of_waiting(waiting: list[Status], night: Night | None, prices: Prices) -> Pairs:
    if not waiting:
        return []
    return [("To do", describe_waiting(waiting, prices)), ("Outlook", describe_tonight(waiting, night))]


@contextmanager
def _reading(settings: Settings) -> Iterator[Connection]:
    """Read the database without migrating it, as an outlook is no reason to change it."""
    with closing(Database(settings)) as database, database.read() as connection:
        yield connection
