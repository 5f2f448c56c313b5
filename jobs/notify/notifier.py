"""Finds news and sends it, in a thread of its own, so that no mail server can hold up the work."""

import logging
import math
import socket
import threading
import time
from datetime import datetime

from sqlalchemy import exists, select, true
from sqlalchemy.exc import DBAPIError

from jobs.errors import UsageError
from jobs.notify import messages, news
from jobs.notify.sending import check_url, send, shown, split_urls
from jobs.reporting.prices import Prices
from jobs.settings import Settings
from jobs.store import outbox
from jobs.store.database import Database, SchemaChanged, clock
from jobs.store.failures import explain
from jobs.store.queries import VISIBLE
from jobs.store.tables import jobs, subscriptions

log = logging.getLogger("worker.notify")
log.addHandler(logging.NullHandler())  # a command that is no worker says it in its own way

_LOOK_SECONDS = 3.0
_START_UP_SECONDS = 60  # a worker that has just started gets this long to move a stuck job
_LAST_TRIES_SECONDS = 8
_PARTING_SECONDS = 20
_HURRIED_SECONDS = 5


class Notifier:
    def __init__(self, database: Database, settings: Settings, only_job_id: int | None = None) -> None:
        #: When the window last opened and closed, once the worker has stood down and settled its energy.
        self.night: tuple[datetime, datetime] | None = None
        #: A sentence for each message that this notifier could not send.
        self.failures: dict[int, str] = {}
        self._database = database
        self._settings = settings
        self._job_id = only_job_id
        self._scope = jobs.c.id == only_job_id if only_job_id else true()
        self._own_urls: list[str] | None = [] if only_job_id else None
        self._since: datetime | None = None
        self._urls_at_stake: set[str] = set()
        self._told_of_outage: set[str] = set()
        self._in_touch_at = time.monotonic()
        self._patient_until = -math.inf
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._patient_until = time.monotonic() + min(_START_UP_SECONDS, self._settings.stall_seconds)
        self._thread.start()

    def close(self, in_a_hurry: bool = False) -> None:
        """Take a last look, and try a few times to send what it finds. The next notifier sends the rest."""
        self._closing.set()
        if not self._thread.ident:
            self._thread.start()
        self._thread.join(_HURRIED_SECONDS if in_a_hurry else _PARTING_SECONDS)

    def _run(self) -> None:
        while not self._closing.is_set():
            self._turn()
            self._closing.wait(_LOOK_SECONDS)
        deadline = time.monotonic() + _LAST_TRIES_SECONDS
        while self._turn(deadline):
            time.sleep(0.5)

    def _turn(self, deadline: float = 0.0) -> bool:
        """Returns whether another message falls due by the deadline."""
        try:
            self.look()
            self.deliver()
            self._in_touch_at, self._told_of_outage = time.monotonic(), set()
            left = deadline - time.monotonic()
            return left > 0 and bool(outbox.unsent(self._database, self._job_id, left))
        except DBAPIError as error:
            self._tell_of_outage(explain(error))
        except SchemaChanged:  # the supervisor is about to stop, and say why
            pass
        except Exception as error:  # Apprise has over a hundred plugins
            log.warning("Cannot send messages: %s.", type(error).__name__)
        return False

    def look(self) -> None:
        self._subscribe()
        prices, patient = Prices.of(self._settings), time.monotonic() < self._patient_until
        with self._database.read() as connection:
            self._urls_at_stake = {seen.url for seen in news.unfinished(connection, self._scope)}
            found = [
                *news.ends(connection, self._scope, prices),
                *news.reopenings(connection, self._scope, prices),
                *news.stalls(connection, self._scope, self._settings, patient),
                *(news.digests(connection, self._scope, self.night, prices) if self.night else ()),
            ]
        for pending in found:
            outbox.record(self._database, pending)

    def deliver(self) -> None:
        for notice in outbox.unsent(self._database, self._job_id, 0):
            if not outbox.claim(self._database, notice):
                continue
            failure = send(notice.url, outbox.Message(notice.tone, notice.title, notice.body))
            again = outbox.finish(self._database, notice, failure)
            if failure is None:
                log.info("Sent %r to %s", notice.title, shown(notice.url))
                self.failures.pop(notice.id, None)
                continue
            outlook = "It will be tried again" if again else "Giving up"
            told = f"Cannot send {notice.title!r} to {shown(notice.url)}: {failure.reason}. {outlook}."
            if told != self.failures.get(notice.id):
                log.warning("%s", told)
            self.failures[notice.id] = told

    def _subscribe(self) -> None:
        """The URLs in this machine's settings hear of every job, wherever it was submitted."""
        if self._own_urls is None:
            self._own_urls = list(filter(_is_usable, split_urls([self._settings.notify])))
        for url in self._own_urls:
            with self._database.read() as connection:
                self._since = self._since or clock(connection)
                current = jobs.c.finished_at.is_(None) | (jobs.c.finished_at >= self._since)
                known = exists().where(subscriptions.c.job_id == jobs.c.id, subscriptions.c.url == url)
                ids = connection.scalars(select(jobs.c.id).where(VISIBLE, current, ~known)).all()
            for job_id in ids:
                with self._database.write() as connection:
                    outbox.subscribe(connection, job_id, [url])

    def tell_of_breakdown(self, reason: str) -> None:
        """Not in a worker's first minute, or a service that is started again and again would tell it each time."""
        if time.monotonic() >= self._patient_until:
            for url in self._urls_at_stake:
                send(url, messages.broken_down(socket.gethostname(), reason))

    def _tell_of_outage(self, reason: str) -> None:
        """With no database to agree in, each worker speaks for itself."""
        if (seconds := time.monotonic() - self._in_touch_at) >= self._settings.stall_seconds:
            message = messages.cut_off(socket.gethostname(), reason, seconds)
            for url in self._urls_at_stake - self._told_of_outage:
                if (failure := send(url, message)) is None or failure.most_tries < math.inf:
                    self._told_of_outage.add(url)


def _is_usable(url: str) -> bool:
    try:
        check_url(url)
    except UsageError as error:
        log.warning("%s", error)
        return False
    return True


def tell_of_end(database: Database, settings: Settings, job_id: int) -> list[str]:
    """For a job that a command has ended, perhaps with no worker running. Returns what could not be sent."""
    with database.write() as connection:
        outbox.subscribe(connection, job_id, split_urls([settings.notify]))
    notifier = Notifier(database, settings, job_id)
    notifier.close()
    return list(notifier.failures.values())
