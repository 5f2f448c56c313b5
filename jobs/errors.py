"""Errors that the user can act on. The command line prints them as one line, with no traceback."""

import re
from collections.abc import Callable, Container
from string import Formatter
from typing import Self
from urllib.parse import quote, unquote

# These patterns find the passwords in database and broker URLs.
_WITH_PASSWORD = re.compile(r"([\w+]+://[^:/]*:)(.*)(@[^@]*)", re.DOTALL)
# Parameters whose values may have an `@` of their own.
_PARAMETERS = re.compile(r"([?&](user|password|host|dbname|application_name|options|passfile|ssl\w+)=.*)?$")
_IN_TEXT = re.compile(r"(://[^\s:/]*:)\S*@|(password=)[^\s&]+")


def escape_password(url: str) -> str:
    """Escape a URL's password. After a bare `@`, `/` or `#`, it would be taken for the host and shown in errors."""
    head = _PARAMETERS.sub("", url, count=1)
    match = _WITH_PASSWORD.fullmatch(head)
    return f"{match[1]}{quote(unquote(match[2]), safe='')}{match[3]}{url[len(head) :]}" if match else url


def hide_passwords(text: str) -> str:
    return _IN_TEXT.sub(lambda match: f"{match[1]}***@" if match[1] else f"{match[2]}***", text)


def flag_for(option: str) -> str:
    """Spell an option's name as the command line does."""
    return "--field" if option == "fields" else f"--{option.replace('_', '-')}"


def keyword_for(option: str) -> str:
    """Spell an option's name as Python and HTTP do."""
    return f"`{option}`"


class NightmillError(Exception):
    exit_code = 1
    _template: tuple[str, tuple[object, ...]] | None = None

    @classmethod
    def naming(cls, template: str, *values: object) -> Self:
        """Make an error that names options, as in `naming("{fast} needs {labels|labels_file}, not {!r}.", value)`.

        `{a|b}` reads "a or b". The values fill the unnamed places, so that nothing a user typed is taken for a name.
        """
        error = cls()
        error._template = template, values
        error.args = (error.spelled(flag_for),)
        return error

    def spelled(self, spell: Callable[[str], str], hidden: Container[str] = ()) -> str:
        """Return the message with options spelled for one interface, less the alternatives that it has `hidden`."""
        if self._template is None:
            return str(self)
        template, values = self._template
        spellings = {}
        for _, place, _, _ in Formatter().parse(template):
            if place:
                first, *others = place.split("|")
                spellings[place] = " or ".join(map(spell, [first, *(name for name in others if name not in hidden)]))
        return template.format(*values, **spellings)


class UsageError(NightmillError):
    """The command was wrong as typed."""

    exit_code = 2


def first_line(error: BaseException) -> str:
    """Return a library's error message without the advice and URLs that follow it."""
    lines = str(error).strip().splitlines()
    return hide_passwords(lines[0]) if lines else type(error).__name__
