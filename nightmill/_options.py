"""The arguments that `run`, `submit` and `dry_run` share: what to read, and the job's options."""

import os
from collections.abc import Callable, Iterable, Mapping, Set
from inspect import Parameter, cleandoc, signature
from pathlib import Path
from typing import Any, TypeVar, get_args

from jobs.errors import UsageError, keyword_for
from jobs.intake.handed import Handed, handed_texts
from jobs.task.options import declarations

F = TypeVar("F", bound=Callable[..., Any])
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Texts = Iterable[str] | Mapping[str, str] | Mapping[int, str]
_USE_TEXTS = "For texts in memory, use `texts=`."


def showing_options(function: F) -> F:
    """List the function's `**options` in its signature and docstring, for `help` and a notebook's completion."""
    shown = signature(function)
    *parameters, options = shown.parameters.values()
    lines = [cleandoc(function.__doc__ or ""), "", "Options:"]
    for name, option in declarations(*get_args(options.annotation)).items():
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=option.default, annotation=option.hint))
        lines.append(f"    {name}: {option.help(keyword_for)}")
    function.__signature__ = shown.replace(parameters=parameters)  # type: ignore[attr-defined]
    function.__doc__ = "\n".join(lines)
    return function


def source_of(paths: Paths | None, texts: Texts | None) -> list[Path] | Handed:
    if (paths is None) == (texts is None):
        raise UsageError("Give either `paths`, of folders or files, or `texts`.")
    return _paths(paths) if texts is None else handed_texts(_by_name(texts))


def path_of(given: object, name: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"`{name}` takes a str or a Path, not {type(given).__name__}.")
    typed = os.fsdecode(given)
    if not typed or "\0" in typed:  # Path would take an empty string for the working directory.
        raise UsageError(f"`{name}` has a path that is empty, or holds a NUL.")
    return Path(os.path.expanduser(typed))  # noqa: PTH111 - Path.expanduser raises on `~nobody-known`


def _paths(given: Any) -> list[Path]:
    if isinstance(given, Mapping):
        raise UsageError(f"`paths` takes no mapping. {_USE_TEXTS}")
    is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    paths = [path_of(item, "paths") for item in (given if is_many else [given])]
    if not paths:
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
