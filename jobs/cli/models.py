"""`nightmill models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from jobs.cli import options
from jobs.cli.help import Command
from jobs.cli.terminal import say, show_table
from jobs.errors import NightmillError
from jobs.reporting.export import to_json
from jobs.reporting.units import gigabytes
from jobs.settings import Settings, load_settings

if TYPE_CHECKING:
    from worker.models.catalogue import HubModel

app = Typer(help="List, download and find models.", rich_markup_mode=None)
Name = Annotated[str | None, Argument(metavar="[NAME]", help="As for --model. Without it, the default model.")]


def prepare_model(settings: Settings, model: "HubModel | Path") -> Path:
    """Fetch the model if need be, and refuse now a file that a worker would refuse in the night."""
    from jobs.cli.progress import Bar
    from worker.models.library import fetch
    from worker.reading.template import check_model

    with Bar() as bar:
        path = fetch(model, settings.model_dir, say, bar.show)
    try:
        check_model(path)
    except NightmillError as error:
        if isinstance(model, Path):
            raise
        raise NightmillError(f"{error} To fetch it afresh, remove {path.parent}.") from error
    return path


@app.command("list", cls=Command)
def list_models(json: options.Json = False) -> None:
    """Show the catalogue, and which of its models are on this machine."""
    from worker.models.catalogue import CATALOGUE
    from worker.models.library import find

    model_dir = load_settings().model_dir
    found = [(model, find(model, model_dir)) for model in CATALOGUE.values()]
    if json:
        keys = ("name", "repository", "file_bytes", "memory_bytes", "note")
        rows = [{key: getattr(model, key) for key in keys} | {"path": path and str(path)} for model, path in found]
        print(to_json(rows, indent=2))
        return
    show_table(
        ("Name", "File", "Memory", "Here", "Note"),
        (
            (m.name, gigabytes(m.file_bytes), gigabytes(m.memory_bytes), "yes" if at else "no", m.note)
            for m, at in found
        ),
    )


@app.command(cls=Command)
def pull(name: Name = None) -> None:
    """Download a model, convert and pack it if need be, and print its GGUF file."""
    from jobs.cli.progress import Bar
    from worker.engine.loading import pack
    from worker.models.catalogue import parse_model

    settings = load_settings(model=name)
    file = prepare_model(settings, parse_model(settings.model))
    with Bar() as bar:
        pack(settings, file, say, bar.show)
    print(file)


@app.command(cls=Command)
def path(name: Name = None) -> None:
    """Print a model's local GGUF file."""
    from worker.models.catalogue import model_name, parse_model
    from worker.models.library import find

    settings = load_settings(model=name)
    model = parse_model(settings.model)
    file = find(model, settings.model_dir)
    if file is None:
        raise NightmillError(f"{model_name(model)} is not on this machine. `nightmill models pull NAME` fetches one.")
    print(file)
