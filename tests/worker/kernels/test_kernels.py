"""Whole models on our kernels: their answers, their packed files, and what happens where those cannot be had."""

import errno
import json
import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import gguf
import llama_cpp
import numpy as np
import psutil
import pytest
from gguf import GGMLQuantizationType as Type

from jobs.settings import Settings
from tests.support import tiny_embedding, tiny_models
from tests.support.graphs import Graph, quantize
from tests.support.inference import LABELS, TEXTS, TOKENS, divergence, load, next_logits, read_all
from tests.support.meters import write_files
from tests.support.records import new_task
from worker.engine import checksums, loading, log, packing, products
from worker.engine.kernels import load_kernels
from worker.engine.model import Interrupted
from worker.engine.shape import read_shape
from worker.kernels.choice import Choice, choose
from worker.models import library, sizing
from worker.models.sizing import Limits

pytestmark = pytest.mark.skipif(not choose("auto").in_use, reason=choose("auto").reason)
CPUS = sorted(os.sched_getaffinity(0))


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantized")
    return {family: tiny_models.write_quantized(folder / f"{family}.gguf", family) for family in tiny_models.FAMILIES}


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_instructions", set)  # the same on a CPU with AMX
    return Settings(home=tmp_path, model_dir=tmp_path / "models")


def packed_files(settings):
    return sorted(file for file in settings.model_dir.rglob("*pack*") if file.is_file() and file.suffix != ".lock")


@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_a_model_of_each_family_foretells_what_llama_cpp_does(settings, quantized, family):
    texts = [TOKENS[:length] for length in range(1, 150, 7)]
    with load(settings, quantized[family]) as ours, load(replace(settings, kernels="off"), quantized[family]) as theirs:
        assert {"blk.1.ffn_down_exps.weight", "blk.1.attn_q.weight"} <= ours.packed.tensors and not theirs.kernels
        logits, reference = next_logits(ours, texts, threads=2), next_logits(theirs, texts)
    # The median, as any rounding tips the choice of an expert now and then.
    assert np.median(divergence(logits, reference)) < np.median(divergence(logits[::-1], reference)) / 200


@pytest.mark.slow
def test_a_real_model_foretells_what_llama_cpp_does(settings, smol):
    with load(settings, smol) as ours, load(replace(settings, kernels="off"), smol) as theirs:
        texts = [ours.vocabulary.plain(text)[:40] for text in TEXTS]
        assert "token_embd.weight" in ours.packed.tensors
        assert divergence(next_logits(ours, texts), next_logits(theirs, texts)).mean() < 0.01


@pytest.mark.parametrize("family", ["qwen3moe", "gpt-oss"])
def test_answers_are_the_same_to_the_bit_alone_and_among_others(settings, quantized, family):
    with load(settings, quantized[family]) as model:
        # A pool that holds only a few at once, so that cells are used again and out of order.
        runs = [
            read_all(model, new_task(1, LABELS), TEXTS[:7], one)[1]
            for one in (Limits(4, 3072, 256), Limits(1, 2048, 2048))
        ]
    together, alone = ([(one.label(), one.summary.tokens) for one in run] for run in runs)
    assert together == alone and together[0] != together[1]


@pytest.mark.parametrize("family", ["qwen3moe", "gpt-oss"])
def test_64_threads_give_the_same_bits_as_one(settings, quantized, family):
    texts = [TOKENS[:1], TOKENS[:150]]
    with load(settings, quantized[family]) as model:
        assert np.array_equal(next_logits(model, texts, threads=64), next_logits(model, texts, threads=1))


@pytest.mark.parametrize("kind", [Type.Q5_0, Type.Q4_0, Type.IQ4_NL, Type.IQ4_XS], ids=lambda kind: kind.name)
def test_a_model_in_another_common_type_is_packed_and_foretells_the_same(settings, tmp_path, kind):
    sizes, texts = tiny_models.QUANTIZED_SIZES["qwen3moe"], [TOKENS[:length] for length in range(1, 150, 7)]
    path = tiny_models.write_model(tmp_path / "model.gguf", "qwen3moe", sizes=sizes, types={"*": kind})
    with load(settings, path) as ours, load(replace(settings, kernels="off"), path) as theirs:
        assert {"blk.1.ffn_down_exps.weight", "output.weight"} <= ours.packed.tensors
        logits, reference = next_logits(ours, texts), next_logits(theirs, texts)
    assert np.median(divergence(logits, reference)) < np.median(divergence(logits[::-1], reference)) / 200


def test_contexts_that_run_at_once_share_nothing_and_leave_nothing(settings, quantized):
    def run(family):
        with load(settings, quantized[family]) as model:
            return next_logits(model, [TOKENS] * 3)

    expected = [run(family) for family in tiny_models.FAMILIES]
    with ThreadPoolExecutor(3) as threads:
        assert np.array_equal(*(np.hstack(some) for some in (list(threads.map(run, tiny_models.FAMILIES)), expected)))
    before = psutil.Process().memory_info().rss
    for family in tiny_models.FAMILIES * 8:
        run(family)
    assert psutil.Process().memory_info().rss < before + 8e6
    assert not [one for one in psutil.Process().memory_maps() if str(settings.model_dir) in one.path]


def test_a_long_product_can_be_stopped_on_its_way():
    graph = Graph(load_kernels("auto")[0])
    weights = np.tile(quantize(np.ones((16, 4096)), Type.Q4_K), (256, 1))
    graph.compute(graph.mul_mat(graph.weights(weights, Type.Q4_K), graph.tensor(np.ones((720, 4096), np.float32))))
    assert graph.nodes_run >= 5  # ggml asks after each whether to stop


def test_the_packed_file_is_made_once_and_mapped_in_place_of_the_model(settings, quantized):
    path = quantized["qwen3moe"]
    load(settings, path).close()
    [file], made = packed_files(settings), packed_files(settings)[0].stat()
    with load(settings, path):
        mapped = {one.path: one for one in psutil.Process().memory_maps()}
    assert str(path) not in mapped and mapped[str(file)].anonymous == 0
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == (made.st_ino, made.st_mtime_ns)
    assert path.stat().st_size < made.st_size < 1.01 * path.stat().st_size
    assert {one.suffix for one in path.parent.iterdir()} == {".gguf"}


@pytest.mark.parametrize("damage", ["another model", "cut short", "cut in its note", "empty", "another format"])
def test_a_packed_file_that_is_not_this_models_is_made_again(settings, quantized, tmp_path, monkeypatch, damage):
    path = tmp_path / "mine.gguf"
    shutil.copy(quantized["qwen3moe"], path)
    load(settings, path).close()
    [file] = packed_files(settings)
    if damage == "another model":
        path.write_bytes(path.read_bytes()[:-20_000] + bytes(20_000))
    elif damage == "another format":
        monkeypatch.setattr(packing, "FORMAT", packing.FORMAT + 1)
    else:
        os.truncate(file, {"cut short": 100_000, "cut in its note": file.stat().st_size - 1, "empty": 0}[damage])
    stale = file.read_bytes()
    with load(settings, path) as again, load(replace(settings, model_dir=tmp_path / "fresh"), path) as fresh:
        assert (next_logits(again) == next_logits(fresh)).all()
    assert packed_files(settings) == [file] and file.read_bytes() != stale


def zero_some(file, offset, count=400):
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(bytes(count))


def test_damaged_packed_weights_are_packed_again_though_size_and_time_are_the_same(settings, quantized):
    load(settings, quantized["qwen3moe"]).close()
    [file], said = packed_files(settings), []
    sound, before = file.read_bytes(), file.stat()
    zero_some(file, len(sound) // 2)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with load(settings, quantized["qwen3moe"], said.append) as model:
        assert model.packed and file.read_bytes() == sound
    assert said == [f"{file} is damaged, so the weights are packed again."]


def test_a_damaged_list_of_packed_tensors_is_not_believed(settings, quantized):
    load(settings, quantized["qwen3moe"]).close()
    [file] = packed_files(settings)
    sound = file.read_bytes()
    file.write_bytes(sound.replace(b'"blk.1.attn_q.weight"', b'"blk.9.attn_q.weight"'))
    assert file.read_bytes() != sound
    load(settings, quantized["qwen3moe"]).close()
    assert file.read_bytes() == sound


def test_an_unchanged_file_is_checked_a_share_at_a_time_and_decay_is_found_within_a_round(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "BLOCK_BYTES", 100)
    file, content, sums, blocks = tmp_path / "file", os.urandom(100 * checksums.STARTS_PER_ROUND - 7), [], []
    file.write_bytes(content)
    for offset in range(0, len(content), 130):
        checksums.extend(sums, offset, content[offset : offset + 130])

    def start():
        return checksums.verify(file, len(content), sums, tmp_path, lambda *progress: blocks.append(progress))

    assert start() and len(blocks) == len(sums)
    blocks.clear()
    sums[-1] ^= 1  # as if the last block had changed with no trace in the inode
    outcomes = [start() for _ in range(checksums.STARTS_PER_ROUND + 1)]
    assert outcomes == [True] * (checksums.STARTS_PER_ROUND - 1) + [False, False] and len(blocks) == len(outcomes)


def test_a_model_in_shards_is_packed_shard_by_shard(settings, quantized, tmp_path):
    sizes, types = tiny_models.QUANTIZED_SIZES["qwen3moe"], tiny_models.K_QUANTS
    tiny_models.write_model(tmp_path / "split.gguf", "qwen3moe", sizes=sizes, types=types, split_max_tensors=10)
    with load(settings, min(tmp_path.glob("split*"))) as split, load(settings, quantized["qwen3moe"]) as whole:
        assert len(split.packed.files) == 3 and (next_logits(split) == next_logits(whole)).all()


def test_no_shard_is_packed_without_room_for_all(settings, tmp_path, monkeypatch):
    sizes, types = tiny_models.QUANTIZED_SIZES["qwen3moe"], tiny_models.K_QUANTS
    tiny_models.write_model(tmp_path / "split.gguf", "qwen3moe", sizes=sizes, types=types, split_max_tensors=10)
    shards, said = sorted(tmp_path.glob("split*")), []
    free = library.SPARE_BYTES + sum(shard.stat().st_size for shard in shards) - 1
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    with load(settings, shards[0], said.append) as model:
        assert not model.packed and not packed_files(settings) and len(said) == 1


def test_a_tuning_from_when_it_could_not_be_packed_does_not_keep_it_so(settings, quantized):
    with load(settings, quantized["gpt-oss"], repack=True) as model:
        assert model.packed


def test_packing_that_is_stopped_leaves_no_file(settings, quantized):
    with pytest.raises(Interrupted):
        load(settings, quantized["qwen3moe"], keep_going=lambda: not packed_files(settings))
    assert not packed_files(settings)


@pytest.mark.parametrize("trouble", ["little room", "it fills up", "read-only"])
def test_a_folder_that_cannot_take_the_file_gets_a_line_and_the_model_runs(settings, quantized, monkeypatch, trouble):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    said, limits = [], resource.getrlimit(resource.RLIMIT_FSIZE)
    with monkeypatch.context() as patch:
        if trouble == "little room":
            patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**8))
        elif trouble == "read-only":  # permissions would not stop root
            patch.setattr(os, "mkdir", refuse)
        else:
            resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
        try:
            model = load(settings, quantized["qwen3moe"], said.append)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    cause = {"little room": "0.1 GB is free", "it fills up": "File too large", "read-only": "Read-only"}[trouble]
    assert len(said) == 1 and cause in said[0] and str(settings.model_dir) in said[0] and not packed_files(settings)
    with model, load(settings, quantized["qwen3moe"]) as packed:
        assert not model.packed and divergence(next_logits(model), next_logits(packed)) < 0.05


@pytest.mark.parametrize(("instructions", "setting"), [({"AMX"}, "auto"), ({"NEON", "DOTPROD"}, "off")])
def test_llama_cpps_better_kernels_are_used_where_it_has_them(settings, quantized, monkeypatch, instructions, setting):
    """Its repacked x86 kernels stand in for them, as they come through the same door."""
    with load(settings, quantized["qwen3moe"]) as ours:
        monkeypatch.setattr(loading, "_instructions", lambda: instructions)
        with log.transcript() as lines, load(replace(settings, kernels=setting), quantized["qwen3moe"]) as mixed:
            assert divergence(next_logits(mixed), next_logits(ours)) < 0.05
    assert any("buffer size" in line and ("REPACK" in line or "AMX" in line) for line in lines)
    experts = {name for name in ours.packed.tensors if "_exps" in name}
    assert (mixed.packed.tensors == experts) if setting == "auto" else not mixed.packed


@pytest.mark.parametrize("has_room", [True, False])
def test_amx_needs_room_only_for_the_dense_weights_and_without_it_all_are_packed(
    settings, quantized, monkeypatch, has_room
):
    path = quantized["qwen3moe"]
    tensors = gguf.GGUFReader(path).tensors
    dense = [one for one in tensors if len(one.shape) == 2 and one.name != "token_embd.weight"]
    spare_bytes = sum(one.n_bytes for one in dense) if has_room else sum(one.n_bytes for one in dense) // 2
    monkeypatch.setattr(loading, "_instructions", lambda: {"AMX"})
    with log.transcript() as lines, load(settings, path, may_copy=False, spare_bytes=spare_bytes) as model:
        assert "blk.1.ffn_down_exps.weight" in model.packed.tensors and np.isfinite(next_logits(model)).all()
        assert ("blk.1.attn_q.weight" in model.packed.tensors) != has_room
    assert any("buffer size" in line and ("REPACK" in line or "AMX" in line) for line in lines) == has_room


def test_a_file_packed_by_kernels_with_fewer_types_is_made_again(settings, quantized, monkeypatch):
    def without_q6_k(*arguments):
        listed = read_products(*arguments)
        return [replace(one, is_packable=one.is_packable and one.weights.ggml_type != Type.Q6_K) for one in listed]

    read_products = products.read_products
    with monkeypatch.context() as older:
        older.setattr(products, "read_products", without_q6_k)
        older.setattr(Choice, "build_id", lambda _: "older")
        with load(settings, quantized["qwen3moe"]) as model:
            assert "output.weight" not in model.packed.tensors
    with load(settings, quantized["qwen3moe"]) as model:
        assert "output.weight" in model.packed.tensors


def test_a_model_mostly_of_other_types_keeps_llama_cpps_products(settings, tmp_path):
    sizes, types = tiny_models.QUANTIZED_SIZES["qwen3moe"], {"output.*": Type.Q6_K, "*": Type.Q4_1}
    with load(settings, tiny_models.write_model(tmp_path / "q4_1.gguf", "qwen3moe", sizes=sizes, types=types)) as model:
        assert model.kernels and not model.packed and np.isfinite(next_logits(model)).all()


def test_another_llama_cpp_gets_a_line_and_runs_without_them(settings, quantized, monkeypatch):
    said = []
    monkeypatch.setattr(llama_cpp, "__version__", "0.4.1")
    monkeypatch.setattr(loading, "load_kernels", load_kernels.__wrapped__)
    with load(settings, quantized["qwen3moe"], said.append) as model:
        assert not model.kernels and not model.packed and np.isfinite(next_logits(model)).all()
    assert len(said) == 1 and "0.3.38, but it is version 0.4.1" in said[0]


def test_the_build_follows_the_cpu_and_the_setting(tmp_path, monkeypatch):
    def chosen(flags, setting="auto"):
        write_files(tmp_path, {"proc/cpuinfo": f"flags\t: {flags}"})
        return choose(setting, tmp_path)

    skylake = "avx2 fma f16c avx512f avx512bw avx512dq avx512vl"
    cpus = ("asimd", "avx f16c", "avx2 fma f16c", skylake, f"{skylake} avx512_vnni")
    found = [chosen(flags).in_use for flags in cpus]
    assert found == [None, None, "avx2", "avx512", "avx512vnni"]
    assert [chosen(f"{skylake} avx512_vnni", setting).in_use for setting in ("avx2", "off")] == ["avx2", None]
    monkeypatch.setattr(Choice, "library", tmp_path / "missing.so")
    assert chosen(skylake).is_fault and "were not built" in chosen(skylake).reason


def test_doctor_says_which_are_in_use_and_why(site):
    assert site.json("doctor")["kernels"] == vars(choose("auto"))
    site.settings["kernels"] = "OFF"
    assert "llama.cpp's own. NIGHTMILL_KERNELS is off." in site("doctor").stdout


@pytest.mark.two_cores
@pytest.mark.slow
def test_two_children_say_once_that_they_cannot_pack_and_pull_mends_it(site, quantized):
    tiny_embedding.install(site.root / "models")
    (site.root / "models/packed").touch()
    site.settings |= {"model": quantized["gpt-oss"], "model_dir": site.root / "models"}
    site.settings["cores"] = f"{CPUS[0]}/{CPUS[-1]}"
    done = site("run", site.folder(40), "--labels", "a,b", "--json")
    assert done.stderr.count("Cannot keep the packed weights") == 1
    assert json.loads(done.stdout)["documents"]["succeeded"] == 40
    (site.root / "models/packed").unlink()
    site("models", "pull")
    [file] = packed_files(site.parsed_settings())
    made = file.stat().st_mtime_ns
    assert "Cannot keep" not in site("run", site.folder(4), "--labels", "c,d").stderr
    assert file.stat().st_mtime_ns == made


def test_a_child_holds_one_copy_of_the_weights_as_planned(site, smol):
    site.settings |= {"model": smol, "context_tokens": 1024, "batch_tokens": 256}
    site("run", site.folder(2), "--labels", "a,b")
    planned = sizing.need(read_shape(smol), Limits(16, 1024, 256)).total_bytes()
    assert site.json("stats", "last")["peak_memory_bytes"] < planned + smol.stat().st_size / 2
