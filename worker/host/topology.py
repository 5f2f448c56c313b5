"""The machine's CPUs: their cores, which of those this process may use, and their vector instructions."""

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
# Each instruction set has our name, the kernel's and ggml's.
_INSTRUCTION_SETS = (
    ("AVX2", "avx2", "AVX2"),
    ("AVX-VNNI", "avx_vnni", "AVX_VNNI"),
    ("AVX-512", "avx512f", "AVX512"),
    ("AVX-512 VNNI", "avx512_vnni", "AVX512_VNNI"),
    ("AVX-512 BF16", "avx512_bf16", "AVX512_BF16"),
    ("AMX", "amx_int8", "AMX_INT8"),
    ("NEON", "asimd", "NEON"),
    ("DOTPROD", "asimddp", "DOTPROD"),
    ("I8MM", "i8mm", "MATMUL_INT8"),
    ("SVE", "sve", "SVE"),
)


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


@dataclass(frozen=True)
class Instructions:
    cpu: list[str] | None  # None if the kernel does not say
    built: list[str] | None  # None if llama.cpp does not start
    unused: list[str]  # The CPU has these, but the build does not use them.
    unsupported: list[str]  # The build uses these, and would crash.


def read_machine(root: Path = LIVE) -> Machine:
    """Read the topology from `sys` and `proc` under `root`, which may be a copy of another machine's."""
    cpu_dir = root / "sys/devices/system/cpu"
    online = parse_cpu_list(read(cpu_dir / "online"))
    if not online and root != LIVE:
        raise NightmillError(f"{root} is not a system root: it has no sys/devices/system/cpu/online.")
    if not online:
        count = psutil.cpu_count(logical=False) or 1
        cores = tuple(Core((cpu,), 0, 0) for cpu in range(count))
        return Machine(cores, frozenset(range(count)), None, psutil.virtual_memory().total, can_pin=False)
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


def cpu_flags(root: Path) -> set[str] | None:
    listed = re.search(r"^(?:flags|Features)\s*:(.*)", read(root / "proc/cpuinfo"), re.MULTILINE)
    return set(listed[1].split()) if listed else None


def built_with(system_info: str) -> list[str]:
    """Return the instruction sets that llama.cpp's system info line says it was built with."""
    switched_on = re.findall(r"(\w+) = 1", system_info)
    return [name for name, _, feature in _INSTRUCTION_SETS if feature in switched_on]


def compare_instructions(root: Path, system_info: str | None) -> Instructions:
    flags = cpu_flags(root)
    cpu = None if flags is None else [name for name, flag, _ in _INSTRUCTION_SETS if flag in flags]
    built = None if system_info is None else built_with(system_info)
    if cpu is None or built is None:
        return Instructions(cpu, built, [], [])
    unused = [name for name in cpu if name not in built]
    return Instructions(cpu, built, unused, [name for name in built if name not in cpu])
