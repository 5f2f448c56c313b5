"""`python -m install.prerequisites`: name all that the set-up lacks at once, before anything slow begins."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

GB = 10**9
_DISK_BYTES = 2 * GB  # .venv, and the source and objects of llama.cpp; the model is weighed by `install.model`
_PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
_COMMANDS = {
    "apt-get": {"compiler": "install build-essential", "venv": f"install {_PYTHON}-venv"},
    "dnf": {"compiler": "install gcc gcc-c++", "venv": f"install {_PYTHON}-pip"},
    "zypper": {"compiler": "install gcc gcc-c++", "venv": f"install {_PYTHON.replace('.', '')}-pip"},
    "pacman": {"compiler": "-S base-devel", "venv": "-S python"},
}
_PROGRAM = "#include <vector>\nint main() { return std::vector<int>().size(); }"


def install_advice(need: str) -> str:
    for manager, commands in _COMMANDS.items():
        if shutil.which(manager):
            return f"Install it with: {'sudo ' if os.geteuid() else ''}{manager} {commands[need]}"
    return "Install it with this system's package manager."


def compiles(standard: str) -> bool:
    command = [*shlex.split(os.environ.get("CXX", "c++")), f"-std={standard}", "-fsyntax-only", "-xc++", "-"]
    try:
        return not subprocess.run(command, input=_PROGRAM, text=True, capture_output=True).returncode
    except OSError:
        return False


def missing_prerequisites(folder: Path) -> list[str]:
    problems = []
    # Debian's Python has `venv` without the part of it that brings pip.
    if not importlib.util.find_spec("ensurepip"):
        problems.append(f"Python's venv is missing. {install_advice('venv')}")
    if not compiles("c++17"):
        problems.append(f"There is no working C++ compiler. {install_advice('compiler')}")
    free = shutil.disk_usage(folder).free
    if free < _DISK_BYTES:
        problems.append(
            f"The set-up needs {_DISK_BYTES / GB:.0f} GB of disk but {folder} has {free / GB:.1f} GB free. "
            "Make room, or move the checkout."
        )
    return problems


def main() -> None:
    problems = missing_prerequisites(Path.cwd())
    if problems:
        sys.exit("\n".join([*problems, "Then run the same command again."]))
    if not compiles("c++20"):
        print("This compiler is too old for Nightmill's kernels, which double the speed. They need GCC 11 or Clang 14.")


if __name__ == "__main__":
    main()
