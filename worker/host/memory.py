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

# The probe must be far larger than any CPU cache.
_PROBE_BYTES, _PROBE_BYTES_PER_CPU = 512 * 2**20, 32 * 2**20
_PASSES = 5


def free_bytes(settings: Settings, held_bytes: int = 0) -> int:
    """Return the memory that a worker may use, including what its children hold. The page cache counts as free."""
    if settings.memory_gb:
        return round(settings.memory_gb * 1e9)
    free: int = psutil.virtual_memory().available
    headroom = cgroup.memory_headroom_bytes(Path("/"))
    return held_bytes + (free if headroom is None else min(free, headroom))


def siblings() -> list[psutil.Process]:
    """Return the children of this process's parent, which include this one."""
    parent = psutil.Process().parent()
    return parent.children() if parent else [psutil.Process()]


def private_bytes(processes: Sequence[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            memory = process.memory_info()
            total += memory.rss - getattr(memory, "shared", 0)
    return total


def bandwidth_bytes_per_second(cpus: Sequence[int], most_bytes: int) -> float:
    """Measure the best of a few passes in which each CPU reads its own array, as decoding reads weights."""
    import numpy as np

    each_bytes = min(max(_PROBE_BYTES // len(cpus), _PROBE_BYTES_PER_CPU), most_bytes // len(cpus))
    barrier = threading.Barrier(len(cpus))

    def passes(cpu: int) -> list[float]:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, [cpu])  # This pins the calling thread only.
        array = np.ones(max(1, each_bytes // 4), np.int32)
        marks = []
        for _ in range(_PASSES + 1):
            array.max()
            barrier.wait()
            marks.append(time.perf_counter())
        return marks

    with ThreadPoolExecutor(len(cpus)) as threads:
        ends: list[float] = [min(marks) for marks in zip(*threads.map(passes, cpus), strict=True)]
    return each_bytes * len(cpus) / min(later - earlier for earlier, later in pairwise(ends))
