"""Sampling the host's energy: from a meter where one works, and otherwise estimated from CPU time."""

import contextlib
import logging
import threading
import time

import psutil

from jobs.settings import Settings
from jobs.store.energy import CPU, ESTIMATE, MACHINE, MeterSample
from worker.host import meters
from worker.host.meters.meter import Absent, MeterError
from worker.host.topology import Machine

log = logging.getLogger(__name__)

_IDLE_WATTS_PER_CORE = 1.0
_EXTRA_WATTS_PER_BUSY_CORE = 7.0
RETRY_SECONDS = 300.0
# The host counts as idle once it has used less than this many cores for a while: meters lag, and fans run on.
_IDLE_CORES = 0.25
_SETTLING_SECONDS = 5


def _host_cpu_seconds() -> float:
    times = psutil.cpu_times()
    return float(sum(getattr(times, name, 0) for name in ("user", "nice", "system", "irq", "softirq")))


def estimate_scope(settings: Settings) -> str:
    """Return what an estimate covers: the default watts are a processor's, and a user's are taken at the wall."""
    return CPU if settings.idle_watts is None and settings.busy_watts is None else MACHINE


class Sampler:
    """Measures energy between calls of `sample`, which should be a few seconds apart. It never raises MeterError."""

    def __init__(self, settings: Settings, machine: Machine) -> None:
        self._settings = settings
        self._cores = len(machine.cores)
        self._idle_watts = _IDLE_WATTS_PER_CORE * self._cores if settings.idle_watts is None else settings.idle_watts
        default_busy_watts = self._idle_watts + _EXTRA_WATTS_PER_BUSY_CORE * self._cores
        self._busy_watts = max(self._idle_watts, settings.busy_watts or default_busy_watts)
        self._closed = threading.Event()
        self._failing = False
        self._best_meter, errors = meters.choose(settings)
        self.meter = self._best_meter
        faulty = [name for name, error in errors.items() if settings.meter == name or not isinstance(error, Absent)]
        for name in faulty:
            log.warning("The %s meter cannot be used: %s", name, errors[name])
        # A meter that the user set up is worth waiting for, even beside a lesser one that works.
        awaited = [name for name in faulty if not self.meter or name in ("command", "redfish")]
        if awaited:
            threading.Thread(target=self._keep_trying, args=(awaited[0],), daemon=True).start()
        self._since = self._busy_at = time.time()
        self._cpu_seconds = _host_cpu_seconds()

    def sample(self) -> MeterSample:
        """Return the energy used since the last sample."""
        since, cpu_before = self._since, self._cpu_seconds
        self._since, self._cpu_seconds = until, cpu_after = time.time(), _host_cpu_seconds()
        seconds, cpu_seconds = max(0.0, until - since), max(0.0, cpu_after - cpu_before)
        if cpu_seconds >= _IDLE_CORES * seconds:
            self._busy_at = until
        meter, joules = self.meter, self._measure(seconds)
        if self._best_meter is not meter:
            if meter:
                meter.close()
            self.meter = self._best_meter
            self._measure(seconds)  # The new meter's first figure must start now.
        if meter and joules is not None:
            is_whole = meter.scope == MACHINE
            is_idle = since - self._busy_at >= _SETTLING_SECONDS + self._settings.meter_seconds * is_whole
            idle_watts = self._settings.idle_watts if is_whole else None
            return MeterSample(since, until, joules, cpu_seconds, meter.name, meter.scope, idle_watts, is_idle)
        busy_seconds = min(seconds, cpu_seconds / self._cores)
        joules = self._idle_watts * (seconds - busy_seconds) + self._busy_watts * busy_seconds
        scope = estimate_scope(self._settings)
        return MeterSample(since, until, joules, cpu_seconds, ESTIMATE, scope, self._idle_watts)

    def close(self) -> None:
        self._closed.set()
        if self._best_meter:
            self._best_meter.close()

    def _measure(self, seconds: float) -> float | None:
        if not self.meter:
            return None
        try:
            joules = self.meter.joules(max(seconds, 1e-6))
        except MeterError as error:
            if not self._failing:
                log.warning("The %s meter failed: %s. Energy is estimated until it works.", self.meter.name, error)
            self._failing = True
            return None
        if self._failing:
            log.info("The %s meter works again.", self.meter.name)
        self._failing = False
        return joules

    def _keep_trying(self, name: str) -> None:
        """Retry a meter until it opens, as a BMC or a smart plug may come up after the worker."""
        while not self._closed.wait(RETRY_SECONDS):
            with contextlib.suppress(MeterError):
                self._best_meter = meters.candidates(self._settings)[name]()
                return
