"""`python -m install.llama FOLDER [--portable]`: build a wheel of llama-cpp-python into FOLDER.

The source and the objects stay in build/llama.cpp, so a build that is stopped goes on where it was.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

HERE = Path(__file__).parent
WORK = HERE.parent / "build/llama.cpp"
LOG = WORK / "build.log"
_OBJECTS = 36  # about; only for the progress line
_COMPILER_BYTES = 10**9
_LINE_SECONDS = 10
# What every x86 server since 2013 has. Nightmill's kernels choose their own instructions as they start.
_PORTABLE = ["-DGGML_NATIVE=OFF", *(f"-DGGML_{name}=ON" for name in ("SSE42", "AVX", "AVX2", "BMI2", "FMA", "F16C"))]


def fetch_source() -> Path:
    """Return the source of llama-cpp-python. pip fetches it, as it knows the user's index and checks the hash."""
    pins = (HERE.parent / "constraints.txt").read_text().split()
    pin = next(line for line in pins if line.replace("_", "-").startswith("llama-cpp-python=="))
    source = WORK / f"llama_cpp_python-{pin.partition('==')[2]}"
    if not source.is_dir():
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            _run("Fetching llama.cpp", ["download", "--no-binary", ":all:", "--dest", scratch, pin])
            subprocess.run(["tar", "-xzf", f"{source.name}.tar.gz"], cwd=scratch, check=True)
            (Path(scratch) / source.name).rename(source)
    return source


def build(source: Path, folder: Path, is_portable: bool) -> None:
    options = [f"-DCMAKE_PROJECT_llama_cpp_INCLUDE={HERE / 'llama.cmake'}"]
    options += _PORTABLE if is_portable else ["-DGGML_NATIVE=ON"]
    os.environ["CMAKE_ARGS"] = f"{shlex.join(options)} {os.environ.get('CMAKE_ARGS', '')}"
    compilers = min(len(os.sched_getaffinity(0)), psutil.virtual_memory().available // _COMPILER_BYTES)
    os.environ.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(max(1, compilers)))
    shutil.rmtree(folder, ignore_errors=True)
    objects = source / "objects"
    command = ["wheel", "--no-cache-dir", f"-Cbuild-dir={objects}", "--wheel-dir", str(folder), str(source)]
    _run("Compiling llama.cpp", command, objects)


def _run(what: str, pip_arguments: list[str], objects: Path | None = None) -> None:
    """Run pip with this environment's build tools, as a new copy of them for each try would make CMake start again."""
    print(what, flush=True)
    command = [sys.executable, "-m", "pip", *pip_arguments, "--no-deps", "--no-build-isolation", "--verbose"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (
        LOG.open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | {"PATH": path}) as pip,
    ):
        said_at = time.monotonic()
        while pip.poll() is None:
            time.sleep(0.1)
            if time.monotonic() - said_at > _LINE_SECONDS:
                said_at = time.monotonic()
                done = f": {min(0.99, len(list(objects.rglob('*.o'))) / _OBJECTS):.0%}" if objects else ""
                print(f"{what}{done}", flush=True)
    if pip.returncode:
        ending = "\n".join(LOG.read_text(errors="replace").splitlines()[-15:])
        sys.exit(f"{ending}\n{what} failed. The whole log is in {LOG}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--portable", action="store_true", help="for any x86 CPU with AVX2, not for this one alone")
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    try:
        build(fetch_source(), options.folder, options.portable)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
