"""Power meters, and the choice among them."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from jobs.settings import Settings
from worker.host.meters import kernel, redfish
from worker.host.meters.meter import Meter, MeterError, Polled, command_watts, ipmi_watts


def candidates(settings: Settings, root: Path | None = None) -> dict[str, Callable[[], Meter]]:
    """Return each meter's opener, best first: what the user set up, then the whole machine, then the CPU.

    `root` is a copy of another machine's files, of which only the meters in sysfs can be judged.
    """
    powercap_dir = root / "sys/class/powercap" if root else settings.powercap_dir
    hwmon_dir = root / "sys/class/hwmon" if root else settings.hwmon_dir
    seconds = settings.meter_seconds
    openers: dict[str, Callable[[], Meter]] = {
        "command": lambda: Polled("command", partial(command_watts, settings.meter_command), seconds),
        "redfish": lambda: Polled("redfish", redfish.connect(settings.redfish_url, settings.redfish_ca), seconds),
        "acpi": lambda: kernel.open_acpi(hwmon_dir, seconds),
        "ipmi": lambda: Polled("ipmi", partial(ipmi_watts, shutil.which("ipmitool")), seconds),
        "rapl": lambda: kernel.Rapl(powercap_dir),
    }
    return {name: opener for name, opener in openers.items() if not root or name in ("acpi", "rapl")}


def choose(settings: Settings, root: Path | None = None) -> tuple[Meter | None, dict[str, MeterError]]:
    """Return the first meter that works, if any, and the errors of those that were tried before it."""
    passed_over: dict[str, MeterError] = {}
    for name, opener in candidates(settings, root).items():
        if settings.meter in (name, "auto"):
            try:
                return opener(), passed_over
            except MeterError as error:
                passed_over[name] = error
    return None, passed_over
