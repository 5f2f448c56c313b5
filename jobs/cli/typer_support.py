"""What Typer has no way to say: options that commands share as a group, and help as the manual writes it."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Option
from typer.core import TyperArgument, TyperCommand

from jobs.cli import options
from jobs.typed import Flag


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
    name, parser = f"--{parameter.name.replace('_', '-')}", options.path if Path in get_args(kind) else None
    return parameter.replace(
        annotation=Annotated[kind, Option(name, metavar=flag.metavar, help=flag.help, parser=parser)]
    )
