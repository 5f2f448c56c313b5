"""The meter interface, the polling of a wattmeter, and the programs that can be polled: ipmitool, or the user's."""

import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from typing import Protocol

from jobs.store.energy import MACHINE

TIMEOUT_SECONDS = 10
_MOST_WATTS = 20_000
_PRINTED_WATTS = re.compile(r'"?([-+]?\d+(?:\.\d*|,\d{1,2})?(?:e[-+]?\d+)?)"?\s*(?:w|watts?)?', re.IGNORECASE)


class MeterError(Exception):
    """A meter gave no figure, or one that cannot be true."""


class Absent(MeterError):
    """The machine has no such meter, or it is not set up."""


class Meter(Protocol):
    name: str
    scope: str

    def joules(self, seconds: float) -> float:
        """Return at once the energy since the last call, which was `seconds` ago, or raise MeterError."""

    def close(self) -> None: ...


def plausible(watts: float) -> float:
    if not 0 < watts <= _MOST_WATTS:
        raise MeterError(f"it read {watts:g} W")
    return watts


class Polled:
    """Sums a wattmeter's readings into joules. A thread polls it, as an answer can take seconds or never come."""

    def __init__(
        self, name: str, read_watts: Callable[[], float], interval_seconds: float, scope: str = MACHINE
    ) -> None:
        self.name, self.scope = name, scope
        self._read_watts = read_watts
        self._interval_seconds = interval_seconds
        self._lock = threading.Lock()
        self._watts = self._read()
        self._error: str | None = None  # of the latest poll
        self._missed: str | None = None  # the first error since the last call of `joules`
        self._joules = 0.0
        self._polled_at = self._counted_until = time.monotonic()
        self._closed = threading.Event()
        threading.Thread(target=self._poll, name=name, daemon=True).start()

    def joules(self, seconds: float) -> float:
        with self._lock:
            self._count()
            joules, self._joules = self._joules, 0.0
            missed, self._missed = self._missed, self._error
            if time.monotonic() - self._polled_at > 2 * (self._interval_seconds + TIMEOUT_SECONDS):
                missed = "it does not answer"
        if missed:
            raise MeterError(missed)
        return joules

    def close(self) -> None:
        self._closed.set()

    def _read(self) -> float:
        try:
            return plausible(self._read_watts())
        except MeterError:
            raise
        except Exception as error:  # Nothing that a device sends may stop the worker.
            raise MeterError(f"reading it raised {type(error).__name__}") from error

    def _count(self) -> None:
        """Add the energy up to now, taking the latest reading to hold until the next."""
        now = time.monotonic()
        self._joules += self._watts * (now - self._counted_until)
        self._counted_until = now

    def _poll(self) -> None:
        while not self._closed.wait(self._interval_seconds):
            try:
                watts, error = self._read(), None
            except MeterError as caught:
                watts, error = 0.0, str(caught)
            with self._lock:
                self._count()
                self._watts, self._error, self._polled_at = watts, error, time.monotonic()
                self._missed = self._missed or error


def ipmi_watts(ipmitool: str | None) -> float:
    if ipmitool is None:
        raise Absent("ipmitool is not installed. On a server with a BMC: apt-get install ipmitool")
    _, output = _run([ipmitool, "dcmi", "power", "reading"], subprocess.STDOUT)
    if "Could not open device" in output:
        raise MeterError(
            "It needs modprobe ipmi_devintf, and access to /dev/ipmi0: give that to the worker's group with a udev rule"
        )
    # The average that ipmitool prints beside this reading can span days.
    match = re.search(r"Instantaneous power reading:\s*(\d+) Watts", output)
    if "deactivated" in output or not match:
        raise MeterError("the BMC gives no DCMI power reading")
    return float(match[1])


def command_watts(command: str | None) -> float:
    if command is None:
        raise Absent("For a smart plug, set NIGHTMILL_METER_COMMAND to a shell command that prints watts.")
    # No error quotes the command or its output, as either may hold a password.
    status, output = _run(["/bin/sh", "-c", command], subprocess.DEVNULL)
    if status:
        raise MeterError(f"the command ended with exit code {status}")
    match = _PRINTED_WATTS.fullmatch(output.strip())
    if not match:
        raise MeterError("the command must print one number of watts, such as 84.5")
    return float(match[1].replace(",", "."))


def _run(arguments: list[str], stderr: int) -> tuple[int, str]:
    try:
        with subprocess.Popen(
            arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr, start_new_session=True
        ) as process:
            try:
                output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
            except BaseException:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # This ends the whole pipeline, and not only its shell.
                raise
    except subprocess.TimeoutExpired:
        raise MeterError(f"it gave no answer in {TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise MeterError(f"it cannot be run: {error.strerror}") from error
    return process.returncode, output.decode(errors="replace")
