"""`nightmill bench` and `tune`."""

import socket
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jobs.cli import options
from jobs.cli.terminal import say, show_json, show_table
from jobs.errors import UsageError
from jobs.results.outputs import check_output, open_output
from jobs.settings import load_settings
from jobs.store import benches
from jobs.store.schema import open_database
from jobs.units import counted

if TYPE_CHECKING:
    from worker.diagnostics.tune import TuneResult


_MOST_THREADS, _MOST_STREAMS, _MOST_MINUTES = 512, 128, 600


def bench(
    model: str | None = None,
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
    from jobs.cli import bench_tables

    settings = load_settings(model=model, cores=cores, price_per_kwh=price_per_kwh, price_per_hour=price_per_hour)
    if history:
        stored = benches.every(open_database(settings))
        (show_json if json else bench_tables.show_history)(stored)
        return

    from jobs.actions.submit import prepare_model
    from jobs.cli.progress import Bar
    from jobs.stats.charts import to_svg
    from worker.diagnostics import bench as benchmark
    from worker.models.catalogue import model_name, parse_model

    counts = None if threads is None else _counts(threads, "--threads", _MOST_THREADS)
    lengths, at_once = (prompt_tokens, output_tokens), _counts(streams, "--streams", _MOST_STREAMS)
    wanted = benchmark.BenchOptions(counts, repetitions, at_once, *lengths, 60 * sustain, counters)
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
            benchmark.run(settings, database, path, wanted, bar.show, say),
        )
    if json:
        show_json(result)
    else:
        bench_tables.show_result(result)
    if not charted:
        return
    plot = plot or settings.home / f"bench-{result['id']}.svg"
    with open_output(database, plot, option="--plot") as out:
        out.write(to_svg(bench_tables.charts(result)))
    say(f"The plot is in {plot}.")


def _counts(typed: str, option: str, most: int) -> list[int]:
    words = [] if typed.strip().lower() == "none" else typed.replace(",", " ").split() or [""]
    if not all(word.isascii() and word.isdigit() and len(word) < 5 and 1 <= int(word) <= most for word in words):
        raise UsageError(f"{option} takes numbers from 1 to {most} with commas between them, or none, not {typed!r}.")
    return sorted(set(map(int, words)))


def tune(
    model: str | None = None,
    minutes: Annotated[float, Option(metavar="N", help="About how long to take. Default: 5.")] = 5,
    reset: Annotated[bool, Option("--reset", help="Measure nothing, and go back to the defaults.")] = False,
    cores: options.Cores = None,
    json: options.Json = False,
) -> None:
    """Find the fastest settings for a model on this machine. Workers use them from then on."""
    from jobs.actions.submit import prepare_model
    from jobs.cli.progress import Bar
    from worker.diagnostics.tune import Search
    from worker.models import library, tuned
    from worker.models.catalogue import model_name, parse_model

    if not 0 < minutes <= _MOST_MINUTES:
        raise UsageError(f"--minutes must be over 0 and at most {_MOST_MINUTES}, not {minutes:g}.")
    settings = load_settings(model=model, cores=cores)
    chosen = parse_model(settings.model)
    settings.make_home()
    if reset:
        path = library.find(chosen, settings.model_dir)
        was_tuned = bool(path and tuned.remove(settings, path))
        if json:
            show_json({"model": model_name(chosen), "was_tuned": was_tuned})
        say(f"{model_name(chosen)} {'is back at the defaults' if was_tuned else 'was not tuned here'}.")
        return
    with Bar() as bar:
        path = prepare_model(settings, chosen, bar)
        result = Search(settings, path, 60 * minutes, bar.show, say).run()
    tuned.save(settings, path, result.settings)
    if json:
        show_json({"model": model_name(chosen)} | tuned.key(settings, path) | vars(result))
    else:
        _show(model_name(chosen), result)


def _describe(setting: str, value: int) -> str:
    return {
        "cores_per_child": f"{counted(value, 'core')} a process",
        "repack": "weights repacked by llama.cpp" if value else "shared weights",
        "fill_tokens": f"batches filled to {value:,} tokens",
        "slots": counted(value, "slot"),
    }[setting]


def _show(model: str, result: "TuneResult") -> None:
    show_table(
        ("Tried", "Against", "Reading", "Writing", "Documents", ""),
        (
            (
                _describe(trial.setting, trial.value),
                _describe(trial.setting, trial.against),
                *(f"{ratio:.2f}×" if ratio else "" for ratio in (trial.prefill_ratio, trial.decode_ratio, trial.ratio)),
                "kept" if trial.kept else trial.why_not_tried or "",
            )
            for trial in result.trials
        ),
    )
    print()
    if result.gain > 1:
        print(f"Workers here now run {model} {result.gain:.2f} times as fast as at the defaults.")
    else:
        print(f"Nothing that was tried beat the defaults for {model} here.")
