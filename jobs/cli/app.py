"""The commands, and how their errors reach the user."""

import os
import sys

import typer
from sqlalchemy.exc import DBAPIError

from jobs.cli import (
    benching,
    controlling,
    extracting,
    looking,
    machine,
    models,
    notifying,
    organizing,
    planning,
    showing,
    trying,
    tuning,
    working,
)
from jobs.cli.groups import flatten
from jobs.cli.help import Command
from jobs.cli.terminal import say
from jobs.errors import NightmillError
from jobs.store.database import explain

app = typer.Typer(
    name="nightmill",
    help="Summarize and classify folders of private documents overnight, on CPUs.",
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    working.run,
    working.submit,
    working.worker,
    trying.try_,
    trying.eval_,
    looking.status,
    looking.wait,
    looking.results,
    looking.stats,
    looking.workers,
    showing.report,
    showing.serve,
    organizing.organize,
    notifying.notify,
    controlling.cancel,
    controlling.pause,
    controlling.resume,
    controlling.retry,
    controlling.delete,
    controlling.forget,
    controlling.migrate,
    extracting.extract,
    machine.doctor,
    planning.plan,
    benching.bench,
    tuning.tune,
):
    app.command(command.__name__.rstrip("_"), cls=Command)(flatten(command))
app.add_typer(models.app, name="models")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("nightmill"))
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Print the version."),
) -> None:
    pass


def run_command(arguments: list[str]) -> int:
    """Whatever the user can mend ends as one line and an exit code."""
    try:
        exit_code = app(arguments, standalone_mode=False)
        sys.stdout.flush()
        return int(exit_code or 0)
    except NightmillError as error:
        say(str(error))
        return error.exit_code
    except typer.TyperException as error:
        say(f"{getattr(error, 'format_message', error.__str__)()} See --help.")
        return error.exit_code
    except DBAPIError as error:
        say(f"Cannot use the database: {explain(error)}.")
    except BrokenPipeError:  # `| head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        say(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    return 1
