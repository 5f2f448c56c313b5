"""Meters that are read by running a program: ipmitool, or the user's own."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Callable

from worker.host.meters.meter import TIMEOUT_SECONDS, Absent, MeterError

_IPMI_WATTS = re.compile(r"Instantaneous power reading:\s*(\d+) Watts")
_IPMI_ACCESS = (
    "It needs modprobe ipmi_devintf, and access to /dev/ipmi0: give that to the worker's group with a udev rule"
)
_WATTS = re.compile(r'"?([-+]?\d+(?:\.\d*|,\d{1,2})?(?:e[-+]?\d+)?)"?\s*(?:w|watts?)?', re.IGNORECASE)


def ipmi(ipmitool: str | None) -> Callable[[], float]:
    if ipmitool is None:
        raise Absent("ipmitool is not installed. On a server with a BMC: apt-get install ipmitool")

    def watts() -> float:
        _, said = _run([ipmitool, "dcmi", "power", "reading"], subprocess.STDOUT)
        if "Could not open device" in said:
            raise MeterError(_IPMI_ACCESS)
        # The average beside it can span days.
        if "deactivated" in said or not (found := _IPMI_WATTS.search(said)):
            raise MeterError("the BMC gives no DCMI power reading")
        return float(found[1])

    return watts


def command(line: str | None) -> Callable[[], float]:
    if line is None:
        raise Absent("For a smart plug, set NIGHTMILL_METER_COMMAND to a shell command that prints watts.")

    def watts() -> float:
        # Neither the command nor its output is quoted: either may hold a password.
        status, said = _run(["/bin/sh", "-c", line], subprocess.DEVNULL)
        if status:
            raise MeterError(f"the command ended with exit code {status}")
        if not (found := _WATTS.fullmatch(said.strip())):
            raise MeterError("the command must print one number of watts, such as 84.5")
        return float(found[1].replace(",", "."))

    return watts


def _run(arguments: list[str], stderr: int) -> tuple[int, str]:
    try:
        with subprocess.Popen(
            arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr, start_new_session=True
        ) as process:
            try:
                said, _ = process.communicate(timeout=TIMEOUT_SECONDS)
            except BaseException:
                with contextlib.suppress(ProcessLookupError):  # the whole pipeline, not only its shell
                    os.killpg(process.pid, signal.SIGKILL)
                raise
    except subprocess.TimeoutExpired:
        raise MeterError(f"it gave no answer in {TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise MeterError(f"it cannot be run: {error.strerror}") from error
    return process.returncode, said.decode(errors="replace")
