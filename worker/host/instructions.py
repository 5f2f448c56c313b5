"""The vector instructions that a CPU has, beside those that llama.cpp was built with."""

import re
from dataclasses import dataclass
from pathlib import Path

from worker.host.sysfs import read

# Ours, the kernel's and ggml's names.
_X86 = (
    ("AVX2", "avx2", "AVX2"),
    ("AVX-VNNI", "avx_vnni", "AVX_VNNI"),
    ("AVX-512", "avx512f", "AVX512"),
    ("AVX-512 VNNI", "avx512_vnni", "AVX512_VNNI"),
    ("AVX-512 BF16", "avx512_bf16", "AVX512_BF16"),
    ("AMX", "amx_int8", "AMX_INT8"),
)
_ARM = (
    ("NEON", "asimd", "NEON"),
    ("DOTPROD", "asimddp", "DOTPROD"),
    ("I8MM", "i8mm", "MATMUL_INT8"),
    ("SVE", "sve", "SVE"),
)


@dataclass(frozen=True)
class Instructions:
    cpu: list[str] | None  # None if the kernel does not say
    built: list[str] | None  # None if llama.cpp does not start
    unused: list[str]  # speed left on the table
    unsupported: list[str]  # would crash


def cpu_flags(root: Path) -> set[str] | None:
    listed = re.search(r"^(?:flags|Features)\s*:(.*)", read(root / "proc/cpuinfo"), re.MULTILINE)
    return set(listed[1].split()) if listed else None


def built_with(system_info: str) -> list[str]:
    """`system_info` is llama.cpp's own line."""
    switched_on = re.findall(r"(\w+) = 1", system_info)
    return [name for name, _, feature in (*_X86, *_ARM) if feature in switched_on]


def compare(root: Path, system_info: str | None) -> Instructions:
    flags = cpu_flags(root)
    cpu = None if flags is None else [name for name, flag, _ in (*_X86, *_ARM) if flag in flags]
    built = None if system_info is None else built_with(system_info)
    if cpu is None or built is None:
        return Instructions(cpu, built, [], [])
    return Instructions(cpu, built, [one for one in cpu if one not in built], [one for one in built if one not in cpu])
