"""Errors that the user can act on. The command line prints them as one line, with no traceback."""

from jobs.urls import hide_passwords


class NightmillError(Exception):
    exit_code = 1


class UsageError(NightmillError):
    """The command was wrong as typed."""

    exit_code = 2


def first_line(error: BaseException) -> str:
    """A library's message without the advice and URLs that follow it."""
    lines = str(error).strip().splitlines()
    return hide_passwords(lines[0]) if lines else type(error).__name__
