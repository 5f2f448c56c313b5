"""Settings: flags first, then NIGHTMILL_* variables, then config.toml in the home directory.

A plain dataclass, because importing pydantic would take a fifth of the time that `status` may take.
"""

import os
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import platformdirs

from jobs.errors import NightmillError, escape_password, flag_for

METERS = ("auto", "command", "redfish", "acpi", "ipmi", "rapl", "estimate")
_REDIS_ADDRESS = re.compile(r"\w+://([^@/]*@)?([\w.-]+|\[[\w:]+\])(:[1-6]?\d{1,4})?(/\d*)?(\?.*)?")


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 - Path.expanduser raises on `~nobody-known`


def _number(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if low <= (value := kind(text)) <= high:
                return value
        except ValueError:
            pass
        raise ValueError(f"it must be a {'whole ' if kind is int else ''}number from {low} to {high}, not {text!r}")

    return parse


def _redis_url(text: str) -> str:
    if not text.startswith(("redis://", "rediss://", "redis+socket://")):
        raise ValueError("it must begin with redis://, rediss:// or redis+socket://")
    url = escape_password(text)
    # Checked now, and without quoting it: kombu would refuse it at night, with the password in its message.
    if not text.startswith("redis+socket") and not _REDIS_ADDRESS.fullmatch(url):
        raise ValueError("it must look like redis://:PASSWORD@HOST:6379/0")
    return url


def _web_url(text: str) -> str:
    if not text.startswith(("https://", "http://")):
        raise ValueError("it must look like https://USER:PASSWORD@HOST")
    return escape_password(text)


def _one_of(names: tuple[str, ...]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in names:
            raise ValueError(f"it must be one of {', '.join(names)}, not {text!r}")
        return text.lower()

    return parse


def _name(text: str) -> str:
    if not re.fullmatch(r"[\w-]{1,64}", text, re.ASCII):
        raise ValueError(f"it must be up to 64 letters, digits and hyphens, not {text!r}")
    return text


def _price(text: str) -> float:
    """Parse a price. A decimal comma is accepted, except where it could be a thousands separator."""
    if not re.fullmatch(r"\d{0,9}\.?\d+(e-\d+)?|0,\d+|\d{1,9},\d\d?", text):
        raise ValueError(f"it must be a plain number such as 0.368, with no sign or thousands mark, not {text!r}")
    return float(text.replace(",", "."))


def _token(text: str) -> str:
    if not re.fullmatch(r"[!-~]{16,1000}", text):
        raise ValueError("it must be 16 to 1,000 ASCII characters with no space, as from `openssl rand -hex 16`")
    return text


def _setting(default: Any, parse: Callable[[str], object], meaning: str) -> Any:
    return field(default=default, metadata={"parse": parse, "meaning": meaning})


@dataclass(frozen=True, repr=False)  # the URLs hold passwords
class Settings:
    home: Path = _setting(
        platformdirs.user_data_path("nightmill"),
        _path,
        "State, private to the user. Default: `~/.local/share/nightmill`.",
    )
    model_dir: Path = _setting(
        platformdirs.user_cache_path("nightmill") / "models",
        _path,
        "Downloaded models. Default: `~/.cache/nightmill/models`.",
    )
    database_url: str | None = _setting(
        None, escape_password, "`postgresql://USER:PASSWORD@HOST/NAME`. Default: SQLite in the home."
    )
    broker_url: str | None = _setting(
        None, _redis_url, "`redis://:PASSWORD@HOST:6379/0`. Default: a folder in the home."
    )
    model: str | None = _setting(None, str, "The model for jobs submitted without `--model`. Default: `granite-1b`.")
    cores: str | None = _setting(None, str, "As `--cores`. Default: every physical core allowed.")
    core_locks: str = _setting(
        "nightmill",
        _name,
        "Workers on a host keep off each other's cores if this name is the same. Another lets them share.",
    )
    window: str | None = _setting(None, str, "As `worker --window`. Default: always open.")
    context_tokens: int | None = _setting(
        None,
        _number(int, 512, 2**20),
        "The tokens of text that a worker process holds at once. Default: 16,384, or what fits in 1.25 GB if less.",
    )
    batch_tokens: int = _setting(2_048, _number(int, 256, 16_384), "The micro-batch.")
    slots: int | None = _setting(
        None,
        _number(int, 1, 128),
        "Documents that a worker process takes at once. Default: as tuned; or 16, and 8 for hybrid models.",
    )
    kernels: str = _setting(
        "auto",
        _one_of(("auto", "avx2", "off")),
        "Nightmill's own [kernels](../worker/kernels/README.md): `auto`, `avx2` even where there is AVX-512, or `off`.",
    )
    memory_gb: float | None = _setting(
        None,
        _number(float, 0.01, 10**6),
        "The memory that a worker may fill. Default: what is free as it loads a model.",
    )
    meter: str = _setting(
        "auto", _one_of(METERS), f"The [power meter](operation.md#energy): one of `{'`, `'.join(METERS)}`."
    )
    meter_command: str | None = _setting(None, str, "A shell command that prints the machine's watts. Default: none.")
    meter_seconds: float = _setting(5, _number(float, 0.1, 600), "How often a meter of watts is asked.")
    redfish_url: str | None = _setting(
        None, _web_url, "`https://USER:PASSWORD@BMC`, with the path of one chassis or without. Default: none."
    )
    redfish_ca: str | None = _setting(
        None, str, "The BMC's certificate file, or `none` to check nothing. Default: the system's authorities."
    )
    powercap_dir: Path = _setting(Path("/sys/class/powercap"), _path, "Where the RAPL counters are.")
    hwmon_dir: Path = _setting(Path("/sys/class/hwmon"), _path, "Where the ACPI meter and the temperatures are.")
    idle_watts: float | None = _setting(
        None,
        _number(float, 0, 100_000),
        "The whole machine, idle. Default: as the meter finds it, or 1 a physical core.",
    )
    busy_watts: float | None = _setting(
        None, _number(float, 1, 100_000), "The whole machine, busy, for the estimate. Default: 7 a core over idle."
    )
    price_per_kwh: float | None = _setting(None, _price, "The price of energy. Default: none.")
    price_per_hour: float | None = _setting(None, _price, "The price of one machine for an hour. Default: none.")
    currency: str = _setting("$", str, "The sign of those prices.")
    notify: str | None = _setting(
        None,
        str,
        "Apprise URLs that [hear of every job](operation.md#messages), with spaces between them. Default: none.",
    )
    stall_seconds: float = _setting(
        900, _number(float, 1, 10**6), "How long a job may wait for no good reason before a message says so."
    )
    keep_nights: int | None = _setting(
        None,
        _number(int, 1, 100_000),
        "Each submit [deletes the older jobs](operation.md#deleting-old-nights). Default: keep all.",
    )
    token: str | None = _setting(None, _token, "As `serve --token`: at least 16 characters. Default: none.")
    lease_seconds: float = _setting(
        30, _number(float, 2, 86_400), "How long a worker process may be silent before its documents are queued again."
    )
    hang_seconds: float = _setting(
        300, _number(float, 1, 86_400), "How long a worker process may make no progress before it counts as silent."
    )
    turn_seconds: float = _setting(
        600,
        _number(float, 1, 86_400),
        "A job's turn while one of equal priority waits; a fifth of it if they share a model.",
    )

    def make_home(self) -> None:
        """Create the home. It holds documents' text, so only its owner may enter it."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = self.home.stat()
        if status.st_mode & 0o077 and status.st_uid == os.getuid() and not status.st_mode & 0o1000:
            self.home.chmod(0o700)

    def as_text(self) -> dict[str, str]:
        """Return the settings as text for another process, which reads them back with `parse_settings`."""
        return {name: str(value) for name, value in vars(self).items() if value is not None}


def parse_settings(texts: dict[str, str], origin: Callable[[str], str] = str) -> Settings:
    parsers = {setting.name: setting.metadata["parse"] for setting in fields(Settings)}
    values = {}
    for name, text in texts.items():
        try:
            if name not in parsers:
                raise ValueError("there is no such setting")
            values[name] = parsers[name](text.strip())
        except ValueError as error:
            raise NightmillError(f"Bad setting {origin(name)}: {error}.") from None
    return Settings(**values)


def load_settings(**flags: str | Path | None) -> Settings:
    variables = {setting.name: os.environ.get(f"NIGHTMILL_{setting.name.upper()}") for setting in fields(Settings)}
    given = {name: text for name, text in variables.items() if text}
    given |= {name: str(value) for name, value in flags.items() if value is not None}
    given.setdefault("home", str(Settings.home))
    file = _path(given["home"]) / "config.toml"
    try:
        stored = tomllib.loads(file.read_text("utf-8-sig")) if file.is_file() else {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise NightmillError(f"{file} is not valid TOML in UTF-8: {error}") from error
    if isinstance(urls := stored.get("notify"), list):
        stored["notify"] = " ".join(map(str, urls))

    def origin(name: str) -> str:
        if flags.get(name) is not None:
            return flag_for(name)
        return f"NIGHTMILL_{name.upper()}" if name in given else f"{name} in {file}"

    return parse_settings({name: str(value) for name, value in stored.items()} | given, origin)
