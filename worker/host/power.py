"""Power meters: RAPL where it can be read, and otherwise an estimate from CPU time."""

import time
from pathlib import Path

import psutil

from jobs.settings import Settings
from jobs.store.energy import ESTIMATE
from jobs.store.records import Reading
from worker.host.sysfs import read
from worker.host.topology import Machine

RAPL = "rapl"
IDLE_WATTS_PER_CORE = 1.0
BUSY_WATTS_PER_CORE = 8.0
_IMPOSSIBLE_WATTS = 10_000


def rapl_zones(powercap_dir: Path) -> list[Path]:
    """The packages and their DRAM. Core zones lie inside a package, and `psys` and `mmio` repeat it."""
    named = {zone: read(zone / "name") for zone in sorted(powercap_dir.glob("intel-rapl:*"))}
    zones = [zone for zone, name in named.items() if name.startswith("package") or name == "dram"]
    # Some hypervisors show counters that stay at zero.
    return zones if all(_counters(zones) or [0]) else []


def _counters(zones: list[Path]) -> list[int] | None:
    values = [read(zone / "energy_uj") for zone in zones]
    return [int(value) for value in values] if all(value.isdigit() for value in values) else None


def _host_cpu_seconds() -> float:
    times = psutil.cpu_times()
    return float(sum(getattr(times, name, 0) for name in ("user", "nice", "system", "irq", "softirq")))


class Sampler:
    """Cuts the host's energy into readings. Sample every few seconds: a counter can wrap in minutes."""

    def __init__(self, settings: Settings, machine: Machine) -> None:
        self._cores = cores = len(machine.cores)
        self._idle_watts = IDLE_WATTS_PER_CORE * cores if settings.idle_watts is None else settings.idle_watts
        self._busy_watts = settings.busy_watts or BUSY_WATTS_PER_CORE * cores
        self._zones = rapl_zones(settings.powercap_dir)
        self._last = (time.time(), _host_cpu_seconds(), _counters(self._zones))

    def sample(self) -> Reading:
        """The energy since the last sample. A stretch that the counters missed is estimated."""
        since, cpu_before, before = self._last
        until, cpu_after, after = self._last = (time.time(), _host_cpu_seconds(), _counters(self._zones))
        cpu_seconds = max(0.0, cpu_after - cpu_before)
        seconds = max(0.0, until - since)
        measured = self._measured(before, after) if before and after else 0.0
        if 0 < measured <= _IMPOSSIBLE_WATTS * seconds:
            return Reading(since, until, measured, cpu_seconds, RAPL)
        busy_seconds = min(seconds, cpu_seconds / self._cores)
        joules = self._idle_watts * (seconds - busy_seconds) + self._busy_watts * busy_seconds
        return Reading(since, until, joules, cpu_seconds, ESTIMATE)

    def _measured(self, before: list[int], after: list[int]) -> float:
        microjoules = 0
        for zone, old, new in zip(self._zones, before, after, strict=True):
            microjoules += new - old + (int(read(zone / "max_energy_range_uj") or 0) if new < old else 0)
        return microjoules / 1e6
