"""Builds the kernels, once for each instruction set. The rest of the package is described in pyproject.toml."""

import os
import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("worker/kernels")
OPTIONS = ["-std=c++20", "-O2", "-g0", "-fvisibility=hidden", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv"]
OPTIONS += ["-Wall", "-Wextra", "-mavx2", "-mfma", "-mf16c"]
AVX512 = ["-DNIGHTMILL_AVX512", "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
INSTRUCTION_SETS = {"avx2": [], "avx512": AVX512, "avx512vnni": [*AVX512, "-DNIGHTMILL_VNNI", "-mavx512vnni"]}


class BuildKernels(build_ext):  # type: ignore[misc]
    """Compiles a library's files side by side. The libraries go one by one, as their objects have the same names."""

    def build_extensions(self) -> None:
        compile_in_turn = self.compiler.compile

        def compile_at_once(sources: list[str], **options: Any) -> list[str]:
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
                return list(threads.map(lambda source: compile_in_turn([source], **options)[0], sources))

        self.compiler.compile, self.parallel = compile_at_once, None
        super().build_extensions()


def kernels() -> list[Extension]:
    """Plain libraries for ctypes, so one wheel serves every Python. `doctor` tells of one that failed to build."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return []
    only = os.environ.get("ONLY_KERNELS")  # `make demo` saves time by naming the one that its CPU will use
    return [
        Extension(
            f"worker.kernels._{name}",
            sorted(map(str, SOURCES.glob("*.cpp"))),
            depends=sorted(map(str, SOURCES.glob("*.h"))),
            extra_compile_args=OPTIONS + options,
            optional=True,
            py_limited_api=True,
        )
        for name, options in INSTRUCTION_SETS.items()
        if name == only or not only
    ]


if __name__ == "__main__":
    setup(
        ext_modules=kernels(),
        cmdclass={"build_ext": BuildKernels},
        options={"bdist_wheel": {"py_limited_api": "cp311"}},
    )
