"""The kernel's small text files."""

from pathlib import Path

MAX_CPU_NUMBER = 65_535


def read(path: Path) -> str:
    """The file's content, or "" where this kernel or this user has no such file."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def parse_cpu_list(text: str) -> frozenset[int]:
    """`0-3,8` as a set. Raises ValueError for anything else."""
    cpus: set[int] = set()
    for part in filter(str.strip, text.split(",")):
        first, dash, last = part.partition("-")
        low, high = int(first), int(last if dash else first)
        if not low <= high <= MAX_CPU_NUMBER:
            raise ValueError(part)
        cpus.update(range(low, high + 1))
    return frozenset(cpus)


def format_cpu_list(cpus: frozenset[int] | tuple[int, ...]) -> str:
    firsts = sorted(cpu for cpu in cpus if cpu - 1 not in cpus)
    lasts = sorted(cpu for cpu in cpus if cpu + 1 not in cpus)
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
