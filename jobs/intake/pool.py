"""Extraction in parallel, in processes whose crash or hang costs one file.

multiprocessing's pools do not serve. Their processes share one queue and its lock, which a crash can leave held,
and starting them without a fork imports from the working directory.
"""

import os
import pickle
import subprocess
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe, wait
from typing import Self

from jobs.intake.confinement import Confined
from jobs.intake.content import LONG_TEXT_CHARACTERS, MAX_MEMORY_BYTES, MAX_SECONDS, InMemory
from jobs.intake.extract import Extracted
from jobs.intake.tables import Columns
from jobs.store.states import State

_MAX_PROCESSES = 8
_AHEAD_FILES = 64
_AHEAD_BYTES = 20_000_000
_MAX_MEMBERS_GIVEN_UP = 5  # each costs another reading of the whole file
REST = "(the rest)"  # the row for those members that a reader never got to
_CRASHED = (
    f"Its reader crashed: it is damaged, or needs more than {MAX_MEMORY_BYTES / 1e9:.0f} GB of memory. "
    "Open it and save it again, or split it."
)


@dataclass(eq=False)
class _Order:
    """A file on its way through the pool."""

    file: str | InMemory
    member: str = ""  # the one being read
    given_up: dict[str, str] = field(default_factory=dict)
    deadline: float = 0.0
    items: deque[Extracted] = field(default_factory=deque)  # received, and not yet handed on
    size_bytes: int = 0  # of those
    received: int = 0
    awaits_word: bool = False
    is_done: bool = False


class Extractors:
    def __init__(self, ocr: bool, limit_seconds: float = MAX_SECONDS, columns: Columns | None = None) -> None:
        self._ocr = ocr
        self._columns = columns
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

    def each(self, files: Iterable[str | InMemory]) -> Iterator[Iterator[Extracted]]:
        """What `extract` gives for each file, in order. Take a file's items before asking for the next file."""
        waiting = iter(files)
        ahead: deque[_Order] = deque()
        for channel in list(self._busy):  # with the files of a call that was abandoned
            self._dismiss(channel)
        while self._fill(ahead, waiting):
            items = self._items_of_first(ahead, waiting)
            yield items
            deque(items, maxlen=0)
            ahead.popleft()

    def _fill(self, ahead: deque[_Order], waiting: Iterator[str | InMemory]) -> bool:
        """Whether any file is left."""
        while len(self._busy) < self._size and _has_room(ahead) and (file := next(waiting, None)) is not None:
            ahead.append(_Order(file))
            self._start(ahead[-1])
        return bool(ahead)

    def _items_of_first(self, ahead: deque[_Order], waiting: Iterator[str | InMemory]) -> Iterator[Extracted]:
        first = ahead[0]
        while first.items or not first.is_done:
            if first.items:
                first.size_bytes = 0
                yield first.items.popleft()
            else:
                # A process that is not listened to waits with its next item, so texts cannot pile up here.
                self._collect(list(ahead) if _has_room(ahead) else [first])
                self._fill(ahead, waiting)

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
            channel.send((order.file, self._ocr, self._columns, order.given_up, order.received))
        except OSError:
            self._give_up(channel, _CRASHED)

    def _collect(self, orders: list[_Order]) -> None:
        heard = {channel: order for channel, order in self._busy.items() if order in orders}
        for channel, order in heard.items():
            if order.awaits_word and not order.items:
                order.awaits_word, order.deadline = False, time.monotonic() + self._limit_seconds
                with suppress(OSError):  # it has died, as the next read will find
                    channel.send(None)
        heard = {channel: order for channel, order in heard.items() if not order.awaits_word}
        wait_seconds = min(order.deadline for order in heard.values()) - time.monotonic()
        ready = wait(list(heard), max(0, wait_seconds))
        now = time.monotonic()
        for channel, order in heard.items():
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
        order.deadline = time.monotonic() + self._limit_seconds
        if message is None:
            order.is_done = True
            del self._busy[channel]
        elif isinstance(message, str):
            order.member = message
        else:
            order.items.append(message)
            order.awaits_word = len(message.text) > LONG_TEXT_CHARACTERS
            order.member, order.received, order.size_bytes = "", order.received + 1, order.size_bytes + len(data)

    def _give_up(self, channel: Connection, reason: str) -> None:
        """On the member that was being read, if there was one, so that the others are still read."""
        order = self._busy[channel]
        self._dismiss(channel)
        if order.member and order.member not in order.given_up and len(order.given_up) < _MAX_MEMBERS_GIVEN_UP:
            order.given_up[order.member] = reason
            self._start(order)
            return
        if order.received:
            reason = f"From {order.member or 'here'} on, the files in it were not read. {reason}"
        order.items.append(Extracted(REST if order.received else "", State.FAILED, reason))
        order.is_done = True

    def _dismiss(self, channel: Connection) -> None:
        self._busy.pop(channel, None)
        self._children.pop(channel).kill()
        channel.close()


def _has_room(ahead: deque[_Order]) -> bool:
    return len(ahead) < _AHEAD_FILES and sum(order.size_bytes for order in ahead) < _AHEAD_BYTES
