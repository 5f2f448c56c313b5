"""Driving the installed `nightmill` command over a sample of a labelled folder."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, select

from jobs.settings import load_settings
from jobs.store.states import State
from jobs.store.tables import documents, texts
from worker.host.placement import place
from worker.host.topology import read_machine

NIGHTMILL = str(Path(sys.executable).with_name("nightmill"))


@dataclass(frozen=True)
class Run:
    seconds: float  # of the whole command: start-up, intake, model load and shutdown too
    rows: list[dict[str, Any]]
    stats: dict[str, Any]
    work_seconds: float  # of all children, from the model being loaded to their last result


def labels_of(data: Path) -> list[str]:
    return sorted(folder.name for folder in data.iterdir() if folder.is_dir())


def draw(data: Path, count: int | None, seed: int) -> list[Path]:
    """Files of DATA/LABEL/*.txt at random, in order of path."""
    files = sorted(data.glob("*/*.txt"))
    random.Random(seed).shuffle(files)
    return sorted(files[:count])


def answered_documents(connection: Connection, job_id: int) -> Sequence[Row[Any]]:
    """Return the documents that a job has answered, each with its text as `content`."""
    query = select(documents, texts.c.content).join_from(documents, texts).order_by(documents.c.id)
    return connection.execute(query.where(documents.c.job_id == job_id, documents.c.state == State.SUCCEEDED)).all()


def right_label(row: Row[Any], labels: Sequence[str]) -> str | None:
    """Return the label that the row's column `label` names, or else its subfolder."""
    name = str((row.cells or {}).get("label") or row.path.split("/")[0])
    return next((label for label in labels if label.casefold() == name.strip().casefold()), None)


def nightmill(home: Path, *arguments: str) -> str:
    environment = os.environ | {"NIGHTMILL_HOME": str(home)}
    return subprocess.run(
        [NIGHTMILL, *arguments], env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def model_file(model: str) -> str:
    with tempfile.TemporaryDirectory() as home:
        return nightmill(Path(home), "models", "pull", model).strip()


def cpus() -> list[int]:
    """Those that Nightmill would use."""
    return [cpu for core_set in place(read_machine(), load_settings().cores) for cpu in core_set.cpus]


def prepare(scratch: Path, contents: list[str], is_tuned: bool = True) -> tuple[Path, Path]:
    """A folder of the texts, in their order, and a new home: tuned as the user's is, or not at all."""
    folder, home = scratch / "documents", scratch / "home"
    folder.mkdir(parents=True)
    for number, text in enumerate(contents):
        (folder / f"{number:06}.txt").write_text(text)
    if is_tuned and (tunings := load_settings().home / "tunings").is_dir():
        shutil.copytree(tunings, home / "tunings")
    return folder, home


def rows(home: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in nightmill(home, "results", "last", "--format", "jsonl").splitlines()]


def run(files: list[Path], *options: str, is_tuned: bool = True) -> Run:
    """One job in a new home. The rows come in the order of `files`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, home = prepare(Path(scratch), [file.read_text() for file in files], is_tuned)
        started = time.perf_counter()
        nightmill(home, "run", str(folder), "--no-cache", "--json", *options)
        seconds = time.perf_counter() - started
        with closing(sqlite3.connect(home / "nightmill.db")) as database:
            [work_seconds] = database.execute("SELECT sum(work_seconds) FROM shifts").fetchone()
        return Run(seconds, rows(home), json.loads(nightmill(home, "stats", "last", "--json")), work_seconds)
