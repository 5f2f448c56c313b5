"""Temperature and clock speed, where the machine tells them."""

from collections.abc import Collection
from pathlib import Path
from statistics import fmean

from worker.host.sysfs import read

_CPU_CHIPS = ("coretemp", "k10temp", "zenpower", "cpu_thermal")
_HOTTEST_CELSIUS = 150


def temperature_celsius(hwmon_dir: Path) -> float | None:
    """The hottest of the CPUs' sensors. Those of ACPI stand in where the CPU has none."""
    chips = {chip: read(chip / "name") for chip in hwmon_dir.glob("hwmon*")}
    for names in (_CPU_CHIPS, ("acpitz",)):
        values = [read(file) for chip, name in chips.items() if name in names for file in chip.glob("temp*_input")]
        if sane := [int(value) / 1000 for value in values if value.isdigit() and int(value) < 1000 * _HOTTEST_CELSIUS]:
            return max(sane)
    return None


def clock_mhz(cpus: Collection[int], root: Path = Path("/")) -> float | None:
    """The mean over these CPUs, at this instant."""
    values = [read(root / f"sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_cur_freq") for cpu in cpus]
    known = [int(value) / 1000 for value in values if value.isdigit()]
    return fmean(known) if known else None
