"""Many cores and several NUMA nodes: how many children there are, and the copy of the weights that they share."""

import contextlib
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from jobs.settings import Settings
from tests.support import ROOT, tiny_models
from tests.support.inference import load, next_logits
from tests.support.meters import write_files
from worker.child.process import Child
from worker.engine.model import Interrupted
from worker.host import numa
from worker.host.placement import CoreSet, divide
from worker.models import node_memory, sizing
from worker.models.catalogue import CATALOGUE, GB
from worker.models.memory_fit import Demand, fit_child, fit_children, fitting_division
from worker.models.node_memory import NodeMemory, copy_name
from worker.models.tuned import Tuning

QWEN = CATALOGUE["qwen3-30b-a3b"].shape
DIGEST = f"{os.getpid():016}"  # Tests that run side by side are siblings too.
HOLDER = """
import sys
from pathlib import Path
from jobs.settings import Settings
from worker.models.node_memory import NodeMemory
home, digest, node = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
[copy] = NodeMemory(Settings(home=home), digest, node, 1, 0, home).copies([home / "weights"], lambda *_: None)
print(copy.stat().st_ino, copy.read_bytes() == (home / "weights").read_bytes(), flush=True)
input()
"""


def nodes(root, *free_gb):
    """Half of what is free is page cache."""
    for node, size in enumerate(free_gb):
        kilobytes = {"MemTotal": 10**9, "MemFree": size * GB / 2048, "Active(anon)": 10**8}
        kilobytes |= dict.fromkeys(("Active(file)", "Inactive(file)"), size * GB / 4096)
        lines = (f"Node {node} {name}:    {value:.0f} kB" for name, value in kilobytes.items())
        write_files(root, {f"sys/devices/system/node/node{node}/meminfo": "\n".join(lines)})
    return root


def core_sets(*sizes):
    return [CoreSet(tuple(range(100 * node, 100 * node + size)), node, 0) for node, size in enumerate(sizes)]


def mapped():
    return [one.path for one in psutil.Process().memory_maps()]


def policy():
    return re.search(r" (\S+) stack", Path("/proc/thread-self/numa_maps").read_text())[1]


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "weights").write_bytes(os.urandom(100_000))
    return Settings(home=nodes(tmp_path, 8, 8, 0), model_dir=tmp_path / "models")


def node(settings, number=0, children=1, child_bytes=0):
    return contextlib.closing(NodeMemory(settings, DIGEST, number, children, child_bytes, settings.home))


@pytest.mark.parametrize(("free_gb", "children"), [(64, 8), (30, 5), (24, 2), (21, 1)])
def test_many_cores_are_divided_into_as_many_children_as_fit(tmp_path, free_gb, children):
    settings, whole = Settings(home=tmp_path, model_dir=tmp_path, memory_gb=free_gb), core_sets(64)
    fitted = fit_children(settings, ["qwen3-30b-a3b"], whole, divide(whole, 8))
    assert len(fitted) == children and sum(len(one.cpus) for one in fitted) == 64


@pytest.mark.parametrize(
    ("free_gb", "each"), [((60, 60), 4), ((24, 24), 2), ((24, 60), 2), ((15, 15), 2), ((12, 60), 4), ((0, 60), 4)]
)
def test_a_copy_on_each_node_goes_before_more_children_where_every_node_can_hold_one(tmp_path, free_gb, each):
    whole, demand = core_sets(32, 32), Demand(QWEN, sizing.limits_for(QWEN, None, 2048, None))
    fitted = fitting_division([demand], whole, divide(whole, 8), sum(free_gb) * GB, nodes(tmp_path, *free_gb))
    assert Counter(one.node for one in fitted) == {0: each, 1: each}


@pytest.mark.parametrize(("free_gb", "has_copies"), [(62, True), (40, False)])
def test_children_that_cannot_each_copy_the_model_still_have_room_for_amx(tmp_path, free_gb, has_copies):
    settings = Settings(home=tmp_path, memory_gb=free_gb)
    fit = fit_child(settings, "qwen", QWEN, Tuning(), divide(core_sets(16, 16), 8), "none")
    assert (fit.has_node_copies, fit.may_copy) == (has_copies, False) and GB < fit.spare_bytes < 4 * GB


def test_siblings_agree_on_their_spare_memory_though_more_has_come_free(tmp_path):
    def spare_bytes(free_gb):
        settings = Settings(home=tmp_path, memory_gb=free_gb)
        return fit_child(settings, "qwen", QWEN, Tuning(), divide(core_sets(16), 8), "none", 26 * GB).spare_bytes

    assert spare_bytes(25) == spare_bytes(27) > spare_bytes(22) == 0


def test_siblings_share_their_nodes_copy_which_outlives_its_maker_and_leaves_nothing(settings):
    with contextlib.ExitStack() as stack:

        def start(number):
            command = [sys.executable, "-c", HOLDER, str(settings.home), DIGEST, str(number)]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=ROOT)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        def copy_of(process):
            inode, is_whole = process.stdout.readline().split()
            assert is_whole == "True"
            return inode

        def kill(process):
            process.kill()
            process.wait()

        first, second, remote = start(0), start(0), start(1)
        shared = copy_of(first)
        assert copy_of(second) == shared != copy_of(remote)
        kill(first)
        third = start(0)
        assert copy_of(third) == shared
        kill(second)
        kill(third)
        assert copy_of(start(0)) != shared


def test_a_copy_is_private_counted_once_and_written_under_the_nodes_policy(settings):
    policies, before = set(), policy()
    with numa.bound_to(0) as may_bind:
        pass
    with node(settings) as one, node(settings) as other:
        [copy] = one.copies([settings.home / "weights"], lambda *_: policies.add(policy()))
        other.copies([settings.home / "weights"], pytest.fail)
        assert copy.stat().st_mode & 0o777 == 0o400 and node_memory.held_bytes(copy_name(DIGEST, 0)) == 100_000
    assert policies == {"bind:0" if may_bind else before} and policy() == before
    assert node_memory.held_bytes(DIGEST) == 0


def test_a_node_that_the_kernel_refuses_is_not_bound():
    before = policy()
    with numa.bound_to(1000) as is_bound:
        assert not is_bound and policy() == before


@pytest.mark.parametrize(("number", "child_bytes"), [(2, 0), (3, 0), (0, 4 * GB)])
def test_a_node_without_room_gets_no_copy_and_no_binding(settings, number, child_bytes):
    with node(settings, number, 2, child_bytes) as full, full.bound() as is_bound:
        assert full.copies([settings.home / "weights"], pytest.fail) is None and not is_bound


def test_half_a_copy_or_that_of_an_older_file_is_never_shared(settings, monkeypatch):
    def stop(_what, done, _total):
        if done:
            raise Interrupted

    monkeypatch.setattr(node_memory, "_PIECE_BYTES", 1000)
    file = settings.home / "weights"
    with node(settings) as one, node(settings) as other:
        with pytest.raises(Interrupted):
            one.copies([file], stop)
        assert other.copies([file], lambda *_: None)[0].read_bytes() == file.read_bytes()
        file.write_bytes(b"packed again")
        assert one.copies([file], lambda *_: None)[0].read_bytes() == b"packed again"


@pytest.mark.parametrize("types", [None, tiny_models.K_QUANTS], ids=["plain", "packed"])
def test_a_model_in_shards_gives_the_same_from_its_nodes_copy(settings, types):
    sizes = tiny_models.QUANTIZED_SIZES["qwen3moe"]
    tiny_models.write_model(settings.home / "m.gguf", "qwen3moe", sizes=sizes, types=types, split_max_tensors=10)
    path = min(settings.home.glob("m-*"))
    with node(settings) as local, load(settings, path, node=local, repack=False) as copied:
        assert any(DIGEST in file for file in mapped()) and not any(str(settings.home) in file for file in mapped())
        with load(settings, path, repack=False) as shared:
            assert (next_logits(copied) == next_logits(shared)).all()


def test_a_child_on_one_of_two_nodes_loads_a_copy_and_lets_it_go(site):
    settings, both = site.parsed_settings(), core_sets(1, 1)
    settings.make_home()
    with contextlib.closing(Child(settings, 1, both[0], both)) as child:
        child._load(str(settings.model), SimpleNamespace(keep_going=lambda: True))
        assert any("memfd:nightmill" in file for file in mapped())
    assert not any("memfd:nightmill" in file for file in mapped())
