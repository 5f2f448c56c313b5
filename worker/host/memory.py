"""How much memory is free, and how fast it is."""

import contextlib
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import psutil

from jobs.settings import Settings
from worker.host import cgroup

# Far more than any cache.
_PROBE_BYTES, _PROBE_BYTES_PER_CPU = 512 * 2**20, 32 * 2**20
_PASSES = 5


def free_bytes(settings: Settings, held_bytes: int = 0) -> int:
    """What a worker may use, given that its children hold this much already. The page cache counts as free."""
    if settings.memory_gb:
        return round(settings.memory_gb * 1e9)
    free: int = psutil.virtual_memory().available
    headroom = cgroup.memory_headroom_bytes(Path("/"))
    return held_bytes + (free if headroom is None else min(free, headroom))


def private_bytes(processes: Sequence[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            memory = process.memory_info()
            total += memory.rss - getattr(memory, "shared", 0)
    return total


def bandwidth_bytes_per_second(cpus: Sequence[int], most_bytes: int) -> float:
    """The best of a few passes in which each CPU reads through an array of its own, as decoding reads weights."""
    import numpy as np

    each_bytes = min(max(_PROBE_BYTES // len(cpus), _PROBE_BYTES_PER_CPU), most_bytes // len(cpus))
    line = threading.Barrier(len(cpus))

    def passes(cpu: int) -> list[float]:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, [cpu])  # this thread only
        array, marks = np.ones(max(1, each_bytes // 4), np.int32), []
        for _ in range(_PASSES + 1):
            array.max()
            line.wait()
            marks.append(time.perf_counter())
        return marks

    with ThreadPoolExecutor(len(cpus)) as threads:
        ends: list[float] = [min(marks) for marks in zip(*threads.map(passes, cpus), strict=True)]
    return each_bytes * len(cpus) / min(later - earlier for earlier, later in pairwise(ends))
