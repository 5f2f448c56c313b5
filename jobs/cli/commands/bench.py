"""`nightmill bench`."""

import socket
from pathlib import Path
from typing import Annotated

from typer import Option

from jobs.cli import options
from jobs.cli.views.terminal import say
from jobs.errors import UsageError
from jobs.render.export import to_json
from jobs.render.outputs import check_output, open_output
from jobs.settings import load_settings
from jobs.store import benches
from jobs.store.schema import open_database
from jobs.task import ModelName

_MOST_THREADS, _MOST_STREAMS = 512, 128


def bench(
    model: ModelName = None,
    threads: Annotated[
        str | None,
        Option(metavar="N,N", help="For pp512 and tg128, or `none`. Default: half, all physical, all logical."),
    ] = None,
    repetitions: Annotated[int, Option(metavar="N", min=1, max=100, help="Of pp512 and tg128. Default: 5.")] = 5,
    streams: Annotated[str, Option(metavar="N,N", help="Requests at once, or `none`. Default: 1,8,32.")] = "1,8,32",
    prompt_tokens: Annotated[int, Option(metavar="N", min=1, max=32_768, help="Of a request. Default: 128.")] = 128,
    output_tokens: Annotated[int, Option(metavar="N", min=2, max=8192, help="Of a request. Default: 64.")] = 64,
    sustain: Annotated[
        float, Option(metavar="MINUTES", min=0, max=1440, help="Then work on for this long, to show power and drift.")
    ] = 0,
    counters: Annotated[
        bool, Option("--counters", help="Also count, with `perf`, what the vector and matrix units do.")
    ] = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE.svg", parser=options.path, help="Where to draw it. Default: in the home.")
    ] = None,
    history: Annotated[bool, Option("--history", help="Measure nothing, and list the stored results.")] = False,
    price_per_kwh: options.PricePerKwh = None,
    price_per_hour: options.PricePerHour = None,
    cores: options.Cores = None,
    json: options.Json = False,
) -> None:
    """Measure a model's speed and power on this machine, and store the result."""
    from jobs.cli.views import bench_tables

    settings = load_settings(model=model, cores=cores, price_per_kwh=price_per_kwh, price_per_hour=price_per_hour)
    if history:
        # Results of the first release lack these keys.
        stored = [{"kernels": None, "counters": None} | one for one in benches.every(open_database(settings))]
        return print(to_json(stored, indent=2)) if json else bench_tables.show_history(stored)

    from jobs.actions.submit import prepare_model
    from jobs.cli.views.progress import Bar
    from jobs.render.charts import to_svg
    from worker.bench import whole
    from worker.models.catalogue import model_name, parse_model

    counts = None if threads is None else _counts(threads, "--threads", _MOST_THREADS)
    lengths, at_once = (prompt_tokens, output_tokens), _counts(streams, "--streams", _MOST_STREAMS)
    wanted = whole.BenchOptions(counts, repetitions, at_once, *lengths, 60 * sustain, counters)
    charted = counts != [] or wanted.streams or sustain > 0
    if not (charted or counters):
        raise UsageError("That leaves nothing to measure.")
    if plot and not charted:
        raise UsageError("The counters have no chart. Leave out --plot, or measure --threads or --streams too.")
    if plot and (plot.suffix.lower() != ".svg" or plot.is_dir() or not plot.absolute().parent.is_dir()):
        raise UsageError(f"--plot needs a name that ends in .svg, in a folder that exists, not {plot}.")
    check_output(settings, plot, option="--plot")
    chosen, database = parse_model(settings.model), open_database(settings)
    with Bar() as bar:
        path = prepare_model(settings, chosen, bar)
        result = benches.add(
            database,
            socket.gethostname(),
            model_name(chosen),
            whole.run(settings, database, path, wanted, bar.show, say),
        )
    if json:
        print(to_json(result, indent=2))
    else:
        bench_tables.show(result)
    if not charted:
        return None
    plot = plot or settings.home / f"bench-{result['id']}.svg"
    with open_output(database, plot, option="--plot") as out:
        out.write(to_svg(bench_tables.charts(result)))
    return say(f"The plot is in {plot}.")


def _counts(typed: str, option: str, most: int) -> list[int]:
    words = [] if typed.strip().lower() == "none" else typed.replace(",", " ").split() or [""]
    if not all(word.isascii() and word.isdigit() and len(word) < 5 and 1 <= int(word) <= most for word in words):
        raise UsageError(f"{option} takes numbers from 1 to {most} with commas between them, or none, not {typed!r}.")
    return sorted(set(map(int, words)))
