"""`python -m install.bundle LLAMA_WHEELS TAR [MODEL]`: one file with all that a machine without a network needs."""

import json
import platform
import subprocess
import sys
import tarfile
import tempfile
from itertools import chain
from pathlib import Path

from jobs.cli.progress import Bar
from jobs.errors import NightmillError
from jobs.settings import load_settings
from worker.models import library
from worker.models.catalogue import EMBEDDING, GB, HubModel, parse_model

HERE = Path(__file__).parent
TOP = Path("nightmill-bundle")


def gather_wheels(llama_wheels: Path, folder: Path) -> None:
    """Build a wheel of every package, and of pip itself, as Debian's Python has none until it is fetched."""
    print("Gathering the packages, and compiling Nightmill's kernels", flush=True)
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--wheel-dir", folder]
    command += ["--constraint", HERE.parent / "constraints.txt", *llama_wheels.glob("*.whl"), HERE.parent, "pip"]
    if subprocess.run(list(map(str, command))).returncode:
        raise NightmillError("Could not gather the packages; pip says why above.")


def main(llama_wheels: str, target: str, name: str | None = None) -> None:
    settings = load_settings(model=name)
    model = parse_model(settings.model)
    if not isinstance(model, HubModel):
        raise NightmillError(f"MODEL is a name from `nightmill models list`. Carry {model} beside the bundle.")
    with Bar() as bar:
        paths = [library.fetch(wanted, settings, bar.say, bar.show, runs_here=False) for wanted in (model, EMBEDDING)]
    made_for = {"python": sys.version_info[:2], "machine": platform.machine(), "glibc": platform.libc_ver()[1]}
    file = Path(target)
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        scratch = Path(folder)
        gather_wheels(Path(llama_wheels), scratch / "wheels")
        (scratch / "bundle.json").write_text(json.dumps(made_for | {"model": model.name}))
        with tarfile.open(scratch / file.name, "w", dereference=True) as tar:
            tar.add(HERE / "from_bundle.py", TOP / "install.py")
            tar.add(scratch / "bundle.json", TOP / "bundle.json")
            tar.add(scratch / "wheels", TOP / "wheels")
            for shard in chain.from_iterable(map(library.shard_files, paths)):
                tar.add(shard, TOP / "models" / shard.parent.name / shard.name)
        (scratch / file.name).replace(file)
    print(f"The bundle is {file} ({file.stat().st_size / GB:.1f} GB). On the other machine:")
    print(f"  tar -xf {file.name} && python3 {TOP}/install.py")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (NightmillError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
