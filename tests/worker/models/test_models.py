"""Naming and fetching models, against a stand-in for the hub."""

import json
import shutil
import signal
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import httpx2
import psutil
import pytest
from huggingface_hub.constants import DOWNLOAD_CHUNK_SIZE

from jobs.errors import NightmillError
from jobs.settings import Settings
from tests.support import tiny_embedding
from tests.support.batch_files import jsonl, request
from tests.support.browsing import serve
from tests.support.hub import Hub
from tests.support.servers import free_port
from tests.support.site import family as process_family
from tests.support.tiny_models import write_model
from tests.support.waiting import until
from worker.kernels.choice import choose
from worker.models import library
from worker.models.catalogue import CATALOGUE, GB, better_than_default, model_name, parse_model
from worker.models.hub import pick_files


@pytest.fixture
def hub(site):
    hub = Hub()
    site.settings["model_dir"] = site.root / "models"
    tiny_embedding.install(site.root / "models")
    site.variables |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(site.root / "hf"), "HF_TOKEN": "", "HF_HUB_OFFLINE": "0"}
    yield hub
    hub.awake.set()
    hub.shutdown()
    hub.server_close()


def shards(folder, stem, family):
    write_model(folder / f"{stem}.gguf", family, split_max_tensors=16)
    return {file.name: file.read_bytes() for file in sorted(folder.glob(f"{stem}-0*.gguf"))}


@pytest.mark.parametrize(
    ("name", "family", "file"),
    [
        pytest.param("qwen3-30b-a3b", "qwen3moe", "Qwen3-30B-A3B-Instruct-2507-Q4_K_M.gguf", marks=pytest.mark.slow),
        pytest.param("gpt-oss-20b", "gpt-oss", "gpt-oss-20b-mxfp4.gguf", marks=pytest.mark.slow),
        pytest.param("granite-4-tiny", "granitehybrid", "granite-4.0-h-tiny-Q4_K_M.gguf", marks=pytest.mark.slow),
    ],
)
def test_a_catalogue_model_is_downloaded_once_and_then_needs_no_network(site, hub, tiny, name, family, file):
    others = {"README.md": b"", file.lower().replace("q4_k_m", "Q8_0").replace("mxfp4", "F16"): b"not this one"}
    hub.repositories[CATALOGUE[name].repository] = others | {file: tiny[family].read_bytes()}
    assert "models pull" in site.refusal("models", "path", name, code=1)
    pulled = site("models", "pull", name).stdout
    assert hub.downloads == [file]
    hub.requests.clear()
    assert site("models", "path", name).stdout == pulled
    assert [model["name"] for model in site.json("models", "list") if model["path"]] == [name, "granite-embedding"]
    site.do(site.folder(3), "--model", name, "--summarize", "--labels", "정치,정보 기술,tax")
    status = site.json("status", "last")
    assert status["documents"]["succeeded"] == 3
    assert {row["model_file"] for row in site.check_books().values()} == {file}
    assert hub.requests == []


@pytest.mark.slow
def test_shards_appear_together_or_not_at_all(site, hub):
    files = shards(site.root, "gpt-oss-120b-mxfp4", "gpt-oss")
    assert len(files) == 3
    hub.repositories[CATALOGUE["gpt-oss-120b"].repository] = files
    hub.refused = {max(files)}
    assert "answered 403" in site("models", "pull", "gpt-oss-120b", code=1).stderr
    site("models", "path", "gpt-oss-120b", code=1)
    hub.refused = set()
    site.do(site.folder(2), "--model", "gpt-oss-120b")
    assert site.json("status", "last")["documents"]["succeeded"] == 2
    assert hub.downloads == list(files)


@pytest.mark.slow
def test_processes_that_want_one_model_at_once_download_it_once(site, hub, tiny):
    hub.repositories["some/repo"] = {"q4/tiny.gguf": tiny["qwen3moe"].read_bytes()}
    pulls = [site.start("models", "pull", "some/repo:q4/tiny.gguf") for _ in range(3)]
    assert [pull.wait() for pull in pulls] == [0, 0, 0]
    assert hub.downloads == ["q4/tiny.gguf"]
    assert Path(site("models", "path", "some/repo/q4/tiny.gguf").stdout.strip()).name == "tiny.gguf"


@pytest.mark.parametrize(
    ("model", "reason"),
    [("no/repo:x.gguf", "answered 404"), ("some/repo:typo.gguf", "It has real.gguf"), ("granite-1b", "answered 404")],
)
def test_a_failed_download_names_its_cause_and_queues_nothing(site, hub, model, reason):
    hub.repositories["some/repo"] = {"real.gguf": b""}
    assert reason in site.refusal("submit", site.folder(1), "--model", model, code=1)
    assert site.json("status") == []


def test_no_network_is_one_line(site, hub):
    site.variables["HF_ENDPOINT"] = f"http://127.0.0.1:{free_port()}"
    for model in ("granite-1b", "gpt-oss-20b"):
        assert f"Could not download {model}" in site.refusal("models", "pull", model, code=1)


def test_the_first_job_on_the_default_model_comes_with_one_line_about_a_better_one(site, tiny):
    folder = site.root / "models/granite-1b"
    folder.mkdir(parents=True)
    (folder / "granite-1b.gguf").symlink_to(tiny["qwen3moe"])
    del site.settings["model"]
    site.settings["model_dir"] = folder.parent
    better = better_than_default(site.json("doctor")["memory_bytes"])
    assert "better model" not in site("submit", site.folder(1), "--model", "granite-1b", "--dry-run").stderr
    assert site("submit", site.folder(1)).stderr.count("room for a better model") == (1 if better else 0)
    assert "better model" not in site("submit", site.folder(1)).stderr


@pytest.mark.parametrize(
    ("gigabytes", "cores", "name"),
    [(4, 64, None), (64, 2, None), (16, 64, "granite-4-tiny"), (64, 4, "granite-4-tiny"), (24, 8, "qwen3-30b-a3b")],
)
def test_the_recommendation_follows_memory_and_cores(gigabytes, cores, name):
    assert better_than_default(gigabytes * GB, cores) == CATALOGUE.get(name)


@pytest.mark.parametrize(
    "typed",
    [
        "org/repo:dir/m.gguf",
        "org/repo/dir/m.gguf",
        "hf://org/repo/dir/m.gguf",
        "https://huggingface.co/org/repo/blob/main/dir/m.gguf",
        "https://huggingface.co/org/repo/resolve/main/dir/m.gguf?download=true",
    ],
)
def test_a_file_on_the_hub_can_be_named_as_it_is_usually_copied(typed):
    assert model_name(parse_model(typed)) == "org/repo:dir/m.gguf"


def test_a_path_under_a_local_folder_is_never_taken_for_a_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    assert parse_model("models/big/typo.gguf") == tmp_path / "models/big/typo.gguf"


def test_a_draft_model_beside_the_model_is_not_picked():
    available = ["eagle3-gpt-oss-20b-MXFP4.gguf", "gpt-oss-20b-MXFP4.gguf"]
    assert pick_files(CATALOGUE["gpt-oss-20b"], available) == available[1:]


def offer(hub, tiny, name, listed_bytes=None):
    """Put a tiny model on the hub under a catalogue name."""
    file = CATALOGUE[name].pattern.replace("*", "")
    hub.repositories[CATALOGUE[name].repository] = {file: tiny["gpt-oss"].read_bytes()}
    hub.listed_sizes = {file: listed_bytes} if listed_bytes else {}


@pytest.mark.parametrize(
    "command", ["models pull", "submit folder --model", "run folder --model", "try folder --model"]
)
def test_no_command_downloads_a_model_that_cannot_fit_in_memory(site, hub, tiny, command):
    site.folder(1)
    offer(hub, tiny, "gpt-oss-120b", 10**6 * GB)
    assert "does not fit in memory" in site.refusal(*command.split(), "gpt-oss-120b", code=1)
    assert hub.downloads == []


def test_no_worker_downloads_a_model_that_cannot_fit_in_memory(fleet, hub, tiny):
    hub.repositories["some/model"], hub.listed_sizes = {"m.gguf": b""}, {"m.gguf": 10**6 * GB}
    fleet.submit(fleet.folder(1), "--model", "some/model:m.gguf")
    fleet("worker", "--until-idle", code=None)
    assert "does not fit in memory" in fleet.json("status", "last")["error"] and hub.downloads == []


@pytest.mark.skipif(not choose("auto").in_use, reason=choose("auto").reason)
def test_a_model_that_could_be_stored_but_not_packed_is_not_downloaded(site, hub, tiny):
    site.settings["memory_gb"] = 10**6
    offer(hub, tiny, "gpt-oss-120b", shutil.disk_usage(site.root).free * 3 // 4)
    assert "Storing and packing gpt-oss-120b" in site.refusal("models", "pull", "gpt-oss-120b", code=1)
    assert hub.downloads == []


def test_a_model_for_another_machine_needs_only_room_for_its_download(tmp_path):
    model, settings = CATALOGUE["gpt-oss-120b"], Settings(model_dir=tmp_path, memory_gb=0.1)
    free_bytes = shutil.disk_usage(tmp_path).free
    library.check_room(model, settings, free_bytes * 3 // 4, runs_here=False)
    with pytest.raises(NightmillError, match="Storing gpt-oss-120b needs"):
        library.check_room(model, settings, 2 * free_bytes, runs_here=False)


def listed(web):
    return [model["id"] for model in web.get("v1/models").json()["data"] if model["id"] != "granite-embedding"]


def post_job(web, **options):
    return web.post("api/jobs", files={"files": ("a.txt", b"The pump runs.")}, data={"options": json.dumps(options)})


@pytest.mark.slow
def test_no_http_caller_starts_a_download_and_a_pulled_model_is_served_at_once(site, hub, tiny):
    name = site.settings["model"] = "gpt-oss-20b"
    offer(hub, tiny, name)
    with httpx2.Client(base_url=serve(site, "--api"), trust_env=False, timeout=120) as web:
        line = request("a", model=name)
        file = web.post("v1/files", files={"file": ("in.jsonl", jsonl(line))}, data={"purpose": "batch"}).json()
        asked = {"input_file_id": file["id"], "endpoint": line["url"], "completion_window": "24h"}
        batch = web.post("v1/batches", json=asked).json()
        refusals = [
            web.post(line["url"], json=line["body"]).text,
            post_job(web, model=name).text,
            post_job(web).text,
            str(until(lambda: web.get(f"v1/batches/{batch['id']}").json()["errors"], "the batch to fail")),
        ]
        assert all(f"nightmill models pull {name}" in refusal for refusal in refusals), refusals
        assert (listed(web), hub.requests, site.count("jobs")) == ([], [], 0)
        site("models", "pull")
        assert listed(web) == [name] and post_job(web).status_code == 201


def test_a_fleet_serves_a_model_that_one_worker_holds_and_no_other_worker_downloads_it(fleet, hub, tiny):
    name = fleet.settings["model"] = "gpt-oss-20b"
    offer(hub, tiny, name)
    holder = {"model_dir": fleet.folder({f"{name}/m.gguf": tiny["gpt-oss"].read_bytes()}, "holder")}
    with httpx2.Client(base_url=serve(fleet, "--api"), trust_env=False, timeout=120) as web:
        assert listed(web) == []
        with mock.patch.dict(fleet.settings, holder):
            fleet("worker", "--until-idle")
        assert listed(web) == [name] and post_job(web).status_code == 201
    fleet.start("worker")
    until(lambda: f"nightmill models pull {name}" in fleet.reason(), "the worker without the model to refuse")
    fleet.processes[-1].terminate()
    with mock.patch.dict(fleet.settings, holder):
        fleet("worker", "--until-idle")
    assert fleet.json("status", "last")["state"] == "finished" and hub.requests == []


def hanging_model(hub, tiny):
    hub.repositories["some/model"] = {"m.gguf": tiny["qwen3moe"].read_bytes()}
    hub.awake.clear()
    return "hf:some/model/m.gguf"


@pytest.mark.slow
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGHUP, 129)])
def test_a_download_that_hangs_can_be_stopped(site, hub, tiny, number, code):
    run = site.start("run", site.folder(1), "--model", hanging_model(hub, tiny))
    until(lambda: hub.downloads, "the download to begin")
    downloaders = process_family(run)[1:]
    run.send_signal(number)
    assert run.wait() == code and "Traceback" not in run.output.read_text()
    assert downloaders and not psutil.wait_procs(downloaders, timeout=60)[1]


@pytest.mark.slow
@pytest.mark.parametrize("meanwhile", ["nothing", "damaged", "replaced"])
def test_a_stopped_download_goes_on_where_it_was(site, hub, tiny, meanwhile):
    model, hub.hangs_at = hanging_model(hub, tiny), DOWNLOAD_CHUNK_SIZE + 1
    files = hub.repositories["some/model"]
    files["m.gguf"] += bytes(2 * DOWNLOAD_CHUNK_SIZE)
    pull = site.start("models", "pull", model)
    until(lambda: any(part.stat().st_size for part in site.root.glob("models/**/*.part")), "some of it to arrive")
    pull.send_signal(signal.SIGINT)
    pull.wait()
    hub.awake.set()
    (part,) = site.root.glob("models/**/*.part")
    kept = part.stat().st_size
    if meanwhile == "damaged":
        part.write_bytes(bytes(kept))
        assert "m.gguf arrived damaged" in site("models", "pull", model, code=1).stderr
    if meanwhile == "replaced":
        files["m.gguf"] += bytes(32)
    assert Path(site("models", "pull", model).stdout.strip()).read_bytes() == files["m.gguf"]
    assert hub.starts == {"nothing": [0, kept], "damaged": [0, kept, 0], "replaced": [0, 0]}[meanwhile]


def test_the_windows_end_stops_a_workers_download(fleet, hub, tiny):
    fleet.submit(fleet.folder(1), "--model", hanging_model(hub, tiny))
    fleet.settings["window"] = "22:00-06:00 UTC"
    clock = SimpleNamespace(now=datetime(2027, 1, 5, 23, tzinfo=UTC))
    with fleet.worker_at(clock):
        until(lambda: hub.downloads, "the download to begin")
        clock.now = datetime(2027, 1, 6, 7, tzinfo=UTC)
        until(lambda: not fleet.count("shifts WHERE ended_at IS NULL"), "the shift to end")
        assert fleet.sql("SELECT error FROM shifts") == [(None,)]
        assert not [one for one in psutil.Process().children(recursive=True) if is_downloading(one)]


def is_downloading(process):
    try:
        return "worker.models.download_process" in process.cmdline()
    except psutil.NoSuchProcess:
        return False
