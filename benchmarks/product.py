"""Driving the installed `nightmill` command over a sample of a labelled folder."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

NIGHTMILL = str(Path(sys.executable).with_name("nightmill"))


@dataclass(frozen=True)
class Run:
    seconds: float  # of the whole command: start-up, intake, model load and shutdown too
    rows: list[dict[str, Any]]
    stats: dict[str, Any]


def labels_of(data: Path) -> list[str]:
    return sorted(folder.name for folder in data.iterdir() if folder.is_dir())


def draw(data: Path, count: int | None, seed: int) -> list[Path]:
    """Files of DATA/LABEL/*.txt at random, in order of path."""
    files = sorted(data.glob("*/*.txt"))
    random.Random(seed).shuffle(files)
    return sorted(files[:count])


def nightmill(home: Path, *arguments: str) -> str:
    environment = os.environ | {"NIGHTMILL_HOME": str(home)}
    return subprocess.run(
        [NIGHTMILL, *arguments], env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def run(files: list[Path], *options: str) -> Run:
    """One job in a new home. The rows come in the order of `files`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, home = Path(scratch, "documents"), Path(scratch, "home")
        folder.mkdir()
        for number, file in enumerate(files):
            shutil.copyfile(file, folder / f"{number:06}.txt")
        started = time.perf_counter()
        nightmill(home, "run", str(folder), "--json", *options)
        seconds = time.perf_counter() - started
        rows = [json.loads(line) for line in nightmill(home, "results", "last", "--format", "jsonl").splitlines()]
        return Run(seconds, rows, json.loads(nightmill(home, "stats", "last", "--json")))
