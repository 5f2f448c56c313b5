"""What the set-up says before it begins. `.ci/check-install` tries the installs themselves."""

import json
import platform
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from install import bundle, from_bundle, prerequisites
from install import model as model_step
from jobs.errors import NightmillError
from jobs.settings import Settings
from tests.support import tiny_embedding
from tests.support.site import Site
from worker.models import library
from worker.models.catalogue import CATALOGUE, EMBEDDING, GB

MODEL = CATALOGUE["granite-1b"]
THIS_MACHINE = {"python": sys.version_info[:2], "machine": platform.machine(), "glibc": platform.libc_ver()[1]}


def test_make_names_a_missing_compiler_and_its_package_before_it_installs_anything(tmp_path):
    shutil.copytree(Site.checkout / "install", tmp_path / "install")
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(Site.checkout / name, tmp_path)
    (programs := tmp_path / "programs").mkdir()
    (programs / "dnf").touch(0o755)
    command = [shutil.which("make"), "demo", f"PYTHON={sys.executable}"]
    done = subprocess.run(command, cwd=tmp_path, env={"PATH": str(programs)}, capture_output=True, text=True)
    assert done.returncode and "no working C++ compiler" in done.stderr and "dnf install gcc gcc-c++" in done.stderr
    assert not (tmp_path / ".venv").exists()


def test_all_that_is_lacking_is_named_at_once(tmp_path, monkeypatch):
    assert prerequisites.missing_prerequisites(tmp_path) == []
    monkeypatch.setitem(sys.modules, "ensurepip", None)
    monkeypatch.setenv("CXX", "false")
    monkeypatch.setattr(prerequisites, "_DISK_BYTES", 10**9 * GB)
    venv, compiler, disk = prerequisites.missing_prerequisites(tmp_path)
    assert "venv is missing" in venv and "compiler" in compiler and str(tmp_path) in disk


def test_too_little_memory_or_disk_for_the_model_is_found_without_the_network(tmp_path):
    with pytest.raises(NightmillError, match=r"needs a machine with 1000000 GB of memory"):
        model_step.check(replace(MODEL, memory_bytes=10**6 * GB))
    huge = replace(MODEL, recipe=replace(MODEL.recipe, download_bytes=10**6 * GB))
    with pytest.raises(NightmillError, match="Set NIGHTMILL_MODEL_DIR to a larger disk"):
        library.check_room(huge, Settings(model_dir=tmp_path / "not/made/yet"))


def test_a_bundle_brings_the_embedding_model_to_a_machine_that_has_only_the_language_model(site, tiny, monkeypatch):
    """The packages are left out, as they take minutes to build."""
    for machine in ("online", "offline"):
        site.folder({f"{MODEL.name}/m.gguf": tiny["qwen3moe"].read_bytes()}, machine)
    embedding = tiny_embedding.install(site.root / "online")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("NIGHTMILL_HOME", str(site.home))
    monkeypatch.setenv("NIGHTMILL_MODEL_DIR", str(site.root / "online"))
    monkeypatch.setattr(bundle, "gather_wheels", lambda _llama_wheels, folder: folder.mkdir())
    bundle.main("", str(site.root / "bundle.tar"), MODEL.name)
    subprocess.run(["tar", "-xf", "bundle.tar"], cwd=site.root, check=True)
    monkeypatch.setenv("NIGHTMILL_MODEL_DIR", str(site.root / "offline"))
    monkeypatch.setattr(from_bundle, "HERE", site.root / bundle.TOP)
    from_bundle.install_models(Path(sys.prefix), MODEL.name)
    assert library.find(EMBEDDING, site.root / "offline").read_bytes() == embedding.read_bytes()


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ({"python": [3, 99]}, "Use python3.99"),
        ({"machine": "riscv64"}, "is for riscv64"),
        ({"glibc": "2.100"}, "needs glibc 2.100"),
        ({}, "holds other files"),
    ],
)
def test_a_bundle_refuses_a_machine_or_a_folder_that_it_does_not_suit(tmp_path, other, said):
    shutil.copy(Site.checkout / "install/from_bundle.py", tmp_path / "install.py")
    (tmp_path / "bundle.json").write_text(json.dumps(THIS_MACHINE | other))
    before = set(tmp_path.iterdir())
    done = subprocess.run([sys.executable, tmp_path / "install.py", tmp_path], capture_output=True, text=True)
    assert done.returncode == 1 and said in done.stderr and "Traceback" not in done.stderr
    assert set(tmp_path.iterdir()) == before
