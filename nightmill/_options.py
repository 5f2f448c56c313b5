"""The keyword arguments that `run`, `submit` and `dry_run` share."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from inspect import Parameter, signature
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from jobs.actions.job_options import JobOptions

F = TypeVar("F", bound=Callable[..., Any])
_DEFAULTS = {"priority": 0, "order": "path"}


class Options(JobOptions, total=False):
    """Each is the command line's option of that name, as docs/commands.md describes it. `fields` is `--field`."""

    labels_file: str | Path | None
    fields_file: str | Path | None
    model: str | Path | None
    modified_since: str | datetime | date | timedelta | None
    new_only: bool
    notify: str | Sequence[str] | None


def showing_options(function: F) -> F:
    """`help` and a notebook's completion then list each option, as a type checker does."""
    shown = signature(function)
    *own, _ = shown.parameters.values()
    for name, hint in get_type_hints(Options).items():
        default = False if hint is bool else _DEFAULTS.get(name)
        own.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=hint))
    function.__signature__ = shown.replace(parameters=own)  # type: ignore[attr-defined]
    return function
