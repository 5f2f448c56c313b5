"""`nightmill serve`."""

import errno
import os
import socket
import sys
from typing import Annotated

from typer import Option

from jobs.cli import options
from jobs.cli.terminal import say
from jobs.errors import NightmillError, UsageError
from jobs.settings import load_settings
from jobs.store.schema import open_database


def serve(
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs a token. Default: 127.0.0.1.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free port. Default: 8470.")] = 8470,
    token: Annotated[
        str | None,
        Option(
            "--token", metavar="TOKEN", help="Let in whoever has this. Prefer NIGHTMILL_TOKEN, which `ps` never shows."
        ),
    ] = None,
    edit: Annotated[bool, Option("--edit", help="Let people confirm and correct answers on the pages.")] = False,
    api: Annotated[
        bool, Option("--api", help="Take jobs from a page and from programs, and serve the OpenAI API.")
    ] = False,
    no_text: Annotated[bool, Option("--no-text", help="Show the answers, but no document's whole text.")] = False,
    price_per_kwh: options.PricePerKwh = None,
    price_per_hour: options.PricePerHour = None,
) -> None:
    """Serve live pages, JSON routes and Prometheus metrics. Without --edit or --api, all are read-only."""
    settings = load_settings(token=token, price_per_kwh=price_per_kwh, price_per_hour=price_per_hour)
    if token:
        _hide_from_ps(token)

    import uvicorn

    from jobs.web.auth import Access, is_loopback
    from jobs.web.server import Server, make_app

    host = host.strip("[]")
    if not (is_loopback(host) or settings.token):
        advice = "NIGHTMILL_TOKEN is empty. Set it" if "NIGHTMILL_TOKEN" in os.environ else "Set NIGHTMILL_TOKEN"
        raise UsageError(
            f"Summaries are private, so --host {host!r} needs a token. {advice} to the output of "
            "`openssl rand -hex 16`."
        )
    if not settings.token and "NIGHTMILL_TOKEN" in os.environ:
        say("Warning: NIGHTMILL_TOKEN is empty, so no token is asked for, and only your own user is let in.")
    app = make_app(settings, open_database(settings), Access(settings.token, edit, text=not no_text, api=api))
    with _listen(host, port) as listener:
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        say(f"Serving at {address}")
        if settings.token:
            say("The token is the password, with any user name.")
        # No access log, as a search holds words of the documents.
        # Without a token no proxy's headers count, as they would let a client name another's connection as its own.
        config = uvicorn.Config(
            app,
            log_level="error",
            access_log=False,
            ws="none",
            timeout_graceful_shutdown=5,
            proxy_headers=bool(settings.token),
        )
        Server(config).run([listener])


def _hide_from_ps(token: str) -> None:
    """Start this process again with the token in its environment, as every user can read its arguments."""
    arguments = [word for word in sys.orig_argv if word not in ("--token", token) and not word.startswith("--token=")]
    if arguments != sys.orig_argv:
        os.execve(sys.executable, [sys.executable, *arguments[1:]], os.environ | {"NIGHTMILL_TOKEN": token})


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address[:2], family=family)
    except (OSError, UnicodeError) as error:
        in_use = getattr(error, "errno", None) == errno.EADDRINUSE
        reason = "it is in use. Try another --port" if in_use else getattr(error, "strerror", error)
        raise NightmillError(f"Cannot listen on {host!r}, port {port}: {reason}.") from None
