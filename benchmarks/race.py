"""Nightmill and its peers in turns of a few seconds on the same cores, each timed from when its model is loaded."""

import contextlib
import os
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import psutil

from benchmarks import product
from benchmarks.peers import Answer, BatchPeer, Peer
from worker.diagnostics.tune_comparison import Side

P = TypeVar("P", bound=Peer | BatchPeer)


@dataclass(frozen=True)
class Result:
    seconds: float
    answers: list[Answer]


@dataclass(frozen=True)
class Entrant:
    side: Side
    is_done: Callable[[], bool]
    result: Callable[[], Result]


def race(entrants: Sequence[tuple[Entrant, float]]) -> list[Result]:
    """Each comes with the seconds of its turn. In proportion to their work, they all see the same drift."""
    while left := [pair for pair in entrants if not pair[0].is_done()]:
        for entrant, seconds in left:
            with entrant.side.turn():
                until = time.monotonic() + seconds
                while not entrant.is_done() and (len(left) == 1 or time.monotonic() < until):
                    time.sleep(0.1)
    return [entrant.result() for entrant, _ in entrants]


def enter_peer(peer: P, work: Callable[[P], list[Answer]]) -> Entrant:
    side = Side([peer.group])
    side.freeze()
    answering = ThreadPoolExecutor(1).submit(lambda: (work(peer), time.monotonic()))

    def result() -> Result:
        answers, ended_at = answering.result()
        return Result(side.seconds(until=ended_at), answers)

    return Entrant(side, lambda: answering.done() and bool(answering.result()), result)


@contextlib.contextmanager
def enter_untuned(texts: list[str], *options: str, has_kernels: bool = True) -> Iterator[Entrant]:
    """Nightmill in a new home. One with its kernels and one without can race each other."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, home = product.prepare(Path(scratch), texts, is_tuned=False)
        with enter_nightmill(home, folder, *options, is_second=not has_kernels, has_kernels=has_kernels) as entrant:
            yield entrant


@contextlib.contextmanager
def enter_nightmill(
    home: Path, folder: Path, *options: str, is_second: bool = False, has_kernels: bool = True
) -> Iterator[Entrant]:
    """`nightmill run --no-cache`. A second one gets a network namespace, where the first one's cores are not locked."""
    command = ["unshare", "--map-root-user", "--net"] * is_second
    command += [product.NIGHTMILL, "run", str(folder), "--no-cache", "--json", *options]
    environment = os.environ | {"NIGHTMILL_HOME": str(home), "NIGHTMILL_LEASE_SECONDS": "600"}
    environment |= {} if has_kernels else {"NIGHTMILL_KERNELS": "off"}
    product.nightmill(home, "migrate")
    before = _last_attempt(home)
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, process_group=0) as process:
        side = Side([process.pid])
        try:
            while _last_attempt(home) == before and process.poll() is None:
                time.sleep(0.02)
            family = psutil.Process(process.pid).children(recursive=True)
            side.groups = {process.pid, *(os.getpgid(member.pid) for member in family)}
            side.freeze()
            yield Entrant(side, lambda: process.poll() is not None, lambda: _result(home, side))
        finally:
            if process.poll() is None:
                with side.turn():
                    process.terminate()
                    process.wait()


def _last_attempt(home: Path) -> Any:
    with contextlib.closing(sqlite3.connect(home / "nightmill.db")) as database:
        return database.execute("SELECT max(id) FROM attempts").fetchone()


def _result(home: Path, side: Side) -> Result:
    rows = product.rows(home)
    ended = max(datetime.fromisoformat(row["finished_at"]) for row in rows).timestamp()
    answers = [Answer(row["label"], row["prompt_tokens"], row["output_tokens"]) for row in rows]
    return Result(side.seconds(until=ended - time.time() + time.monotonic()), answers)
