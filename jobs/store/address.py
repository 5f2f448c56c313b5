"""Where the database is, from NIGHTMILL_DATABASE_URL."""

import re
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

from jobs.errors import NightmillError
from jobs.settings import Settings

_SQLITE = re.compile(r"sqlite(\+\w+)?:///(?P<file>(?!:memory:)[^?]+)(\?.*)?")
_POSTGRESQL = re.compile(
    r"postgres(ql)?(\+\w+)?://((?P<user>[^:/?]*)(:(?P<password>[^@/]*))?@)?"
    r"(?P<hosts>[^/?]*)(/(?P<dbname>[^?]*))?(\?(?P<query>.*))?"
)
_HOST = re.compile(r"\[?(?P<host>(?<=\[)[^\]]+|[^:]*|.*:.*:.*?)\]?(:(?P<port>\d*))??")
_BAD_URL = "NIGHTMILL_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME."
_NETWORK_FILESYSTEMS = ("nfs", "cifs", "smb", "ceph", "lustre", "gpfs", "beegfs", "afs", "9p", "sshfs", "gluster")


def sqlite_file(settings: Settings) -> Path | None:
    """None for PostgreSQL."""
    if settings.database_url is None:
        return settings.home / "nightmill.db"
    found = _SQLITE.fullmatch(settings.database_url)
    return settings.home / unquote(found["file"]) if found else None


def postgresql_parameters(url: str) -> dict[str, str]:
    """By libpq's names. It takes libpq's URLs, and SQLAlchemy's, which may name a driver and repeat `host=`."""
    if not (found := _POSTGRESQL.fullmatch(url)):
        raise NightmillError(_BAD_URL)
    parameters = {name: unquote(found[name]) for name in ("user", "password", "dbname") if found[name]}
    pairs = [pair.partition("=") for pair in (found["query"] or "").split("&") if pair]
    hosts = ",".join(unquote(value) for name, _, value in pairs if name == "host") or unquote(found["hosts"])
    parameters |= _hosts(unquote(found["hosts"])) | _hosts(hosts)
    for name, _, value in pairs:
        if name != "host":
            parameters[name] = unquote(value.replace("+", " ") if name == "options" else value)
    if "," in hosts:
        parameters.setdefault("target_session_attrs", "read-write")
    return parameters


def _hosts(typed: str) -> dict[str, str]:
    """Each is a name, an address or a socket's folder, with a port or without."""
    found = [_HOST.fullmatch(one) for one in typed.split(",")]
    if not all(found):
        raise NightmillError(_BAD_URL)
    lists = {name: ",".join(one[name] or "" for one in found if one) for name in ("host", "port")}
    return {name: value for name, value in lists.items() if value.strip(",")}


def libpq_url(settings: Settings) -> str:
    """For PostgreSQL's own programs, which want every odd character escaped."""
    if file := sqlite_file(settings):
        raise NightmillError(f"The database is not PostgreSQL, but the SQLite file {file}.")
    return f"postgresql://?{urlencode(postgresql_parameters(settings.database_url or ''), quote_via=quote)}"


def network_disk_warning(settings: Settings) -> str | None:
    """SQLite's write-ahead log relies on memory that all its users share, and on locks that work."""
    import psutil

    if (file := sqlite_file(settings)) is None:
        return None
    above = [mount for mount in psutil.disk_partitions(all=True) if file.resolve().is_relative_to(mount.mountpoint)]
    # Of two at one place, such as the automounter and what it has mounted, the later one is on top.
    kind = max(reversed(above), key=lambda mount: len(mount.mountpoint)).fstype if above else ""
    if not kind.removeprefix("fuse.").startswith(_NETWORK_FILESYSTEMS):
        return None
    return (
        f"Warning: {file} is on a network disk ({kind.upper()}), where SQLite can be corrupted. "
        "Set NIGHTMILL_HOME to a local folder, or use PostgreSQL."
    )
