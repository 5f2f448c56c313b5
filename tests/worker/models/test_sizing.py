"""Memory: what `plan` says, and what workers do when it is short."""

import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.meters import write_files
from tests.support.tiny_models import FAMILIES, WINDOW
from worker.engine import log
from worker.engine.model import Model
from worker.engine.runner import Runner
from worker.engine.shape import read_shape
from worker.host import cgroup, topology
from worker.models import plan, sizing
from worker.models.catalogue import CATALOGUE
from worker.models.sizing import Limits

CPUS = sorted(os.sched_getaffinity(0))
QWEN = CATALOGUE["qwen3-30b-a3b"].shape


@pytest.mark.parametrize("name", [*FAMILIES, "smol"])
def test_the_kv_bytes_are_what_llama_cpp_allocates(tiny, smol, name):
    path, limits = tiny.get(name, smol), Limits(40, 20_000, 256)
    with Model.load(path) as model, log.transcript() as lines:
        Runner(model, limits, threads=1).close()
    allocated = sum(map(float, re.findall(r"(?:KV|RS) buffer size = *([\d.]+) MiB", "".join(lines)))) * 2**20
    assert sizing.need(read_shape(path), limits).kv_cache_bytes == pytest.approx(allocated, rel=0.01)


def test_shapes_know_windows_recurrent_layers_and_idle_experts(tiny, smol):
    windowed, hybrid = read_shape(tiny["gpt-oss"]), read_shape(tiny["granitehybrid"])
    assert (windowed.kv_bytes_per_token, windowed.windowed_bytes_per_token, windowed.window_tokens) == (
        256,
        128,
        WINDOW,
    )
    assert sizing.server_kv_bytes(windowed, 2, 1000) == 2 * 128 * (1000 + WINDOW)
    assert (hybrid.kv_bytes_per_token, hybrid.state_bytes_per_sequence) == (128, pytest.approx(10_112, rel=0.01))
    assert windowed.parameters - windowed.active_parameters == 2 * 2 * 3 * 64 * 32
    assert read_shape(smol) == CATALOGUE["smollm2-135m"].shape


def test_the_default_context_shrinks_for_a_model_with_a_large_cache():
    assert sizing.limits_for(CATALOGUE["granite-1b"].shape, None, 2048, None) == Limits(
        16, 16_384, 2048, chat_sequences=16, branch_sequences=31
    )
    assert sizing.limits_for(QWEN, None, 2048, None).fill_tokens == 3 * 384
    assert sizing.limits_for(QWEN, None, 2048, None).context_tokens == 12_288


@given(st.integers(15, 30).map(lambda gb: gb * 10**9), st.integers(1, 8))
def test_what_is_chosen_fits_and_is_no_smaller_than_it_must_be(free_bytes, most):
    wanted = sizing.limits_for(QWEN, None, 2048, None)
    children = sizing.fitting_children(QWEN, wanted, most, free_bytes)
    assert children == most or sizing.least_bytes(QWEN, wanted, children + 1) > free_bytes
    if children:
        limits = sizing.fitting_limits(QWEN, wanted, children, free_bytes)
        assert sizing.need(QWEN, limits).total_bytes(children) < free_bytes
        assert limits == wanted or not sizing.fits(sizing.need(QWEN, wanted).total_bytes(children), free_bytes)


@pytest.mark.parametrize(
    ("free_gb", "gb_per_second", "cores", "name"),
    [
        (64, 50, 8, "qwen3-30b-a3b"),
        (64, 50, 7, "granite-4-tiny"),
        (64, 50, 2, "granite-1b"),
        (16, 50, 16, "gpt-oss-20b"),
        (8, 50, 16, "granite-4-tiny"),
        (64, 3, 16, "granite-1b"),
        (1, 50, 16, None),
    ],
)
def test_the_recommended_model_fits_and_does_a_nights_work(free_gb, gb_per_second, cores, name):
    assert plan.recommend(plan.Host(0, free_gb * 10**9, gb_per_second * 1e9, cores)) == name


def test_plan_counts_gpus_and_downloads_nothing(site):
    site.settings |= {"memory_gb": 32, "model_dir": site.root / "models"}
    big = site.json("plan", "--params", "70B", "--precision", "BF16", "--gpu", "H200")
    assert (big["weights_bytes"], big["gpus"]["count"], big["fits"]) == (140 * 10**9, 2, False)
    assert "1 × H200" in site("plan", "--params", "70b", "--precision", "int4", "--gpu", "h200").stdout
    qwen = site.json("plan", "--model", "qwen3-30b-a3b", "--streams", 4, "--context", 8192)
    assert (qwen["kv_cache_bytes"], qwen["fits"]) == (4 * 8192 * 48 * 4 * 128 * 4, True)
    assert qwen["total_bytes"] == qwen["weights_bytes"] + qwen["kv_cache_bytes"] + qwen["overhead_bytes"]
    assert qwen["decode_tokens_per_second"] == pytest.approx(qwen["bandwidth_bytes_per_second"] / 2.01e9, rel=0.01)
    assert site.json("plan", "--cores", CPUS[0])["recommended_model"] == "granite-1b"
    assert not (site.root / "models").exists()


@pytest.mark.two_cores
@pytest.mark.slow
def test_a_worker_short_of_memory_runs_fewer_and_smaller_children_and_then_refuses(site, smol):
    site.settings |= {"memory_gb": 0.8, "model": smol}
    site("run", site.folder(2), "--labels", "a,b", "--cores", f"{CPUS[0]}/{CPUS[-1]}")
    said = (site.home / "worker.log").read_text()
    assert "holds 1 of 2 worker processes" in said and "not 16 and 16384" in said
    assert site.json("stats", "last")["peak_memory_bytes"] < 0.8e9
    site.settings["memory_gb"] = 0.3
    assert "does not fit in memory" in site("run", site.folder(2), "--labels", "x,y", code=1).stderr
    assert site.json("status", "last")["documents"]["queued"] == 2


def test_a_cgroups_headroom_counts_cached_files_as_free(tmp_path):
    group = {"memory.max": 1000, "memory.current": 900, "memory.stat": "anon 500\nactive_file 100\ninactive_file 250"}
    write_files(tmp_path, {"proc/self/cgroup": "0::/outer/own", "sys/fs/cgroup/outer/own/memory.max": "max"})
    assert cgroup.memory_headroom_bytes(tmp_path) is None
    write_files(tmp_path / "sys/fs/cgroup/outer", group)
    assert cgroup.memory_headroom_bytes(tmp_path) == 450
    write_files(tmp_path / "sys/fs/cgroup/outer", {"memory.high": 800})
    assert (cgroup.memory_limit_bytes(tmp_path), cgroup.memory_headroom_bytes(tmp_path)) == (800, 250)


def test_a_build_for_another_cpu_is_noticed_either_way(tmp_path):
    write_files(tmp_path, {"proc/cpuinfo": "model name\t: x\nflags\t\t: fpu avx2 avx_vnni\nvmx flags\t: amx_int8"})
    found = topology.compare_instructions(tmp_path, "CPU : AVX = 1 | AVX2 = 1 | AVX512 = 1 | AMX_INT8 = 0 | ")
    assert found == topology.Instructions(["AVX2", "AVX-VNNI"], ["AVX2", "AVX-512"], ["AVX-VNNI"], ["AVX-512"])


def test_doctor_checks_the_build_and_the_servers(fleet, redis_server):
    found = fleet.json("doctor")
    assert found["instructions"]["unsupported"] == [] and found["instructions"]["built"] is not None
    assert (found["database"]["error"], found["broker"]["error"]) == (None, None)
    redis_server.stop()
    shown = fleet("doctor").stdout
    assert re.search(r"Database .*: works\nBroker .*\*\*\*.*(refused|No such file)", shown)
