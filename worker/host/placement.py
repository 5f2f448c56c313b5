"""Dividing a machine into core sets, and pinning a process to one."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from jobs.errors import UsageError
from worker.host.sysfs import format_cpu_list, parse_cpu_list
from worker.host.topology import Machine


@dataclass(frozen=True)
class CoreSet:
    cpus: tuple[int, ...]  # one logical CPU of each physical core
    node: int
    kind: int

    def __str__(self) -> str:
        return format_cpu_list(self.cpus)


def place(machine: Machine, cores: str | None = None) -> list[CoreSet]:
    """Return one core set per kind of core and NUMA node, fastest first, or those that `cores` spells out."""
    if cores is not None:
        return _parse_cores(machine, cores)
    budget = len(machine.cores) if machine.cpu_quota is None else max(1, int(machine.cpu_quota))
    groups: dict[tuple[int, int], list[int]] = {}
    for core in machine.cores:
        usable = machine.allowed_cpus.intersection(core.cpus)
        if usable:
            groups.setdefault((core.kind, core.node), []).append(min(usable))
    core_sets = []
    for (kind, node), cpus in sorted(groups.items()):
        if budget > 0:
            core_sets.append(CoreSet(tuple(sorted(cpus[:budget])), node, kind))
        budget -= len(cpus)
    return core_sets


def spans_nodes(core_sets: Sequence[CoreSet]) -> bool:
    return len({core_set.node for core_set in core_sets}) > 1


def divide(core_sets: Sequence[CoreSet], cores_per_child: int) -> list[CoreSet]:
    """Split each core set into as many runs of neighbouring cores as it has room for. No core is left over."""
    divided = []
    for core_set in core_sets:
        size = len(core_set.cpus)
        count = max(1, size // cores_per_child)
        edges = pairwise(size * number // count for number in range(count + 1))
        divided += [replace(core_set, cpus=core_set.cpus[start:stop]) for start, stop in edges]
    return divided


def _parse_cores(machine: Machine, typed: str) -> list[CoreSet]:
    try:
        groups = [parse_cpu_list(group) for group in typed.split("/")]
    except ValueError:
        groups = []
    if not groups or not all(groups):
        raise UsageError.naming("{cores} takes CPU numbers such as 0-7, or 0-3/4-7 for two processes, not {!r}.", typed)
    outside = frozenset().union(*groups) - machine.allowed_cpus
    if outside:
        raise UsageError.naming(
            "{cores} names CPU {}, but this process may use only {}.",
            format_cpu_list(outside),
            format_cpu_list(machine.allowed_cpus),
        )
    core_sets = []
    free = set(machine.cores)
    for group in groups:
        chosen = [core for core in machine.cores if group.intersection(core.cpus)]
        if not free.issuperset(chosen):
            raise UsageError.naming("{cores} {} gives one physical core to two processes.", typed)
        free.difference_update(chosen)
        cpus = sorted(min(group.intersection(core.cpus)) for core in chosen)
        core_sets.append(CoreSet(tuple(cpus), chosen[0].node, chosen[0].kind))
    return core_sets


def pin(cpus: tuple[int, ...]) -> None:
    """Confine every thread of this process. Threads started later inherit the mask."""
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), cpus)
