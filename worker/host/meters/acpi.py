"""The ACPI power meter of many servers."""

from collections.abc import Callable
from pathlib import Path

from worker.host.meters.meter import Absent, MeterError
from worker.host.sysfs import read


def find(hwmon_dir: Path) -> Callable[[], float]:
    # By name, as graphics cards have a `power1_average` too. The kernel has put the files in both places.
    places = (place for chip in sorted(hwmon_dir.glob("hwmon*")) for place in (chip / "device", chip))
    files = (
        place / "power1_average"
        for place in places
        if "power_meter" in (read(place / "name"), read(place.parent / "name"))
    )
    file = next((file for file in files if file.exists()), None)
    if file is None:
        raise Absent(f"{hwmon_dir} has no power_meter. On a server, try modprobe acpi_power_meter.")

    def watts() -> float:
        if not (microwatts := read(file)).isdigit():
            raise MeterError(f"{file} cannot be read")
        return int(microwatts) / 1e6

    return watts
