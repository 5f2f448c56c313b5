"""Arguments and options that several commands share."""

import re
from collections.abc import Callable, Sequence
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, is_typeddict

from typer import Argument, BadParameter, Option
from typer.core import TyperArgument, TyperCommand

from jobs.errors import flag_for
from jobs.settings import load_settings
from jobs.store.database import Database
from jobs.store.queries import find_job
from jobs.store.schema import open_database
from jobs.task import parse_ocr
from jobs.task.options import TaskOptions, declarations


def path(typed: str) -> Path:
    if not typed:  # Path would take an unset shell variable for the working directory.
        raise BadParameter("it is empty.")
    if re.match(r"[\w+]+://", typed):  # The URL is not quoted, as it may hold a secret.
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
Seed = Annotated[int, Option(metavar="N", help="Another number draws other documents. Default: 1.")]


def open_job(job: str, to_delete: bool = False) -> tuple[Database, int]:
    database = open_database(load_settings())
    with database.read() as connection:
        return database, find_job(connection, job, to_delete)


def parse_ocr_flags(ocr: bool, no_ocr: bool, ocr_language: str | None) -> tuple[str, bool]:
    """Return what `parse_ocr` does, for a command that reads files but makes no job."""
    asked = TaskOptions(no_ocr=no_ocr, ocr_language=ocr_language)
    if ocr:  # On the command line, false only means that it was not given.
        asked["ocr"] = True
    return parse_ocr(asked)


class Command(TyperCommand):
    """A command whose help shows arguments as the manual does, without Typer's brackets and Python's types."""

    def __init__(self, name: str | None, **options: Any) -> None:
        super().__init__(name, **options)
        self.short_help = (self.help or "").split(". ")[0].rstrip(".") + "."  # Typer would cut it off.
        self._arguments = [param for param in self.params if isinstance(param, TyperArgument)]
        for argument in self._arguments:
            argument.display_type_rich = lambda ctx: ""  # type: ignore[method-assign]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(str(argument.metavar) for argument in self._arguments)]


def with_job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the job options that a command takes, as `jobs.task.options` declares them.

    A parameter whose type is a group of options gets those of them that were given. A parameter that has no Typer
    annotation is the job option of its name.
    """
    parameters = signature(command).parameters.values()
    groups = {item.name: declarations(item.annotation) for item in parameters if is_typeddict(item.annotation)}

    @wraps(command)
    def call(**arguments: Any) -> None:
        for parameter_name, group in groups.items():
            given = {name: arguments.pop(name) for name in group}
            arguments[parameter_name] = {
                name: value if group[name].flag.joined_by is None else str(group[name].flag.joined_by).join(value)
                for name, value in given.items()
                if value is not None and value is not False
            }
        command(**arguments)

    shown = []
    for parameter in parameters:
        if get_origin(parameter.annotation) is Annotated:
            shown.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))
        else:
            shown += map(_job_option, groups.get(parameter.name, [parameter.name]))
    call.__signature__ = Signature(shown)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return call


def _job_option(name: str) -> Parameter:
    declared = declarations()[name]
    types = [get_origin(member) or member for member in (declared.hint, *get_args(declared.hint))]
    kind: Any = str  # Whatever may be given as text is left to the option's own parser.
    if Sequence in types:
        kind = list[str]
    elif declared.is_file:
        kind = Path
    elif str not in types:
        kind = next((member for member in types if member in (bool, int, float)), str)
    option = Option(
        flag_for(name),
        metavar=declared.flag.metavar,
        help=declared.help(flag_for),
        parser=path if declared.is_file else None,
        min=declared.flag.bounds[0],
        max=declared.flag.bounds[1],
    )
    annotation = Annotated[kind | None, option]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=declared.default, annotation=annotation)
