"""Fitting a worker's children, and each child's context, into the memory that is free now."""

import json
import logging
import subprocess
import sys
from collections.abc import Collection
from dataclasses import replace

import psutil

from jobs.errors import NightmillError
from jobs.settings import Settings
from worker.host import memory
from worker.host.placement import CoreSet, divide, spans_nodes
from worker.models import library, sizing, tuned
from worker.models.catalogue import GB, check_fit, parse_model
from worker.models.sizing import Limits, Shape
from worker.models.tuned import Tuning

log = logging.getLogger(__name__)
# Sharing a child costs two cores about 4%, in waiting for each other and for Python, and that grows with every core.
_CORES_PER_CHILD = 8


class MemoryBusy(NightmillError):
    """The model would fit, but for other programs."""


def wanted_limits(settings: Settings, shape: Shape, tuning: Tuning) -> Limits:
    limits = sizing.limits_for(shape, settings.context_tokens, settings.batch_tokens, settings.slots or tuning.slots)
    return replace(limits, fill_tokens=tuning.fill_tokens)


def may_divide(settings: Settings) -> bool:
    """Return whether core sets may be divided. Children that `--cores` spells out stay as they are."""
    return "/" not in (settings.cores or "")


def divided_for(settings: Settings, models: Collection[str | None], core_sets: list[CoreSet]) -> list[CoreSet]:
    """Divide the core sets into the largest children that any of these models wants."""
    if not (core_sets and may_divide(settings)):
        return core_sets
    # On several NUMA nodes, every further child would copy the weights.
    default = max(len(core_set.cpus) for core_set in core_sets) if spans_nodes(core_sets) else _CORES_PER_CHILD
    sizes = [tuned.for_model(settings, model).cores_per_child or default for model in models]
    return divide(core_sets, max(sizes, default=default))


def fit_children(
    settings: Settings, models: Collection[str | None], core_sets: list[CoreSet], divided: list[CoreSet]
) -> list[CoreSet]:
    """Return the divided sets if memory allows, or else as many of the whole ones as each of these models allows.

    A model that allows none is left for a child to refuse.
    """
    if len(divided) <= 1:
        return divided
    free_bytes = memory.free_bytes(settings)
    needs = []
    for model in models:
        shape = _shape(settings, model)
        if shape:
            tuning = tuned.for_model(settings, model)
            needs.append((shape, wanted_limits(settings, shape, tuning), tuning.repack or spans_nodes(core_sets)))
    totals = (sizing.need(shape, limits).total_bytes(len(divided), copied) for shape, limits, copied in needs)
    if sizing.fits(max(totals, default=0), free_bytes):
        return divided
    counts = (sizing.fitting_children(shape, limits, len(core_sets), free_bytes) for shape, limits, _ in needs)
    count = min(filter(None, counts), default=len(core_sets))
    if count < len(divided):
        log.warning("%.1f GB of free memory holds %d of %d worker processes.", free_bytes / GB, count, len(divided))
    return core_sets[:count]


def _shape(settings: Settings, name: str | None) -> Shape | None:
    """Return a model's shape, if it can be had. Another process reads the file, as a bad one can abort llama.cpp."""
    try:
        model = parse_model(name)
        path = library.find(model, settings.model_dir)
        if path:
            command = [sys.executable, "-Pm", "worker.engine.shape", str(path)]
            return Shape(**json.loads(subprocess.run(command, capture_output=True, check=True, timeout=15).stdout))
    except (NightmillError, subprocess.SubprocessError, OSError, ValueError):
        return None
    return getattr(model, "shape", None)


def fit_child(settings: Settings, name: str, shape: Shape, tuning: Tuning, children: int) -> tuple[Limits, bool]:
    """Return the limits for this process and its siblings, and whether each has room for a copy of the weights."""
    parent = psutil.Process().parent()
    free_bytes = memory.free_bytes(settings, memory.private_bytes(parent.children() if parent else []))
    wanted = wanted_limits(settings, shape, tuning)
    limits = sizing.fitting_limits(shape, wanted, children, free_bytes)
    # What the siblings hold may be another model, which is not ours to have.
    own_bytes = memory.free_bytes(settings, memory.private_bytes([psutil.Process()]))
    limits = limits and sizing.fitting_limits(shape, limits, 1, own_bytes)
    if limits is None:
        least_bytes = sizing.least_bytes(shape, wanted)
        check_fit(name, least_bytes, library.usable_memory_bytes(settings))
        raise MemoryBusy(
            f"{name} needs {sizing.least_bytes(shape, wanted, children) / GB:.1f} GB but {own_bytes / GB:.1f} GB is "
            "free. A worker that stays running tries again every 5 minutes. See `nightmill plan`."
        )
    if limits != wanted:
        log.warning(
            "With %.1f GB free, a worker process holds %d documents and %d tokens at once, not %d and %d.",
            *(free_bytes / GB, limits.slots, limits.context_tokens, wanted.slots, wanted.context_tokens),
        )
    return limits, sizing.fits(sizing.need(shape, limits).total_bytes(children, copied=True), free_bytes)
