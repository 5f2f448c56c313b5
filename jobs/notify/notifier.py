"""Finds news and sends it, in a thread of its own, so that no mail server can hold up the work.

Any part of an Apprise URL can be its secret, so only the scheme is ever shown.
"""

import logging
import math
import re
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime

from sqlalchemy import exists, select, true
from sqlalchemy.exc import DBAPIError

from jobs.errors import UsageError
from jobs.notify import news
from jobs.process_hooks import diverted
from jobs.settings import Settings
from jobs.stats.figures import Prices
from jobs.store import outbox
from jobs.store.database import Database, SchemaChanged, clock
from jobs.store.failures import explain
from jobs.store.outbox import UNANSWERED, Failure, Message
from jobs.store.queries import VISIBLE
from jobs.store.tables import jobs, subscriptions

_MOST_URL_BYTES = 2000
_ANSWER_SECONDS = 15
_MAIL_SECONDS = 100  # a server may scan a message before it accepts it
_BEFORE_URL = re.compile(r"[\s,;]+(?=[a-zA-Z][\w+]*://)")


@contextmanager
def _unlogged() -> Iterator[None]:
    """Keep Apprise and urllib3 out of the log, as they quote URLs. `_failure_in` needs Apprise's debug lines."""
    with diverted("apprise", logging.NullHandler(), logging.DEBUG), diverted("urllib3", logging.NullHandler()):
        yield


def split_urls(typed: Iterable[str | None]) -> tuple[str, ...]:
    urls = (url.strip().rstrip(",;") for text in typed if text for url in _BEFORE_URL.split(text))
    return tuple(dict.fromkeys(filter(None, urls)))


def shown(url: str) -> str:
    scheme = re.match(r"[\w+]{1,20}://", url)
    return f"{scheme[0]}…" if scheme else "…"


@_unlogged()
def check_url(url: str) -> None:
    from apprise import Apprise

    if not url.isprintable() or len(url.encode()) > _MOST_URL_BYTES:
        raise UsageError(f"The URL to notify {shown(url)} has control characters or over {_MOST_URL_BYTES:,} bytes.")
    if not Apprise().add([url]):
        raise UsageError(
            f"Apprise cannot use the URL to notify, {shown(url)}. It takes, among others, ntfys://TOPIC, "
            "mailtos://USER:PASSWORD@DOMAIN, a Slack webhook's URL, and jsons://HOST/PATH for any other webhook."
        )


@_unlogged()
def send(url: str, message: Message) -> Failure | None:
    from apprise import Apprise, AppriseAsset, NotifyFormat
    from apprise.plugins.email import NotifyEmail

    # With a deadline of its own it would use a thread that holds up our exit. Its sockets have timeouts.
    apprise = Apprise([url], AppriseAsset(service_timeout=0, async_mode=False))
    for service in apprise:
        service.socket_read_timeout = max(service.socket_read_timeout, _ANSWER_SECONDS)
        if isinstance(service, NotifyEmail):  # it has this one timeout for the whole conversation
            service.socket_connect_timeout = max(service.socket_connect_timeout, _MAIL_SECONDS)
    result = apprise.notify(message.body, message.title, message.tone, NotifyFormat.TEXT, log_level=logging.DEBUG)
    return None if result else _failure_in("\n".join(line.message for line in result.logs()))


def _failure_in(log: str) -> Failure:
    """Read why a send failed from Apprise's log. A message that may have arrived gets few more tries."""
    if re.search(r"^Sent ", log, re.MULTILINE):
        return Failure("some of its recipients were refused", most_tries=1)
    if re.search(r"Read timed out|Connection unexpectedly closed", log):
        return UNANSWERED
    status = re.search(r"error=(\d{3})", log)
    return Failure(f"it answered {status[1]}" if status else "it cannot be reached, or refused the message")


def urls_to_notify(typed: list[str] | None, from_settings: str | None) -> tuple[str, ...]:
    if not all(text.strip() for text in typed or ()):  # an unset shell variable
        raise UsageError("The URL to notify is empty.")
    urls = split_urls([*(typed or ()), from_settings])
    for url in urls:
        check_url(url)
    return urls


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
        self._settings_urls: list[str] | None = [] if only_job_id else None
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
        """Look for news and send it. Return whether another message falls due by the deadline."""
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
            notices = [
                *news.ends(connection, self._scope, prices),
                *news.reopenings(connection, self._scope, prices),
                *news.stalls(connection, self._scope, self._settings, patient),
                *(news.digests(connection, self._scope, self.night, prices) if self.night else ()),
            ]
        for pending in notices:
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
        """Subscribe the URLs in this machine's settings to every job, wherever it was submitted."""
        if self._settings_urls is None:
            self._settings_urls = list(filter(_is_usable, split_urls([self._settings.notify])))
        for url in self._settings_urls:
            with self._database.read() as connection:
                self._since = self._since or clock(connection)
                current = jobs.c.finished_at.is_(None) | (jobs.c.finished_at >= self._since)
                known = exists().where(subscriptions.c.job_id == jobs.c.id, subscriptions.c.url == url)
                ids = connection.scalars(select(jobs.c.id).where(VISIBLE, current, ~known)).all()
            for job_id in ids:
                with self._database.write() as connection:
                    outbox.subscribe(connection, job_id, [url])

    def tell_of_breakdown(self, reason: str) -> None:
        """Report that the worker has stopped, but not in its first minute, or every restart would send a message."""
        if time.monotonic() >= self._patient_until:
            for url in self._urls_at_stake:
                send(url, news.broken_down(socket.gethostname(), reason))

    def _tell_of_outage(self, reason: str) -> None:
        """Report a long outage of the database. Without it workers cannot agree, so each reports for itself."""
        if (seconds := time.monotonic() - self._in_touch_at) >= self._settings.stall_seconds:
            message = news.cut_off(socket.gethostname(), reason, seconds)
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
    """Announce the end of a job that a command has ended, with no need of a worker. Return what could not be sent."""
    with database.write() as connection:
        outbox.subscribe(connection, job_id, split_urls([settings.notify]))
    notifier = Notifier(database, settings, job_id)
    notifier.close()
    return list(notifier.failures.values())
