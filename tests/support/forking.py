"""Running a command in a fork of a process that has done the imports, which take longer than most commands."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        __name__,
        "alembic.command",
        "alembic.config",
        "jobs.actions.job_options",
        "jobs.actions.submit",
        "jobs.actions.work",
        "jobs.cli.app",
        "jobs.cli.progress",
        "jobs.organize.sync",
        "jobs.review.edits",
        "pydantic.type_adapter",
        "sqlalchemy.dialects.postgresql.psycopg",
        "sqlalchemy.dialects.sqlite",
        "typer._adapters",
        "worker.answers.checks",
        "worker.answers.reader",
        "worker.answers.template",
        "worker.supervisor.loop",
    ]
)


def _main(command, environment, folder, pipes):
    from jobs.cli.main import main

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    for number, pipe in enumerate(pipes, 1):
        os.dup2(pipe.fileno(), number)
        pipe.close()
    sys.stdout, sys.stderr = open(1, "w"), open(2, "w", buffering=1)  # noqa: SIM115 - they last as long as the process
    sys.argv = command
    main()


def _read(pipe):
    with pipe, open(pipe.fileno(), encoding="utf-8", closefd=False) as file:
        return file.read()


def run(command, env, cwd, timeout):
    """As `subprocess.run` would, capturing text."""
    ours, theirs = zip(_CONTEXT.Pipe(duplex=False), _CONTEXT.Pipe(duplex=False), strict=True)
    process = _CONTEXT.Process(target=_main, args=(command, env, cwd, theirs))
    process.start()
    for pipe in theirs:
        pipe.close()
    with ThreadPoolExecutor(2) as threads:
        outputs = threads.map(_read, ours)
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(command, timeout)
        return subprocess.CompletedProcess(command, process.exitcode, *outputs)
