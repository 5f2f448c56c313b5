"""Who may reach the server, and who may read, correct or make work."""

import ipaddress
import os
import re
import secrets
import sys
from base64 import b64decode
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from fastapi import HTTPException, Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

Address = tuple[str, int]
#: These hold no name, answer or text, so they need not ask whose request it is. Every other path is private.
OPEN_PATHS = ("/metrics", "/health", "/docs", "/openapi.json")
MOST_UPLOAD_BYTES = 210_000_000  # OpenAI's 200 MB for a file, and the form around it
NO_TEXT = "The documents' text is not shown, as the server was started with `--no-text`."
_MOST_BODY_BYTES = 1_000_000
_LARGER_BODIES = {
    "/v1/files": MOST_UPLOAD_BYTES,
    "/api/jobs": MOST_UPLOAD_BYTES,
    "/hand-in/check": 20_000_000,  # the names of all the files of an upload
}
_JOB_ORDERS = re.compile(r"/api/jobs(/[^/]*/(pause|resume|cancel))?/?|/hand-in/check/?")
_HOST = re.compile(r"(?:\[(.*)\]|([^:]*?)\.?)(?::\d{1,5})?")
_TABLES = Path("/proc/net")
_ESTABLISHED = "01"
_NOT_THE_OWNER = (
    "Without a token, only the user who started this server may use it. "
    "To let others in, start it with `NIGHTMILL_TOKEN` set, and give them the token."
)
_HEADERS: Mapping[str, str] = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # The rest of the policy is in each page.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def is_own(client: Address, server: Address) -> bool:
    """Return whether the connection is this user's or root's, who can both read the database anyway."""
    if (_TABLES / "tcp").exists():
        # The kernel can skip a line of the table while other connections open and close.
        owners = (_listed_owner(client, server) for _ in range(3))
        return next((owner for owner in owners if owner is not None), None) in (os.geteuid(), 0)
    return held_by_own_process(client, server)


def _listed_owner(client: Address, server: Address) -> int | None:
    for table, prefix in (("tcp", ""), ("tcp6", "" if ":" in client[0] else "::ffff:")):
        ends = [_as_listed(prefix + host, port) for host, port in (client, server)]
        with suppress(FileNotFoundError), (_TABLES / table).open() as lines:
            for line in lines:
                cells = line.split()
                # A socket that has been closed is listed as root's, whoever had it.
                if cells[1:4] == [*ends, _ESTABLISHED]:
                    return int(cells[7])
    return None


def _as_listed(host: str, port: int) -> str:
    packed = ipaddress.ip_address(host).packed
    words = (int.from_bytes(packed[at : at + 4], sys.byteorder) for at in range(0, len(packed), 4))
    return f"{''.join(f'{word:08X}' for word in words)}:{port:04X}"


def held_by_own_process(client: Address, server: Address) -> bool:
    """Look for the connection in this user's processes. That is slower and may miss one, but needs no /proc."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_ours = process.uids().effective == os.geteuid()
            if is_ours and any((held.laddr, held.raddr) == (client, server) for held in process.net_connections("tcp")):
                return True
    return False


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def refusal(headers: Mapping[str, str], token: str | None) -> tuple[int, str] | None:
    """Check the token, or without one the Host header. Return the HTTP status and the reason of a refusal."""
    if token:
        if secrets.compare_digest(_offered(headers.get("authorization", "")), token.encode()):
            return None
        return 401, "Give the token: as the password, with any user name, or as `Authorization: Bearer TOKEN`."
    # A web site can point its own name at 127.0.0.1, and then read what the browser fetches under that name.
    host = _HOST.fullmatch(headers.get("host", ""))
    if host and is_loopback(host[1] or host[2] or ""):
        return None
    return 400, "The Host header is not this machine's loopback. Use localhost, or start the server with a token."


def size_refusal(request: Request, takes_uploads: bool) -> tuple[int, str] | None:
    """Refuse a large body. It is read whole before its route can refuse it, and any site can have one sent."""
    most = _LARGER_BODIES.get(request.url.path, _MOST_BODY_BYTES) if takes_uploads else _MOST_BODY_BYTES
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > most:
        return 413, f"A request's body needs a Content-Length, of {most:,} at most."
    return None


def is_from_another_site(headers: Mapping[str, str]) -> bool:
    """Return whether a browser says that another site sent the request, to which it adds a remembered token."""
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] != "same-origin"
    # Over plain HTTP to another machine, a browser sends only Origin. A program sends neither.
    host = headers.get("host", "").lower()
    return "origin" in headers and headers["origin"].lower() not in (f"http://{host}", f"https://{host}")


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def check_json(request: Request) -> None:
    """Refuse any other type. No form can send this one, and another site's script must ask first, in vain."""
    if media_type(request) != "application/json":
        raise HTTPException(415, "Send it with `Content-Type: application/json`.")


def _offered(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("latin-1")
    try:
        return b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


@dataclass(frozen=True)
class Access:
    """What the server's options allow. A method ending in `_refusal` returns a status and a reason, or None."""

    token: str | None = None
    edit: bool = False
    text: bool = True
    api: bool = False

    def user_refusal(self, request: Request) -> tuple[int, str] | None:
        """Refuse other users of the machine, as loopback is open to them all and the documents may not be."""
        if self.token or request.scope["path"] in OPEN_PATHS:
            return None
        client, server = request.scope.get("client"), request.scope.get("server")
        is_owner = client and server and is_own((client[0], client[1]), (server[0], server[1]))
        return None if is_owner else (403, _NOT_THE_OWNER)

    def check_text(self) -> None:
        if not self.text:
            raise HTTPException(403, NO_TEXT)

    def check_edit(self, request: Request) -> None:
        if not self.edit:
            reason = "This server is read-only. To correct answers, start it with `nightmill serve --edit`."
            raise HTTPException(405, reason, {"Allow": ""})
        if is_from_another_site(request.headers):
            raise HTTPException(403, "Another site's page may not correct answers.")

    def api_refusal(self, request: Request) -> tuple[int, str] | None:
        """Refuse a request that would make work, before its body is read, as that may be an upload."""
        path = request.scope["path"]
        if path == "/hand-in" and not self.api:
            return 404, "This server takes no files. Ask whoever runs it to allow that."
        orders_job = request.method == "POST" and _JOB_ORDERS.fullmatch(path)
        if not (orders_job or path.startswith("/v1/")):
            return None
        if not self.api:
            return 405 if orders_job else 404, "This needs a server that was started with `nightmill serve --api`."
        if is_from_another_site(request.headers):
            return 403, "Another site's page may not use the API."
        return None


class Guarded:
    """Middleware that refuses a request before any route sees it, and adds the security headers to every response."""

    def __init__(self, app: ASGIApp, refuse: Callable[[Request], Response | None]) -> None:
        self._app, self._refuse = app, refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refuse(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_with_headers)
