"""Which build of the kernels this CPU is to use. Nothing is loaded, so the supervisor can ask too."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from worker.host.topology import LIVE, cpu_flags

_AVX2 = {"avx2", "fma", "f16c"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
# Fastest first, each with its name for people and the flags that setup.py's options need.
_BUILDS = {
    "avx512vnni": ("AVX-512 VNNI", _AVX512 | {"avx512_vnni"}),
    "avx512": ("AVX-512", _AVX512),
    "avx2": ("AVX2", _AVX2),
}


@dataclass(frozen=True)
class Choice:
    """Which build is used, and why. The field names are the keys of `kernels` in `doctor --json`."""

    in_use: str | None  # None leaves everything to llama.cpp
    reason: str
    is_fault: bool = False  # this CPU could run them, and nobody turned them off

    @property
    def library(self) -> Path:
        return Path(__file__).with_name(f"_{self.in_use}.abi3.so")

    def build_id(self) -> str:
        return f"{self.in_use}-{hashlib.sha256(self.library.read_bytes()).hexdigest()[:12]}"


def runnable_builds(root: Path = LIVE) -> list[str]:
    flags = cpu_flags(root) or set()
    return [name for name, (_, needed) in _BUILDS.items() if needed <= flags]


def choose(setting: str, root: Path = LIVE) -> Choice:
    if setting == "off":
        return Choice(None, "NIGHTMILL_KERNELS is off.")
    runnable = [name for name in runnable_builds(root) if setting in ("auto", name)]
    if not runnable:
        return Choice(None, "Nightmill's kernels need Linux and an x86 CPU with AVX2.")
    for name in runnable:
        title = _BUILDS[name][0]
        if setting == name:
            choice = Choice(name, f"NIGHTMILL_KERNELS asks for {title}.")
        elif name == runnable[0]:
            choice = Choice(name, f"{title} is the best that this CPU has.")
        else:
            choice = Choice(name, f"The compiler could not build those for {_BUILDS[runnable[0]][0]}.")
        if choice.library.is_file():
            return choice
    return Choice(None, "Nightmill's kernels were not built. Install it again, with GCC 11 or Clang 14 or later.", True)
