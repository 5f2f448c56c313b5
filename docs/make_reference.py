"""Writes the middle of docs/commands.md from the commands' help, the result columns and the settings.

A test keeps the page in step with the code.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any

import typer

from jobs.cli.app import app
from jobs.results.row import COLUMNS, Place
from jobs.settings import Settings
from jobs.task.options import FileOptions, TaskOptions, declarations

PAGE = Path(__file__).with_name("commands.md")
START = "<!-- `make docs` writes the page from here. -->\n"
END = "<!-- `make docs` writes the page up to here. -->\n"
_GROUPS = {"Task options": TaskOptions, "File options": FileOptions}


@dataclass(frozen=True)
class Parameter:
    """An option or an argument. Two commands share one only if its spelling and its help are the same."""

    word: str  # such as `--seed` or `JOB`
    value: str  # what follows an option, such as `N`
    help: str
    name: str = field(compare=False)

    @property
    def is_option(self) -> bool:
        return self.word.startswith("-")


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    parameters: list[Parameter]


def render() -> str:
    before, _, rest = PAGE.read_text().partition(START)
    written = [*_command_sections(), *_settings_section(), *_column_section()]
    return before + START + "\n" + "\n".join(written) + "\n" + END + rest.partition(END)[2]


def _command_sections() -> Iterator[str]:
    commands = list(_commands(typer.main.get_command(app)))
    uses = Counter(parameter for command in commands for parameter in command.parameters)
    shared = [parameter for parameter, count in uses.items() if count > 1]
    groups = {
        title: [parameter for parameter in shared if parameter.name in declarations(options)]
        for title, options in _GROUPS.items()
    }
    yield from ("## Commands", "")
    for command in commands:
        yield from _command_section(command, shared, groups)
    yield from ("## Shared options", "")
    others = [parameter for parameter in shared if not any(parameter in group for group in groups.values())]
    yield from _parameter_list(sorted(others, key=lambda parameter: parameter.is_option))
    for title, group in groups.items():
        yield from (f"### {title}", "", *_parameter_list(group))


def _commands(group: Any, prefix: str = "") -> Iterator[Command]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{prefix}{name} ")
        else:
            yield Command(prefix + name, command.help, [_parameter(declared) for declared in command.params])


def _parameter(declared: Any) -> Parameter:
    if declared.param_type_name == "argument":
        return Parameter(declared.metavar, "", declared.help, declared.name)
    return Parameter(declared.opts[0], declared.metavar or "", declared.help, declared.name)


def _command_section(command: Command, shared: list[Parameter], groups: dict[str, list[Parameter]]) -> Iterator[str]:
    arguments = [parameter.word for parameter in command.parameters if not parameter.is_option]
    yield from (f"### `{' '.join([command.name, *arguments])}`", "", command.help)
    mentions, options = [], [item for item in command.parameters if item.is_option and item in shared]
    for title, group in groups.items():
        if set(group) <= set(options):
            mentions.append(f"the [{title.lower()}](#{_anchor(group[0], groups)})")
            options = [option for option in options if option not in group]
    mentions += [f"[`{option.word}`](#{_anchor(option, groups)})" for option in options]
    if mentions:
        yield f"It takes {_in_words(mentions)}."
    yield ""
    yield from _parameter_list(parameter for parameter in command.parameters if parameter not in shared)


def _anchor(option: Parameter, groups: dict[str, list[Parameter]]) -> str:
    title = next((title for title, group in groups.items() if option in group), "Shared options")
    return title.lower().replace(" ", "-")


def _parameter_list(parameters: Iterable[Parameter]) -> list[str]:
    return _list({f"{item.word} {item.value}".strip(): item.help for item in parameters})


def _list(meanings: dict[str, str]) -> list[str]:
    return [*(f"- `{name}`: {meaning}" for name, meaning in meanings.items()), ""] if meanings else []


def _column_section() -> Iterator[str]:
    left_out = [f"`{name}`" for name, column in COLUMNS.items() if Place.SHEET not in column.places]
    yield from ("## Columns of results", "")
    yield from (f"Every format has the columns in this order. CSV and XLSX leave out {_in_words(left_out)}.", "")
    yield from _list({name: column.meaning for name, column in COLUMNS.items()})


def _settings_section() -> Iterator[str]:
    yield from ("## Settings", "")
    yield "Flags come first, then `NIGHTMILL_NAME` variables, then `name = value` in the home's `config.toml`."
    yield ""
    yield from _list({setting.name: _with_default(setting) for setting in fields(Settings)})


def _with_default(setting: Field[Any]) -> str:
    meaning: str = setting.metadata["meaning"]
    return meaning if "Default" in meaning else f"{meaning} Default: `{setting.default}`."


def _in_words(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


if __name__ == "__main__":
    PAGE.write_text(render())
