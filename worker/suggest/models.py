"""Runs the two models for `suggest` in this process, one after the other, on cores that it has locked."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jobs.errors import NightmillError
from jobs.settings import Settings
from jobs.task.vectors import Vector
from jobs.units import gigabytes
from worker.engine.loading import load_embedder, load_model, stoppable
from worker.engine.model import Interrupted
from worker.engine.runner import Runner
from worker.engine.shape import read_shape
from worker.host import memory
from worker.host.core_locks import holding_all
from worker.host.placement import pin, place
from worker.host.topology import read_machine
from worker.models import sizing
from worker.models.hub import OnProgress
from worker.models.library import Say
from worker.suggest.naming import Namer

_LIMITS = sizing.Limits(slots=4, context_tokens=sizing.SMALLEST_CONTEXT_TOKENS, batch_tokens=512)


def check_memory(settings: Settings, name: str, path: Path) -> None:
    needed_bytes, free_bytes = sizing.need(read_shape(path), _LIMITS).total_bytes(), memory.free_bytes(settings)
    if not sizing.fits(needed_bytes, free_bytes):
        raise NightmillError(
            f"{name} needs {gigabytes(needed_bytes)} but {gigabytes(free_bytes)} is free. See `nightmill plan`."
        )


@contextmanager
def taking_cores(settings: Settings) -> Iterator[int]:
    """Lock the fastest set of cores, and pin this process to it for a while. Yield how many they are."""
    machine = read_machine()
    core_set = place(machine, settings.cores)[0]
    with holding_all(machine, [core_set], settings.core_locks), ExitStack() as stack:
        if machine.can_pin:
            stack.callback(pin, tuple(os.sched_getaffinity(0)))
            pin(core_set.cpus)
        yield len(core_set.cpus)


@dataclass(frozen=True)
class Models:
    settings: Settings
    threads: int
    say: Say
    show: OnProgress

    def embed(self, path: Path, texts: Sequence[str]) -> Vector:
        """Return a row for each text."""
        vectors = []
        with (
            stoppable() as keep_going,
            closing(load_embedder(self.settings, path, self.threads, self.say, keep_going)) as embedder,
        ):
            for done, text in enumerate(texts):
                if not keep_going():
                    raise Interrupted
                self.show("Comparing documents", done, len(texts))
                vectors.append(embedder.embed(text))
        return np.array(vectors)

    @contextmanager
    def namer(self, path: Path) -> Iterator[Namer]:
        with (
            stoppable() as keep_going,
            load_model(self.settings, path, self.say, keep_going, may_copy=False) as model,
            closing(Runner(model, _LIMITS, self.threads)) as runner,
        ):
            runner.keep_going = keep_going
            yield Namer(model, runner, self.show)
