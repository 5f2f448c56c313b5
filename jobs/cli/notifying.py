"""Messages from the command line: choosing a job's URLs, and sending what no worker is there to send."""

from typing import Annotated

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
    with database.write() as connection:
        outbox.subscribe(connection, job_id, split_urls([settings.notify]))
    courier = Courier(database, settings, job_id)
    courier.close()
    say_failures(courier)


def say_failures(courier: Courier) -> None:
    for sentence in list(courier.failures.values()):
        say(sentence)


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
    courier = Courier(open_database(settings), settings)
    courier.look()
    courier.deliver()
    say_failures(courier)
    urls_to_notify(None, settings.notify)  # refuses a bad one, now that the good ones have had their messages
    raise Exit(int(bool(courier.failures)))


def _test(urls: tuple[str, ...]) -> int:
    if not urls:
        raise UsageError("Give a URL to test, or set NIGHTMILL_NOTIFY.")
    errors = [send(url, messages.TEST) for url in urls]
    for url, error in zip(urls, errors, strict=True):
        say(f"Cannot notify {shown(url)}: {error.reason}." if error else f"Sent a test to {shown(url)}")
    return int(any(errors))
