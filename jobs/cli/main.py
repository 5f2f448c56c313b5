"""The entry point of the `nightmill` command."""

import gc
import sys


def main() -> None:
    # Collecting during these imports, and again at exit, finds no garbage and takes a third of `status`'s time.
    gc.disable()
    from jobs.cli.app import run_command

    gc.freeze()
    gc.enable()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run_command(sys.argv[1:] or ["--help"]))
