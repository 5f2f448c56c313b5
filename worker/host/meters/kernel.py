"""The meters that Linux offers in sysfs: the ACPI power meter of many servers, and the RAPL counters of the CPU."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from jobs.store.energy import CPU, MACHINE
from worker.host.meters.meter import Absent, MeterError, Polled, plausible
from worker.host.sysfs import read

# NVIDIA Grace has these meters for each socket, and none for the machine. Each includes those after it.
_GRACE_DOMAINS = ("Module", "Grace", "CPU")
# A RAPL counter can wrap in five minutes, and a second wrap would not show.
_LONGEST_SECONDS = 120
_MOST_ZONE_WATTS = 1000
_RAPL_ACCESS = (
    'Only root may read its counters. To let others, run as root: echo \'SUBSYSTEM=="powercap", ACTION=="add", '
    'RUN+="/bin/chmod a+r /sys%p/energy_uj"\' > /etc/udev/rules.d/70-rapl.rules && udevadm trigger -c add -s powercap'
)


def open_acpi(hwmon_dir: Path, interval_seconds: float) -> Polled:
    # The name decides, as graphics cards have a `power1_average` too. Kernels differ on which folder has the files.
    places = (place for chip in sorted(hwmon_dir.glob("hwmon*")) for place in (chip / "device", chip))
    devices = [
        place
        for place in places
        if "power_meter" in (read(place / "name"), read(place.parent / "name")) and (place / "power1_average").exists()
    ]
    if not devices:
        raise Absent(f"{hwmon_dir} has no power_meter. On a server, try modprobe acpi_power_meter.")
    sockets = _grace_sockets(devices)
    return Polled("acpi", partial(_watts, sockets or devices[:1]), interval_seconds, CPU if sockets else MACHINE)


def _grace_sockets(devices: Sequence[Path]) -> list[Path]:
    """Return the most inclusive meter of each socket."""
    widest: dict[str, Path] = {}
    for domain in _GRACE_DOMAINS:
        for device in devices:
            if match := re.fullmatch(rf"{domain} Power Socket (\d+)", read(device / "power1_oem_info")):
                widest.setdefault(match[1], device)
    return list(widest.values())


def _watts(devices: Sequence[Path]) -> float:
    total = 0
    for file in (device / "power1_average" for device in devices):
        microwatts = read(file)
        if not microwatts.isdigit():
            raise MeterError(f"{file} cannot be read")
        total += int(microwatts)
    return total / 1e6


class Rapl:
    name = "rapl"
    scope = CPU

    def __init__(self, powercap_dir: Path) -> None:
        # Only packages and their DRAM count: core zones lie inside a package, and `psys` and `mmio` repeat it.
        named = {zone: read(zone / "name") for zone in sorted(powercap_dir.glob("intel-rapl:*"))}
        self._zones = [zone for zone, name in named.items() if name.startswith("package") or name == "dram"]
        if not self._zones:
            raise Absent(
                f"{powercap_dir} has no counters. Virtual machines have none; else try modprobe intel_rapl_msr."
            )
        self._last = self._counters()
        if self._last is None:
            raise MeterError(_RAPL_ACCESS)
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
            used = new - old + int(top)
            if used > 1e6 * _MOST_ZONE_WATTS * seconds:
                raise MeterError("a counter jumped, or was reset")
            microjoules += used
        return plausible(microjoules / 1e6 / seconds) * seconds

    def close(self) -> None:
        """Do nothing, as no file is held open."""

    def _counters(self) -> list[int] | None:
        values = [read(zone / "energy_uj") for zone in self._zones]
        return [int(value) for value in values] if all(value.isdigit() for value in values) else None
