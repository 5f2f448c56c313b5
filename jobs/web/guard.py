"""Who may ask. Without a token, only a program on this machine that calls it by a local name."""

import ipaddress
import re
import secrets
from base64 import b64decode
from collections.abc import Mapping

from fastapi import Request

_HOST = re.compile(r"(?:\[(.*)\]|([^:]*?)\.?)(?::\d{1,5})?")
_MOST_BODY_BYTES = 1_000_000
MOST_UPLOAD_BYTES = 210_000_000  # OpenAI's 200 MB for a file, and the form around it
_UPLOAD_PATHS = ("/v1/files", "/api/jobs")
_SCHEMES = ("http", "https")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def refusal(headers: Mapping[str, str], token: str | None) -> tuple[int, str] | None:
    """An HTTP status and the reason."""
    if token:
        if secrets.compare_digest(_offered(headers.get("authorization", "")), token.encode()):
            return None
        return 401, "Give the token: as the password, with any user name, or as `Authorization: Bearer TOKEN`."
    # A web site can point its own name at 127.0.0.1, and then read what the browser fetches under that name.
    found = _HOST.fullmatch(headers.get("host", ""))
    if found and is_loopback(found[1] or found[2] or ""):
        return None
    return 400, "The Host header is not this machine's loopback. Use localhost, or start the server with a token."


def size_refusal(request: Request, takes_uploads: bool) -> tuple[int, str] | None:
    """A body is read whole before its route can refuse it, and any site can have a browser send one."""
    most = MOST_UPLOAD_BYTES if takes_uploads and request.url.path in _UPLOAD_PATHS else _MOST_BODY_BYTES
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > most:
        return 413, f"A request's body needs a Content-Length, of {most:,} at most."
    return None


def is_from_another_site(headers: Mapping[str, str]) -> bool:
    """A browser adds a remembered token to any site's request, but also says whose it is. A program says nothing."""
    if (site := headers.get("sec-fetch-site")) is not None:
        return site != "same-origin"
    # Over plain HTTP to another machine, a browser sends only this.
    origin = headers.get("origin")
    return origin is not None and origin.lower() not in (
        f"{one}://{headers.get('host', '').lower()}" for one in _SCHEMES
    )


def _offered(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("latin-1")
    try:
        return b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
