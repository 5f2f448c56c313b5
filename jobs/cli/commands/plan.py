"""`nightmill plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jobs.cli import options
from jobs.cli.views import outlook
from jobs.cli.views.stats_tables import show_groups
from jobs.errors import NightmillError, UsageError
from jobs.render.export import to_json
from jobs.settings import Settings, load_settings
from jobs.task import ModelName
from jobs.units import gigabytes

if TYPE_CHECKING:
    from worker.models.plan import Plan
    from worker.models.sizing import Shape

_CONTEXT_TOKENS = 1024


def plan(
    model: ModelName = None,
    params: Annotated[
        str | None, Option(metavar="COUNT", help="In place of a model: 70B, or 30B-A3B for 3B active.")
    ] = None,
    precision: Annotated[
        str | None, Option(metavar="TYPE", help="Of --params: bf16, fp8, int4, q4_k_m and so on. Default: bf16.")
    ] = None,
    streams: Annotated[
        int | None,
        Option(metavar="N", min=1, max=100_000, help="Texts at once. Default: as a worker; 1 with --context."),
    ] = None,
    context: Annotated[
        int | None,
        Option(metavar="N", min=1, max=10**8, help="Tokens of each. Default: as a worker; 1,024 with --streams."),
    ] = None,
    gpu: Annotated[
        str | None, Option(metavar="NAME", help="Also count the cards it would take: h200, or 48GB.")
    ] = None,
    cores: options.Cores = None,
    json: options.Json = False,
) -> None:
    """Show the memory that a model needs, whether it fits, and how fast it could write. Nothing is downloaded."""
    from worker.host import memory
    from worker.host.placement import place
    from worker.host.topology import read_machine
    from worker.models import plan as planning
    from worker.models import sizing
    from worker.models.memory_fit import divided_for, wanted_limits
    from worker.tuning import stored

    if (params is not None and model is not None) or (precision is not None and params is None):
        raise UsageError("Give --model, or --params with --precision.")
    settings, card = load_settings(model=model, cores=cores), None if gpu is None else planning.parse_gpu(gpu)
    if params is None:
        name, source, shape = _find_shape(settings)
    else:
        precision = "bf16" if precision is None else precision
        name, source, shape = f"{params} at {precision}", "typical", planning.typical_shape(params, precision)
    limits = wanted_limits(settings, shape, stored.Tuning() if params else stored.for_model(settings, settings.model))
    if params is not None and not (streams or context):
        streams = limits.slots
    if streams or context:
        limits = sizing.limits_for(
            shape, (streams or 1) * (context or _CONTEXT_TOKENS), settings.batch_tokens, streams or 1
        )
    machine, free_bytes = read_machine(), memory.free_bytes(settings)
    core_sets = place(machine, settings.cores)
    bandwidth = memory.bandwidth_bytes_per_second(core_sets[0].cpus, free_bytes // 4)
    children = 1 if streams or context else len(divided_for(settings, [settings.model], core_sets))
    host = planning.Host(machine.memory_bytes, free_bytes, bandwidth, children)
    found = planning.make_plan(name, source, shape, limits, host, card)
    if json:
        print(to_json(found, indent=2))
    else:
        _show(found, [] if params is not None else outlook.of_model(settings, name))


def _find_shape(settings: Settings) -> tuple[str, str, "Shape"]:
    from worker.models import library
    from worker.models.catalogue import model_name, parse_model

    model = parse_model(settings.model)
    if path := library.find(model, settings.model_dir):
        from worker.engine.shape import read_shape

        return model_name(model), "file", read_shape(path)
    if isinstance(model, Path):
        raise NightmillError(f"The model file {model} does not exist.")
    if model.shape is None:
        raise NightmillError(
            f"{model.name} is not on this machine. Fetch it with `nightmill models pull`, or use --params."
        )
    return model.name, "catalogue", model.shape


def _show(plan: "Plan", night: outlook.Pairs) -> None:
    def billions(count: int) -> str:
        return f"{count / 1e9:.3g}B" if count < 10**12 else f"{count / 1e12:.3g}T"

    free = f"{gigabytes(plan.free_bytes)} is free of {gigabytes(plan.memory_bytes)}"
    if plan.fits:
        verdict = f"fits: {free}"
    elif plan.fitting_streams:
        verdict = (
            f"does not fit: {free}. A worker would shrink to {plan.fitting_streams} × {plan.fitting_context_tokens:,}."
        )
    else:
        verdict = f"does not fit: {free}"
    assumed = ", with the layers typical of that size" if plan.shape_source == "typical" else ""
    assumed += f" in each of {plan.children} processes" if plan.children > 1 else ""
    speed = f"at most {plan.decode_tokens_per_second:,.1f} tokens/s for one stream"
    best = f"--model {plan.recommended_model}" if plan.recommended_model else "no model of the catalogue fits"
    plain: outlook.Pairs = [
        ("Model", plan.model),
        ("Memory", f"needs {gigabytes(plan.total_bytes)}, which {verdict}"),
        *night,
        ("Best here", best),
    ]
    figures: outlook.Pairs = [
        ("Parameters", f"{billions(plan.parameters)}, of which {billions(plan.active_parameters)} active for a token"),
        ("Weights", gigabytes(plan.weights_bytes)),
        (
            "KV cache",
            f"{gigabytes(plan.kv_cache_bytes)} for {plan.streams:,} × {plan.context_tokens:,} tokens{assumed}",
        ),
        ("Overhead", gigabytes(plan.overhead_bytes)),
        ("Total", gigabytes(plan.total_bytes)),
        ("Decode", f"{speed}, as memory gave {gigabytes(plan.bandwidth_bytes_per_second)}/s"),
        ("GPUs", plan.gpus and f"{plan.gpus.count} × {plan.gpus.name} ({plan.gpus.memory_bytes / 1e9:.0f} GB each)"),
    ]
    show_groups(plain, figures)
