"""Writes docs/commands.md from the command line's own help and settings. A test keeps the two in step."""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import typer

from jobs.cli.app import app
from jobs.results.row import COLUMNS, Place
from jobs.settings import Settings
from jobs.task.options import FileOptions, TaskOptions, declarations

PAGE = Path(__file__).with_name("commands.md")
MARK = "<!-- The rest of this page is written by `make docs`. -->\n"
_SHARED = {
    title: set(declarations(group)) for title, group in (("Task options", TaskOptions), ("File options", FileOptions))
}


def render() -> str:
    lines = [PAGE.read_text().split(MARK)[0] + MARK, "## Commands", ""]
    group: Any = typer.main.get_command(app)
    lines += _commands("nightmill", group)
    for title, options in _SHARED.items():
        lines += [f"### {title}", "", *_table(one for one in group.commands["run"].params if one.name in options)]
    lines += ["## Columns of results", "", "| Key | Meaning | In CSV and XLSX |", "|---|---|---|"]
    for name, column in COLUMNS.items():
        lines.append(f"| `{name}` | {column.meaning} | {'yes' if Place.SHEET in column.places else 'no'} |")
    lines += ["", "## Settings", ""]
    lines += ["Flags come first, then `NIGHTMILL_NAME` variables, then `name = value` in the home's `config.toml`.", ""]
    lines += ["| Name | Meaning |", "|---|---|"]
    for setting in fields(Settings):
        meaning = setting.metadata["meaning"]
        default = "" if "Default" in meaning else f" Default: `{setting.default}`."
        lines.append(f"| `{setting.name}` | {meaning}{default} |")
    return "\n".join(lines) + "\n"


def _commands(prefix: str, group: Any) -> list[str]:
    lines = []
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            lines += _commands(f"{prefix} {name}", command)
            continue
        arguments = [one.metavar for one in command.params if one.param_type_name == "argument"]
        lines += [f"### `{' '.join([prefix, name, *arguments])}`", "", command.help, ""]
        own = list(command.params)
        for title, options in _SHARED.items():
            if options <= {one.name for one in own}:
                lines[-2] += f" It takes the [{title.lower()}](#{title.lower().replace(' ', '-')})."
                own = [one for one in own if one.name not in options]
        lines += _table(own) if own else []
    return lines


def _table(parameters: Iterable[Any]) -> list[str]:
    return ["| | |", "|---|---|", *(f"| `{_spelling(one)}` | {one.help} |" for one in parameters), ""]


def _spelling(parameter: Any) -> str:
    words = [*parameter.opts, parameter.metavar] if parameter.param_type_name == "option" else [parameter.metavar]
    return " ".join(filter(None, words)).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(render())
