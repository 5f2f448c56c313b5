"""Extraction in parallel, in processes whose crash or hang costs one file.

multiprocessing's pools do not serve. Their processes share one queue and its lock, which a crash can leave held,
and starting them without a fork imports from the working directory.
"""

import os
import pickle
import subprocess
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe, wait
from typing import Self

from jobs.intake.confinement import Confined
from jobs.intake.extract import Extracted
from jobs.intake.limits import MAX_MEMORY_BYTES, MAX_SECONDS
from jobs.store.states import State

_MAX_PROCESSES = 8
_AHEAD_FILES = 64
_AHEAD_BYTES = 200_000_000
_MAX_MEMBERS_GIVEN_UP = 5  # each costs another reading of the whole file
_CRASHED = (
    f"Its reader crashed: it is damaged, or needs more than {MAX_MEMORY_BYTES / 1e9:.0f} GB of memory. "
    "Open it and save it again, or split it."
)


@dataclass
class _Order:
    """A file on its way through the pool."""

    file: str
    member: str = ""  # the one being read
    given_up: dict[str, str] = field(default_factory=dict)
    deadline: float = 0.0
    items: list[Extracted] | None = None
    size_bytes: int = 0


class Extractors:
    def __init__(self, ocr: bool, limit_seconds: float = MAX_SECONDS) -> None:
        self._ocr = ocr
        self._limit_seconds = limit_seconds
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._size = min(cpus, _MAX_PROCESSES)
        self._children: dict[Connection, Confined] = {}
        self._busy: dict[Connection, _Order] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for channel in list(self._children):
            self._dismiss(channel)

    def each(self, files: Iterable[str]) -> Iterator[list[Extracted]]:
        """What `extract` gives for each file, in order."""
        waiting = iter(files)
        ahead: list[_Order] = []
        exhausted = False
        while ahead or not exhausted:
            while not exhausted and self._has_room(ahead):
                if (file := next(waiting, None)) is None:
                    exhausted = True
                else:
                    ahead.append(_Order(file))
                    self._start(ahead[-1])
            if ahead and (items := ahead[0].items) is not None:
                del ahead[0]
                yield items
            elif self._busy:
                self._collect()

    def _has_room(self, ahead: list[_Order]) -> bool:
        return (
            len(self._busy) < self._size
            and len(ahead) < _AHEAD_FILES
            and sum(order.size_bytes for order in ahead) < _AHEAD_BYTES
        )

    def _start(self, order: _Order) -> None:
        for channel in [channel for channel in self._children if channel not in self._busy]:
            if self._children[channel].process.poll() is None:
                break
            self._dismiss(channel)  # it died while idle, which is no file's fault
        else:
            channel, theirs = Pipe()
            with theirs:
                self._children[channel] = Confined(
                    "jobs.intake.extract_process", [], theirs.fileno(), subprocess.DEVNULL
                )
        self._busy[channel] = order
        order.member, order.deadline = "", time.monotonic() + self._limit_seconds
        try:
            channel.send((order.file, self._ocr, order.given_up))
        except OSError:
            self._give_up(channel, _CRASHED)

    def _collect(self) -> None:
        wait_seconds = min(order.deadline for order in self._busy.values()) - time.monotonic()
        ready = wait(list(self._busy), max(0, wait_seconds))
        now = time.monotonic()
        for channel, order in list(self._busy.items()):
            if channel in ready:
                self._receive(channel, order)
            elif now >= order.deadline:
                limit = f"{self._limit_seconds:g} seconds"
                self._give_up(channel, f"Reading it took more than {limit}. Open it and save it again, or split it.")

    def _receive(self, channel: Connection, order: _Order) -> None:
        try:
            data = channel.recv_bytes()
        except (EOFError, OSError):
            self._give_up(channel, _CRASHED)
            return
        message = pickle.loads(data)
        if isinstance(message, str):
            order.member, order.deadline = message, time.monotonic() + self._limit_seconds
        else:
            order.items, order.size_bytes = message, len(data)
            del self._busy[channel]

    def _give_up(self, channel: Connection, reason: str) -> None:
        """On the member that was being read, if there was one, so that the others are still read."""
        order = self._busy[channel]
        self._dismiss(channel)
        if order.member and order.member not in order.given_up and len(order.given_up) < _MAX_MEMBERS_GIVEN_UP:
            order.given_up[order.member] = reason
            self._start(order)
        else:
            order.items = [Extracted(state=State.FAILED, error=reason)]

    def _dismiss(self, channel: Connection) -> None:
        self._busy.pop(channel, None)
        self._children.pop(channel).kill()
        channel.close()
