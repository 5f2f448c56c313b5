"""The settings that `tune` found: a file in the home for each host, model and build of llama.cpp and the kernels."""

import hashlib
import json
import socket
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from jobs.errors import NightmillError
from jobs.files import replacing
from jobs.settings import Settings
from worker.kernels.choice import choose
from worker.models import library
from worker.models.catalogue import parse_model


@dataclass(frozen=True)
class Tuning:
    """The settings that `tune` searches over. None leaves a choice to its default."""

    cores_per_child: int | None = None
    repack: bool | None = None
    slots: int | None = None
    fill_tokens: int | None = None

    def __str__(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in vars(self).items() if value is not None)


@cache
def build_id(kernels: str) -> str:
    """Identify the build of llama.cpp and the kernels by file hashes, so that the supervisor need not load them."""
    package = distribution("llama-cpp-python")
    libraries = sorted(line for line in (package.read_text("RECORD") or "").splitlines() if "llama_cpp/lib/" in line)
    llama_id = f"{package.version}-{hashlib.sha256(repr(libraries).encode()).hexdigest()[:12]}"
    choice = choose(kernels)
    return f"{llama_id}-{choice.build_id()}" if choice.in_use else llama_id


def key(settings: Settings, path: Path) -> dict[str, str | int]:
    """Return what a tuning is valid for. A file's name and size stand in for its digest, which can take minutes."""
    model_bytes, build = library.size_bytes(path), build_id(settings.kernels)
    return {"host": socket.gethostname(), "model_file": path.name, "model_bytes": model_bytes, "build": build}


def _file(settings: Settings, path: Path) -> Path:
    name = hashlib.sha256(json.dumps(key(settings, path)).encode()).hexdigest()[:16]
    return settings.home / "tunings" / f"{name}.json"


def load(settings: Settings, path: Path) -> Tuning:
    with suppress(OSError, ValueError, TypeError, KeyError):  # a night at the defaults is better than none
        return Tuning(**json.loads(_file(settings, path).read_text())["settings"])
    return Tuning()


def for_model(settings: Settings, name: str | None) -> Tuning:
    with suppress(NightmillError, OSError):
        path = library.find(parse_model(name), settings.model_dir)
        if path:
            return load(settings, path)
    return Tuning()


def save(settings: Settings, path: Path, tuning: Tuning) -> None:
    file = _file(settings, path)
    file.parent.mkdir(exist_ok=True)
    with replacing(file) as out:
        json.dump(key(settings, path) | {"settings": asdict(tuning)}, out, indent=2)


def remove(settings: Settings, path: Path) -> bool:
    """Delete the model's tuning, and return whether there was one."""
    file = _file(settings, path)
    existed = file.exists()
    file.unlink(missing_ok=True)
    return existed
