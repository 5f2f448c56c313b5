"""Fitting a worker's children, and each child's context, into the memory that is free now."""

import json
import logging
import subprocess
import sys
from collections.abc import Iterable

import psutil

from jobs.errors import NightmillError
from jobs.settings import Settings
from worker.engine.scheduler import Limits
from worker.host import memory
from worker.host.topology import Machine
from worker.models import library, sizing
from worker.models.catalogue import GB, check_fit, parse_model
from worker.models.sizing import Shape

log = logging.getLogger(__name__)


class MemoryBusy(NightmillError):
    """The model would fit, but for other programs."""


def wanted_limits(settings: Settings, shape: Shape) -> Limits:
    return sizing.limits_for(shape, settings.context_tokens, settings.batch_tokens, settings.slots)


def count_children(settings: Settings, models: Iterable[str], most: int) -> int:
    """As many as each of these models allows. A model that allows none is left for a child to refuse."""
    free_bytes = memory.free_bytes(settings)
    shapes = filter(None, (_shape(settings, model) for model in models)) if most > 1 else ()
    counts = (sizing.fitting_children(shape, wanted_limits(settings, shape), most, free_bytes) for shape in shapes)
    if (count := min(filter(None, counts), default=most)) < most:
        log.warning("%.1f GB of free memory holds %d of %d children.", free_bytes / GB, count, most)
    return count


def _shape(settings: Settings, name: str) -> Shape | None:
    """In another process, as a bad file can abort llama.cpp."""
    try:
        model = parse_model(name)
        if path := library.find(model, settings.model_dir):
            command = [sys.executable, "-Pm", "worker.engine.shape", str(path)]
            return Shape(**json.loads(subprocess.run(command, capture_output=True, check=True, timeout=15).stdout))
    except (NightmillError, subprocess.SubprocessError, OSError, ValueError):
        return None
    return getattr(model, "shape", None)


def fit_child(settings: Settings, machine: Machine, name: str, shape: Shape, children: int) -> tuple[Limits, bool]:
    """The limits for this process and its siblings, and whether each has room for its own copy of the weights."""
    parent = psutil.Process().parent()
    free_bytes = memory.free_bytes(settings, memory.private_bytes(parent.children() if parent else []))
    wanted = wanted_limits(settings, shape)
    limits = sizing.fitting_limits(shape, wanted, children, free_bytes)
    # What the siblings hold may be another model, which is not ours to have.
    own_bytes = memory.free_bytes(settings, memory.private_bytes([psutil.Process()]))
    limits = limits and sizing.fitting_limits(shape, limits, 1, own_bytes)
    if limits is None:
        least_bytes = sizing.least_bytes(shape, wanted)
        check_fit(name, least_bytes, round((settings.memory_gb or 0) * GB) or machine.memory_bytes)
        raise MemoryBusy(
            f"{name} needs {sizing.least_bytes(shape, wanted, children) / GB:.1f} GB but {own_bytes / GB:.1f} GB is "
            "free. A worker that stays running tries again every 5 minutes. See `nightmill plan`."
        )
    if limits != wanted:
        log.warning(
            "With %.1f GB free, a child has %d slots and %d tokens of context, not %d and %d.",
            *(free_bytes / GB, limits.slots, limits.context_tokens, wanted.slots, wanted.context_tokens),
        )
    return limits, sizing.fits(sizing.need(shape, limits).total_bytes(children, copied=True), free_bytes)
