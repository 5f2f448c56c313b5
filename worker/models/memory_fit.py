"""Fitting a worker's children, and each child's context, into the memory that is free now."""

import json
import logging
import subprocess
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from jobs.errors import NightmillError
from jobs.settings import Settings
from worker.host import memory, numa
from worker.host.placement import CoreSet, divide, spans_nodes
from worker.host.topology import LIVE
from worker.models import library, node_memory, sizing, tuned
from worker.models.catalogue import GB, check_fit, parse_model
from worker.models.sizing import Limits, Shape
from worker.models.tuned import Tuning

log = logging.getLogger(__name__)
# Sharing a child costs two cores about 4%, in waiting for each other and for Python, and that grows with every core.
_CORES_PER_CHILD = 8
_SPARABLE_SHARE = 0.94  # of the free memory; a little less than fits, as a repacked tensor can grow


class MemoryBusy(NightmillError):
    """The model would fit, but for other programs."""


@dataclass(frozen=True)
class Demand:
    """What a model asks of each child."""

    shape: Shape
    limits: Limits
    repacks: bool = False  # it is tuned to have a copy of the weights in each child


@dataclass(frozen=True)
class Fit:
    """What each of a worker's children has room for."""

    limits: Limits
    child_bytes: int  # what a child takes beside the weights
    has_node_copies: bool  # whether the machine has room for a copy of the weights on each NUMA node
    may_copy: bool  # whether it has room for one in each child
    spare_bytes: float  # of each child, beside the weights that it shares


def wanted_limits(settings: Settings, shape: Shape, tuning: Tuning) -> Limits:
    limits = sizing.limits_for(shape, settings.context_tokens, settings.batch_tokens, settings.slots or tuning.slots)
    return replace(limits, fill_tokens=tuning.fill_tokens or limits.fill_tokens)


def may_divide(settings: Settings) -> bool:
    """Return whether core sets may be divided. Children that `--cores` spells out stay as they are."""
    return "/" not in (settings.cores or "")


def divided_for(settings: Settings, models: Collection[str | None], core_sets: list[CoreSet]) -> list[CoreSet]:
    """Divide the core sets into the largest children that any of these models wants."""
    if not (core_sets and may_divide(settings)):
        return core_sets
    sizes = [tuned.for_model(settings, model).cores_per_child or _CORES_PER_CHILD for model in models]
    return divide(core_sets, max(sizes, default=_CORES_PER_CHILD))


def fit_children(
    settings: Settings, models: Collection[str | None], core_sets: list[CoreSet], divided: list[CoreSet]
) -> list[CoreSet]:
    """Return as many children as each of these models allows, up to the divided sets.

    A model that allows none is left for a child to refuse.
    """
    if len(divided) <= 1:
        return divided
    free_bytes = memory.free_bytes(settings)
    demands = []
    for model in models:
        if shape := _shape(settings, model):
            tuning = tuned.for_model(settings, model)
            demands.append(Demand(shape, wanted_limits(settings, shape, tuning), bool(tuning.repack)))
    children = fitting_division(demands, core_sets, divided, free_bytes)
    if not children:
        counts = (sizing.fitting_children(each.shape, each.limits, len(core_sets), free_bytes) for each in demands)
        children = core_sets[: min(filter(None, counts), default=len(core_sets))]
    if len(children) < len(divided):
        log.warning(
            "%.1f GB of free memory holds %d of %d worker processes.", free_bytes / GB, len(children), len(divided)
        )
    return children


def fitting_division(
    demands: Sequence[Demand], core_sets: list[CoreSet], divided: list[CoreSet], free_bytes: int, root: Path = LIVE
) -> list[CoreSet] | None:
    """Return the finest division of all the cores that fits with nothing reduced, or None.

    Copies of the weights, for each node or repacked in each child, go before a finer division.
    """
    coarser = (divide(core_sets, cores) for cores in range(1, max(len(each.cpus) for each in core_sets) + 1))
    divisions = [divided, *(division for division in coarser if len(division) < len(divided))]
    nodes = {each.node: numa.free_bytes(each.node, root) for each in core_sets} if spans_nodes(core_sets) else {}

    def fits(demand: Demand, division: list[CoreSet], with_copies: bool) -> bool:
        need = sizing.need(demand.shape, demand.limits)
        if not with_copies:
            return sizing.fits(need.total_bytes(len(division)), free_bytes)
        counts = Counter(core_set.node for core_set in division)
        needed = {node: need.total_bytes(count, demand.repacks) for node, count in counts.items()}
        return sizing.fits(sum(needed.values()), free_bytes) and all(sizing.fits(needed[n], nodes[n]) for n in nodes)

    copying = [demand for demand in demands if fits(demand, core_sets, with_copies=True)]
    return next((each for each in divisions if all(fits(demand, each, demand in copying) for demand in demands)), None)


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


def fit_child(
    settings: Settings,
    name: str,
    shape: Shape,
    tuning: Tuning,
    core_sets: Sequence[CoreSet],
    own_copy: str,
    planned_bytes: int | None = None,
) -> Fit:
    """Return what this process and its siblings have room for. `own_copy` names the model's copy for its node.

    `planned_bytes` were free before the siblings started. What is spare is counted from those, as it decides which
    packed file a child maps, and there may be no room for both.
    """
    children = len(core_sets)
    free_bytes = memory.free_bytes(settings, memory.private_bytes(memory.siblings()) + node_memory.held_bytes())
    wanted = wanted_limits(settings, shape, tuning)
    limits = sizing.fitting_limits(shape, wanted, children, free_bytes)
    # What the siblings hold may be another model, which is not ours to have.
    own_bytes = memory.free_bytes(settings, memory.private_bytes([psutil.Process()]) + node_memory.held_bytes(own_copy))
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
    need, nodes = sizing.need(shape, limits), len({core_set.node for core_set in core_sets})
    with_node_copies = need.total_bytes(children) + (nodes - 1) * need.weights_bytes
    planned_bytes = planned_bytes or free_bytes
    has_node_copies = nodes > 1 and sizing.fits(with_node_copies, planned_bytes)
    used_bytes = with_node_copies if has_node_copies else need.total_bytes(children)
    spare_bytes = _SPARABLE_SHARE * planned_bytes - used_bytes if limits == wanted else 0
    may_copy = sizing.fits(need.total_bytes(children, copied=True), free_bytes)
    return Fit(limits, need.kv_cache_bytes + need.overhead_bytes, has_node_copies, may_copy, spare_bytes / children)
