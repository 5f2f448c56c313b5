"""Apprise. Any part of a URL can be its secret, so only the scheme is ever shown."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from jobs.errors import UsageError
from jobs.logs import diverted
from jobs.store.outbox import UNANSWERED, Failure, Message

_MOST_URL_BYTES = 2000
_ANSWER_SECONDS = 15
_MAIL_SECONDS = 100  # a server may scan a message before it accepts it
_BEFORE_URL = re.compile(r"[\s,;]+(?=[a-zA-Z][\w+]*://)")


@contextmanager
def _unlogged() -> Iterator[None]:
    """The lines of these two quote URLs. `_why` needs all of Apprise's."""
    with diverted("apprise", logging.NullHandler(), logging.DEBUG), diverted("urllib3", logging.NullHandler()):
        yield


def split_urls(typed: Iterable[str | None]) -> tuple[str, ...]:
    urls = (url.strip().rstrip(",;") for text in typed if text for url in _BEFORE_URL.split(text))
    return tuple(dict.fromkeys(filter(None, urls)))


def shown(url: str) -> str:
    return f"{found[0]}…" if (found := re.match(r"[\w+]{1,20}://", url)) else "…"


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
    return None if result else _why("\n".join(line.message for line in result.logs()))


def _why(log: str) -> Failure:
    """Apprise tells only in its log. What may have arrived is not sent again and again."""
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
