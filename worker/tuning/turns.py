"""Timing rivals fairly on a machine whose speed drifts: all but one are frozen, and they change places often."""

import contextlib
import math
import os
import signal
import time
from collections.abc import Collection, Iterator


class Side:
    """Some process groups that run together, and the times at which they ran."""

    def __init__(self, groups: Collection[int]) -> None:
        self.groups = groups
        self._turns: list[tuple[float, float]] = []

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        started = time.monotonic()
        self._signal(signal.SIGCONT)
        try:
            yield
        finally:
            self.freeze()
            self._turns.append((started, time.monotonic()))

    def seconds(self, since: float = -math.inf, until: float = math.inf) -> float:
        """How long it ran between two readings of `time.monotonic`, which all processes of a host share."""
        return sum(max(0.0, min(until, ended) - max(since, started)) for started, ended in self._turns)

    def _signal(self, number: int) -> None:
        for group in self.groups:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
