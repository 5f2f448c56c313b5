"""Reading the kernel's small text files: CPU lists, temperature and clock speed."""

from collections.abc import Collection
from pathlib import Path
from statistics import fmean

_MAX_CPU_NUMBER = 65_535
_CPU_CHIPS = ("coretemp", "k10temp", "zenpower", "cpu_thermal")
_HOTTEST_CELSIUS = 150


def read(path: Path) -> str:
    """Return the file's text, or "" if it is missing or this user may not read it."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def parse_cpu_list(text: str) -> frozenset[int]:
    """Parse a CPU list such as `0-3,8`. Raise ValueError for anything else."""
    cpus: set[int] = set()
    for part in filter(str.strip, text.split(",")):
        first, dash, last = part.partition("-")
        low, high = int(first), int(last if dash else first)
        if not low <= high <= _MAX_CPU_NUMBER:
            raise ValueError(part)
        cpus.update(range(low, high + 1))
    return frozenset(cpus)


def format_cpu_list(cpus: frozenset[int] | tuple[int, ...]) -> str:
    firsts = sorted(cpu for cpu in cpus if cpu - 1 not in cpus)
    lasts = sorted(cpu for cpu in cpus if cpu + 1 not in cpus)
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


def temperature_celsius(hwmon_dir: Path) -> float | None:
    """Return the hottest CPU sensor's reading, or the hottest ACPI sensor's where the CPU has none."""
    chips = {chip: read(chip / "name") for chip in hwmon_dir.glob("hwmon*")}
    for names in (_CPU_CHIPS, ("acpitz",)):
        values = [read(file) for chip, name in chips.items() if name in names for file in chip.glob("temp*_input")]
        plausible = [int(value) for value in values if value.isdigit() and int(value) < 1000 * _HOTTEST_CELSIUS]
        if plausible:
            return max(plausible) / 1000
    return None


def clock_mhz(cpus: Collection[int], root: Path = Path("/")) -> float | None:
    """Return the mean clock speed of these CPUs at this instant."""
    values = [read(root / f"sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_cur_freq") for cpu in cpus]
    known = [int(value) / 1000 for value in values if value.isdigit()]
    return fmean(known) if known else None
