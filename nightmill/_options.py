"""The arguments that `run`, `submit` and `dry_run` share: what to read, and the job's options."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from datetime import date, datetime, timedelta
from inspect import Parameter, signature
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from jobs.actions.job_options import JobOptions
from jobs.errors import UsageError
from jobs.intake.handed import Handed, handed_texts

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


Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Texts = Iterable[str] | Mapping[str, str] | Mapping[int, str]
_USE_TEXTS = "For texts in memory, use `texts=`."


def source_of(paths: Paths | None, texts: Texts | None) -> list[Path] | Handed:
    if (paths is None) == (texts is None):
        raise UsageError("Give either `paths`, of folders or files, or `texts`.")
    return _paths(paths) if texts is None else handed_texts(_by_name(texts))


def path_of(given: object, name: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"`{name}` takes a str or a Path, not {type(given).__name__}.")
    if not (typed := os.fsdecode(given)) or "\0" in typed:  # Path takes an empty one for the working directory
        raise UsageError(f"`{name}` has a path that is empty, or holds a NUL.")
    return Path(os.path.expanduser(typed))  # noqa: PTH111 - Path.expanduser raises on `~nobody-known`


def _paths(given: Any) -> list[Path]:
    if isinstance(given, Mapping):
        raise UsageError(f"`paths` takes no mapping. {_USE_TEXTS}")
    is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    if not (paths := [path_of(one, "paths") for one in (given if is_many else [given])]):
        raise UsageError("`paths` is empty.")
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a name as long as a text
            shown = str(path) if len(str(path)) <= 200 else f"{str(path)[:60]}…"
            raise UsageError(f"The path {shown!r} does not exist, or is out of reach. {_USE_TEXTS}")
    return paths


def _by_name(given: Any) -> dict[str, str]:
    # A DataFrame would give its headings, and a set its texts in any order.
    if isinstance(given, str | bytes | Set) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) != 1:
        raise UsageError(f"`texts` takes a list of texts, or a mapping of name to text, not {type(given).__name__}.")
    by_name: dict[str, str] = {}
    for key, text in given.items() if isinstance(given, Mapping) else enumerate(given):
        if not isinstance(text, str):
            advice = "For files, use `paths`." if isinstance(text, os.PathLike) else "Give '' for a missing one."
            raise UsageError(f"`texts[{key!r}]` is {type(text).__name__}, and must be str. {advice}")
        if str(key) in by_name:
            raise UsageError(f"Two of `texts` have the name {str(key)!r}.")
        by_name[str(key)] = text
    if not by_name:
        raise UsageError("`texts` is empty.")
    return by_name
