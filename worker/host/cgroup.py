"""The limits that control groups (v1 and v2) put on this process."""

from pathlib import Path

from worker.host.sysfs import parse_cpu_list, read


def cpu_quota(root: Path) -> float | None:
    """Return the tightest quota in CPUs. It does not show in the affinity mask, and threads beyond it crawl."""
    quotas = []
    for group in _groups(root, "cpu"):
        quota, _, period = read(group / "cpu.max").partition(" ")
        quota = quota or read(group / "cpu.cfs_quota_us")
        period = period or read(group / "cpu.cfs_period_us")
        if quota.isdigit() and period.isdigit():
            quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def cpuset(root: Path) -> frozenset[int] | None:
    for group in _groups(root, "cpuset"):
        cpus = read(group / "cpuset.cpus.effective") or read(group / "cpuset.effective_cpus")
        if cpus:
            return parse_cpu_list(cpus)
    return None


def memory_limit_bytes(root: Path) -> int | None:
    return min(filter(None, map(_memory_limit, _groups(root, "memory"))), default=None)


def _memory_limit(group: Path) -> int | None:
    """Count `memory.high` too: above it, the model's pages are dropped and read again for every token."""
    limits = (read(group / name) for name in ("memory.max", "memory.high", "memory.limit_in_bytes"))
    return min((int(limit) for limit in limits if limit.isdigit()), default=None)


def memory_headroom_bytes(root: Path) -> int | None:
    """Return the bytes left under the tightest limit. Cached files count as free, as the kernel drops them first."""
    left = []
    for group in _groups(root, "memory"):
        limit = _memory_limit(group)
        used = read(group / "memory.current") or read(group / "memory.usage_in_bytes")
        stat = dict(line.split()[:2] for line in read(group / "memory.stat").splitlines())
        cached = sum(int(stat.get(f"total_{name}", stat.get(name, 0))) for name in ("active_file", "inactive_file"))
        if limit and used.isdigit():
            left.append(max(0, limit - int(used) + cached))
    return min(left, default=None)


def _groups(root: Path, controller: str) -> list[Path]:
    """Return the folders of this process's group and its ancestors, nearest first. A limit on any of them holds."""
    groups: list[Path] = []
    for line in read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(name.lstrip("/"))
            groups += [mount / level for level in (group, *group.parents)]
            if "," in controllers:
                groups += [mount.with_name(controllers) / level for level in (group, *group.parents)]
    return groups
