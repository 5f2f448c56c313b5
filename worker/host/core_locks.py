"""Locks that keep two workers on one host off the same cores, whatever their users, homes and databases."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from jobs.errors import NightmillError
from worker.host.placement import CoreSet
from worker.host.topology import Machine


class CoreLocks:
    """Locks on cores. Each is a name in Linux's abstract socket namespace, which is freed when its holder dies."""

    def __init__(self, machine: Machine, wanted: list[CoreSet], name: str) -> None:
        self._name = name
        self._wanted = wanted
        self._can_lock = machine.can_pin
        self._core_of = {cpu: core.cpus[0] for core in machine.cores for cpu in core.cpus}
        self._held: dict[int, socket.socket] = {}

    def acquire(self) -> list[CoreSet]:
        """Take those of the wanted cores that are free, and return all that are now held."""
        if not self._can_lock:
            return self._wanted
        held = [replace(core_set, cpus=tuple(filter(self._take, core_set.cpus))) for core_set in self._wanted]
        return [core_set for core_set in held if core_set.cpus]

    def release(self) -> None:
        while self._held:
            self._held.popitem()[1].close()

    def _take(self, cpu: int) -> bool:
        if cpu not in self._held:
            lock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)  # It is bound, but never listens.
            try:
                lock.bind(f"\0{self._name}-core-{self._core_of[cpu]}")
            except OSError as error:
                lock.close()
                if error.errno == errno.EADDRINUSE:
                    return False
                raise
            self._held[cpu] = lock
        return True


@contextmanager
def holding_all(machine: Machine, core_sets: list[CoreSet], name: str) -> Iterator[None]:
    """Lock all these cores or raise, as a worker on any of them would spoil a measurement."""
    locks = CoreLocks(machine, core_sets, name)
    try:
        if locks.acquire() != core_sets:
            raise NightmillError(
                "A worker is using the cores. Wait for it, pause its jobs, or choose others with --cores."
            )
        yield
    finally:
        locks.release()
