"""Core sets, from /sys trees laid out as real kernels lay them out."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.errors import UsageError
from worker.host.placement import place
from worker.host.sysfs import format_cpu_list, parse_cpu_list
from worker.host.topology import Core, Machine, read_machine

CPU = "sys/devices/system/cpu"


def sysroot(root, cores, nodes=None, per_cpu=None, siblings_file="core_cpus_list", extra=None):
    online = format_cpu_list(frozenset(cpu for core in cores for cpu in core))
    files = {f"{CPU}/online": online, "proc/meminfo": "MemTotal:  64000000 kB"}
    files |= {f"{CPU}/cpu{cpu}/topology/{siblings_file}": format_cpu_list(core) for core in cores for cpu in core}
    files |= {f"sys/devices/system/node/node{node}/cpulist": cpus for node, cpus in (nodes or {}).items()}
    for name, values in (per_cpu or {}).items():
        files |= {f"{CPU}/cpu{cpu}/{name}": value for cpu, value in enumerate(values)}
    for name, content in (files | (extra or {})).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")
    return root


def layout(root, cores=None):
    return [str(core_set) for core_set in place(read_machine(root), cores)]


def two_sockets(root, **options):
    return sysroot(root, [(n, n + 8) for n in range(8)], {0: "0-3,8-11", 2: "4-7,12-15", 3: ""}, **options)


def test_doctor_gives_each_numa_node_a_child_with_one_thread_per_core(site):
    root = two_sockets(site.root / "xeon", siblings_file="thread_siblings_list")
    facts = site.json("doctor", "--sysroot", root)
    assert (facts["logical_cpus"], facts["physical_cores"], facts["numa_nodes"]) == (16, 8, 2)
    assert facts["core_sets"] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert facts["energy_source"] == "estimate"
    assert "CPUs 4-7 on node 2" in site("doctor", "--sysroot", root).stdout


@pytest.mark.parametrize(
    "evidence",
    [
        {"extra": {"sys/devices/cpu_core/cpus": "0-3", "sys/devices/cpu_atom/cpus": "4-7"}},
        {"per_cpu": {"cpufreq/cpuinfo_max_freq": [4700, 4700, 4900, 4900, 3500, 3500, 3500, 3500]}},
        {"per_cpu": {"cpu_capacity": [1024] * 8, "cpufreq/cpuinfo_max_freq": [4700] * 4 + [3500] * 4}},
    ],
)
def test_fast_and_slow_intel_cores_are_not_mixed(tmp_path, evidence):
    assert layout(sysroot(tmp_path, [(0, 1), (2, 3), (4,), (5,), (6,), (7,)], **evidence)) == ["0,2", "4-7"]


def test_arm_cores_of_one_kind_stay_together_though_their_capacities_differ(tmp_path):
    capacities = {"cpu_capacity": [700, 712, 990, 990, 720, 1024]}
    assert layout(sysroot(tmp_path, [(n,) for n in range(6)], per_cpu=capacities)) == ["2-3,5", "0-1,4"]


def test_offline_cpus_are_left_out(tmp_path):
    assert layout(two_sockets(tmp_path, extra={f"{CPU}/online": "1-6,8-14"})) == ["1-3,8", "4-6"]


V2 = {"proc/self/cgroup": "0::/night.slice/mill.service"}
V1 = {"proc/self/cgroup": "3:cpuset:/box\n2:cpu,cpuacct:/docker/abc"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (V2 | {"sys/fs/cgroup/night.slice/mill.service/cpu.max": "max 100000"}, ["0-3", "4-7"]),
        (V2 | {"sys/fs/cgroup/night.slice/cpu.max": "290000 100000"}, ["0-1"]),
        (V2 | {"sys/fs/cgroup/cpu.max": "50000 100000"}, ["0"]),
        (V2 | {"sys/fs/cgroup/night.slice/mill.service/cpuset.cpus.effective": "2-4,10,13"}, ["2-3", "4,13"]),
        (V1 | {"sys/fs/cgroup/cpuset/box/cpuset.effective_cpus": "8-9"}, ["8-9"]),
        (
            V1 | {f"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_{n}_us": us for n, us in [("quota", 60000), ("period", 10000)]},
            ["0-3", "4-5"],
        ),
    ],
)
def test_cpusets_and_quotas_are_obeyed(tmp_path, files, expected):
    assert layout(two_sockets(tmp_path, extra=files)) == expected


def test_cores_overrides_the_layout_but_never_puts_two_threads_on_a_core(tmp_path):
    root = two_sockets(tmp_path)
    assert layout(root, "0-15") == ["0-7"]
    assert layout(root, "0, 1/10-11") == ["0-1", "10-11"]


@pytest.mark.parametrize("typed", ["", "two", "3-1", "0-", "-1", "0/", "16", "0/8", "0-99999999999"])
def test_bad_cores_are_refused(tmp_path, typed):
    with pytest.raises(UsageError, match="--cores"):
        layout(two_sockets(tmp_path), typed)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=1, max_size=12), st.data())
def test_any_machine_is_placed_within_its_limits(places, data):
    cores = tuple(Core((2 * n, 2 * n + 1), node, kind) for n, (node, kind) in enumerate(places))
    allowed = data.draw(st.frozensets(st.integers(0, 2 * len(cores) - 1), min_size=1))
    quota = data.draw(st.none() | st.floats(0.1, 20))
    core_sets = place(Machine(cores, allowed, quota, 0))
    used = [cpu for core_set in core_sets for cpu in core_set.cpus]
    assert allowed.issuperset(used)
    assert len({cpu // 2 for cpu in used}) == len(used)
    assert len(used) == min(len({cpu // 2 for cpu in allowed}), max(1, int(quota or 99)))
    assert all(len({places[cpu // 2] for cpu in core_set.cpus}) == 1 for core_set in core_sets)
    assert parse_cpu_list(format_cpu_list(allowed)) == allowed
