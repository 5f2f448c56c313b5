"""Commands that describe the machine."""

from pathlib import Path
from typing import Annotated

from typer import Option

from jobs.cli import options
from jobs.cli.terminal import counted, gigabytes, show_pairs
from jobs.reporting.export import to_json
from jobs.settings import load_settings
from jobs.store.energy import ESTIMATE


def doctor(
    json: options.Json = False,
    sysroot: Annotated[
        Path | None, Option(metavar="DIR", help="Read a copy of another machine's /sys and /proc.")
    ] = None,
    cores: options.Cores = None,
) -> None:
    """Show the machine's cores, how a worker would use them, and where energy figures come from."""
    from worker.host.placement import place
    from worker.host.power import RAPL, rapl_zones
    from worker.host.sysfs import format_cpu_list
    from worker.host.topology import LIVE, read_machine

    settings = load_settings(cores=cores)
    machine = read_machine(sysroot or LIVE)
    core_sets = place(machine, cores if sysroot else settings.cores)
    has_rapl = bool(rapl_zones(sysroot / "sys/class/powercap" if sysroot else settings.powercap_dir))
    if json:
        facts = {
            "logical_cpus": machine.logical_cpus,
            "physical_cores": len(machine.cores),
            "numa_nodes": machine.numa_nodes,
            "allowed_cpus": sorted(machine.allowed_cpus),
            "cpu_quota": machine.cpu_quota,
            "core_sets": [core_set.cpus for core_set in core_sets],
            "pinned": machine.can_pin,
            "memory_bytes": machine.memory_bytes,
            "energy_source": RAPL if has_rapl else ESTIMATE,
        }
        print(to_json(facts, indent=2))
        return
    kinds = sorted({core.kind for core in machine.cores})
    layout = (
        counted(machine.logical_cpus, "logical CPU"),
        counted(len(machine.cores), "physical core"),
        counted(machine.numa_nodes, "NUMA node"),
    )
    quota = "no quota" if machine.cpu_quota is None else f"a quota of {machine.cpu_quota:g} CPUs"
    pairs = [
        ("Processor", ", ".join(layout)),
        ("Allowed", f"CPUs {format_cpu_list(machine.allowed_cpus)}, {quota}"),
    ]
    for number, core_set in enumerate(core_sets, 1):
        speed = "" if len(kinds) == 1 else "fast " if core_set.kind == kinds[0] else "slow "
        where = f"CPUs {core_set} on node {core_set.node}" if machine.can_pin else "not pinned, as this is not Linux"
        pairs.append((f"Child {number}", f"{counted(len(core_set.cpus), f'{speed}core')}: {where}"))
    energy = (
        "measured by RAPL (CPU packages and DRAM)" if has_rapl else "estimated from CPU time: no readable RAPL counter"
    )
    show_pairs([*pairs, ("Memory", gigabytes(machine.memory_bytes)), ("Energy", energy)])
