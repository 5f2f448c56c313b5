"""`nightmill doctor`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jobs.cli import options
from jobs.cli.terminal import Pairs, show_json, show_pairs
from jobs.settings import load_settings
from jobs.stats.phrases import describe_origin
from jobs.units import counted, gigabytes

if TYPE_CHECKING:
    from worker.diagnostics.doctor import Checkup


def doctor(
    json: options.Json = False,
    sysroot: Annotated[
        Path | None, Option(metavar="DIR", help="Read a copy of another machine's /sys and /proc.")
    ] = None,
    cores: options.Cores = None,
) -> None:
    """Check the cores, llama.cpp, the kernels, the embedding model, the power meter, the database and the broker."""
    from worker.diagnostics.doctor import check_up

    settings = load_settings(cores=cores)
    checkup = check_up(settings, sysroot, cores if sysroot else settings.cores)
    if json:
        show_json(checkup)
        return
    free = "" if checkup.free_memory_bytes is None else f", {gigabytes(checkup.free_memory_bytes)} free"
    pairs: Pairs = [*_cores(checkup), ("Memory", gigabytes(checkup.memory_bytes) + free), *_vectors(checkup)]
    pairs += [("Kernels", _kernels(checkup)), ("", checkup.slow_products)]
    if model := checkup.embedding_model:
        remedy = f"is not downloaded. Labels need it: `nightmill models pull {model.name}`"
        pairs.append(("Embedding", f"{model.name} {'is downloaded' if model.path else remedy}"))
    pairs.append(("Energy", describe_origin(checkup.energy_source, checkup.energy_scope)))
    pairs += [(f"  {name}", advice) for name, advice in checkup.meters_passed_over.items()]
    sensors = (
        checkup.temperature_celsius and f"{checkup.temperature_celsius:.0f} °C",
        checkup.clock_mhz and f"{checkup.clock_mhz:,.0f} MHz",
    )
    pairs.append(
        (
            "Sensors",
            ", ".join(str(reading) for reading in sensors if reading) or "no temperature or clock speed to record",
        )
    )
    for name, service in (("Database", checkup.database), ("Broker", checkup.broker)):
        if service:
            pairs += [(name, f"{service.address}: {service.error or 'works'}"), ("", service.warning)]
    show_pairs(pairs)


def _cores(checkup: "Checkup") -> list[tuple[str, str]]:
    from worker.host.sysfs import format_cpu_list

    layout = (
        counted(checkup.logical_cpus, "logical CPU"),
        counted(checkup.physical_cores, "physical core"),
        "SMT on" if checkup.smt else "no SMT",
        counted(checkup.numa_nodes, "NUMA node"),
    )
    quota = "no quota" if checkup.cpu_quota is None else f"a quota of {checkup.cpu_quota:g} CPUs"
    pairs = [("Processor", ", ".join(layout)), ("Allowed", f"CPUs {format_cpu_list(checkup.allowed_cpus)}, {quota}")]
    for number, (cpus, node, kind) in enumerate(zip(checkup.core_sets, checkup.nodes, checkup.kinds, strict=True), 1):
        where = f"CPUs {format_cpu_list(cpus)} on node {node}" if checkup.pinned else "not pinned, as this is not Linux"
        pairs.append((f"Process {number}", f"{counted(len(cpus), f'{kind} core'.strip())}: {where}"))
    return pairs


def _kernels(checkup: "Checkup") -> str:
    kernels = checkup.kernels
    if not kernels.in_use:
        return f"llama.cpp's own. {kernels.reason}"
    amx = " Dense products use llama.cpp's, for AMX." if "AMX" in (checkup.instructions.built or ()) else ""
    return f"Nightmill's, {kernels.in_use}. {kernels.reason}{amx}"


def _vectors(checkup: "Checkup") -> Pairs:
    def listed(names: list[str] | None, unknown: str) -> str:
        return unknown if names is None else ", ".join(names) or "none"

    vectors = checkup.instructions
    pairs: Pairs = [
        ("CPU has", listed(vectors.cpu, "not known")),
        ("llama.cpp has", listed(vectors.built, "it does not start")),
    ]
    if vectors.unsupported:
        pairs.append(("Mismatch", f"It will crash, as this CPU lacks {', '.join(vectors.unsupported)}."))
    elif vectors.unused:
        pairs.append(("Mismatch", f"It would be faster with {', '.join(vectors.unused)}."))
    return [*pairs, ("To mend it", checkup.rebuild_command)]
