import shutil
import signal
import socket
from dataclasses import replace

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.waiting import until
from worker.diagnostics import tune as search
from worker.diagnostics.tune_comparison import Speed, TrialFailed
from worker.host.core_locks import holding_all
from worker.host.placement import CoreSet, divide, place
from worker.host.topology import read_machine
from worker.kernels.choice import choose
from worker.models import tuned as stored
from worker.models.memory_fit import divided_for, fit_children
from worker.models.tuned import Tuning

ONE_CORE = Tuning(cores_per_child=1, repack=True, slots=3, fill_tokens=1024)
PAIR = CoreSet(place(read_machine())[0].cpus[:2], 0, 0)
APART = set(map(str, PAIR.cpus))


def tuned(site, tuning=ONE_CORE):
    site.parsed_settings().make_home()
    stored.save(site.parsed_settings(), site.settings["model"], tuning)


@given(st.lists(st.integers(1, 64), min_size=1, max_size=3), st.integers(1, 80))
def test_dividing_uses_every_core_once_and_keeps_nodes_apart(sizes, cores):
    sets = [CoreSet(tuple(range(100 * node, 100 * node + size)), node, 0) for node, size in enumerate(sizes)]
    divided = divide(sets, cores)
    assert [cpu for one in divided for cpu in one.cpus] == [cpu for one in sets for cpu in one.cpus]
    for one in divided:
        least = min(cores, sizes[one.node])
        assert {cpu // 100 for cpu in one.cpus} == {one.node} and least <= len(one.cpus) < 2 * least


@pytest.mark.parametrize(
    ("nodes", "children"), [([2], [2]), ([15], [15]), ([20], [10, 10]), ([32], [8] * 4), ([32, 16], [8] * 6)]
)
def test_without_a_tuning_many_cores_of_one_node_get_several_children(site, nodes, children):
    settings = site.parsed_settings()
    sets = [CoreSet(tuple(range(100 * node, 100 * node + size)), node, 0) for node, size in enumerate(nodes)]
    assert [len(one.cpus) for one in divided_for(settings, [settings.model], sets)] == children


@pytest.mark.two_cores
@pytest.mark.slow
def test_tune_tries_each_setting_stores_its_choice_and_can_be_undone(site):
    site.settings["cores"] = str(PAIR)  # More cores can be divided in more ways, each with a trial.
    found = site.json("tune", "--minutes", "0.4")
    assert [one["setting"] for one in found["trials"]][:3] == ["repack", "cores_per_child", "fill_tokens"]
    assert found["trials"][0]["ratio"] > 0 and found["documents_per_hour"] > 0
    assert stored.load(site.parsed_settings(), site.settings["model"]) == Tuning(**found["settings"])
    assert [site.json("tune", "--reset")["was_tuned"] for _ in range(2)] == [True, False]


@pytest.mark.two_cores
def test_only_clear_wins_are_kept_and_a_trial_that_fails_is_passed_over(site, monkeypatch):
    def scripted(settings, path, setups, *_):
        if any(setup.repack for setup in setups):
            raise TrialFailed("Out of memory.")
        gains = [1.2 ** len(one.core_sets) * (1.02 if one.limits.fill_tokens > 384 else 1) for one in setups]
        return [Speed(100 * gain, 50 * gain) for gain in gains]

    monkeypatch.setattr(search, "compare", scripted)
    monkeypatch.setattr(search, "is_faster_repacked", lambda *_: False)
    settings = replace(site.parsed_settings(), cores=str(PAIR))
    found = search.Search(settings, site.settings["model"], 60, lambda *_: None, print).run()
    assert (found.settings, found.gain) == (Tuning(cores_per_child=1, repack=False), pytest.approx(1.2))
    assert found.trials[0].why_not_tried == "Out of memory."


@pytest.mark.two_cores
@pytest.mark.slow
def test_workers_use_the_tuning_unless_their_children_are_spelled_out(site):
    tuned(site)
    site.settings["cores"] = str(PAIR)
    assert site.json("doctor")["core_sets"] == [[cpu] for cpu in PAIR.cpus]
    assert [site.json("plan")[name] for name in ("children", "streams")] == [2, 3]
    site("run", site.folder(40), "--labels", "a,b")
    assert {row["cores"] for row in site.check_books().values()} <= APART
    assert "runs as tuned: cores_per_child 1, repack True, slots 3" in (site.home / "worker.log").read_text()
    site.settings["slots"] = 5
    assert site.json("plan")["streams"] == 5
    settings, wide = site.parsed_settings(), [CoreSet((0, 1), 0, 0), CoreSet((2, 3), 0, 0)]
    assert divided_for(replace(settings, cores="0-1/2-3"), [settings.model], wide) == wide
    for memory_gb, children in ((8, divide(wide, 1)), (0.9, wide)):
        assert fit_children(replace(settings, memory_gb=memory_gb), [settings.model], wide, divide(wide, 1)) == children


@pytest.mark.two_cores
@pytest.mark.slow
def test_a_worker_changes_its_children_for_a_model_that_is_tuned_otherwise(site, tiny):
    tuned(site)
    site.start("worker", "--cores", str(PAIR))
    for model, cores in ((site.settings["model"], APART), (tiny["gpt-oss"], {str(PAIR)})):
        job_id = site.submit(site.folder(2), "--labels", "a,b", "--model", model)
        site("wait", job_id)
        assert {row["cores"] for row in site.rows(job_id).values()} <= cores


def test_a_tuning_is_for_one_host_model_and_build_and_a_damaged_one_is_ignored(site, monkeypatch):
    tuned(site)
    model = site.settings["model"]
    assert stored.load(site.parsed_settings(), model) == ONE_CORE
    assert stored.load(site.parsed_settings(), site.root / shutil.copy(model, site.root / "other.gguf")) == Tuning()
    if choose("auto").in_use:
        assert stored.load(replace(site.parsed_settings(), kernels="off"), model) == Tuning()
    for owner, name in ((socket, "gethostname"), (stored, "build_id")):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, lambda *_: "other")
            assert stored.load(site.parsed_settings(), model) == Tuning()
    next((site.home / "tunings").iterdir()).write_text("{")
    assert stored.load(site.parsed_settings(), model) == Tuning()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_tune_leaves_no_frozen_process_and_stores_nothing(site, number):
    def trials():
        found = psutil.Process(tune.pid).children()
        return found if any(one.status() == psutil.STATUS_STOPPED for one in found) else None

    tune = site.start("tune", start_new_session=True)
    children = until(trials, "a comparison")
    tune.send_signal(number)
    tune.wait(60)
    until(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in children), "their end")
    assert not (site.home / "tunings").exists() and "Traceback" not in tune.output.read_text()


def test_tune_refuses_busy_cores_too_little_memory_and_no_time(site):
    assert "--minutes" in site.refusal("tune", "--minutes", "0", code=2)
    machine = read_machine()
    with holding_all(machine, place(machine), site.settings["core_locks"]):
        assert "A worker is using the cores" in site.refusal("tune", code=1)
    site.settings["memory_gb"] = 0.1
    assert "Both sides together need" in site.refusal("tune", code=1)
