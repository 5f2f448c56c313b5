"""Arguments and options that several commands share."""

import re
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, BadParameter, Option
from typer.core import TyperArgument, TyperCommand

from jobs.settings import load_settings
from jobs.store.database import Database
from jobs.store.queries import find_job
from jobs.store.schema import open_database
from jobs.store.submission import MAX_PRIORITY, Order
from jobs.typed import Flag


def path(typed: str) -> Path:
    if not typed:  # an unset shell variable, which Path would take for the working directory
        raise BadParameter("it is empty.")
    if re.match(r"[\w+]+://", typed):  # not quoted, as it may hold a secret
        raise BadParameter("it is a URL. Each URL to notify needs a --notify of its own.")
    return Path(typed)


Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Folders or files to read.", parser=path)]
Job = Annotated[str, Argument(metavar="JOB", help="A job's id, or `last`.")]
AnyJob = Annotated[str | None, Argument(metavar="[JOB]", help="A job's id, or `last`. Without it, every job.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Cores = Annotated[
    str | None,
    Option(metavar="CPUS", help="The CPU numbers to use, such as 0-7. With 0-3/4-7, one process on each half."),
]
Output = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write the results here. The ending .csv, .xlsx, .txt or .jsonl sets the format."),
]
PricePerKwh = Annotated[str | None, Option(metavar="PRICE", help="The price of energy, for the cost.")]
PricePerHour = Annotated[
    str | None, Option(metavar="PRICE", help="The price of one machine for an hour. The two add up.")
]
Notify = Annotated[
    list[str] | None,
    Option(
        metavar="URL", help="Tell this Apprise URL when the job ends or stalls, or a window closes. May be repeated."
    ),
]
Priority = Annotated[
    int, Option(metavar="N", min=-MAX_PRIORITY, max=MAX_PRIORITY, help="A higher number goes first. Default: 0.")
]
Ordering = Annotated[Order, Option(metavar="path|newest|shortest", help="Which documents come first. Default: path.")]
Seed = Annotated[int, Option(metavar="N", help="Another number draws other documents. Default: 1.")]
NoCache = Annotated[bool, Option("--no-cache", help="Read and answer every file afresh, duplicates too.")]
NewOnly = Annotated[
    bool, Option("--new-only", help="Leave out files that a job with the same task has done, failed or queued.")
]


def open_job(job: str, to_delete: bool = False) -> tuple[Database, int]:
    database = open_database(load_settings())
    with database.read() as connection:
        return database, find_job(connection, job, to_delete)


# What Typer has no way to say: options that commands share as a group, and help as the manual writes it.


class Command(TyperCommand):
    """Typer would add brackets of its own to the arguments, and Python's types."""

    def __init__(self, name: str | None, **options: Any) -> None:
        super().__init__(name, **options)
        self.short_help = (self.help or "").split(". ")[0].rstrip(".") + "."  # wrapped in the list, and not cut off
        self._arguments = [one for one in self.params if isinstance(one, TyperArgument)]
        for argument in self._arguments:
            argument.display_type_rich = lambda ctx: ""  # type: ignore[method-assign]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(str(argument.metavar) for argument in self._arguments)]


def flatten(command: Callable[..., None]) -> Callable[..., None]:
    """Where the command takes a dataclass, Typer is shown its fields."""
    own = signature(command).parameters
    groups = {name: signature(own[name].annotation).parameters for name in own if is_dataclass(own[name].annotation)}

    @wraps(command)
    def flat(**given: Any) -> None:
        built = {name: own[name].annotation(**{field: given.pop(field) for field in groups[name]}) for name in groups}
        command(**given, **built)

    shown = [_as_option(one) for name in own for one in groups.get(name, {name: own[name]}).values()]
    flat.__signature__ = Signature([one.replace(kind=Parameter.KEYWORD_ONLY) for one in shown])  # type: ignore[attr-defined]
    flat.__annotations__ = {one.name: one.annotation for one in shown}
    return flat


def _as_option(parameter: Parameter) -> Parameter:
    kind, *notes = get_args(parameter.annotation)
    if not isinstance(flag := notes[0], Flag):
        return parameter
    name, parser = f"--{parameter.name.replace('_', '-')}", path if Path in get_args(kind) else None
    return parameter.replace(
        annotation=Annotated[kind, Option(name, metavar=flag.metavar, help=flag.help, parser=parser)]
    )
