"""`nightmill models` and `plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from jobs.cli import options, outlook
from jobs.cli.options import Command
from jobs.cli.terminal import Pairs, show_json, show_pairs, show_table
from jobs.errors import NightmillError, UsageError
from jobs.settings import Settings, load_settings
from jobs.units import gigabytes

if TYPE_CHECKING:
    from jobs.cli.progress import Bar
    from worker.models.plan import Plan
    from worker.models.sizing import Shape


app = Typer(help="List, download and find models.", rich_markup_mode=None)
Name = Annotated[str | None, Argument(metavar="[NAME]", help="As for --model. Without it, the default model.")]


@app.command("list", cls=Command)
def list_models(json: options.Json = False) -> None:
    """Show the catalogue, and which of its models are on this machine."""
    from worker.models.catalogue import CATALOGUE, EMBEDDING
    from worker.models.library import find

    model_dir = load_settings().model_dir
    located = [(model, find(model, model_dir)) for model in (*CATALOGUE.values(), EMBEDDING)]
    if json:
        keys = ("name", "repository", "file_bytes", "memory_bytes", "cores", "note")
        rows = [
            {key: getattr(model, key) for key in keys}
            | {"kind": "embedding" if model is EMBEDDING else "language", "path": path and str(path)}
            for model, path in located
        ]
        show_json(rows)
        return
    show_table(
        ("Name", "File", "Memory", "Cores", "Here", "Note"),
        (
            (
                model.name,
                gigabytes(model.file_bytes),
                gigabytes(model.memory_bytes),
                str(model.cores),
                "yes" if path else "no",
                model.note,
            )
            for model, path in located
        ),
    )


@app.command(cls=Command)
def pull(name: Name = None) -> None:
    """Download a model and the embedding model, convert and pack them if need be, and print the first's GGUF file."""
    from jobs.actions.submit import prepare_model
    from jobs.cli.progress import Bar
    from worker.engine.loading import pack
    from worker.models.catalogue import EMBEDDING, model_name, parse_any_model

    settings = load_settings(model=name)
    model = parse_any_model(settings.model)
    with Bar() as bar:
        if model is EMBEDDING:
            file = _pull_embedding(settings, bar)
        else:
            file = prepare_model(settings, model, bar)
            pack(settings, file, bar.say, bar.show)
            try:
                _pull_embedding(settings, bar)
            except NightmillError as error:  # The model that was asked for can still summarize and chat.
                bar.say(f"{model_name(model)} is ready, but not for labels. {error}")
    print(file)


def _pull_embedding(settings: Settings, bar: "Bar") -> Path:
    from jobs.actions.submit import prepare_embedding
    from worker.engine.loading import pack_embedding

    file = prepare_embedding(settings, bar)
    pack_embedding(settings, file, bar.say, bar.show)
    return file


@app.command(cls=Command)
def path(name: Name = None) -> None:
    """Print a model's local GGUF file."""
    from worker.models.catalogue import model_name, parse_any_model
    from worker.models.library import find

    settings = load_settings(model=name)
    model = parse_any_model(settings.model)
    file = find(model, settings.model_dir)
    if file is None:
        raise NightmillError(f"{model_name(model)} is not on this machine. `nightmill models pull NAME` fetches one.")
    print(file)


_CONTEXT_TOKENS = 1024


def plan(
    model: str | None = None,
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
    from worker.models import sizing, tuned
    from worker.models.memory_fit import Demand, divided_for, fitting_division, wanted_limits

    if (params is not None and model is not None) or (precision is not None and params is None):
        raise UsageError("Give --model, or --params with --precision.")
    settings, card = load_settings(model=model, cores=cores), None if gpu is None else planning.parse_gpu(gpu)
    if params is None:
        name, source, shape = _find_shape(settings)
    else:
        precision = "bf16" if precision is None else precision
        name, source, shape = f"{params} at {precision}", "typical", planning.typical_shape(params, precision)
    limits = wanted_limits(settings, shape, tuned.Tuning() if params else tuned.for_model(settings, settings.model))
    if params is not None and not (streams or context):
        streams = limits.slots
    if streams or context:
        limits = sizing.limits_for(
            shape, (streams or 1) * (context or _CONTEXT_TOKENS), settings.batch_tokens, streams or 1
        )
    machine, free_bytes = read_machine(), memory.free_bytes(settings)
    core_sets = place(machine, settings.cores)
    bandwidth = memory.bandwidth_bytes_per_second(core_sets[0].cpus, free_bytes // 4)
    divided = divided_for(settings, [settings.model], core_sets)
    fitting = fitting_division([Demand(shape, limits)], core_sets, divided, free_bytes) or core_sets
    children = 1 if streams or context else len(fitting)
    core_count = sum(len(core_set.cpus) for core_set in core_sets)
    host = planning.Host(machine.memory_bytes, free_bytes, bandwidth, core_count, children)
    outcome = planning.make_plan(name, source, shape, limits, host, card)
    if json:
        show_json(outcome)
    else:
        _show(outcome, [] if params is not None else outlook.of_model(settings, name))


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


def _show(plan: "Plan", night: Pairs) -> None:
    def billions(count: int) -> str:
        return f"{count / 1e9:.3g}B" if count < 10**12 else f"{count / 1e12:.3g}T"

    free = f"{gigabytes(plan.free_bytes)} is free of {gigabytes(plan.memory_bytes)}"
    verdict = f"{'fits' if plan.fits else 'does not fit'}: {free}"
    if not plan.fits and plan.fitting_streams:
        verdict += f". A worker would shrink to {plan.fitting_streams} × {plan.fitting_context_tokens:,}."
    assumed = ", with the layers typical of that size" if plan.shape_source == "typical" else ""
    assumed += f" in each of {plan.children} processes" if plan.children > 1 else ""
    speed = f"at most {plan.decode_tokens_per_second:,.1f} tokens/s for one stream"
    best = f"--model {plan.recommended_model}" if plan.recommended_model else "no model of the catalogue fits"
    embedding = f"{gigabytes(plan.embedding_bytes)} for the embedding model"
    plain: Pairs = [
        ("Model", plan.model),
        ("Memory", f"needs {gigabytes(plan.total_bytes)}, which {verdict}"),
        *night,
        ("Best here", best),
    ]
    figures: Pairs = [
        ("Parameters", f"{billions(plan.parameters)}, of which {billions(plan.active_parameters)} active for a token"),
        ("Weights", gigabytes(plan.weights_bytes)),
        (
            "KV cache",
            f"{gigabytes(plan.kv_cache_bytes)} for {plan.streams:,} × {plan.context_tokens:,} tokens{assumed}",
        ),
        ("Overhead", f"{gigabytes(plan.overhead_bytes)}, of which {embedding}"),
        ("Total", gigabytes(plan.total_bytes)),
        ("Decode", f"{speed}, as memory gave {gigabytes(plan.bandwidth_bytes_per_second)}/s"),
        ("GPUs", plan.gpus and f"{plan.gpus.count} × {plan.gpus.name} ({plan.gpus.memory_bytes / 1e9:.0f} GB each)"),
    ]
    show_pairs(plain, figures)
