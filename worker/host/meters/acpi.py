"""The ACPI power meter of many servers."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from jobs.store.energy import CPU, MACHINE
from worker.host.meters.meter import Absent, MeterError, Polled
from worker.host.sysfs import read

# NVIDIA Grace has these for each socket, and none for the machine. Each takes in those after it.
_GRACE_DOMAINS = ("Module", "Grace", "CPU")


def open_meter(hwmon_dir: Path, interval_seconds: float) -> Polled:
    # By name, as graphics cards have a `power1_average` too. The kernel has put the files in both places.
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
    """The widest meter of each socket."""
    widest: dict[str, Path] = {}
    for domain in _GRACE_DOMAINS:
        for device in devices:
            if found := re.fullmatch(rf"{domain} Power Socket (\d+)", read(device / "power1_oem_info")):
                widest.setdefault(found[1], device)
    return list(widest.values())


def _watts(devices: Sequence[Path]) -> float:
    total = 0
    for file in (device / "power1_average" for device in devices):
        if not (microwatts := read(file)).isdigit():
            raise MeterError(f"{file} cannot be read")
        total += int(microwatts)
    return total / 1e6
