"""Who may ask. Without a token, only a program on this machine that calls it by a local name."""

import ipaddress
import re
import secrets
from base64 import b64decode
from collections.abc import Mapping

_HOST = re.compile(r"(?:\[(.*)\]|([^:]*?)\.?)(?::\d{1,5})?")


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


def _offered(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("latin-1")
    try:
        return b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
