"""The embedding model's way onto a machine, and what it is charged to."""

import json
import math
import shutil
import time
from unittest import mock

import httpx2
import pytest

from install import model as model_step
from tests.support import tiny_embedding
from tests.support.browsing import serve
from tests.support.hub import Hub
from tests.support.servers import free_port
from tests.support.waiting import until
from worker.engine.embedder import Embedder
from worker.models import library, sizing
from worker.models.catalogue import CATALOGUE, EMBEDDING

PULL = "nightmill models pull granite-embedding"
LABELS = ("--labels", "pump,valve")


@pytest.fixture
def hub(site):
    """A hub that has the embedding model, for a site that has no model but its language model's file."""
    hub = Hub()
    hub.repositories[EMBEDDING.repository] = tiny_embedding.checkpoint()
    site.settings["model_dir"] = site.root / "models"
    site.variables |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(site.root / "hf"), "HF_TOKEN": "", "HF_HUB_OFFLINE": "0"}
    yield hub
    hub.shutdown()
    hub.server_close()


def cut_off(site):
    site.variables["HF_ENDPOINT"] = f"http://127.0.0.1:{free_port()}"


def listed(site):
    [row] = [row for row in site.json("models", "list") if row["kind"] == "embedding"]
    return row


@pytest.mark.slow
def test_only_a_job_that_embeds_fetches_it_and_does_so_at_submit(site, hub):
    folder = site.folder(2)
    site.submit(folder, "--summarize")
    assert "granite-embedding is not on this machine" in site("submit", folder, *LABELS, "--dry-run").stderr
    assert hub.requests == []
    assert "Preparing granite-embedding, once" in site("submit", folder, *LABELS).stderr
    assert sorted(hub.downloads) == sorted(hub.repositories[EMBEDDING.repository])


@pytest.mark.slow
def test_a_machine_that_pulled_any_model_can_label_once_it_is_cut_off(site, hub):
    assert listed(site)["path"] is None and PULL in site("doctor").stdout
    assert site("models", "pull").stdout.strip() == str(site.settings["model"])
    cut_off(site)
    path = site("models", "path", "Granite-Embedding").stdout.strip()
    assert site("models", "pull", "granite-embedding").stdout.strip() == listed(site)["path"] == path
    assert site.json("doctor")["embedding_model"] == {"name": "granite-embedding", "path": path}
    assert site.json("run", site.folder(2), *LABELS)["documents"]["succeeded"] == 2


def test_an_offline_machine_without_it_is_told_what_to_copy_where(site, hub):
    cut_off(site)
    refusal = site.refusal("submit", site.folder(1), *LABELS, code=1)
    assert PULL in refusal and str(site.root / "models/granite-embedding") in refusal and "GGUF" not in refusal
    assert site.json("status") == []
    assert "is ready, but not for labels" in site("models", "pull").stderr
    assert PULL in site.refusal("models", "pull", "granite-embedding", code=1)
    tiny_embedding.install(site.root / "models")
    site.submit(site.folder(1), *LABELS)


def test_a_model_folder_that_cannot_be_made_is_named(site, hub):
    (site.root / "models").touch()
    assert "Could not store granite-embedding" in site.refusal("submit", site.folder(1), *LABELS, code=1)


def test_a_file_that_was_cut_short_is_refused_at_submit(site, hub):
    file = tiny_embedding.install(site.root / "models")
    file.write_bytes(file.read_bytes()[:-1000])
    assert f"To fetch it afresh, remove {file.parent}." in site.refusal("submit", site.folder(1), *LABELS, code=1)


@pytest.mark.parametrize("command", ["submit folder", "plan", "worker"])
def test_it_is_refused_as_a_language_model(site, command):
    site.folder(1)
    assert "is an embedding model" in site.refusal(*command.split(), "--model", "granite-embedding", code=2)


def post_job(web, **options):
    return web.post("api/jobs", files={"files": ("a.txt", b"The pump runs.")}, data={"options": json.dumps(options)})


@pytest.mark.slow
def test_no_http_caller_starts_its_download_at_the_server_or_in_a_worker(site, hub):
    with httpx2.Client(base_url=serve(site, "--api"), trust_env=False, timeout=120) as web:
        refused = post_job(web, labels=["pump", "valve"])
        assert refused.status_code == 422 and PULL in refused.text and site.count("jobs") == 0
        file = tiny_embedding.install(site.root / "models")
        assert post_job(web, labels=["pump", "valve"]).status_code == 201
        assert web.get("v1/models").json()["data"][-1]["id"] == "granite-embedding"
        shutil.rmtree(file.parent)
        site.start("worker")
        until(lambda: PULL in site.reason(), "the worker to refuse")
        assert post_job(web, summarize=True).status_code == 201
    assert hub.requests == []


@pytest.mark.slow
def test_a_fleet_leaves_it_to_a_worker_and_then_serves_labels_over_http(fleet, hub):
    said = fleet("submit", fleet.folder(1), *LABELS).stderr
    assert "granite-embedding is not on this machine, so it is left to the workers" in said and hub.requests == []
    with mock.patch.dict(fleet.settings, model_dir=fleet.root / "workers-models"):
        fleet("worker", "--until-idle")
        assert fleet.json("status", "last")["documents"]["succeeded"] == 1
        fleet("worker", "--until-idle")  # A worker reports its models when it starts.
    with httpx2.Client(base_url=serve(fleet, "--api"), trust_env=False, timeout=120) as web:
        assert post_job(web, labels=["pump", "valve"]).status_code == 201


def test_the_set_up_fetches_it_while_llama_cpp_compiles(site, monkeypatch):
    monkeypatch.setenv("NIGHTMILL_MODEL_DIR", str(site.root / "models"))
    monkeypatch.delenv("NIGHTMILL_MODEL", raising=False)
    with mock.patch.object(library, "fetch_ahead") as fetch_ahead:
        model_step.main("fetch")
    assert [call.args[0] for call in fetch_ahead.call_args_list] == [CATALOGUE["granite-1b"], EMBEDDING]


def test_plan_counts_its_weights_once_and_the_rest_for_each_process(site):
    plan = site.json("plan", "--model", "granite-1b", "--streams", 1)
    assert EMBEDDING.file_bytes < plan["embedding_bytes"] < plan["overhead_bytes"]
    assert plan["total_bytes"] == plan["weights_bytes"] + plan["kv_cache_bytes"] + plan["overhead_bytes"]
    for_each = plan["embedding_bytes"] - EMBEDDING.file_bytes
    assert sizing.Need(0, 0, 0).total_bytes(children=3, copied=True) == EMBEDDING.file_bytes + 3 * for_each


def test_its_time_and_cpu_are_charged_to_the_document_that_it_read(site, monkeypatch):
    """The clocks jump while one document is embedded, by far more than all the real work takes."""
    jump_seconds, skipped = 10_000, []
    encode = Embedder.encode

    def slow_for_long_texts(embedder, tokens):
        if len(tokens) > 200:
            skipped.append(jump_seconds)
        return encode(embedder, tokens)

    site.submit(site.folder({"short.txt": "The pump runs.", "long.txt": "A valve leaks. " * 20}), *LABELS)
    monkeypatch.setattr(Embedder, "encode", slow_for_long_texts)
    for name in ("process_time", "perf_counter"):
        monkeypatch.setattr(time, name, lambda clock=getattr(time, name): clock() + sum(skipped))  # noqa: B008
    site.work()
    monkeypatch.undo()
    rows, stats = site.check_books(), site.json("stats", "last")
    short, long = rows["short.txt"], rows["long.txt"]
    assert 0 < short["embedding_seconds"] < jump_seconds < long["embedding_seconds"]
    assert long["prefill_seconds"] + long["decode_seconds"] < jump_seconds
    assert math.isclose(stats["embedding_seconds"], short["embedding_seconds"] + long["embedding_seconds"])
    assert long["energy_joules"] > 0.9 * stats["energy_joules"]
