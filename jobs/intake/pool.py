"""Extracts files in parallel, in processes whose crash or hang costs one file.

multiprocessing's pools will not do. Their processes share one queue and its lock, which a crash can leave held,
and starting them without a fork imports from the working directory.
"""

import os
import pickle
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Self

from jobs.intake.confinement import Confined, confine
from jobs.intake.content import MAX_MEMORY_BYTES, MAX_SECONDS, Extracted, InMemory
from jobs.intake.extract import Extraction
from jobs.intake.formats import format_of
from jobs.intake.tables import Columns
from jobs.store.states import State

_MAX_PROCESSES = 8
_AHEAD_FILES = 64
_AHEAD_BYTES = 20_000_000
_SHORT_TEXT_BYTES = 20_000
_LONG_TEXT_CHARACTERS = 10_000_000  # a reader holds no other text while one so long is stored
_MAX_MEMBERS_GIVEN_UP = 5  # each costs another reading of the whole file
REST = "(the rest)"  # the row for those members that a reader never got to
_CRASHED = (
    f"Its reader crashed: it is damaged, or needs more than {MAX_MEMORY_BYTES / 1e9:.0f} GB of memory. "
    "Open it and save it again, or split it."
)


@dataclass(eq=False)
class _Reading:
    """A file on its way through the pool."""

    file: str | InMemory
    member: str = ""  # the one being read
    given_up: dict[str, str] = field(default_factory=dict)
    deadline: float = 0.0
    items: deque[Extracted] = field(default_factory=deque)  # received, and not yet handed on
    size_bytes: int = 0  # of `items`
    received: int = 0
    is_paused: bool = False
    is_done: bool = False


class Extractors:
    def __init__(self, ocr: bool, limit_seconds: float = MAX_SECONDS, columns: Columns | None = None) -> None:
        self._ocr = ocr
        self._columns = columns
        self._limit_seconds = limit_seconds
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._size = min(cpus, _MAX_PROCESSES)
        self._children: dict[Connection, Confined] = {}
        self._busy: dict[Connection, _Reading] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for channel in list(self._children):
            self._dismiss(channel)

    def each(self, files: Iterable[str | InMemory]) -> Iterator[Iterator[Extracted]]:
        """Yield each file's items, in order. Consume a file's items before asking for the next file."""
        waiting = iter(files)
        ahead: deque[_Reading] = deque()
        for channel in list(self._busy):  # with the files of a call that was abandoned
            self._dismiss(channel)
        while self._fill(ahead, waiting):
            items = self._items_of_first(ahead, waiting)
            yield items
            deque(items, maxlen=0)
            ahead.popleft()

    def _fill(self, ahead: deque[_Reading], waiting: Iterator[str | InMemory]) -> bool:
        """Start as many files as there is room for, and return whether any file is left."""
        while len(self._busy) < self._size and _has_room(ahead) and (file := next(waiting, None)) is not None:
            ahead.append(_Reading(file))
            if isinstance(file, InMemory) and not self._columns and _is_short_text(file):
                # It needs no parser, and the trip to a process would take several times as long as reading it.
                ahead[-1].items += Extraction(self._ocr).of(file)
                ahead[-1].is_done = True
            else:
                self._start(ahead[-1])
        return bool(ahead)

    def _items_of_first(self, ahead: deque[_Reading], waiting: Iterator[str | InMemory]) -> Iterator[Extracted]:
        first = ahead[0]
        while first.items or not first.is_done:
            if first.items:
                first.size_bytes = 0
                yield first.items.popleft()
            else:
                # A process that is not listened to waits with its next item, so texts cannot pile up here.
                self._collect(list(ahead) if _has_room(ahead) else [first])
                self._fill(ahead, waiting)

    def _start(self, reading: _Reading) -> None:
        for channel in [channel for channel in self._children if channel not in self._busy]:
            if self._children[channel].process.poll() is None:
                break
            self._dismiss(channel)  # it died while idle, which is no file's fault
        else:
            channel, theirs = Pipe()
            with theirs:
                self._children[channel] = Confined(__name__, [], theirs.fileno(), subprocess.DEVNULL)
        self._busy[channel] = reading
        reading.member, reading.deadline = "", time.monotonic() + self._limit_seconds
        try:
            channel.send((reading.file, self._ocr, self._columns, reading.given_up, reading.received))
        except OSError:
            self._give_up(channel, _CRASHED)

    def _collect(self, readings: list[_Reading]) -> None:
        listened = {channel: reading for channel, reading in self._busy.items() if reading in readings}
        for channel, reading in listened.items():
            if reading.is_paused and not reading.items:
                reading.is_paused, reading.deadline = False, time.monotonic() + self._limit_seconds
                with suppress(OSError):  # it has died, as the next read will find
                    channel.send(None)
        listened = {channel: reading for channel, reading in listened.items() if not reading.is_paused}
        wait_seconds = min(reading.deadline for reading in listened.values()) - time.monotonic()
        ready = wait(list(listened), max(0, wait_seconds))
        now = time.monotonic()
        for channel, reading in listened.items():
            if channel in ready:
                self._receive(channel, reading)
            elif now >= reading.deadline:
                limit = f"{self._limit_seconds:g} seconds"
                self._give_up(channel, f"Reading it took more than {limit}. Open it and save it again, or split it.")

    def _receive(self, channel: Connection, reading: _Reading) -> None:
        try:
            data = channel.recv_bytes()
        except (EOFError, OSError):
            self._give_up(channel, _CRASHED)
            return
        message = pickle.loads(data)
        reading.deadline = time.monotonic() + self._limit_seconds
        if message is None:
            reading.is_done = True
            del self._busy[channel]
        elif isinstance(message, str):
            reading.member = message
        else:
            reading.items.append(message)
            reading.is_paused = len(message.text) > _LONG_TEXT_CHARACTERS
            reading.member = ""
            reading.received += 1
            reading.size_bytes += len(data)

    def _give_up(self, channel: Connection, reason: str) -> None:
        """Fail the member that was being read and read the others again, or else fail the rest of the file."""
        reading = self._busy[channel]
        self._dismiss(channel)
        if reading.member and reading.member not in reading.given_up and len(reading.given_up) < _MAX_MEMBERS_GIVEN_UP:
            reading.given_up[reading.member] = reason
            self._start(reading)
            return
        if reading.received:
            reason = f"From {reading.member or 'here'} on, the files in it were not read. {reason}"
        reading.items.append(Extracted(REST if reading.received else "", State.FAILED, reason))
        reading.is_done = True

    def _dismiss(self, channel: Connection) -> None:
        self._busy.pop(channel, None)
        self._children.pop(channel).kill()
        channel.close()


def _is_short_text(file: InMemory) -> bool:
    """Return whether the file is a short plain text in UTF-8, whose encoding need not be guessed."""
    is_short = len(file.data) <= _SHORT_TEXT_BYTES and format_of(file.name) == format_of(".txt")
    return is_short and file.data.decode(errors="replace").encode() == file.data


def _has_room(ahead: deque[_Reading]) -> bool:
    return len(ahead) < _AHEAD_FILES and sum(reading.size_bytes for reading in ahead) < _AHEAD_BYTES


def _serve(pool: Connection) -> None:
    """Run in the child. For each file, send each member's path before reading it, each item, and then None."""
    while True:
        file, ocr, columns, given_up, sent_before = pool.recv()
        source = Path(file) if isinstance(file, str) else file
        for item in islice(Extraction(ocr, pool.send, given_up, columns).of(source), sent_before, None):
            data, is_long = pickle.dumps(item), len(item.text) > _LONG_TEXT_CHARACTERS
            del item  # or it would be held while the next is read
            pool.send_bytes(data)
            del data
            if is_long:
                pool.recv()  # the parent has stored it
        pool.send(None)


if __name__ == "__main__":
    confine()
    _serve(Connection(os.dup(sys.stdin.fileno())))
