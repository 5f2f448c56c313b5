"""`nightmill try`."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from jobs.cli import options
from jobs.cli.views.results import write_listing
from jobs.cli.views.terminal import show_pairs
from jobs.intake.file_options import FileOptions
from jobs.render.export import to_json
from jobs.render.words import describe_energy
from jobs.settings import load_settings
from jobs.task import TaskOptions
from jobs.units import counted, duration

if TYPE_CHECKING:
    from jobs.actions.trial import Projection


def try_(
    paths: options.Paths,
    asked: TaskOptions,
    files: FileOptions,
    count: Annotated[int, Option(metavar="N", min=1, max=100, help="How many documents to do. Default: 5.")] = 5,
    seed: options.Seed = 1,
    cores: options.Cores = None,
    json: options.Json = False,
) -> None:
    """Do five documents now, and project the time and energy of them all. It leaves no job behind."""
    from jobs.actions.trial import try_task
    from jobs.cli.views.progress import Bar

    task, settings = asked.task(), load_settings(model=asked.model, cores=cores)
    with Bar() as bar:
        rows, projection, status = try_task(settings, paths, task, files.selection(), count, seed, bar)
    if json:
        print(to_json({"rows": rows, "projection": projection}, indent=2))
    else:
        write_listing(rows, sys.stdout)
        if projection:
            _show(projection)
    raise Exit(status.exit_code)


def _show(projection: "Projection") -> None:
    documents = counted(projection.documents, "document")
    if projection.surveyed_files < projection.files:
        documents = f"about {documents}, going by {projection.surveyed_files:,} of {projection.files:,} files"
    print()
    show_pairs(
        [
            ("In all", documents),
            ("Time", f"about {duration(projection.seconds)} on this machine"),
            (
                "Energy",
                f"about {describe_energy(projection.energy_joules, projection.energy_source, projection.energy_scope)}",
            ),
        ]
    )
