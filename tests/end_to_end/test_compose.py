import json
import re
import tomllib
from dataclasses import fields

import yaml

from jobs.settings import Settings
from tests.support import ROOT
from worker.models.catalogue import DEFAULT

COMPOSE = (ROOT / "compose.yaml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]
WORKER, API, WEB_UI = (SERVICES[name] for name in ("worker", "api", "open-webui"))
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


def test_the_image_is_given_every_package():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    admitted = (ROOT / ".dockerignore").read_text().split()
    assert all(f"COPY {folder} {folder}\n" in DOCKERFILE and f"!{folder}" in admitted for folder in folders)


def test_cmake_arguments_are_added_to_the_images_own():
    assert WORKER["build"]["args"] == {"CMAKE_ARGS": None}
    before_compiling = DOCKERFILE.partition("\nFROM ")[2].partition("\nRUN ")[0]
    assert '\nARG CMAKE_ARGS=""\nENV CMAKE_ARGS="-DCMAKE_PROJECT_llama_cpp_INCLUDE=' in before_compiling
    assert 'llama.cmake ${CMAKE_ARGS}"' in before_compiling


def test_nothing_is_served_and_no_token_is_needed_without_a_profile():
    always_on = {name for name, service in SERVICES.items() if "profiles" not in service}
    assert always_on == {"redis", "postgres", "migrate", "worker"}
    assert not re.search(r"NIGHTMILL_TOKEN:?\?", COMPOSE)  # Compose checks these in every profile
    assert set(WEB_UI["profiles"]) < set(API["profiles"])


def test_every_port_is_on_loopback():
    assert all(port.startswith("127.0.0.1:") for service in SERVICES.values() for port in service.get("ports", ()))


def test_the_api_has_the_workers_settings_and_folders():
    assert API["command"][:2] == ["serve", "--api"]
    assert (API["environment"], API["volumes"]) == (WORKER["environment"], WORKER["volumes"])


def test_open_webui_is_pinned_and_asks_the_api_with_the_token():
    environment, [port] = WEB_UI["environment"], API["ports"]
    assert re.fullmatch(r"\S+:v\d+\.\d+\.\d+", WEB_UI["image"])
    assert environment["OPENAI_API_BASE_URL"] == f"http://api:{port.rpartition(':')[2]}/v1"
    assert environment["OPENAI_API_KEY"] == "${NIGHTMILL_TOKEN:-}"
    assert environment["DEFAULT_MODELS"] == f"${{NIGHTMILL_MODEL:-{DEFAULT}}}"
    assert environment["ENABLE_PERSISTENT_CONFIG"] == "false"


def test_open_webui_sends_no_tools_and_calls_nobody_else():
    environment = WEB_UI["environment"]
    assert json.loads(environment["DEFAULT_MODEL_METADATA"])["capabilities"]["builtin_tools"] is False
    assert (environment["OFFLINE_MODE"], environment["ENABLE_OLLAMA_API"]) == ("true", "false")
    # Its engine `openai` would send texts to OpenAI itself, whatever OPENAI_API_BASE_URL says.
    assert environment["RAG_EMBEDDING_MODEL"] == "" and "RAG_EMBEDDING_ENGINE" not in environment
