"""`nightmill notify`."""

from typing import Annotated

from typer import Argument, Exit, Option

from jobs.cli.views.terminal import say
from jobs.errors import UsageError
from jobs.notify import messages
from jobs.notify.notifier import Notifier
from jobs.notify.sending import send, shown, urls_to_notify
from jobs.settings import load_settings
from jobs.store.schema import open_database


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
    notifier = Notifier(open_database(settings), settings)
    notifier.look()
    notifier.deliver()
    say(*notifier.failures.values())
    urls_to_notify(None, settings.notify)  # refuses a bad one, now that the good ones have had their messages
    raise Exit(int(bool(notifier.failures)))


def _test(urls: tuple[str, ...]) -> int:
    if not urls:
        raise UsageError("Give a URL to test, or set NIGHTMILL_NOTIFY.")
    errors = [send(url, messages.TEST) for url in urls]
    for url, error in zip(urls, errors, strict=True):
        say(f"Cannot notify {shown(url)}: {error.reason}." if error else f"Sent a test to {shown(url)}")
    return int(any(errors))
