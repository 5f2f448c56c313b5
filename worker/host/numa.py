"""The memory of one NUMA node: how much is free, and making a thread allocate there."""

import ctypes
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from worker.host.sysfs import read
from worker.host.topology import LIVE

# The C library has no wrappers for these, and libnuma is not installed everywhere.
_GET_AND_SET_MEMPOLICY = {"x86_64": (239, 238), "aarch64": (236, 237)}
_BIND = 2
_MOST_NODES = 1024
_WORD_BITS = 64
_Mask = ctypes.c_uint64 * (_MOST_NODES // _WORD_BITS)


def free_bytes(node: int, root: Path = LIVE) -> int:
    """Return the node's free memory, or 0 if the kernel does not say. The page cache counts as free."""
    listed = read(root / f"sys/devices/system/node/node{node}/meminfo")
    return 1024 * sum(map(int, re.findall(r" (?:MemFree|Active\(file\)|Inactive\(file\)): +(\d+) kB", listed)))


@contextmanager
def bound_to(node: int) -> Iterator[bool]:
    """Have this thread take memory only from the node, and yield whether the kernel agreed. Containers often refuse.

    Otherwise Linux takes another node's free pages before it drops this one's page cache.
    The node must have room, or the kernel kills a process to make some.
    """
    numbers = _GET_AND_SET_MEMPOLICY.get(platform.machine())
    if sys.platform != "linux" or not numbers or node >= _MOST_NODES:
        yield False
        return
    syscall, bits = ctypes.CDLL(None).syscall, ctypes.c_ulong(_MOST_NODES + 1)
    get_policy, set_policy = map(ctypes.c_long, numbers)
    mode, mask, only_node = ctypes.c_int(), _Mask(), _Mask()
    only_node[node // _WORD_BITS] = 1 << node % _WORD_BITS
    failed = syscall(get_policy, ctypes.byref(mode), mask, bits, None, ctypes.c_ulong(0))
    failed = failed or syscall(set_policy, _BIND, only_node, bits)
    try:
        yield not failed
    finally:
        if not failed:
            syscall(set_policy, mode, mask, bits)
