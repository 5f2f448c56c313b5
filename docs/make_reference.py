"""Writes docs/commands.md from the command line's own help and settings. A test keeps the two in step."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import typer

from jobs.cli.app import app
from jobs.settings import Settings

PAGE = Path(__file__).with_name("commands.md")
MARK = "<!-- The rest of this page is written by `make docs`. -->\n"


def render() -> str:
    lines = [PAGE.read_text().split(MARK)[0] + MARK, "## Commands", ""]
    lines += _commands("nightmill", typer.main.get_command(app))
    lines += ["## Settings", ""]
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
        if command.params:
            lines += ["| | |", "|---|---|", *(f"| `{_spelling(one)}` | {one.help} |" for one in command.params), ""]
    return lines


def _spelling(parameter: Any) -> str:
    words = [*parameter.opts, parameter.metavar] if parameter.param_type_name == "option" else [parameter.metavar]
    return " ".join(filter(None, words)).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(render())
