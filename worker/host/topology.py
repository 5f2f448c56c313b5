"""Which cores the machine has, and which of them this process may use."""

import os
import re
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import psutil

from jobs.errors import NightmillError
from worker.host import cgroup
from worker.host.sysfs import parse_cpu_list, read

LIVE = Path("/")
# Cores of one kind differ by a few percent (boost bins); kinds differ by 20% or more.
_KIND_GAP = 0.87


@dataclass(frozen=True)
class Core:
    cpus: tuple[int, ...]  # its SMT siblings
    node: int
    kind: int  # 0 is the fastest


@dataclass(frozen=True)
class Machine:
    cores: tuple[Core, ...]
    allowed_cpus: frozenset[int]
    cpu_quota: float | None
    memory_bytes: int
    can_pin: bool = True

    @property
    def logical_cpus(self) -> int:
        return sum(len(core.cpus) for core in self.cores)

    @property
    def numa_nodes(self) -> int:
        return len({core.node for core in self.cores})


def read_machine(root: Path = LIVE) -> Machine:
    """`root` holds `sys` and `proc`: this machine's, or a copy of another's."""
    cpu_dir = root / "sys/devices/system/cpu"
    online = parse_cpu_list(read(cpu_dir / "online"))
    if not online:
        if root != LIVE:
            raise NightmillError(f"{root} is not a system root: it has no sys/devices/system/cpu/online.")
        return _machine_without_sysfs()
    allowed = online & (cgroup.cpuset(root) or online)
    if root == LIVE:
        allowed &= os.sched_getaffinity(0)
    nodes = {
        cpu: int(folder.name.removeprefix("node"))
        for folder in (root / "sys/devices/system/node").glob("node[0-9]*")
        for cpu in parse_cpu_list(read(folder / "cpulist"))
    }
    kinds = _kinds(root, online)
    siblings = sorted({_siblings(cpu_dir, cpu, online) for cpu in online})
    cores = tuple(Core(cpus, nodes.get(cpus[0], 0), kinds[cpus[0]]) for cpus in siblings)
    return Machine(cores, allowed, cgroup.cpu_quota(root), _memory_bytes(root))


def _siblings(cpu_dir: Path, cpu: int, online: frozenset[int]) -> tuple[int, ...]:
    topology = cpu_dir / f"cpu{cpu}/topology"
    listed = read(topology / "core_cpus_list") or read(topology / "thread_siblings_list")
    return tuple(sorted(parse_cpu_list(listed) & online | {cpu}))


def _kinds(root: Path, online: frozenset[int]) -> dict[int, int]:
    """Rank CPUs by the best evidence this kernel gives: Intel's own lists, capacity, then top clock."""
    lists = [read(root / f"sys/devices/{name}/cpus") for name in ("cpu_core", "cpu_atom", "cpu_lowpower")]
    listed = {cpu: kind for kind, text in enumerate(lists) for cpu in parse_cpu_list(text)}
    if online <= listed.keys():
        return listed
    for file in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        speeds = {cpu: int(read(root / f"sys/devices/system/cpu/cpu{cpu}" / file) or 0) for cpu in online}
        steps = pairwise(sorted(set(speeds.values()), reverse=True))
        borders = [slower for faster, slower in steps if slower < faster * _KIND_GAP]
        if borders and all(speeds.values()):
            return {cpu: sum(speed <= border for border in borders) for cpu, speed in speeds.items()}
    return dict.fromkeys(online, 0)


def _memory_bytes(root: Path) -> int:
    total = re.search(r"MemTotal:\s+(\d+) kB", read(root / "proc/meminfo"))
    return min(int(total[1]) * 1024 if total else 0, cgroup.memory_limit_bytes(root) or sys.maxsize)


def _machine_without_sysfs() -> Machine:
    count = psutil.cpu_count(logical=False) or 1
    cores = tuple(Core((cpu,), 0, 0) for cpu in range(count))
    return Machine(cores, frozenset(range(count)), None, psutil.virtual_memory().total, can_pin=False)
