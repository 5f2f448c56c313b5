"""`nightmill models`."""

from typing import Annotated

from typer import Argument, Typer

from jobs.cli import options
from jobs.cli.typer_support import Command
from jobs.cli.views.terminal import say, show_table
from jobs.errors import NightmillError
from jobs.render.export import to_json
from jobs.settings import load_settings
from jobs.units import gigabytes

app = Typer(help="List, download and find models.", rich_markup_mode=None)
Name = Annotated[str | None, Argument(metavar="[NAME]", help="As for --model. Without it, the default model.")]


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
    from jobs.actions.submit import prepare_model
    from jobs.cli.views.progress import Bar
    from worker.engine.loading import pack
    from worker.models.catalogue import parse_model

    settings = load_settings(model=name)
    with Bar() as bar:
        file = prepare_model(settings, parse_model(settings.model), bar)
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
