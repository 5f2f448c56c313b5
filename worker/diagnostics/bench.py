"""One `nightmill bench`: take the cores, find the idle power, load the model and run the parts asked for."""

import socket
import time
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jobs.errors import NightmillError
from jobs.settings import Settings
from jobs.store import energy
from jobs.store.database import Database
from worker.diagnostics.bench_suite import PP_TOKENS, Show, Suite, drift, stream_limits, thread_choices
from worker.engine.kernels import load_kernels
from worker.engine.loading import load_model, stoppable
from worker.engine.shape import read_shape
from worker.host import memory
from worker.host.core_locks import holding_all
from worker.host.placement import pin, place
from worker.host.power import Sampler
from worker.host.topology import read_machine
from worker.models import sizing
from worker.models.catalogue import GB
from worker.models.library import Say

_METER_SECONDS = 1.0
_MOST_IDLE_SECONDS = 12


@dataclass(frozen=True)
class BenchOptions:
    threads: list[int] | None  # None sweeps over the usual counts.
    repetitions: int
    streams: list[int]
    prompt_tokens: int
    output_tokens: int
    sustain_seconds: float
    counters: bool = False


def run(
    settings: Settings, database: Database, path: Path, wanted: BenchOptions, show: Show, say: Say
) -> dict[str, Any]:
    settings = replace(settings, meter_seconds=min(settings.meter_seconds, _METER_SECONDS))
    machine = read_machine()
    core_sets = place(machine, settings.cores)
    _check_memory(settings, path, wanted)
    with ExitStack() as stack:
        stack.enter_context(holding_all(machine, core_sets, settings.core_locks))
        sampler = stack.enter_context(closing(Sampler(settings, machine)))
        idle_watts = _idle_watts(database, sampler, show)
        keep_going = stack.enter_context(stoppable())
        cpus = core_sets[0].cpus
        if machine.can_pin:
            pin(cpus)
        model = stack.enter_context(load_model(settings, path, say, keep_going))
        suite = Suite(settings, machine, model, sampler, show, keep_going, wanted.prompt_tokens, wanted.output_tokens)
        choices = thread_choices(machine, core_sets, wanted.threads)
        threads = [suite.threads(choice, wanted.repetitions) for choice in choices]
        streams = [suite.streams(cpus, count) for count in wanted.streams]
        counters = asdict(suite.counters(cpus)) if wanted.counters else None
        sustained = suite.sustain(cpus, wanted.sustain_seconds) if wanted.sustain_seconds else []
        return {
            "model_file": path.name,
            "llama_cpp_python": version("llama-cpp-python"),
            "kernels": load_kernels(settings.kernels)[1].in_use,
            "batch_tokens": settings.batch_tokens,
            "cpus": cpus,
            "prompt_tokens": wanted.prompt_tokens,
            "output_tokens": wanted.output_tokens,
            "idle_watts": idle_watts,
            "currency": settings.currency,
            "threads": threads,
            "streams": streams,
            "sustained": sustained,
            "drift": drift(sustained) if sustained else None,
            "counters": counters,
        }


def _check_memory(settings: Settings, path: Path, wanted: BenchOptions) -> None:
    tokens = max(PP_TOKENS, wanted.prompt_tokens + wanted.output_tokens)
    streams = max(wanted.streams, default=1)
    needed_bytes = sizing.need(read_shape(path), stream_limits(streams, tokens, settings.batch_tokens)).total_bytes()
    free_bytes = memory.free_bytes(settings)
    if not sizing.fits(needed_bytes, free_bytes):
        raise NightmillError(
            f"{streams} streams need {needed_bytes / GB:.1f} GB but {free_bytes / GB:.1f} GB is free. "
            "Use fewer --streams, or see `nightmill plan`."
        )


def _idle_watts(database: Database, sampler: Sampler, show: Show) -> float | None:
    """Measure the idle power, and store it so that jobs' energy above idle can be worked out."""
    for second in range(_MOST_IDLE_SECONDS if sampler.meter else 0):
        show("Idle power", second, _MOST_IDLE_SECONDS)
        time.sleep(1)
        reading = sampler.sample()
        if reading.is_idle:
            energy.note_idle(database, socket.gethostname(), reading)
            return reading.watts
    return None
