"""The commands, and how their errors reach the user."""

import os
import sys

import typer
from sqlalchemy.exc import DBAPIError

from jobs.cli.commands import (
    batch,
    bench,
    control,
    correct,
    doctor,
    evaluate,
    extract,
    models,
    organize,
    results,
    serve,
    status,
    submit,
    suggest,
    worker,
)
from jobs.cli.options import Command, with_job_options
from jobs.cli.terminal import say
from jobs.errors import NightmillError
from jobs.files import describe_fault
from jobs.store.failures import cannot_use

app = typer.Typer(
    name="nightmill",
    help="Summarize and classify folders of private documents overnight, on CPUs.",
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    submit.run,
    submit.submit,
    batch.batch,
    worker.worker,
    suggest.suggest,
    submit.try_,
    evaluate.eval_,
    status.status,
    status.wait,
    results.results,
    results.stats,
    worker.workers,
    results.report,
    serve.serve,
    correct.correct,
    organize.organize,
    worker.notify,
    control.cancel,
    control.pause,
    control.resume,
    control.retry,
    control.delete,
    control.forget,
    control.migrate,
    control.database_url,
    extract.extract,
    doctor.doctor,
    models.plan,
    bench.bench,
    bench.tune,
):
    app.command(command.__name__.rstrip("_").replace("_", "-"), cls=Command)(with_job_options(command))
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
    """Run a command and return its exit code. An error that the user can mend is printed as one line."""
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
        say(cannot_use(error))
    except BrokenPipeError:  # `| head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        say(f"{describe_fault(error)}.")
    return 1
