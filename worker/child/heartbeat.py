"""A shift's heartbeat: it renews the claims, reports usage, and fetches the shift's directive."""

import logging
import os
import resource
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import psutil
from sqlalchemy.exc import DBAPIError

from jobs.settings import Settings
from jobs.store import shifts
from jobs.store.chats import CHAT_USE, ChatUse
from jobs.store.database import Database, SchemaChanged
from jobs.store.failures import explain
from jobs.store.shifts import HeartbeatUpdate, TimelineRow
from jobs.store.states import Directive
from jobs.store.step_types import EngineWork
from worker.host import sysfs

log = logging.getLogger(__name__)
_ROW_SECONDS = 60
_OVERHEAD: Mapping[int | None, float] = {None: 1.0}
FOR_CHAT: Mapping[int | None, float] = {CHAT_USE: 1.0}


class Timeline:
    """Cuts a shift into rows of about a minute, each with its tokens, temperature and clock speed."""

    def __init__(self, settings: Settings, cpus: Collection[int]) -> None:
        self.work = EngineWork()  # the engine's, since the shift began
        self._hwmon_dir = settings.hwmon_dir
        self._cpus = cpus
        self._since = time.time()
        self._stored = EngineWork()

    def due(self, now: float, is_last: bool) -> TimelineRow | None:
        work = self.work - self._stored
        if not (work.prompt_tokens or work.decoded_tokens) or not (is_last or now - self._since >= _ROW_SECONDS):
            return None
        celsius = sysfs.temperature_celsius(self._hwmon_dir)
        return TimelineRow(self._since, now, work, celsius, sysfs.clock_mhz(self._cpus))

    def forget(self, stored: TimelineRow | None) -> None:
        if stored:
            self._since, self._stored = stored.until, self._stored + stored.work


class CpuAccount:
    """Divides this process's CPU time among the attempts that it is spent on."""

    def __init__(self, otherwise: Mapping[int | None, float]) -> None:
        self._lock = threading.Lock()
        self._since = time.time()
        self._mark = time.process_time()
        self._shares = self._otherwise = otherwise
        self._used: defaultdict[int | None, float] = defaultdict(float)

    def switch(self, shares: Mapping[int | None, float]) -> None:
        with self._lock:
            self._collect()
            self._shares = shares

    def rest(self) -> None:
        self.switch(self._otherwise)

    @contextmanager
    def charging(self, shares: Mapping[int | None, float]) -> Iterator[None]:
        self.switch(shares)
        try:
            yield
        finally:
            self.rest()

    def add(self, attempt_id: int, cpu_seconds: float) -> None:
        """Charge the attempt for CPU time that another process spent on it."""
        with self._lock:
            self._used[attempt_id] += cpu_seconds

    def peek(self) -> tuple[float, float, dict[int | None, float]]:
        """Return the start and end of the unreported period, and the CPU seconds of each attempt in it."""
        with self._lock:
            self._collect()
            return self._since, time.time(), dict(self._used)

    def forget(self, until: float, reported: Mapping[int | None, float]) -> None:
        with self._lock:
            self._since = until
            left = {key: used - reported.get(key, 0.0) for key, used in self._used.items()}
            self._used = defaultdict(float, {key: used for key, used in left.items() if used > 0})

    def _collect(self) -> None:
        now = time.process_time()
        for key, share in self._shares.items():
            self._used[key] += (now - self._mark) * share
        self._mark = now


class Heartbeat:
    """A thread that beats while the work moves. When it falls silent, the shift is rescued."""

    def __init__(
        self, database: Database, settings: Settings, shift_id: int, cpus: Collection[int] = (), is_chat: bool = False
    ) -> None:
        self.directive = Directive.WORK
        self.cpu_account = CpuAccount(FOR_CHAT if is_chat else _OVERHEAD)
        self.chat = ChatUse()
        self.loading = True
        self.work = (0.0, 0.0, 0.0)  # HeartbeatUpdate's work_done, work_in_flight and work_seconds
        self.timeline = Timeline(settings, cpus)
        self._database = database
        self._shift_id = shift_id
        self._settings = settings
        self._ticks = 0
        self._in_touch = True
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)

    def keep_going(self) -> bool:
        """Note progress, and return whether to go on. It must be cheap, as every node of a graph calls it."""
        self._ticks += 1
        return self.directive is not Directive.STOP

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()
        self._beat(is_last=True)

    def _run(self) -> None:
        hang_seconds, lease_seconds = self._settings.hang_seconds, self._settings.lease_seconds
        seen, moved_at = self._progress(), time.monotonic()
        while not self._stopped.wait(min(2.0, lease_seconds / 4)):
            progress = self._progress()
            if progress != seen:
                seen, moved_at = progress, time.monotonic()
            stuck_seconds = time.monotonic() - moved_at
            if stuck_seconds < hang_seconds:
                self._beat()
            elif stuck_seconds > hang_seconds + 3 * lease_seconds:
                os._exit(1)  # Another host's supervisor has rescued the shift, and cannot kill this child.

    def _progress(self) -> tuple[int, int]:
        # Mapping a large model can take minutes with no callback, but it shows as memory that grows.
        return self._ticks, psutil.Process().memory_info().rss >> 24 if self.loading else 0

    def _beat(self, is_last: bool = False) -> None:
        since, until, used = self.cpu_account.peek()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        timeline_row = self.timeline.due(until, is_last)
        update = HeartbeatUpdate(since, until, used, *self.work, peak, timeline_row, self.chat)
        try:
            self.directive = shifts.heartbeat(self._database, self._shift_id, update)
        except SchemaChanged:
            self.directive = Directive.STOP
        except DBAPIError as error:
            if self._in_touch:
                log.warning("A worker process cannot report to the database: %s", explain(error))
            self._in_touch = False
        else:
            self._in_touch = True
            self.cpu_account.forget(until, used)
            self.timeline.forget(timeline_row)
