"""The kernels for every instruction set, whatever this CPU has: without warnings, and under the sanitizers."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from setup import INSTRUCTION_SETS, OPTIONS
from tests.support import ROOT
from worker.kernels.choice import Choice, choose, runnable_builds

pytestmark = pytest.mark.skipif(
    not choose("avx2").in_use and not choose("avx2").is_fault, reason="This CPU lacks AVX2."
)


def compiler(*arguments):
    done = subprocess.run(["g++", *map(str, arguments)], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("name", INSTRUCTION_SETS)
def test_the_package_has_built_it(name):
    assert Choice(name, "").library.is_file()


@pytest.mark.parametrize("name", INSTRUCTION_SETS)
@pytest.mark.slow
def test_every_operation_is_right_and_clean_under_the_sanitizers(name, tmp_path):
    # Unoptimized, since with the tiles unrolled the sanitizers take many minutes to compile.
    options = [*OPTIONS, "-O0", "-g1", "-Werror", "-fPIC", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    if name in runnable_builds():
        options += INSTRUCTION_SETS[name]
    else:
        options += [option for option in INSTRUCTION_SETS[name] if option.startswith("-D")]
        options += ["-Wno-psabi", f"-I{ROOT / 'tests/support/emulated'}"]
    objects = {source: tmp_path / f"{source.stem}.o" for source in (ROOT / "worker/kernels").glob("*.cpp")}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        list(threads.map(lambda source: compiler(*options, "-c", source, "-o", objects[source]), objects))
    compiler(*options, "-shared", *objects.values(), "-o", tmp_path / "kernels.so")

    environment = os.environ | {
        "KERNELS_UNDER_TEST": str(tmp_path / "kernels.so"),
        # The sanitizer must come first, and needs C++'s library there to intercept exceptions.
        "LD_PRELOAD": " ".join(compiler(f"-print-file-name={one}") for one in ("libasan.so", "libstdc++.so")),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python itself frees little at its exit
    }
    command = [sys.executable, "-m", "pytest", "-qxs", "--noconftest", "tests/worker/kernels/test_kernel_operations.py"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout[-4000:] + done.stderr[-4000:]
