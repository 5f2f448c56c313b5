"""Install Nightmill and its models from this folder, with no network and no compiler."""

# This is a bundle's install.py. It has only the standard library, and may be started by an older Python.
from __future__ import annotations

import argparse
import ctypes.util
import json
import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
_MODEL_DIR = "from jobs.settings import load_settings; print(load_settings().model_dir)"


def mismatches(made_for: dict[str, Any]) -> list[str]:
    problems = []
    python = "{}.{}".format(*made_for["python"])
    if list(sys.version_info[:2]) != made_for["python"]:
        problems.append(f"This bundle is for Python {python}, not {platform.python_version()}. Use python{python}.")
    if platform.machine() != made_for["machine"]:
        problems.append(f"This bundle is for {made_for['machine']}, not {platform.machine()}.")
    elif platform.machine() == "x86_64" and "avx2" not in Path("/proc/cpuinfo").read_text().split():
        problems.append("This bundle needs a CPU with AVX2.")
    glibc = platform.libc_ver()[1]
    if _numbers(glibc) < _numbers(made_for["glibc"]):
        problems.append(
            f"This bundle needs glibc {made_for['glibc']}, and this system has {glibc or 'none'}. "
            "Make it on the same release of Linux as this, or an older one."
        )
    if not ctypes.util.find_library("gomp"):
        problems.append(
            "OpenMP's library is missing. Install the package libgomp1 (Debian, SUSE) or libgomp (Red Hat)."
        )
    return problems


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]


def install_packages(folder: Path) -> None:
    print(f"Installing the packages into {folder}", flush=True)
    venv.create(folder, symlinks=True)
    wheels = sorted((HERE / "wheels").glob("*.whl"))
    pip = next(wheel for wheel in wheels if wheel.name.startswith("pip-"))
    # The reinstall is forced, as a newer bundle's Nightmill may have the same version number.
    options = ["--isolated", "install", "--quiet", "--no-index", "--no-deps", "--force-reinstall"]
    subprocess.run([folder / "bin/python", pip / "pip", *options, *wheels], check=True)


def install_models(folder: Path, name: str) -> None:
    model_dir = Path(subprocess.check_output([folder / "bin/python", "-Pc", _MODEL_DIR], text=True).rstrip("\n"))
    for model in (HERE / "models").iterdir():
        if not (model_dir / model.name).exists():
            print(f"Copying {model.name} into {model_dir}", flush=True)
            unfinished = shutil.copytree(model, model_dir / f".{model.name}.copying", dirs_exist_ok=True)
            Path(unfinished).rename(model_dir / model.name)
    # It fetches nothing: this packs the weights of both models for this CPU, and shows that they load.
    subprocess.run([folder / "bin/nightmill", "models", "pull", name], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path.home() / "nightmill", help="default: ~/nightmill")
    folder = parser.parse_args().folder.resolve()
    made_for = json.loads((HERE / "bundle.json").read_text())
    problems = mismatches(made_for)
    if folder.is_dir() and any(folder.iterdir()) and not (folder / "pyvenv.cfg").exists():
        problems.append(f"{folder} holds other files. Name a new folder to install into.")
    if problems:
        sys.exit("\n".join(problems))
    install_packages(folder)
    install_models(folder, made_for["model"])
    print(f"Done. Try: {folder}/bin/nightmill run FOLDER --summarize --model {made_for['model']}")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError:
        sys.exit("The install failed, for the reason above. It can be run again.")
    except OSError as error:
        sys.exit(f"The install failed: {error}")
