"""What a meter is."""

import threading
import time
from collections.abc import Callable
from typing import Protocol

from jobs.store.energy import MACHINE

MOST_WATTS = 20_000
TIMEOUT_SECONDS = 10


class MeterError(Exception):
    """It gave no figure, or one that cannot be true."""


class Absent(MeterError):
    """The machine has no such meter, or it is not set up."""


class Meter(Protocol):
    name: str
    scope: str

    def joules(self, seconds: float) -> float:
        """The energy since the last call, `seconds` ago. It returns at once, or raises MeterError."""

    def close(self) -> None: ...


def plausible(watts: float) -> float:
    if not 0 < watts <= MOST_WATTS:
        raise MeterError(f"it read {watts:g} W")
    return watts


class Polled:
    """A meter of watts. A thread asks it, as an answer can take seconds or never come."""

    def __init__(
        self, name: str, read_watts: Callable[[], float], interval_seconds: float, scope: str = MACHINE
    ) -> None:
        self.name, self.scope = name, scope
        self._read_watts = read_watts
        self._interval_seconds = interval_seconds
        self._lock = threading.Lock()
        self._watts = self._read()
        self._error: str | None = None  # as things stand
        self._missed: str | None = None  # at any time since the last call of `joules`
        self._joules = 0.0
        self._polled_at = self._counted_until = time.monotonic()
        self._over = threading.Event()
        threading.Thread(target=self._poll, name=name, daemon=True).start()

    def joules(self, seconds: float) -> float:
        with self._lock:
            self._count()
            joules, missed, self._joules, self._missed = self._joules, self._missed, 0.0, self._error
            if time.monotonic() - self._polled_at > 2 * (self._interval_seconds + TIMEOUT_SECONDS):
                missed = "it does not answer"
        if missed:
            raise MeterError(missed)
        return joules

    def close(self) -> None:
        self._over.set()

    def _read(self) -> float:
        try:
            return plausible(self._read_watts())
        except MeterError:
            raise
        except Exception as error:  # whatever a device sends, the night goes on
            raise MeterError(f"reading it raised {type(error).__name__}") from error

    def _count(self) -> None:
        """A figure holds until the next."""
        now = time.monotonic()
        self._joules += self._watts * (now - self._counted_until)
        self._counted_until = now

    def _poll(self) -> None:
        while not self._over.wait(self._interval_seconds):
            try:
                watts, error = self._read(), None
            except MeterError as caught:
                watts, error = 0.0, str(caught)
            with self._lock:
                self._count()
                self._watts, self._error, self._polled_at = watts, error, time.monotonic()
                self._missed = self._missed or error
