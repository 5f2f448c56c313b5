"""Lets several commands share a group of options, which Typer has no way to say."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any


def flatten(command: Callable[..., None]) -> Callable[..., None]:
    """Where the command takes a dataclass, Typer is shown its fields."""
    own = signature(command).parameters
    groups = {name: signature(own[name].annotation).parameters for name in own if is_dataclass(own[name].annotation)}

    @wraps(command)
    def flat(**given: Any) -> None:
        built = {name: own[name].annotation(**{field: given.pop(field) for field in groups[name]}) for name in groups}
        command(**given, **built)

    shown = [one for name in own for one in groups.get(name, {name: own[name]}).values()]
    flat.__signature__ = Signature([one.replace(kind=Parameter.KEYWORD_ONLY) for one in shown])  # type: ignore[attr-defined]
    flat.__annotations__ = {one.name: one.annotation for one in shown}
    return flat
