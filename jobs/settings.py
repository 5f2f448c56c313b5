"""Settings: flags first, then NIGHTMILL_* variables, then config.toml in the home directory."""

import os
import tomllib
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from jobs.errors import NightmillError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="NIGHTMILL_", env_ignore_empty=True, frozen=True, coerce_numbers_to_str=True
    )

    home: Path = Field(
        default_factory=lambda: platformdirs.user_data_path("nightmill"),
        description="State, private to the user. Default: `~/.local/share/nightmill`.",
    )
    model_dir: Path = Field(
        default_factory=lambda: platformdirs.user_cache_path("nightmill") / "models",
        description="Downloaded models. Default: `~/.cache/nightmill/models`.",
    )
    database_url: str | None = Field(
        None, repr=False, description="`postgresql://USER:PASSWORD@HOST/NAME`. Default: SQLite in the home."
    )
    broker_url: str | None = Field(
        None, repr=False, description="`redis://:PASSWORD@HOST:6379/0`. Default: a folder in the home."
    )
    model: str = Field("granite-1b", description="The model for jobs submitted without `--model`.")
    cores: str | None = Field(None, description="As `--cores`. Default: every physical core allowed.")
    context_tokens: int = Field(16_384, ge=512, le=2**20, description="A child's KV pool, and so the longest document.")
    batch_tokens: int = Field(2_048, ge=256, le=16_384, description="The micro-batch.")
    slots: int | None = Field(
        None, ge=1, le=128, description="Documents at once per child. Default: 16, or 8 for hybrid models."
    )
    powercap_dir: Path = Field(Path("/sys/class/powercap"), description="Where the RAPL counters are.")
    idle_watts: float | None = Field(
        None, ge=0, le=1e5, description="The idle machine, for the estimate. Default: 1 per physical core."
    )
    busy_watts: float | None = Field(
        None, gt=0, le=1e5, description="The busy machine, for the estimate. Default: 8 per physical core."
    )
    lease_seconds: float = Field(
        30, ge=2, le=86_400, description="How long a child may be silent before its steps are rescued."
    )
    hang_seconds: float = Field(
        300, ge=1, le=86_400, description="How long a child may make no progress before it falls silent."
    )
    turn_seconds: float = Field(
        600, ge=1, le=86_400, description="A job's turn on a core set while jobs of equal priority wait."
    )

    @field_validator("home", "model_dir", "powercap_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @field_validator("broker_url")
    @classmethod
    def _redis_only(cls, url: str | None) -> str | None:
        if url and not url.startswith(("redis://", "rediss://", "redis+socket://")):
            raise ValueError("must begin with redis://, rediss:// or redis+socket://")
        return url

    def make_home(self) -> None:
        """The home holds documents' text, so only its owner may enter it."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = self.home.stat()
        if status.st_mode & 0o077 and status.st_uid == os.getuid() and not status.st_mode & 0o1000:
            self.home.chmod(0o700)


def load_settings(**flags: Any) -> Settings:
    given = EnvSettingsSource(Settings)() | {name: value for name, value in flags.items() if value is not None}
    home = Path(given.get("home") or platformdirs.user_data_path("nightmill")).expanduser()
    file = home / "config.toml"
    try:
        stored = tomllib.loads(file.read_text("utf-8-sig")) if file.is_file() else {}
        given["home"] = home
        return Settings(**(stored | given))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise NightmillError(f"{file} is not valid TOML in UTF-8: {error}") from error
    except ValidationError as error:
        # The value is left out, as it may be a URL with a password.
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        where = f"NIGHTMILL_{name.upper()}" if name in given else f"{name} in {file}"
        reason = "there is no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
        raise NightmillError(f"Bad setting {where}: {reason}.") from None
