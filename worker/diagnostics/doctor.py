"""What `doctor` finds. The field names are the keys of `doctor --json`."""

import json
import shlex
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from jobs.errors import NightmillError, hide_passwords
from jobs.files import describe_fault, try_writing
from jobs.intake.walk import printable
from jobs.queue.celery_app import BrokerDown, check_broker
from jobs.settings import Settings
from jobs.store.database import Database, network_disk_warning, sqlite_file
from jobs.store.energy import ESTIMATE
from jobs.store.failures import explain
from jobs.store.schema import check_revision
from worker.host import memory, meters, sysfs
from worker.host.placement import place
from worker.host.power import estimate_scope
from worker.host.topology import LIVE, Instructions, compare_instructions, read_machine
from worker.kernels.choice import Choice, choose
from worker.models import library
from worker.models.catalogue import EMBEDDING, parse_model
from worker.models.memory_fit import divided_for


@dataclass(frozen=True)
class Service:
    address: str
    error: str | None
    warning: str | None = None


@dataclass(frozen=True)
class LocalModel:
    name: str
    path: str | None  # None until it is downloaded


@dataclass(frozen=True)
class Checkup:
    logical_cpus: int
    physical_cores: int
    smt: bool
    numa_nodes: int
    allowed_cpus: tuple[int, ...]
    cpu_quota: float | None
    core_sets: list[tuple[int, ...]]
    nodes: list[int]  # of each core set
    kinds: list[str]  # fast or slow; empty where all cores are alike
    pinned: bool
    memory_bytes: int
    free_memory_bytes: int | None
    instructions: Instructions
    rebuild_command: str | None
    energy_source: str
    energy_scope: str
    meters_passed_over: dict[str, str]
    temperature_celsius: float | None
    clock_mhz: float | None
    database: Service | None
    broker: Service | None
    kernels: Choice
    slow_products: str | None  # what the kernels leave to llama.cpp of the default model, if that is much
    embedding_model: LocalModel | None


def check_up(settings: Settings, sysroot: Path | None, cores: str | None) -> Checkup:
    machine = read_machine(sysroot or LIVE)
    kinds = sorted({core.kind for core in machine.cores})
    logical_cpus = sum(len(core.cpus) for core in machine.cores)
    core_sets = divided_for(settings, [] if sysroot else [settings.model], place(machine, cores))
    system_info, kernels = _load_libraries(settings)
    vectors = compare_instructions(sysroot or LIVE, system_info)
    meter, passed_over = meters.choose(settings, sysroot)
    if meter:
        meter.close()
    return Checkup(
        logical_cpus=logical_cpus,
        physical_cores=len(machine.cores),
        smt=logical_cpus > len(machine.cores),
        numa_nodes=len({core.node for core in machine.cores}),
        allowed_cpus=tuple(sorted(machine.allowed_cpus)),
        cpu_quota=machine.cpu_quota,
        core_sets=[core_set.cpus for core_set in core_sets],
        nodes=[core_set.node for core_set in core_sets],
        kinds=["" if len(kinds) == 1 else "fast" if core_set.kind == kinds[0] else "slow" for core_set in core_sets],
        pinned=machine.can_pin,
        memory_bytes=machine.memory_bytes,
        free_memory_bytes=None if sysroot else memory.free_bytes(settings),
        instructions=vectors,
        rebuild_command=_rebuild_command() if vectors.built is None or vectors.unused or vectors.unsupported else None,
        energy_source=meter.name if meter else ESTIMATE,
        energy_scope=meter.scope if meter else estimate_scope(settings),
        meters_passed_over={name: str(error) for name, error in passed_over.items()},
        temperature_celsius=sysfs.temperature_celsius(sysroot / "sys/class/hwmon" if sysroot else settings.hwmon_dir),
        clock_mhz=sysfs.clock_mhz(core_sets[0].cpus, sysroot or LIVE),
        database=None if sysroot else _database(settings),
        broker=None if sysroot else _broker(settings),
        kernels=choose(settings.kernels, sysroot) if sysroot else kernels,
        slow_products=_slow_products(settings) if kernels.in_use and not sysroot else None,
        embedding_model=None if sysroot else _embedding_model(settings),
    )


def _embedding_model(settings: Settings) -> LocalModel:
    path = library.find(EMBEDDING, settings.model_dir)
    return LocalModel(EMBEDDING.name, printable(str(path)) if path else None)


def _slow_products(settings: Settings) -> str | None:
    """Have a child process look at the model, if it is on this machine, as a bad file can abort llama.cpp."""
    with suppress(NightmillError, OSError):
        if path := library.find(parse_model(settings.model), settings.model_dir):
            command = [sys.executable, "-Pm", "worker.engine.loading", str(path)]
            done = subprocess.run(command, input=json.dumps(settings.as_text()).encode(), capture_output=True)
            return done.stdout.decode(errors="replace").strip() or None
    return None


def _load_libraries(settings: Settings) -> tuple[str | None, Choice]:
    """Load llama.cpp in a child process, and return its system info and the kernels that it takes."""
    command = [sys.executable, "-Pm", "worker.engine", "build", settings.kernels]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        return None, Choice(None, "llama.cpp does not start.", is_fault=True)
    report = json.loads(done.stdout)
    return report["system_info"], Choice(**report["kernels"])


def _rebuild_command() -> str:
    python, package = shlex.quote(sys.executable), f"llama-cpp-python=={version('llama-cpp-python')}"
    install = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    options = "--force-reinstall --no-cache-dir --no-deps --no-binary llama-cpp-python"
    return f"CMAKE_ARGS='-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF' {install} {options} {package}"


def _database(settings: Settings) -> Service:
    """Check the database without migrating it, which would lock out the older workers of a fleet."""
    address = hide_passwords(settings.database_url or f"SQLite in {settings.home}")
    try:
        settings.make_home()
        check_revision(Database(settings))
    except DBAPIError as error:
        return Service(address, explain(error))
    except NightmillError as error:
        return Service(address, str(error))
    except OSError as error:
        return Service(address, describe_fault(error))
    file = sqlite_file(settings)
    fault = try_writing(file.parent) if file else None
    return Service(address, describe_fault(fault) if fault else None, network_disk_warning(settings))


def _broker(settings: Settings) -> Service:
    address = hide_passwords(settings.broker_url or f"the folder {settings.home / 'queue'}")
    try:
        check_broker(settings)
    except BrokerDown as error:
        return Service(address, str(error))
    except OSError as error:
        return Service(address, describe_fault(error))
    return Service(address, None)
