"""The energy counters of Intel and AMD processors."""

from pathlib import Path

from jobs.store.energy import CPU
from worker.host.meters.meter import Absent, MeterError, plausible
from worker.host.sysfs import read

# A counter can wrap in five minutes, and a second wrap would not show.
_LONGEST_SECONDS = 120
_MOST_ZONE_WATTS = 1000
_ACCESS = (
    'Only root may read its counters. To let others, run as root: echo \'SUBSYSTEM=="powercap", ACTION=="add", '
    'RUN+="/bin/chmod a+r /sys%p/energy_uj"\' > /etc/udev/rules.d/70-rapl.rules && udevadm trigger -c add -s powercap'
)


class Rapl:
    name = "rapl"
    scope = CPU

    def __init__(self, powercap_dir: Path) -> None:
        # The packages and their DRAM. Core zones lie inside a package, and `psys` and `mmio` repeat it.
        named = {zone: read(zone / "name") for zone in sorted(powercap_dir.glob("intel-rapl:*"))}
        self._zones = [zone for zone, name in named.items() if name.startswith("package") or name == "dram"]
        if not self._zones:
            raise Absent(
                f"{powercap_dir} has no counters. Virtual machines have none; else try modprobe intel_rapl_msr."
            )
        self._last = self._counters()
        if self._last is None:
            raise MeterError(_ACCESS)
        if not any(self._last):
            raise Absent("Its counters stay at zero, as under some hypervisors.")

    def joules(self, seconds: float) -> float:
        before, after = self._last, self._counters()
        self._last = after
        if before is None or after is None:
            raise MeterError("a counter cannot be read")
        if seconds > _LONGEST_SECONDS:
            raise MeterError("it went unread for too long")
        microjoules = 0
        for zone, old, new in zip(self._zones, before, after, strict=True):
            top = read(zone / "max_energy_range_uj") if new < old else "0"
            if not top.isdigit():
                raise MeterError("a counter went backwards")
            if (used := new - old + int(top)) > 1e6 * _MOST_ZONE_WATTS * seconds:
                raise MeterError("a counter jumped, or was reset")
            microjoules += used
        return plausible(microjoules / 1e6 / seconds) * seconds

    def close(self) -> None:
        """It holds nothing open."""

    def _counters(self) -> list[int] | None:
        values = [read(zone / "energy_uj") for zone in self._zones]
        return [int(value) for value in values] if all(value.isdigit() for value in values) else None
