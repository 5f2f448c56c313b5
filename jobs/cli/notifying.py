"""Messages from the command line: choosing a job's URLs, and sending what no worker is there to send."""

from contextlib import suppress
from typing import Annotated

from sqlalchemy.exc import DBAPIError
from typer import Argument, Exit, Option

from jobs.cli.terminal import say
from jobs.errors import UsageError
from jobs.notify import messages
from jobs.notify.courier import Courier
from jobs.notify.sending import check_url, send, shown, split_urls
from jobs.settings import Settings, load_settings
from jobs.store import outbox
from jobs.store.database import Database
from jobs.store.schema import open_database


def urls_to_notify(typed: list[str] | None, from_settings: str | None) -> tuple[str, ...]:
    if not all(text.strip() for text in typed or ()):  # an unset shell variable
        raise UsageError("The URL to notify is empty.")
    urls = split_urls([*(typed or ()), from_settings])
    for url in urls:
        check_url(url)
    return urls


def tell_of_end(database: Database, settings: Settings, job_id: int) -> None:
    """For a job that a command has ended, perhaps with no worker running."""
    Courier(database, settings, job_id).close()
    say_unsent(database, job_id)


def say_unsent(database: Database, job_id: int | None) -> bool:
    failed = []
    with suppress(DBAPIError):
        failed = [notice for notice in outbox.unsent(database, job_id) if notice.error]
    for url, error in {notice.url: notice.error for notice in failed}.items():
        say(f"Cannot notify {shown(url)}: {error}. A worker or `nightmill notify` will try again.")
    return bool(failed)


def notify(
    urls: Annotated[
        list[str] | None, Argument(metavar="[URL...]", help="With --test. Default: those in the settings.")
    ] = None,
    test: Annotated[bool, Option("--test", help="Send a test message, and nothing else.")] = False,
) -> None:
    """Send the messages that are due. Workers do so too, but a dead one cannot report itself."""
    settings = load_settings()
    if test:
        raise Exit(_test(urls_to_notify(urls, None if urls else settings.notify)))
    if urls:
        raise UsageError("A URL goes with --test. For a job's messages, use `nightmill submit --notify URL`.")
    urls_to_notify(None, settings.notify)
    courier = Courier(database := open_database(settings), settings)
    courier.look()
    courier.deliver()
    raise Exit(int(say_unsent(database, None)))


def _test(urls: tuple[str, ...]) -> int:
    if not urls:
        raise UsageError("Give a URL to test, or set NIGHTMILL_NOTIFY.")
    errors = [send(url, messages.TEST) for url in urls]
    for url, error in zip(urls, errors, strict=True):
        say(f"Cannot notify {shown(url)}: {error}." if error else f"Sent a test to {shown(url)}")
    return int(any(errors))
