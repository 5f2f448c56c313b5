"""The entry point of the `nightmill` command."""

import gc
import signal
import sys

from jobs.process_hooks import Stopped, raising_stopped


def main() -> None:
    # Collecting during these imports, and again at exit, finds no garbage and takes a third of `status`'s time.
    gc.disable()
    from jobs.cli.app import run_command

    gc.freeze()
    gc.enable()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with raising_stopped():
            sys.exit(run_command(sys.argv[1:] or ["--help"]))
    except Stopped as stopped:  # all is cleared up, and whoever sent the signal expects to see it as the cause
        signal.raise_signal(stopped.number)
        raise
