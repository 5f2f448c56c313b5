"""`nightmill tune`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from jobs.cli import options
from jobs.cli.views.terminal import say, show_table
from jobs.errors import UsageError
from jobs.render.export import to_json
from jobs.settings import load_settings
from jobs.task import ModelName
from jobs.units import counted

if TYPE_CHECKING:
    from worker.tuning.search import TuneResult

_MOST_MINUTES = 600


def tune(
    model: ModelName = None,
    minutes: Annotated[float, Option(metavar="N", help="About how long to take. Default: 5.")] = 5,
    reset: Annotated[bool, Option("--reset", help="Measure nothing, and go back to the defaults.")] = False,
    cores: options.Cores = None,
    json: options.Json = False,
) -> None:
    """Find the fastest settings for a model on this machine. Workers use them from then on."""
    from jobs.actions.submit import prepare_model
    from jobs.cli.views.progress import Bar
    from worker.models import library
    from worker.models.catalogue import model_name, parse_model
    from worker.tuning import stored
    from worker.tuning.search import Search

    if not 0 < minutes <= _MOST_MINUTES:
        raise UsageError(f"--minutes must be over 0 and at most {_MOST_MINUTES}, not {minutes:g}.")
    settings = load_settings(model=model, cores=cores)
    chosen = parse_model(settings.model)
    settings.make_home()
    if reset:
        path = library.find(chosen, settings.model_dir)
        was_tuned = bool(path and stored.remove(settings, path))
        if json:
            print(to_json({"model": model_name(chosen), "was_tuned": was_tuned}, indent=2))
        say(f"{model_name(chosen)} {'is back at the defaults' if was_tuned else 'was not tuned here'}.")
        return
    with Bar() as bar:
        path = prepare_model(settings, chosen, bar)
        found = Search(settings, path, 60 * minutes, bar.show, say).run()
    stored.save(settings, path, found.settings)
    if json:
        print(to_json({"model": model_name(chosen)} | stored.key(settings, path) | vars(found), indent=2))
    else:
        _show(model_name(chosen), found)


def _describe(setting: str, value: int) -> str:
    return {
        "cores_per_child": f"{counted(value, 'core')} a process",
        "repack": "weights repacked by llama.cpp" if value else "shared weights",
        "fill_tokens": f"batches filled to {value:,} tokens",
        "slots": counted(value, "slot"),
    }[setting]


def _show(model: str, found: "TuneResult") -> None:
    show_table(
        ("Tried", "Against", "Reading", "Writing", "Documents", ""),
        (
            (
                _describe(one.setting, one.value),
                _describe(one.setting, one.against),
                *(f"{ratio:.2f}×" if ratio else "" for ratio in (one.prefill_ratio, one.decode_ratio, one.ratio)),
                "kept" if one.kept else one.why_not_tried or "",
            )
            for one in found.trials
        ),
    )
    print()
    if found.gain > 1:
        print(f"Workers here now run {model} {found.gain:.2f} times as fast as at the defaults.")
    else:
        print(f"Nothing that was tried beat the defaults for {model} here.")
