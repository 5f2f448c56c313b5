"""Errors that the user can act on. The command line prints them as one line, with no traceback."""

import re
from urllib.parse import quote, unquote

# Passwords in the database and broker URLs.


_WITH_PASSWORD = re.compile(r"([\w+]+://[^:/]*:)(.*)(@[^@]*)", re.DOTALL)
# Parameters whose values may have an `@` of their own.
_PARAMETERS = re.compile(r"([?&](user|password|host|dbname|application_name|options|passfile|ssl\w+)=.*)?$")
_IN_TEXT = re.compile(r"(://[^\s:/]*:)\S*@|(password=)[^\s&]+")


def escape_password(url: str) -> str:
    """With a bare `@`, `/` or `#` in it, part of a password would be taken for the host, and shown in errors."""
    head = _PARAMETERS.sub("", url, count=1)
    found = _WITH_PASSWORD.fullmatch(head)
    return f"{found[1]}{quote(unquote(found[2]), safe='')}{found[3]}{url[len(head) :]}" if found else url


def hide_passwords(text: str) -> str:
    return _IN_TEXT.sub(lambda found: f"{found[1]}***@" if found[1] else f"{found[2]}***", text)


class NightmillError(Exception):
    exit_code = 1


class UsageError(NightmillError):
    """The command was wrong as typed."""

    exit_code = 2


def first_line(error: BaseException) -> str:
    """A library's message without the advice and URLs that follow it."""
    lines = str(error).strip().splitlines()
    return hide_passwords(lines[0]) if lines else type(error).__name__
