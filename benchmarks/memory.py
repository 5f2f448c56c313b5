"""The time of a command, and the peak memory of it and its child processes together."""

import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tests.support.site import Site, family


@dataclass(frozen=True)
class Use:
    seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_bytes / 1e6:,.0f} MB"


def measure(site: Site, *arguments: object) -> Use:
    """By sampling, as the peak that Linux reports at a process's end includes the size of the one that started it."""
    started, peak_bytes = time.perf_counter(), 0
    process = site.start(*arguments)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family(process)))
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(process.output.read_text())
    return Use(time.perf_counter() - started, peak_bytes)
