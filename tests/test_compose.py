import re
from dataclasses import fields
from pathlib import Path

import yaml

from jobs.settings import Settings

ROOT = Path(__file__).parent.parent
WORKER = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["worker"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
SET_BY_THE_IMAGE = {"NIGHTMILL_HOME", "NIGHTMILL_MODEL_DIR"}
SET_BY_COMPOSE = {"NIGHTMILL_BROKER_URL", "NIGHTMILL_DATABASE_URL"}


def test_every_setting_reaches_the_worker():
    settings = {f"NIGHTMILL_{setting.name.upper()}" for setting in fields(Settings)}
    assert set(WORKER["environment"]) == (settings - SET_BY_THE_IMAGE) | {"HF_TOKEN", "HF_ENDPOINT"}


def test_what_is_not_set_stays_unset():
    """`${NAME:-}` would pass an empty value, and an empty HF_ENDPOINT is not the default one."""
    assert {name for name, value in WORKER["environment"].items() if value is not None} == SET_BY_COMPOSE


def test_the_folders_that_the_image_fixes_are_volumes():
    folders = dict(re.findall(r"(NIGHTMILL_\w+)=(\S+)", DOCKERFILE))
    assert set(folders) == SET_BY_THE_IMAGE
    assert set(folders.values()) == {volume.split(":")[1] for volume in WORKER["volumes"]}


def test_cmake_arguments_are_added_to_the_images_own():
    assert WORKER["build"]["args"] == {"CMAKE_ARGS": None}
    before_compiling = DOCKERFILE.partition("\nFROM ")[2].partition("\nRUN ")[0]
    assert '\nARG CMAKE_ARGS=""\nENV CMAKE_ARGS="-DLLAVA_BUILD=OFF ${CMAKE_ARGS}"' in before_compiling
